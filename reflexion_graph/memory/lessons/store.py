"""One namespace's lessons in a LangGraph store.

A store has no atomic update, so whatever concurrent runs write is a record of its own, under a key made
from the run. Writing it again after a resume changes nothing.

Each process keeps a search index, and brings it up to date by tokens that writers replace:

    meta/PART              a token that changes when the whole part must be read again
    shards-PART-/SHARD     a token that changes when one of the shard's records does
    changed-PART-SHARD-/ID the records of that shard that were ever written one at a time
"""

import asyncio
import hashlib
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import Any
from uuid import uuid4

from langgraph.store.base import BaseStore, GetOp, Op, PutOp, SearchOp

from reflexion_graph.engine.records import Example
from reflexion_graph.engine.runtime.driver import blocking, either
from reflexion_graph.engine.storage.pages import read_all
from reflexion_graph.engine.text.index import WordIndex
from reflexion_graph.memory.lessons.lesson import Lesson
from reflexion_graph.memory.privacy import can_be_quoted

FORMAT_VERSION = 1

MAX_SINGLE_CHANGES = 50  # After a larger write, reading everything again is the cheaper way.
LOCK_SECONDS = 10

_SEARCHED_TEXT: dict[str, Callable[[Any], str | None]] = {
    # A related task often shares more words with a lesson's own task than with the lesson.
    "texts": lambda each: f"{each['text']} {each['origin']['task']}",
    "runs": lambda run: (
        run["task"] if run["passed"] is not None and can_be_quoted(as_example("", run)) else None
    ),
}


def as_example(key: str, run: Mapping[str, Any]) -> Example:
    """A stored run that passed."""
    example = Example(id=key, prompt=run["task"], answer=run.get("answer") or run["passed"])
    if run.get("steps"):
        example["steps"] = run["steps"]
    return example


@dataclass
class _Cached:
    """One part's index in this process, and the tokens that it is up to date with."""

    index: WordIndex[str] = field(default_factory=WordIndex)
    active: dict[str, bool] = field(default_factory=dict)  # Of each lesson, by its id.
    shards: dict[str, Any] | None = None  # `None` until the whole part has been read.
    reading: threading.Lock = field(default_factory=threading.Lock)


@lru_cache(maxsize=64)
def _cached(root: tuple[str, ...], part: str, token: str) -> _Cached:
    return _Cached()


@asynccontextmanager
async def taking_turns(lock: threading.Lock) -> AsyncIterator[None]:
    """Hold a lock under `invoke` or `ainvoke`. It only spares work, so after a while go on without it."""
    deadline = time.monotonic() + LOCK_SECONDS
    held = lock.acquire(blocking=False)
    while not held and time.monotonic() < deadline:
        await either(lambda: time.sleep(0.005), lambda: asyncio.sleep(0.005))
        held = lock.acquire(blocking=False)
    try:
        yield
    finally:
        if held:
            lock.release()


class LessonStore:
    """The records of one namespace. A `part` is a kind of record: `texts` are the lessons themselves."""

    def __init__(self, store: BaseStore, namespace: str) -> None:
        # Stores match namespaces by prefix, some in any case, and refuse dots. A hash is safe from all that.
        self.store = store
        self.root = ("reflexion", "lessons", hashlib.sha256(namespace.encode()).hexdigest()[:32])

    async def batch(self, operations: Iterable[Op]) -> list[Any]:
        listed = list(operations)
        if not listed:
            return []
        return await either(lambda: self.store.batch(listed), lambda: self.store.abatch(listed))

    async def get(self, part: str, key: str) -> Any:
        return (await self._get_each(part, [key]))[key]

    async def put(self, part: str, key: str, value: Any) -> None:
        await self.batch([PutOp((*self.root, part), key, value, index=False)])

    async def all(self, part: str) -> dict[str, Any]:
        return await read_all(self.store, (*self.root, part))

    async def lessons(self) -> list[Lesson]:
        await self._token("texts")  # Refuses a newer format.
        return [lesson for _, lesson in sorted((await self.all("texts")).items())]

    async def similar(self, query: str, count: int) -> list[Lesson]:
        """The best active lessons by the store's own vector search."""
        search = SearchOp((*self.root, "texts"), filter={"status": "active"}, limit=count, query=query)
        return [item.value for item in (await self.batch([search]))[0]]

    async def best(self, query: str, count: int, *, active: bool = True, fill: bool = False) -> list[Lesson]:
        """The best lessons that share a word with the query. With `fill`, others make up the `count`."""
        cached = await self._up_to_date("texts")
        is_active = cached.active.__getitem__
        ids = await blocking(lambda: cached.index.search(query, count, where=is_active if active else None))
        if fill:
            ids += islice(filter(is_active, list(cached.active)), count)
        found = await self._get_each("texts", list(dict.fromkeys(ids))[:count])
        return [each for each in found.values() if each and (each["status"] == "active" or not active)]

    async def best_successes(self, query: str, count: int) -> dict[str, Any]:
        """The runs that passed whose tasks are most like the query, by their keys, the nearest first."""
        cached = await self._up_to_date("runs")
        found = await self._get_each("runs", await blocking(lambda: cached.index.search(query, count)))
        return {key: run for key, run in found.items() if run}

    async def save(self, *lessons: Lesson) -> None:
        await self._write("texts", {each["id"]: each for each in lessons})

    async def save_run(self, key: str, run: Mapping[str, Any]) -> None:
        await self._write("runs", {key: run})

    async def remove(self, lesson_id: str) -> None:
        await self._write("texts", {lesson_id: None})
        for part in (f"uses-{lesson_id}-", f"origins-{lesson_id}-"):
            await self.batch([PutOp((*self.root, part), key, None) for key in await self.all(part)])
        await self.put("counts", lesson_id, None)

    async def _get_each(self, part: str, keys: list[str]) -> dict[str, Any]:
        items = await self.batch(GetOp((*self.root, part), key) for key in keys)
        return {key: item.value if item else None for key, item in zip(keys, items, strict=True)}

    async def _write(self, part: str, records: Mapping[str, Mapping[str, Any] | None]) -> None:
        """The tokens change last, and readers read them first, so no reader misses a change."""
        token = await self._token(part)
        embedded: Any = ["text"] if part == "texts" else False  # For a store with a vector index.
        await self.batch(
            PutOp((*self.root, part), key, None if value is None else dict(value), index=embedded)
            for key, value in records.items()
        )
        if token is None or len(records) > MAX_SINGLE_CHANGES:
            await self.put("meta", part, {"format": FORMAT_VERSION, "token": uuid4().hex})
            return
        for key in records:
            shard = hashlib.sha256(key.encode()).hexdigest()[:2]
            await self.put(f"changed-{part}-{shard}-", key, {"changed": True})
            await self.put(f"shards-{part}-", shard, {"token": uuid4().hex})

    async def _token(self, part: str) -> str | None:
        meta = await self.get("meta", part)
        if meta and meta["format"] > FORMAT_VERSION:
            raise RuntimeError(
                f"These lessons have format {meta['format']}, from a newer reflexion-graph. Upgrade it."
            )
        return meta["token"] if meta else None

    async def _up_to_date(self, part: str) -> _Cached:
        token = await self._token(part)
        cached = _cached(self.root, part, token) if token else _Cached()
        async with taking_turns(cached.reading):
            shards = await self.all(f"shards-{part}-")
            if cached.shards is None:
                records = dict(sorted((await self.all(part)).items()))
            else:
                stale = [shard for shard in shards if shards[shard] != cached.shards.get(shard)]
                keys = [key for shard in stale for key in await self.all(f"changed-{part}-{shard}-")]
                records = await self._get_each(part, keys)

            def update() -> None:
                texts = {key: _SEARCHED_TEXT[part](each) if each else None for key, each in records.items()}
                if part == "texts":
                    cached.active.update({key: _is_active(each) for key, each in records.items()})
                cached.index.update(texts)
                cached.shards = shards

            await blocking(update)
        return cached


def _is_active(lesson: Lesson | None) -> bool:
    return lesson is not None and lesson["status"] == "active"
