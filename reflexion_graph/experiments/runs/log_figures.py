"""Read recorded runs once, and keep only the figures of each, so that their texts stay on disk."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from reflexion_graph.engine.defaults.agent import steps_in
from reflexion_graph.engine.models.usage import total
from reflexion_graph.experiments.recorded.reader import RecordedRuns
from reflexion_graph.experiments.recorded.run import RecordedRun
from reflexion_graph.experiments.recorded.times import as_time
from reflexion_graph.experiments.report.causes import Cause, Grouping, tool_errors
from reflexion_graph.experiments.report.formatting import ENDINGS
from reflexion_graph.experiments.runs.comparisons import SplitCounter
from reflexion_graph.memory.split import side_name
from reflexion_graph.roles import Usage

# `failures` never passed, `rescued` passed after a failed trial, and `ended_early` have a `reason`.
Trouble: TypeAlias = Literal["failures", "rescued", "ended_early"]
TROUBLES: tuple[Trouble, ...] = ("failures", "rescued", "ended_early")


class LoggedRun(NamedTuple):
    number: int  # Its place among the source's runs, from 1.
    id: str
    time: str | None
    thread: str | None
    playbook: str | None
    status: str | None
    verdict: bool | None  # The evaluator's.
    label: bool | None  # What the feedback says, which outranks the verdict.
    score: float | None  # That of the feedback.
    trouble: Trouble | None
    trials: int
    seconds: float | None
    tokens: int | None
    cost: float | None

    @property
    def passed(self) -> bool:
        if self.label is not None:
            return self.label
        return self.status == "passed" or bool(self.verdict)

    @property
    def has_outcome(self) -> bool:
        """Whether it counts in a pass rate. A conversation that nobody has rated does not."""
        return not (self.status is None and self.verdict is None and self.label is None)

    @property
    def ending(self) -> str:
        """How it went, in a few words."""
        if self.label is not None and self.label != self.verdict:
            return "passed according to feedback" if self.label else "failed according to feedback"
        if self.status:
            return ENDINGS.get(self.status, self.status)
        return {True: "passed", False: "failed", None: "had no known outcome"}[self.verdict]


@dataclass
class Log:
    source: RecordedRuns
    runs: list[LoggedRun]  # In the order of the source.
    causes: dict[Trouble, list[Cause[LoggedRun]]]
    usage: Usage
    first_trials_usage: Usage  # What the runs would have spent with one trial each.
    playbook_names: dict[str | None, str]  # By their hashes.
    comparisons: list[dict[str, Any]]


def read_log(source: RecordedRuns) -> Log:
    runs: list[LoggedRun] = []
    groupings = {kind: Grouping[LoggedRun]() for kind in TROUBLES}
    usage = first_trials_usage = total()
    names: dict[str | None, str | None] = {}
    splits = SplitCounter()
    for recorded in source:
        try:
            trouble, texts = _trouble(recorded)
            runs.append(_figures(recorded, trouble))
            if trouble:
                groupings[trouble].add(runs[-1], texts)
            if recorded.usage:
                usage = total(usage, recorded.usage)
                first_trials_usage = total(first_trials_usage, _first_trial_usage(recorded, recorded.usage))
            names[recorded.playbook] = recorded.playbook_name or names.get(recorded.playbook)
            splits.add(recorded)
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            raise ValueError(
                f"{source.name}: the record {recorded.id!r:.60} is not as log= writes them ({error!r:.100})."
            ) from None
    causes = {kind: grouping.causes() for kind, grouping in groupings.items()}
    runs.sort(key=lambda run: run.number)
    return Log(source, runs, causes, usage, first_trials_usage, _distinct(names), splits.comparisons())


def tokens_in(usage: Usage) -> int | None:
    if usage["input_tokens"] is None or usage["output_tokens"] is None:
        return None
    return usage["input_tokens"] + usage["output_tokens"]


def _figures(run: RecordedRun, trouble: Trouble | None) -> LoggedRun:
    usage = run.usage and total(run.usage)
    return LoggedRun(
        number=run.number,
        id=run.id,
        time=as_time(run.time) if run.time else None,
        thread=run.thread,
        playbook=run.playbook,
        status=run.status,
        verdict=run.verdict,
        label=run.label,
        score=run.feedback.score if run.feedback else None,
        trouble=trouble,
        trials=len(run.trials),
        seconds=usage["seconds"] if usage else None,
        tokens=tokens_in(usage) if usage else None,
        cost=usage["cost"] if usage else None,
    )


def _first_trial_usage(run: RecordedRun, whole: Usage) -> Usage:
    if not run.trials or (len(run.trials) == 1 and run.status == "passed"):
        return whole
    return total(*(usage for role, usage in run.trials[0]["usage"].items() if role != "reflector"))


def _trouble(run: RecordedRun) -> tuple[Trouble | None, Sequence[str]]:
    """What went wrong in a run, if anything did, and the texts that say why."""
    if run.passed or (run.passed is None and run.status == "passed"):
        was_rescued = run.status == "passed" and len(run.trials) > 1
        return ("rescued", [run.trials[0]["feedback"]]) if was_rescued else (None, [])
    if run.reason and run.status != "passed":
        return "ended_early", [run.reason]
    if run.passed is False:
        return "failures", _objections(run)
    if run.status is None:
        return None, []
    if not run.trials:
        return "failures", [f"The run {ENDINGS[run.status]} before its first answer was evaluated."]
    return "failures", [f"The evaluator gave no verdict. {run.trials[-1]['feedback']}"]


def _objections(run: RecordedRun) -> list[str]:
    """What is held against a wrong answer: by the evaluator, by the feedback, and by its tools."""
    said = [run.evaluator_feedback] if run.verdict is False else []
    if run.label is False:
        overruled = "The evaluator passed the answer, and the feedback says that it is wrong."
        said.append(run.note or (overruled if run.verdict else ""))
    return [*said, *tool_errors(steps_in(run.conversation) if run.conversation else run.attempt.steps)]


def _distinct(names: Mapping[str | None, str | None]) -> dict[str | None, str]:
    """The versions of one file are told apart by the start of their hashes."""
    times = Counter(names.values())
    return {
        hashed: f"{name} ({hashed[:8]})"
        if hashed and name and times[name] > 1
        else side_name({"name": name, "hash": hashed, "share": 1})
        for hashed, name in names.items()
    }
