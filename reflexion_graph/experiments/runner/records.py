"""The record of one run, and the files that such records are added to."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, NotRequired, TypeAlias

from pydantic_core import to_jsonable_python
from typing_extensions import TypedDict

from reflexion_graph.roles import Task, Trial, Usage

RESULTS = "results.jsonl"

Unit: TypeAlias = tuple[str, int]  # A task's id, and which repeat of it.

# What decides whether a task is solved. All but "evaluator" are independent of the agent.
TruthSource: TypeAlias = Literal["scorer", "tests", "game", "answer", "evaluator"]


class Key(NamedTuple):
    task_id: str
    repeat: int
    strategy: str


class Score(TypedDict):
    """The truth about one trial: the fields of an `Evaluation`, and what it cost to find."""

    passed: bool | None
    score: float | None
    feedback: str
    basis: str
    by_model: bool
    usage: Usage
    fault: NotRequired[str]  # Why the scorer gave no verdict.


class Record(TypedDict):
    """One run of one arm on one task. Records from version 0.1.0 lack the keys that are not required."""

    task_id: str
    repeat: int
    strategy: str  # The arm's name.
    version: NotRequired[str]  # The arm's version.
    kind: str
    task: Task
    status: str | None
    answer: str | None
    solved: bool | None  # The truth about the best trial, or `None` if there is none to tell.
    fault: str | None  # Why it ended early, as when a provider would not take one of its requests.
    oracle: bool  # Whether the loop's evaluator knew what the answers are scored by.
    usage: Usage  # Its `seconds` are the run's latency.
    trials: list[Trial]
    truth: list[bool | None]  # For each trial.
    scores: NotRequired[list[Score]]  # The same, with the reasons.
    solved_after: NotRequired[list[bool | None]]  # What `solved` would be, had it ended after each trial.
    matches_answer: NotRequired[list[bool | None]]  # For each trial, if the row has an answer and no scorer.
    truth_source: NotRequired[TruthSource]
    truth_by_model: NotRequired[bool]  # Whether a model decided the truth about any trial.
    scorer_fault: NotRequired[str | None]  # Why the scorer gave no verdict. Such a run is not to be counted.
    scoring_usage: NotRequired[Usage]  # What the scorer spent, which is no part of `usage`.
    request: NotRequired[dict[str, Any]]  # The `system` prompt and the `tools` that an agent sent its model.
    prepared: NotRequired[dict[str, Any]]  # What the evaluator added to the task's data before trial 1.
    state: dict[str, Any]  # What else it takes to go on with the run.


def key_of(record: Record) -> Key:
    return Key(record["task_id"], record["repeat"], record["strategy"])


@dataclass(frozen=True)
class Journal:
    """A file of JSON lines that only grows. A line is on the disk once `add` has returned."""

    path: Path

    def add(self, entry: Any) -> int:
        """Returns the line's offset."""
        # An agent's own state keys may hold any object.
        line = json.dumps(entry, default=partial(to_jsonable_python, fallback=repr))
        with self.path.open("ab") as file:
            offset = file.tell()
            file.write(line.encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
        return offset

    def at(self, offset: int) -> Any:
        with self.path.open("rb") as file:
            file.seek(offset)
            return json.loads(file.readline())

    def read(self, *, repair: bool) -> Iterator[tuple[int, Any]]:
        """Each entry with its offset. Half a line, as a kill leaves it, is skipped; `repair` removes it."""
        if not self.path.exists():
            return
        offset = 0
        with self.path.open("rb") as file:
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
