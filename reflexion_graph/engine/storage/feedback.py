"""Feedback on a run that comes later, such as a customer's thumbs-down. It is a line of the run's log."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any
from uuid import UUID

from pydantic_core import PydanticSerializationError, to_jsonable_python
from typing_extensions import TypedDict

VERSION = 1
FEEDBACK_FOR = "feedback_for"  # The key that tells such a line from the record of a run.


class FeedbackRecord(TypedDict):
    version: int
    feedback_for: str  # The `id` of a run's record.
    time: str  # ISO 8601, in UTC.
    score: float | None
    correction: Any
    comment: str | None


@dataclass(frozen=True, slots=True)
class Feedback:
    """What is known about a run's outcome, from a person or from what happened afterwards.

    Args:
        score: From 0 to 1. Above 0.5 the answer was right.
        correction: The right answer.
        comment: Why, in words. It may be a customer's own text.
        time: When it was given, in ISO 8601 and UTC.
    """

    score: float | None = None
    correction: Any = None
    comment: str = ""
    time: str | None = None

    def label(self, answer: str | None) -> bool | None:
        """Whether the answer was right. A correction says that it was not, unless it repeats the answer."""
        if self.score is not None:
            return self.score > 0.5
        if self.correction is None:
            return None
        return isinstance(self.correction, str) and self.correction.strip() == (answer or "").strip()

    def followed_by(self, later: "Feedback") -> "Feedback":
        """The latest verdict counts. A comment alone changes none, and a low score keeps a correction."""
        if later.score is None and later.correction is None:
            return Feedback(self.score, self.correction, later.comment or self.comment, later.time)
        both_say_wrong = not (self.label(None) or later.label(None))
        if not both_say_wrong:
            return later
        correction = self.correction if later.correction is None else later.correction
        return Feedback(later.score, correction, later.comment or self.comment, later.time)


def latest_feedback(found: Iterable[tuple[str, Feedback]]) -> dict[str, Feedback]:
    """The feedback that counts for each id."""
    latest: dict[str, Feedback] = {}
    for id, each in sorted(found, key=lambda pair: pair[1].time or ""):
        latest[id] = latest[id].followed_by(each) if id in latest else each
    return latest


def is_feedback(value: object) -> bool:
    return isinstance(value, dict) and FEEDBACK_FOR in value


def feedback_record(id: Any, score: Any, correction: Any, comment: Any, time: str) -> FeedbackRecord:
    """Check the arguments of `add_feedback`, so that no line is written that a reader would refuse."""
    if isinstance(correction, str) and not correction.strip():  # As from a form's empty field.
        correction = None
    if score is None and correction is None and not comment:
        raise ValueError("Feedback needs a score, a correction or a comment.")
    try:
        correction = to_jsonable_python(correction)
    except PydanticSerializationError:
        raise TypeError(f"The correction must be text or JSON, not {correction!r:.60}.") from None
    record = FeedbackRecord(
        version=VERSION,
        feedback_for=str(id) if isinstance(id, UUID) else id,
        time=time,
        score=float(score) if isinstance(score, Real | Decimal) else score,
        correction=correction,
        comment=comment,
    )
    read_feedback(record)
    return record


def read_feedback(record: Mapping[str, Any]) -> tuple[str, Feedback]:
    """The id of the run and the feedback on it. Raises `ValueError` for values that make no sense."""
    if record.get("version") != VERSION:
        raise ValueError(
            f"the feedback has version {record.get('version')!r:.20}, and this release reads version "
            f"{VERSION}. Upgrade reflexion-graph."
        )
    id, score, comment, time = (record.get(key) for key in (FEEDBACK_FOR, "score", "comment", "time"))
    if not (isinstance(id, str) and id.strip()):
        raise ValueError(f'The id must be the text that a result has under "id", not {id!r:.60}.')
    if score is not None and not (isinstance(score, int | float) and 0 <= score <= 1):
        raise ValueError(f"The score must be from 0 for wrong to 1 for right, not {score!r:.60}.")
    if not (isinstance(comment, str | None) and isinstance(time, str)):
        raise ValueError("The comment and the time of feedback must be text.")
    return id, Feedback(
        None if score is None else float(score), record.get("correction"), comment or "", time
    )
