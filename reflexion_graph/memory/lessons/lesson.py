"""A lesson, as it is stored."""

import hashlib
from datetime import UTC, datetime
from typing import Any, Literal

from typing_extensions import TypedDict

ORIGIN_LIMIT = 300  # Characters of the task that a lesson came from.


class Origin(TypedDict):
    """Where a lesson came from.

    `kind` is `contrast`, `failure`, `success`, `label`, `consolidation` or `person`.
    """

    kind: str
    task: str
    run: str
    created: str


class Lesson(TypedDict):
    """One piece of advice. `epoch` counts edits and restorations, which restart its measurement."""

    id: str
    text: str
    status: Literal["active", "retired", "merged"]
    confirmed: bool
    origin: Origin
    epoch: int
    earlier_texts: list[str]
    contradicts: list[str]


def without_nul(text: str) -> str:
    """A store on Postgres cannot hold a NUL."""
    return text.replace("\0", "\ufffd")


def new_lesson(id: str, text: str, kind: str, task: str = "", run: str = "") -> Lesson:
    created = datetime.now(UTC).isoformat(timespec="seconds")
    origin = Origin(kind=kind, task=without_nul(task), run=run, created=created)
    return Lesson(
        id=id,
        text=without_nul(text),
        status="active",
        confirmed=kind != "failure",
        origin=origin,
        epoch=0,
        earlier_texts=[],
        contradicts=[],
    )


def reworded(lesson: Lesson, text: str) -> Lesson:
    """The lesson with this text, and with its old one among the `earlier_texts`."""
    text = without_nul(text)
    if text == lesson["text"]:
        return lesson
    earlier = [*lesson["earlier_texts"], lesson["text"]]
    return {**lesson, "text": text, "epoch": lesson["epoch"] + 1, "earlier_texts": earlier, "contradicts": []}


def with_status(lesson: Lesson, status: Any) -> Lesson:
    if status == "active" and lesson["status"] != "active":
        return {**lesson, "status": status, "epoch": lesson["epoch"] + 1}
    return {**lesson, "status": status}


def short_id(*parts: object) -> str:
    """An id that is the same for the same parts, so that writing again after a resume adds nothing."""
    return "l" + hashlib.sha256(repr(parts).encode()).hexdigest()[:10]
