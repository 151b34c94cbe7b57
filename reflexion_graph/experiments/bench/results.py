"""A benchmark's records, and what the statistics need of each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reflexion_graph.engine.models.usage import total
from reflexion_graph.experiments.bench.strategies import Pair, pairs
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.runner.records import (
    FURTHER_RESULTS,
    RESULTS,
    Key,
    Record,
    RecordFile,
    TruthSource,
    Unit,
    key_of,
)
from reflexion_graph.roles import Usage
from reflexion_graph.state import identity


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
    scored: bool
    fault: bool
    oracle: bool
    truth_by_model: bool
    can_go_on: bool
    seconds: tuple[float, ...] = (0.0,)
    truth_source: TruthSource = "scorer"
    scorer_fault: bool = False
    scoring_usage: Usage | None = None
    false_pass_at: int | None = None  # The trial at which the evaluator ended it by passing a wrong answer.

    def has_false_pass(self, limit: int | None) -> bool:
        return self.false_pass_at is not None and (limit is None or self.false_pass_at <= limit)

    def trials_lacking(self, limit: int | None) -> int:
        """How many more trials the run could have had with this limit."""
        return max(0, limit - len(self.solved)) if limit and self.can_go_on else 0


class Results:
    """The runs that count in a folder, as of the last `update`."""

    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        self.folder, self.settings = folder, settings
        self.tasks: Mapping[str, BenchTask] = {}  # By id. A folder does not hold them.
        self.related: Mapping[str, str] = {}  # The group of related tasks that each is in.
        self.groups: Mapping[str, str] = {}  # Each task's value in the column that `by` names.
        self.learning: Usage | None = None  # What `lessons` spent before it was scored.
        self.runs: dict[Key, Tally] = {}
        self.further: dict[Key, Tally] = {}  # Baselines' runs, continued to match a strategy's spending.
        self._to_score: set[Key] = set()
        self._read_up_to = {RESULTS: 0, FURTHER_RESULTS: 0}
        self.update()

    def update(self) -> None:
        """Take in the records that have been added."""
        for name, tallies in ((RESULTS, self.runs), (FURTHER_RESULTS, self.further)):
            for offset, record in self._file(name).read(offset=self._read_up_to[name]):
                self._read_up_to[name] = offset
                if "redo" not in record:
                    tallies[key_of(record)] = _tally(record, name, offset)
                elif record["redo"] == "scoring" and name == RESULTS:
                    self._to_score.add(key_of(record))

    @property
    def kept(self) -> int:
        """How many runs need not be made again."""
        return len(self.runs.keys() | self._to_score)

    @property
    def priced(self) -> bool:
        """Whether dollars can be compared: every price is known, and not all are 0."""
        costs = [tally.usage["cost"] for tally in self.runs.values()]
        return None not in costs and any(costs)

    @property
    def pairs(self) -> list[Pair]:
        """The comparisons that this benchmark makes."""
        can_go_on = self.settings["shares_trials"]
        return pairs(self.settings["strategies"], priced=self.priced, further_trials=can_go_on)

    def longest(self, key: Key) -> Tally:
        return self.further.get(key) or self.runs[key]

    def within(self, key: Key, limit: int | None) -> Tally:
        """The run that tells what this limit on trials gives. `None` is the benchmark's own limit."""
        return self.longest(key) if limit and limit > self.settings["max_trials"] else self.runs[key]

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

    def record(self, tally: Tally) -> Record:
        return self._file(tally.file).at(tally.offset)

    def _file(self, name: str) -> RecordFile:
        return RecordFile(self.folder / name, self.settings)


def _tally(record: Record, file: str, offset: int) -> Tally:
    trials, truth, usage = record["trials"], record["truth"], total(record["usage"])
    tokens, cost, seconds = zip(*_spending(record), strict=True) if trials else ((0,), (0.0,), (0.0,))
    return Tally(
        file=file,
        offset=offset,
        solved=tuple(map(bool, record["solved_after"])) or (False,),
        tokens=tokens,
        cost=cost,
        seconds=seconds,
        verdicts=tuple(
            (trial["passed"], right) for trial, right in zip(trials, truth, strict=True) if not trial["error"]
        ),
        attempts=len(trials),
        repeated=len(trials) - len(set(map(identity, trials))),
        usage=usage,
        scored=any(right is not None for right in truth),
        fault=record["fault"] is not None,
        oracle=record["oracle"],
        truth_source=record["truth_source"],
        truth_by_model=record["truth_by_model"],
        scorer_fault=record["scorer_fault"] is not None,
        scoring_usage=record["scoring_usage"],
        false_pass_at=len(trials) if trials and trials[-1]["passed"] and record["solved"] is False else None,
        can_go_on=record["status"] == "out_of_trials" and not (record["fault"] or record["scorer_fault"]),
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
