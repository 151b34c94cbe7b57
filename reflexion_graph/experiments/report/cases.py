"""What a page shows of one task, and the links that lead there."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple


@dataclass(frozen=True)
class ShownRun:
    """One run of a task, as a column beside the task's other runs.

    Args:
        name: What ran, such as a strategy or a version.
        outcome: A word or two on how it went.
        good: Whether the outcome is shown as good or as bad, or `None` for neither.
        trials: Its attempts.
        truth: For each trial, whether it is right, where something other than the evaluator knows.
        truth_feedback: For each trial, what the scorer said about it.
        facts: Further texts by their labels. Empty ones are left out.
    """

    name: str
    outcome: str
    good: bool | None = None
    trials: Sequence[Mapping[str, Any]] = ()
    truth: Sequence[bool | None] = ()
    truth_feedback: Sequence[str] = ()
    facts: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Case:
    """A task with its runs.

    Args:
        id: What the page calls it. No other case of the page has the same.
        prompt: What was asked.
        runs: The most important one first.
        expected: The right answer. It is also shown beside each wrong attempt.
        facts: Further texts by their labels. Empty ones are left out.
    """

    id: str
    prompt: str
    runs: Sequence[ShownRun] = ()
    expected: Any = None
    facts: Mapping[str, Any] = field(default_factory=dict)


class Link(NamedTuple):
    """An entry in the list that a count opens. It leads to a case, to one of its runs, or to a trial."""

    case: str
    note: str = ""  # One or two lines under the link, such as the answer that was given.
    run: str | None = None
    trial: int | None = None


def anchor(case: str, run: str | None = None, trial: int | None = None) -> str:
    """The id of a case, run or trial in the page. It is a hash, since names can hold any character."""
    return "a" + hashlib.sha256(ascii((case, run, trial)).encode()).hexdigest()[:12]


def natural_order(name: str) -> list[tuple[int, str]]:
    """A key that sorts `stock-9` before `stock-11`."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [
        (len(part.lstrip("0")), part.lstrip("0")) if at % 2 else (0, part) for at, part in enumerate(parts)
    ]
