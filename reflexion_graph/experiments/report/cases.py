"""What a page shows of one task, and the links that lead there."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from reflexion_graph.engine.messages.layout import trajectory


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
        was_replaced: The user got another text in place of its best answer.
    """

    name: str
    outcome: str
    good: bool | None = None
    trials: Sequence[Mapping[str, Any]] = ()
    truth: Sequence[bool | None] = ()
    truth_feedback: Sequence[str] = ()
    facts: Mapping[str, Any] = field(default_factory=dict)
    was_replaced: bool = False


class ShownMessage(NamedTuple):
    label: str
    text: str  # The page does not shorten it.
    style: str  # Its class in the page.
    mistake: str  # What a model found wrong in this step, if anything.


@dataclass(frozen=True)
class Case:
    """A task with its runs.

    Args:
        id: What the page calls it. No other case of the page has the same.
        prompt: What was asked.
        runs: The most important one first.
        expected: The right answer. It is also shown beside each wrong attempt.
        facts: Further texts by their labels. Empty ones are left out.
        conversation: Is shown in place of the prompt. A link with a `trial` and no `run` leads to a message.
        related: The other turns of its thread.
    """

    id: str
    prompt: str
    runs: Sequence[ShownRun] = ()
    expected: Any = None
    facts: Mapping[str, Any] = field(default_factory=dict)
    conversation: Sequence[ShownMessage] = ()
    related: Sequence["Link"] = ()


class Link(NamedTuple):
    """An entry in the list that a count opens. It leads to a case, to one of its runs, or to a trial."""

    case: str
    note: str = ""  # One or two lines under the link, such as the answer that was given.
    run: str | None = None
    trial: int | None = None


class ShownTrial(NamedTuple):
    anchor: str
    title: str
    right: bool | None
    texts: list[tuple[str, Any, str]]  # Each with its label before it, and its class in the page after it.


def shown_trials(case: Case, run: ShownRun) -> Iterator[ShownTrial]:
    for at, trial in enumerate(run.trials):
        right = run.truth[at] if run.truth else None
        texts = [
            ("Steps", trajectory(trial.get("steps") or []), ""),
            ("Answer", trial["answer"] or "(empty)", ""),
            ("Expected answer", case.expected if right is False else None, ""),
            ("The scorer says", run.truth_feedback[at] if run.truth_feedback else None, "feedback"),
            ("Feedback", trial.get("feedback"), "" if trial["passed"] else "feedback"),
            ("Reflection", trial.get("reflection"), "reflection"),
        ]
        yield ShownTrial(
            anchor=anchor(case.id, run.name, at + 1),
            title=_title(run, at + 1, right),
            right=right,
            texts=[(label, text, style) for label, text, style in texts if text not in (None, "")],
        )


def _title(run: ShownRun, number: int, right: bool | None) -> str:
    """`Trial 2 (revise), the final answer: passed, wrong`."""
    trial, title = run.trials[number - 1], f"Trial {number}"
    if move := trial.get("move"):
        title += f" ({move})"
    if len(run.trials) > 1 and run.trials[-1].get("best") == number:
        title += ", the best answer, which was not sent" if run.was_replaced else ", the final answer"
    verdict = {True: "passed", False: "failed", None: "no verdict"}[trial["passed"]]
    return f"{title}: {verdict}" + {True: ", right", False: ", wrong", None: ""}[right]


def anchor(case: str, run: str | None = None, trial: int | None = None) -> str:
    """The id of a case, run or trial in the page. It is a hash, since names can hold any character."""
    return "a" + hashlib.sha256(ascii((case, run, trial)).encode()).hexdigest()[:12]


def natural_order(name: str) -> list[tuple[int, str]]:
    """A key that sorts `stock-9` before `stock-11`."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [
        (len(part.lstrip("0")), part.lstrip("0")) if at % 2 else (0, part) for at, part in enumerate(parts)
    ]
