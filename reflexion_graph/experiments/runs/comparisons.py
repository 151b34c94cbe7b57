"""Where playbooks share live traffic: whether each later one does better than the first."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from pydantic import TypeAdapter, ValidationError

from reflexion_graph.engine.records import Assignment, Side
from reflexion_graph.experiments.recorded.run import RecordedRun
from reflexion_graph.experiments.report.formatting import (
    SMALLEST_GAIN,
    counted,
    percent,
    points,
    points_range,
)
from reflexion_graph.experiments.runs.sequential import Difference, Sample, difference_of
from reflexion_graph.memory.split import side_name

MOST_EARLIER = 5  # The text tells of this many comparisons from splits that have ended.
ENDED_AFTER = timedelta(days=1)  # Of traffic that the split had no part in.

Chances = tuple[float, ...]  # The shares that were in force when a thread was drawn.

_HOW_IT_COUNTS = (
    "Success counts each thread once, and allows for any change of shares, so it can differ from a pass rate."
)
_ASSIGNMENT = TypeAdapter(Assignment)


@dataclass(slots=True)
class _Thread:
    """The runs of one thread under one set of shares."""

    chosen: int
    began: str
    runs: int = 0
    crashes: int = 0
    with_feedback: int = 0
    with_outcome: int = 0
    outcomes: float = 0

    def add(self, run: RecordedRun) -> None:
        self.began = min(self.began, run.time or "")
        self.runs += 1
        self.crashes += run.crashed
        self.with_feedback += run.label is not None
        if (outcome := _outcome(run)) is not None:
            self.with_outcome += 1
            self.outcomes += outcome


def _outcome(run: RecordedRun) -> float | None:
    """From 0 to 1. A run that gave no answer has failed, and an answer that nobody checked is unknown."""
    if run.feedback and run.feedback.score is not None:
        return run.feedback.score
    if run.passed is not None:
        return float(run.passed)
    return None if run.attempt.answer else 0.0


@dataclass
class _Figures:
    """What the threads of one playbook came to. Each `Sample` has one value for a thread."""

    counts: Counter[str] = field(default_factory=Counter)
    outcomes: dict[Chances, Sample] = field(default_factory=lambda: defaultdict(Sample))
    with_feedback: dict[Chances, Sample] = field(default_factory=lambda: defaultdict(Sample))
    with_outcome: dict[Chances, Sample] = field(default_factory=lambda: defaultdict(Sample))

    def add(self, chances: Chances, thread: _Thread) -> None:
        self.counts["threads"] += 1
        self.counts["runs"] += thread.runs
        self.counts["crashes"] += thread.crashes
        self.counts["with_feedback"] += thread.with_feedback
        self.with_outcome[chances].add(thread.with_outcome / thread.runs)
        if thread.with_outcome:
            self.outcomes[chances].add(thread.outcomes / thread.with_outcome)
        if finished := thread.runs - thread.crashes:  # A run that raised has no id to give feedback on.
            self.with_feedback[chances].add(min(1, thread.with_feedback / finished))


@dataclass
class _Split:
    """The runs that were split between the same playbooks, in whatever shares."""

    sides: list[Side]  # As of its latest run.
    first: str
    last: str
    threads: dict[tuple[str, Chances], _Thread] = field(default_factory=dict)

    def add(self, run: RecordedRun, assignment: Assignment) -> None:
        time = run.time or ""
        self.first = min(self.first, time)
        if time >= self.last:
            self.last, self.sides = time, assignment["playbooks"]
        key = assignment["draw"], tuple(side["share"] for side in assignment["playbooks"])
        if key not in self.threads:
            self.threads[key] = _Thread(assignment["chosen"], time)
        self.threads[key].add(run)

    def comparisons(self) -> Iterator[dict[str, Any]]:
        figures = [_Figures() for _ in self.sides]
        for chances, thread in self._as_first_drawn():
            figures[thread.chosen].add(chances, thread)
        all_chances = {chances for _, chances in self.threads}
        later = [place for place in range(1, len(self.sides)) if any(c[0] and c[place] for c in all_chances)]
        names = _distinct_names(self.sides)
        for place in later:
            first, other = figures[0], figures[place]
            found = _difference(first.outcomes, other.outcomes, len(self.sides) - 1)
            yield {
                "playbook": names[place],
                "against": names[0],
                "difference": found.difference if found else 0.0,
                "interval": found.interval if found else [-1.0, 1.0],
                "verdict": found.verdict if found else "unclear",
                "from": self.first,
                "to": self.last,
                "sides": [
                    _side(self.sides[0], first, found and found.rates[0]),
                    _side(self.sides[place], other, found and found.rates[1]),
                ],
                "warnings": _warnings(first, other, names[0], names[place]),
            }

    def _as_first_drawn(self) -> list[tuple[Chances, _Thread]]:
        """Each thread under the shares of its first run.

        New shares move some threads that have no checkpoint. The later runs of all of them are left out,
        since leaving out only those that moved would shorten the threads of one side alone.
        """
        earliest: dict[str, tuple[Chances, _Thread]] = {}
        for (draw, chances), thread in self.threads.items():
            if draw not in earliest or thread.began < earliest[draw][1].began:
                earliest[draw] = chances, thread
        return list(earliest.values())


class SplitCounter:
    """Takes recorded runs in any order, and keeps a few numbers for each thread that was drawn at random."""

    def __init__(self) -> None:
        self._splits: dict[tuple[str | None, ...], _Split] = {}
        self._last_other_run = ""

    def add(self, run: RecordedRun) -> None:
        if run.assignment is None:
            self._last_other_run = max(self._last_other_run, run.time or "")
            return
        assignment = _checked(run)
        hashes = tuple(side["hash"] for side in assignment["playbooks"])
        if hashes not in self._splits:
            self._splits[hashes] = _Split(assignment["playbooks"], run.time or "", run.time or "")
        self._splits[hashes].add(run, assignment)

    def comparisons(self) -> list[dict[str, Any]]:
        """Each later playbook against the first. `split` is 0 for the one under way, and then counts back."""
        splits = sorted(self._splits.values(), key=lambda split: split.last)[::-1]
        compared = list(filter(None, (list(split.comparisons()) for split in splits)))
        has_ended = bool(compared) and self._has_ended(compared[0][0]["to"])
        return [{**each, "split": age} for age, own in enumerate(compared, int(has_ended)) for each in own]

    def _has_ended(self, last_run: str) -> bool:
        """A few runs outside a split, as from a server that has the old code, do not end it."""
        if self._last_other_run <= last_run:
            return False
        return datetime.fromisoformat(self._last_other_run) - datetime.fromisoformat(last_run) > ENDED_AFTER


def _checked(run: RecordedRun) -> Assignment:
    with suppress(ValidationError):
        assignment = _ASSIGNMENT.validate_python(run.assignment, strict=True)
        if 0 <= assignment["chosen"] < len(assignment["playbooks"]):
            return assignment
    raise ValueError(f'The "split" of the run {run.id!r:.60} is not as log= writes it. Remove that record.')


def _difference(
    first: Mapping[Chances, Sample], other: Mapping[Chances, Sample], comparisons: int = 1
) -> Difference | None:
    """Threads are compared only with those drawn under the same shares, as the traffic may have changed."""
    return difference_of(
        [(first[chances], other[chances]) for chances in first if chances in other], comparisons
    )


def _side(side: Side, figures: _Figures, rate: float | None) -> dict[str, Any]:
    counts = {name: figures.counts[name] for name in ("threads", "runs", "crashes", "with_feedback")}
    return {**side, "rate": rate, **counts}


def _distinct_names(sides: Sequence[Side]) -> list[str]:
    names = [side_name(side) for side in sides]
    return [
        f"{name} (number {place})" if names.count(name) > 1 else name for place, name in enumerate(names, 1)
    ]


def _warnings(first: _Figures, other: _Figures, first_name: str, other_name: str) -> list[str]:
    for what, found in (
        ("get feedback", _difference(first.with_feedback, other.with_feedback)),
        ("have a known outcome", _difference(first.with_outcome, other.with_outcome)),
    ):
        if found and found.verdict != "unclear":
            return [
                f"The two sides {what} at clearly different rates: {percent(found.rates[1])} of the runs "
                f"with {other_name}, and {percent(found.rates[0])} of those with {first_name}. "
                "That alone can make or hide a difference."
            ]
    return []


def comparison_text(comparisons: Sequence[Mapping[str, Any]]) -> list[str]:
    """The split under way with a next step, and then the verdicts of those before it."""
    latest = [each for each in comparisons if each["split"] == 0]
    lines = [line for each in latest for line in (_verdict(each), *_evidence(each), *each["warnings"])]
    lines += [_HOW_IT_COUNTS, _next_step(latest)] if latest else []
    for each in comparisons[len(latest) :][:MOST_EARLIER]:
        lines += [f"{_verdict(each)} That split has ended.", *each["warnings"]]
    return lines


def _verdict(comparison: Mapping[str, Any]) -> str:
    name, against, (first, other) = comparison["playbook"], comparison["against"], comparison["sides"]
    when = " to ".join(dict.fromkeys(comparison[end][:10] for end in ("from", "to")))
    if other["rate"] is None:
        return f"On live traffic ({when}), {name} and {against} do not both have a run with a known outcome."
    claim = {
        "helps": f"{name} is better than {against}",
        "hurts": f"{name} is worse than {against}",
        "unclear": f"it is unclear whether {name} is better than {against}",
    }[comparison["verdict"]]
    return (
        f"On live traffic ({when}), {claim}: {percent(other['rate'])} success against "
        f"{percent(first['rate'])} ({points(comparison['difference'])} points, 95% interval "
        f"{points_range(comparison['interval'])}, however often you look)."
    )


def _evidence(comparison: Mapping[str, Any]) -> Iterator[str]:
    for name, side in zip(
        (comparison["playbook"], comparison["against"]), comparison["sides"][::-1], strict=True
    ):
        yield (
            f"With {name}: {counted(side['threads'], 'thread')} and {counted(side['runs'], 'run')}, of which "
            f"{side['with_feedback']:,} got feedback and {side['crashes']:,} raised an error."
        )


def _next_step(latest: Sequence[Mapping[str, Any]]) -> str:
    against = latest[0]["against"]
    if any(each["warnings"] for each in latest):
        return "Check that feedback is collected in the same way on each side, and read some of the runs."
    if better := [each for each in latest if each["verdict"] == "helps"]:
        return f"Switch all traffic to {max(better, key=lambda each: each['difference'])['playbook']}."
    if all(each["verdict"] == "hurts" for each in latest):
        return f"Switch all traffic back to {against}."
    if worse := [each for each in latest if each["verdict"] == "hurts" and each["sides"][1]["share"]]:
        return f"Set the share of {worse[0]['playbook']} to 0, and keep the rest of the split running."
    if all(each["interval"][1] < SMALLEST_GAIN for each in latest):
        return f"End the split and keep {against}: any gain is under {100 * SMALLEST_GAIN:.0f} points."
    if all(each["sides"][1]["rate"] is None for each in latest):
        return "Keep the split running, and call add_feedback for runs that the evaluator cannot check."
    return "Keep the split running. More threads narrow the interval, fastest with equal shares."
