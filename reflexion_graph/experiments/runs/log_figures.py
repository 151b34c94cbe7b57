"""Read a log once, and keep only the figures of each run, so that its texts stay on disk."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from reflexion_graph.engine.models.usage import total
from reflexion_graph.engine.storage.log import LogReader, Record
from reflexion_graph.experiments.report.causes import Cause, group_by_cause
from reflexion_graph.experiments.report.formatting import ENDINGS
from reflexion_graph.roles import Usage

# `failures` never passed, `rescued` passed after a failed trial, and `ended_early` have a `reason`.
Trouble: TypeAlias = Literal["failures", "rescued", "ended_early"]
TROUBLES: tuple[Trouble, ...] = ("failures", "rescued", "ended_early")


class LoggedRun(NamedTuple):
    number: int  # Its place among the log's runs, from 1.
    id: str
    time: str
    playbook: str | None
    status: str
    trials: int
    seconds: float
    tokens: int | None
    cost: float | None


@dataclass
class Log:
    path: Path
    runs: list[LoggedRun]
    causes: dict[Trouble, list[Cause[LoggedRun]]]
    usage: Usage
    first_trials_usage: Usage  # What the runs would have spent with one trial each.
    damaged_lines: list[int]


def read_log(path: Path) -> Log:
    """A run that was resumed counts once."""
    reader = LogReader(path)
    runs: list[LoggedRun] = []
    troubled: dict[Trouble, list[tuple[LoggedRun, str]]] = defaultdict(list)
    usage = first_trials_usage = total()
    for number, record, _ in reader.runs():
        try:
            run = _figures(record, number)
            runs.append(run)
            usage = total(usage, record["usage"])
            first_trials_usage = total(first_trials_usage, _first_trial_usage(record))
            if trouble := _trouble(record):
                kind, cause = trouble
                troubled[kind].append((run, cause))
        except (LookupError, TypeError, AttributeError) as error:
            raise ValueError(
                f"{path}: the record {record['id']!r:.60} is not as log= writes them ({error!r:.100})."
            ) from None
    causes = {kind: group_by_cause(troubled.pop(kind, [])) for kind in TROUBLES}
    return Log(path, sorted(runs), causes, usage, first_trials_usage, reader.damaged)


def tokens_in(usage: Usage) -> int | None:
    if usage["input_tokens"] is None or usage["output_tokens"] is None:
        return None
    return usage["input_tokens"] + usage["output_tokens"]


def _figures(record: Record, number: int) -> LoggedRun:
    usage = total(record["usage"])
    return LoggedRun(
        number=number,
        id=record["id"],
        time=record["time"],
        playbook=record["playbook"],
        status=record["status"],
        trials=len(record["trials"]),
        seconds=usage["seconds"],
        tokens=tokens_in(usage),
        cost=usage["cost"],
    )


def _first_trial_usage(record: Record) -> Usage:
    if not record["trials"] or (len(record["trials"]) == 1 and record["status"] == "passed"):
        return record["usage"]
    return total(*(usage for role, usage in record["trials"][0]["usage"].items() if role != "reflector"))


def _trouble(record: Record) -> tuple[Trouble, str] | None:
    """What went wrong in a run, if anything did, and the text that says why."""
    trials = record["trials"]
    if record["status"] == "passed":
        return ("rescued", trials[0]["feedback"]) if len(trials) > 1 else None
    if record["reason"]:
        return "ended_early", record["reason"]
    if not trials:
        return "failures", f"The run {ENDINGS[record['status']]} before its first answer was evaluated."
    if record["status"] == "unverified":
        return "failures", f"The evaluator gave no verdict. {trials[-1]['feedback']}"
    return "failures", trials[trials[-1]["best"] - 1]["feedback"]
