"""A benchmark's records, and what the statistics need of each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reflexion_graph.engine.models.usage import total
from reflexion_graph.experiments.bench.strategies import Pair, pairs, strategy_named
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.kinds import CODE
from reflexion_graph.experiments.runner.records import (
    RESULTS,
    Journal,
    Key,
    Record,
    TruthSource,
    Unit,
    key_of,
)
from reflexion_graph.roles import Usage
from reflexion_graph.state import identity

FURTHER_RESULTS = "further.jsonl"


@dataclass(frozen=True, slots=True)
class Tally:
    """What the statistics need of a record, so that its texts stay on disk.

    `solved[k]`, `tokens[k]`, `cost[k]` and `seconds[k]` are as if the run had been limited to `k + 1`
    trials. A run that ended before its first trial is an unsolved one that cost nothing.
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
    seconds: tuple[float, ...] = (0.0,)
    truth_source: TruthSource = "scorer"
    scorer_fault: bool = False
    scoring_usage: Usage | None = None


class Results:
    """The records in a folder. With `resuming`, what must be run again is dropped."""

    def __init__(self, folder: Path, settings: dict[str, Any], *, resuming: bool = False) -> None:
        self.folder, self.settings = folder, settings
        self.tasks: Mapping[str, BenchTask] = {}  # By id. A folder does not hold them.
        self.groups: Mapping[str, str] = {}  # Each task's value in the column that `by` names.
        self.learning: Usage | None = None  # What `lessons` spent before it was scored.
        self.runs: dict[Key, Tally] = {}
        self.further: dict[Key, Tally] = {}  # Baselines' runs, continued to match a strategy's spending.
        for name in (RESULTS, FURTHER_RESULTS):
            for offset, record in Journal(folder / name).read(repair=resuming):
                if not (resuming and _wrongly_written_off(record)):
                    self._note(name, offset, record)

    @property
    def priced(self) -> bool:
        """Whether dollars can be compared: every price is known, and not all are 0."""
        costs = [tally.usage["cost"] for tally in self.runs.values()]
        return None not in costs and any(costs)

    @property
    def pairs(self) -> list[Pair]:
        """The comparisons that this benchmark makes."""
        can_go_on = self.settings.get("shares_trials", True)
        return pairs(self.settings["strategies"], priced=self.priced, further_trials=can_go_on)

    def longest(self, key: Key) -> Tally:
        return self.further.get(key) or self.runs[key]

    def finished(self, units: Sequence[Unit]) -> list[Unit]:
        names = self.settings["strategies"]
        return [unit for unit in units if all(Key(*unit, name) in self.runs for name in names)]

    def counted(self, units: Sequence[Unit]) -> list[Unit]:
        """The finished units that any strategy could score, and on which the scorer never failed.

        So no strategy has a run left out alone.
        """
        counted = []
        for unit in self.finished(units):
            runs = [self.runs[Key(*unit, name)] for name in self.settings["strategies"]]
            if any(run.scored for run in runs) and not any(run.scorer_fault for run in runs):
                counted.append(unit)
        return counted

    def dollars_spent(self) -> float:
        """What the recorded runs really cost, if they shared their first trials."""
        spent, shared = 0.0, set()
        for key in self.runs:
            first = (*key[:2], strategy_named(key.strategy).first_trial or key.strategy)
            spent += self.longest(key).charged - (self.runs[key].cost[0] if first in shared else 0)
            shared.add(first)
        return spent

    def add(self, record: Record, name: str = RESULTS) -> None:
        self._note(name, Journal(self.folder / name).add(record), record)

    def record(self, tally: Tally) -> Record:
        return self._completed(Journal(self.folder / tally.file).at(tally.offset))

    def _note(self, name: str, offset: int, record: Record) -> None:
        tallies = self.runs if name == RESULTS else self.further
        tallies[key_of(record)] = tally_of(self._completed(record), name, offset)

    def _completed(self, record: Record) -> Record:
        """The record with its `truth_source`, which version 0.1.0 did not store."""
        if "truth_source" in record:
            return record
        source: TruthSource = "evaluator"
        own_evaluator_decided = "evaluator" in self.settings.get("parts", {}) and record["oracle"]
        if self.settings.get("scorer"):
            source = "scorer"
        elif record["kind"] in CODE:
            source = "tests"
        elif record["kind"] == "game":
            source = "game"
        elif record["kind"] == "answer" and not own_evaluator_decided:
            source = "answer"
        return {**record, "truth_source": source}


def tally_of(record: Record, file: str = RESULTS, offset: int = 0) -> Tally:
    trials, truth, usage = record["trials"], record["truth"], total(record["usage"])
    tokens, cost, seconds = zip(*_spending(record), strict=True) if trials else ((0,), (0.0,), (0.0,))
    solved = record.get("solved_after") or [truth[trial["best"] - 1] for trial in trials]
    return Tally(
        file=file,
        offset=offset,
        solved=tuple(map(bool, solved)) or (False,),
        tokens=tokens,
        cost=cost,
        seconds=seconds,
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
        truth_source=record.get("truth_source", "scorer"),
        truth_by_model=record.get("truth_by_model", False),
        scorer_fault=record.get("scorer_fault") is not None,
        scoring_usage=record.get("scoring_usage"),
        can_go_on=record["status"] == "out_of_trials" and not (record["fault"] or record.get("scorer_fault")),
    )


def _spending(record: Record) -> Iterator[tuple[int, float, float]]:
    """Tokens, dollars and seconds up to each trial. A reflection is charged to the trial that reads it."""
    spent = total()
    for trial in record["trials"]:
        spent = total(spent, *(usage for role, usage in trial["usage"].items() if role != "reflector"))
        if trial is record["trials"][-1]:  # A search also pays for children that it never evaluates.
            spent = total(record["usage"])
        if spent["input_tokens"] is None or spent["output_tokens"] is None:
            tokens = record["state"]["charged_tokens"] * spent["calls"] // record["usage"]["calls"]
        else:
            tokens = spent["input_tokens"] + spent["output_tokens"]
        yield tokens, spent["cost"] or 0.0, spent["seconds"]
        spent = total(spent, trial["usage"]["reflector"])


def _wrongly_written_off(record: Record) -> bool:
    """Version 0.1.0, whose records have no cost, took every HTTP 400 for the task's fault."""
    error = (record["fault"] or "").partition(":")[0]
    return (
        "cost" not in record["usage"] and bool(error) and "Refusal" not in error and "Overflow" not in error
    )
