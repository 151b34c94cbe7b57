"""Read all of a namespace from a LangGraph store."""

from typing import Any

from langgraph.store.base import BaseStore, SearchItem

from reflexion_graph.engine.runtime.driver import either

# Redis refuses more than 10,000 results. An SQL store sorts anew for each page, so later pages are larger.
FIRST_PAGE, LARGEST_PAGE = 1_000, 5_000


async def read_all(store: BaseStore, namespace: tuple[str, ...]) -> dict[str, Any]:
    """The values in a namespace, by their keys."""

    async def page(offset: int, limit: int) -> list[SearchItem]:
        return await either(
            lambda: store.search(namespace, limit=limit, offset=offset),
            lambda: store.asearch(namespace, limit=limit, offset=offset),
        )

    items, asked = await page(0, FIRST_PAGE), FIRST_PAGE
    while len(items) == asked:
        limit = min(4 * asked, LARGEST_PAGE)
        items += await page(asked, limit)
        asked += limit
    if len({item.key for item in items}) < len(items):
        # Pages overlap, and so miss something, after a write or where Postgres orders ties differently.
        items = await page(0, len(items) + FIRST_PAGE)
    return {item.key: item.value for item in items}
