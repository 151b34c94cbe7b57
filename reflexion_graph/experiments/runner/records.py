"""The record of one run, and the files that such records are added to."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, NotRequired, TypeAlias, cast

from pydantic_core import to_jsonable_python
from typing_extensions import TypedDict

from reflexion_graph.engine.storage.json_lines import append_line
from reflexion_graph.engine.text import without_secrets
from reflexion_graph.experiments.runner.upgrades import ANY_VERSION, upgraded_record
from reflexion_graph.roles import Task, Trial, Usage

RESULTS, FURTHER_RESULTS = "results.jsonl", "further.jsonl"

Unit: TypeAlias = tuple[str, int]  # A task's id, and which repeat of it.

# What decides whether a task is solved. All but "evaluator" are independent of the agent.
TruthSource: TypeAlias = Literal["scorer", "tests", "game", "answer", "evaluator"]


class Key(NamedTuple):
    task_id: str
    repeat: int
    strategy: str


class Score(TypedDict):
    """The ground truth about one trial: the fields of an `Evaluation`, and what it cost to find."""

    passed: bool | None
    score: float | None
    feedback: str
    basis: str
    by_model: bool
    usage: Usage
    fault: NotRequired[str]  # Why the scorer gave no verdict.


class Record(TypedDict):
    """One run of one arm on one task."""

    task_id: str
    repeat: int
    strategy: str  # The arm's name.
    version: str  # The arm's version.
    kind: str
    task: Task
    status: str | None
    answer: str | None
    solved: bool | None  # The ground truth about the best trial, or `None` if there is none.
    fault: str | None  # Why it ended early, as when a provider would not take one of its requests.
    oracle: bool  # Whether the loop's evaluator knew what the answers are scored by.
    usage: Usage  # Its `seconds` are the run's latency.
    trials: list[Trial]
    truth: list[bool | None]  # For each trial.
    scores: list[Score]  # The same, with the reasons.
    solved_after: list[bool | None]  # What `solved` would be, had it ended after each trial.
    matches_answer: list[bool | None]  # For each trial, if the row has an answer and no scorer.
    truth_source: TruthSource
    truth_by_model: bool  # Whether a model decided the ground truth about any trial.
    scorer_fault: str | None  # Why the scorer gave no verdict. Such a run is not to be counted.
    scoring_usage: Usage  # What the scorer spent, which is no part of `usage`.
    request: NotRequired[dict[str, Any]]  # The `system` prompt and the `tools` that an agent sent its model.
    system_prompt: NotRequired[str]  # That of any actor's first request, with the playbook.
    first_evidence: NotRequired[str]  # The `evidence` of the first attempt.
    withheld: NotRequired[dict[str, Any]]  # The columns that were kept from the actor, and so from `task`.
    prepared: NotRequired[dict[str, Any]]  # What the evaluator added to the task's data before trial 1.
    state: dict[str, Any]  # What else it takes to go on with the run.
    redo: NotRequired[Literal["run", "scoring"]]  # What it takes to make an earlier release's record count.


def key_of(record: Record) -> Key:
    return Key(record["task_id"], record["repeat"], record["strategy"])


def _as_json(value: object) -> Any:
    return without_secrets(to_jsonable_python(value, fallback=repr))


@dataclass(frozen=True)
class Journal:
    """A file of JSON lines that only grows. A line is on the disk once `add` has returned."""

    path: Path

    def add(self, entry: Any) -> int:
        """Returns the line's offset."""
        # An agent's own state keys may hold any object.
        text = json.dumps(without_secrets(entry), default=_as_json)
        append_line(self.path, text, durable=True)
        return self.path.stat().st_size - len(text) - 1  # It is ASCII, and the folder has one writer.

    def at(self, offset: int) -> Any:
        with self.path.open("rb") as file:
            file.seek(offset)
            return json.loads(file.readline())

    def read(self, *, repair: bool, offset: int = 0) -> Iterator[tuple[int, Any]]:
        """Each entry with its offset. Half a line, as a kill leaves it, is skipped; `repair` removes it."""
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            file.seek(offset)
            for number, line in enumerate(file, 1):
                if not line.endswith(b"\n"):
                    if repair:
                        os.truncate(self.path, offset)
                    return
                try:
                    if line.strip():
                        yield offset, json.loads(line)
                except ValueError:
                    raise ValueError(
                        f"{self.path}, line {number}: damaged. Delete that line to run its task again."
                    ) from None
                offset += len(line)


@dataclass(frozen=True)
class RecordFile:
    """A file of records, which are read in today's form whichever release wrote them."""

    path: Path
    settings: Mapping[str, Any]  # Those of its folder.

    def at(self, offset: int) -> Record:
        return cast(Record, upgraded_record(Journal(self.path).at(offset), self.settings))

    def read(self, *, repair: bool = False, offset: int = 0) -> Iterator[tuple[int, Record]]:
        for at, entry in Journal(self.path).read(repair=repair, offset=offset):
            yield at, cast(Record, upgraded_record(entry, self.settings))


class RecordedRuns:
    """The latest record of each run in a file, by its key and its arm's version. The texts stay on disk."""

    def __init__(self, file: RecordFile) -> None:
        self._file = file
        self._offsets = {(key_of(each), each["version"]): at for at, each in file.read(repair=True)}

    def get(self, key: Key, version: str) -> Record | None:
        offset = self._offsets.get((key, version), self._offsets.get((key, ANY_VERSION)))
        return None if offset is None else self._file.at(offset)

    def add(self, record: Record) -> None:
        self._offsets[key_of(record), record["version"]] = Journal(self._file.path).add(record)
