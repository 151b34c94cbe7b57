"""One namespace's lessons in a LangGraph store.

A store has no atomic update, so all that concurrent runs write is a record of its own, under a key
made from the run. Writing it again after a resume changes nothing.
"""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, cast
from uuid import uuid4

from langgraph.store.base import BaseStore, GetOp, Op, PutOp, SearchOp
from typing_extensions import TypedDict

from reflexion_graph.runtime.driver import blocking, either
from reflexion_graph.text.ranking import Ranking

FORMAT_VERSION = 1

_ALL = 2**31 - 1


class Origin(TypedDict):
    """`kind` is `contrast`, `failure`, `success`, `consolidation` or `person`."""

    kind: str
    task: str
    run: str
    created: str


class Lesson(TypedDict):
    """`epoch` counts edits and restorations, each of which starts the lesson's measurement afresh."""

    id: str
    text: str
    status: Literal["active", "retired", "merged"]
    confirmed: bool
    origin: Origin
    epoch: int
    earlier_texts: list[str]
    contradicts: list[str]


def new_lesson(id: str, text: str, kind: str, task: str = "", run: str = "") -> Lesson:
    origin = Origin(kind=kind, task=task, run=run, created=datetime.now(UTC).isoformat(timespec="seconds"))
    return Lesson(
        id=id,
        text=text,
        status="active",
        confirmed=kind != "failure",
        origin=origin,
        epoch=0,
        earlier_texts=[],
        contradicts=[],
    )


def reworded(lesson: Lesson, text: str) -> Lesson:
    if text == lesson["text"]:
        return lesson
    earlier = [*lesson["earlier_texts"], lesson["text"]]
    return {**lesson, "text": text, "epoch": lesson["epoch"] + 1, "earlier_texts": earlier, "contradicts": []}


def with_status(lesson: Lesson, status: Any) -> Lesson:
    restored = status == "active" != lesson["status"]
    return {**lesson, "status": status, "epoch": lesson["epoch"] + restored}


def short_id(*parts: object) -> str:
    return "l" + hashlib.sha256(repr(parts).encode()).hexdigest()[:10]


@dataclass(frozen=True)
class Catalogue:
    records: list[Any]
    ranking: Ranking

    def best(self, query: str, count: int) -> list[Any]:
        return [self.records[at] for at in self.ranking.best(query, count)]


# By a token that every write replaces, so an entry is never stale, in any process.
_catalogues: OrderedDict[tuple[tuple[str, ...], str], tuple[str, Catalogue]] = OrderedDict()
_MAX_CATALOGUES = 64


class LessonStore:
    def __init__(self, store: BaseStore, namespace: str) -> None:
        # Stores match namespaces by prefix, some in any case, and refuse dots. A hash is safe from all that.
        self.store = store
        self.root = ("reflexion", "lessons", hashlib.sha256(namespace.encode()).hexdigest()[:32])

    async def batch(self, operations: Iterable[Op]) -> list[Any]:
        listed = list(operations)
        return (
            await either(lambda: self.store.batch(listed), lambda: self.store.abatch(listed))
            if listed
            else []
        )

    async def get(self, part: str, key: str) -> Any:
        (item,) = await self.batch([GetOp((*self.root, part), key)])
        return item.value if item else None

    async def put(self, part: str, key: str, value: Any) -> None:
        await self.batch([PutOp((*self.root, part), key, value, index=False)])

    async def all(self, part: str) -> dict[str, Any]:
        (items,) = await self.batch([SearchOp((*self.root, part), limit=_ALL)])
        return {item.key: item.value for item in items}

    async def similar(self, query: str, count: int) -> list[Lesson]:
        search = SearchOp((*self.root, "texts"), filter={"status": "active"}, limit=count, query=query)
        return [item.value for item in (await self.batch([search]))[0]]

    async def lessons(self) -> list[Lesson]:
        return cast(list[Lesson], (await self._catalogue("texts", "all", _searchable)).records)

    async def catalogue(self, *, active: bool) -> Catalogue:
        if not active:
            return await self._catalogue("texts", "all", _searchable)
        return await self._catalogue(
            "texts", "active", lambda each: each["status"] == "active" and _searchable(each)
        )

    async def successes(self) -> Catalogue:
        return await self._catalogue("runs", "passed", lambda run: run["passed"] is not None and run["task"])

    async def save(self, *lessons: Lesson) -> None:
        await self._token("texts")
        await self.batch(
            PutOp((*self.root, "texts"), each["id"], dict(each), index=["text"]) for each in lessons
        )
        await self.changed("texts")

    async def remove(self, lesson_id: str) -> None:
        await self.put("texts", lesson_id, None)
        for part in (f"uses-{lesson_id}-", f"origins-{lesson_id}-"):
            await self.batch([PutOp((*self.root, part), key, None) for key in await self.all(part)])
        await self.put("counts", lesson_id, None)
        await self.changed("texts")

    async def changed(self, part: str) -> None:
        await self.put("meta", part, {"format": FORMAT_VERSION, "token": uuid4().hex})

    async def _token(self, part: str) -> str | None:
        meta = await self.get("meta", part)
        if meta and meta["format"] > FORMAT_VERSION:
            raise RuntimeError(
                f"These lessons have format {meta['format']}, from a newer reflexion-graph. Upgrade it."
            )
        return meta["token"] if meta else None

    async def _catalogue(self, part: str, name: str, text_of: Callable[[Any], Any]) -> Catalogue:
        token, key = await self._token(part), (self.root, name)
        if (cached := _catalogues.get(key)) and cached[0] == token:
            return cached[1]
        stored = await self.all(part)
        texts = {id: text for id in sorted(stored) if (text := text_of(stored[id]))}
        catalogue = Catalogue([stored[id] for id in texts], await blocking(lambda: Ranking(texts.values())))
        if token:
            _catalogues[key] = token, catalogue
            if len(_catalogues) > _MAX_CATALOGUES:
                _catalogues.popitem(last=False)
        return catalogue


def _searchable(lesson: Lesson) -> str:
    """A related task often shares more words with a lesson's own task than with the lesson."""
    return f"{lesson['text']} {lesson['origin']['task']}"
