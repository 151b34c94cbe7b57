"""A benchmark's records: one for each run, written as it ends."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypeAlias

from typing_extensions import TypedDict

from reflexion_graph.experiments.bench.strategies import strategy_named
from reflexion_graph.models.usage import total
from reflexion_graph.roles import Task, Trial, Usage
from reflexion_graph.state import identity

RESULTS, FURTHER_RESULTS = "results.jsonl", "further.jsonl"

Unit: TypeAlias = tuple[str, int]  # A task's id, and which repeat of it.


class Key(NamedTuple):
    task_id: str
    repeat: int
    strategy: str


class Record(TypedDict):
    """One run."""

    task_id: str
    repeat: int
    strategy: str
    kind: str
    task: Task
    status: str | None
    answer: str | None
    solved: bool | None  # The truth about the best trial.
    fault: str | None  # Why a provider would not take one of its requests.
    oracle: bool  # Whether the loop's evaluator knew what the answers are scored by.
    usage: Usage
    trials: list[Trial]
    truth: list[bool | None]  # For each trial.
    truth_by_model: NotRequired[bool]  # Whether a model decided any of those.
    state: dict[str, Any]  # What else it takes to go on with the run.


@dataclass(frozen=True, slots=True)
class Tally:
    """What the statistics need of a record, so that its texts stay on disk.

    `solved[k]`, `tokens[k]` and `cost[k]` are as if the run had been limited to `k + 1` trials.
    A run that ended before its first trial is an unsolved one that cost nothing.
    """

    file: str
    offset: int
    solved: tuple[bool, ...]
    tokens: tuple[int, ...]
    cost: tuple[float, ...]  # 0 where `usage["cost"]` is unknown.
    verdicts: tuple[tuple[bool | None, bool | None], ...]  # The evaluator's and the truth, where evaluated.
    attempts: int
    repeated: int  # Attempts that were the same as an earlier one.
    usage: Usage
    charged: float  # Dollars, estimated where a provider reports no tokens.
    scored: bool
    fault: bool
    oracle: bool
    truth_by_model: bool
    can_go_on: bool


class Results:
    """The records in a folder. With `resuming`, what must be run again is dropped."""

    def __init__(self, folder: Path, settings: dict[str, Any], *, resuming: bool = False) -> None:
        self.folder, self.settings = folder, settings
        self.learning: Usage | None = None  # What `lessons` spent before it was scored.
        self.runs: dict[Key, Tally] = {}
        self.further: dict[Key, Tally] = {}  # Baselines' runs, continued to match a strategy's spending.
        for name in (RESULTS, FURTHER_RESULTS):
            for offset, record in self._read(name, repair=resuming):
                if not (resuming and _wrongly_written_off(record)):
                    self._note(name, offset, record)

    @property
    def priced(self) -> bool:
        """Whether dollars can be compared: every price is known, and not all are 0."""
        costs = [tally.usage["cost"] for tally in self.runs.values()]
        return None not in costs and any(costs)

    def longest(self, key: Key) -> Tally:
        return self.further.get(key) or self.runs[key]

    def finished(self, units: Sequence[Unit]) -> list[Unit]:
        names = self.settings["strategies"]
        return [unit for unit in units if all(Key(*unit, name) in self.runs for name in names)]

    def counted(self, units: Sequence[Unit]) -> list[Unit]:
        """The finished units that any strategy could score. So no strategy has a run left out alone."""
        names = self.settings["strategies"]
        return [
            unit for unit in self.finished(units) if any(self.runs[Key(*unit, name)].scored for name in names)
        ]

    def dollars_spent(self) -> float:
        """What the recorded runs really cost: a shared first trial counts once."""
        spent, shared = 0.0, set()
        for key in self.runs:
            first = (*key[:2], strategy_named(key.strategy).first_trial or key.strategy)
            spent += self.longest(key).charged - (self.runs[key].cost[0] if first in shared else 0)
            shared.add(first)
        return spent

    def add(self, record: Record, name: str = RESULTS) -> None:
        with (self.folder / name).open("ab") as file:
            offset = file.tell()
            file.write(json.dumps(record).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
        self._note(name, offset, record)

    def record(self, tally: Tally) -> Record:
        with (self.folder / tally.file).open("rb") as file:
            file.seek(tally.offset)
            record: Record = json.loads(file.readline())
        return record

    def _note(self, name: str, offset: int, record: Record) -> None:
        key = Key(record["task_id"], record["repeat"], record["strategy"])
        (self.runs if name == RESULTS else self.further)[key] = tally_of(record, name, offset)

    def _read(self, name: str, *, repair: bool) -> Iterator[tuple[int, Record]]:
        if not (path := self.folder / name).exists():
            return
        offset = 0
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                # Half a line, from a kill. That run's checkpoints are still there.
                if not line.endswith(b"\n"):
                    if repair:
                        os.truncate(path, offset)
                    return
                try:
                    if line.strip():
                        yield offset, json.loads(line)
                except ValueError:
                    raise ValueError(
                        f"{path}, line {number}: damaged. Delete that line to run its task again."
                    ) from None
                offset += len(line)


def tally_of(record: Record, file: str = RESULTS, offset: int = 0) -> Tally:
    trials, truth, usage = record["trials"], record["truth"], total(record["usage"])
    tokens, cost = zip(*_spending(record), strict=True) if trials else ((0,), (0.0,))
    return Tally(
        file=file,
        offset=offset,
        solved=tuple(bool(truth[trial["best"] - 1]) for trial in trials) or (False,),
        tokens=tokens,
        cost=cost,
        verdicts=tuple(
            (trial["passed"], right) for trial, right in zip(trials, truth, strict=True) if not trial["error"]
        ),
        attempts=len(trials),
        repeated=len(trials) - len(set(map(identity, trials))),
        usage=usage,
        charged=record["state"].get("charged_cost", 0),
        scored=any(right is not None for right in truth),
        fault=record["fault"] is not None,
        oracle=record["oracle"],
        truth_by_model=record.get("truth_by_model", False),
        can_go_on=record["status"] == "out_of_trials" and not record["fault"],
    )


def _spending(record: Record) -> Iterator[tuple[int, float]]:
    """Tokens and dollars up to each trial. A reflection is charged to the trial that reads it."""
    spent = total()
    for trial in record["trials"]:
        spent = total(spent, *(usage for role, usage in trial["usage"].items() if role != "reflector"))
        if trial is record["trials"][-1]:  # A search also pays for children that it never evaluates.
            spent = total(record["usage"])
        if spent["input_tokens"] is None or spent["output_tokens"] is None:
            tokens = record["state"]["charged_tokens"] * spent["calls"] // record["usage"]["calls"]
        else:
            tokens = spent["input_tokens"] + spent["output_tokens"]
        yield tokens, spent["cost"] or 0.0
        spent = total(spent, trial["usage"]["reflector"])


def _wrongly_written_off(record: Record) -> bool:
    """Version 0.1.0, whose records have no cost, took every HTTP 400 for the task's fault."""
    error = (record["fault"] or "").partition(":")[0]
    return (
        "cost" not in record["usage"] and bool(error) and "Refusal" not in error and "Overflow" not in error
    )
