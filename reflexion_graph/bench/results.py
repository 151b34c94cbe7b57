"""A benchmark's folder: its settings, and a record for each run, written as it goes."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from typing_extensions import TypedDict

from reflexion_graph.roles import Task, Trial, Usage
from reflexion_graph.runtime.meter import total
from reflexion_graph.text import write_atomically

FORMAT_VERSION = 1
RESULTS, FURTHER_RESULTS, SETTINGS = "results.jsonl", "further.jsonl", "settings.json"

_MAY_CHANGE = ("tasks_file", "version", "base_url")


class Key(NamedTuple):
    task_id: str
    repeat: int
    strategy: str


class Record(TypedDict):
    """One run. `truth` has the hidden verdict on each trial, and `state` what it takes to go on."""

    task_id: str
    repeat: int
    strategy: str
    kind: str
    task: Task
    status: str | None
    answer: str | None
    solved: bool | None
    fault: str | None
    oracle: bool
    usage: Usage
    trials: list[Trial]
    truth: list[bool | None]
    state: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Tally:
    """What the statistics need of a record, so that its texts stay on disk.

    `solved[k]` and `tokens[k]` are as if the run had been limited to `k + 1` trials.
    """

    file: str
    offset: int
    solved: tuple[bool, ...]
    tokens: tuple[int, ...]
    verdicts: tuple[tuple[bool | None, bool | None], ...]
    usage: Usage
    scored: bool
    fault: bool
    oracle: bool
    can_go_on: bool


class Results:
    """Opens a folder, and refuses one that was made with other settings."""

    def __init__(self, folder: Path, settings: dict[str, Any] | None = None) -> None:
        self.folder, self.settings = folder, _settle(folder, settings)
        self.learning: Usage | None = None  # What `lessons` spent before it was scored.
        self.runs: dict[Key, Tally] = {}
        self.further: dict[Key, Tally] = {}
        for name in (RESULTS, FURTHER_RESULTS):
            for offset, record in self._read(name, repair=settings is not None):
                self._note(name, offset, record)

    def longest(self, key: Key) -> Tally:
        return self.further.get(key) or self.runs[key]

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
        trials, truth = record["trials"], record["truth"]
        key = Key(record["task_id"], record["repeat"], record["strategy"])
        (self.runs if name == RESULTS else self.further)[key] = Tally(
            file=name,
            offset=offset,
            solved=tuple(bool(truth[trial["best"] - 1]) for trial in trials),
            tokens=_cumulative_tokens(record),
            verdicts=tuple(
                (trial["passed"], right)
                for trial, right in zip(trials, truth, strict=True)
                if not trial["error"]
            ),
            usage=record["usage"],
            scored=record["solved"] is not None,
            fault=record["fault"] is not None,
            oracle=record["oracle"],
            can_go_on=record["status"] == "out_of_trials" and not record["fault"],
        )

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


def _settle(folder: Path, settings: dict[str, Any] | None) -> dict[str, Any]:
    """The folder's settings. New ones may replace them only while it holds no result."""
    path = folder / SETTINGS
    stored = _stored(path) if settings is None or path.exists() else {}
    if settings is None:
        return stored
    settings = json.loads(json.dumps(settings))
    changed = [
        name for name, value in settings.items() if stored.get(name) != value and name not in _MAY_CHANGE
    ]
    if not changed:
        return stored
    if any(
        next(folder.glob(each), None) for each in (RESULTS, f"*/{RESULTS}", "summary.json", "report.html")
    ):
        name = changed[0]
        difference = f" ({name} was {stored.get(name)!r}, and is now {settings[name]!r})" if stored else ""
        raise ValueError(
            f"{folder}: holds results of other settings{difference}. Use the same ones, or another --out."
        )
    settings = {"format": FORMAT_VERSION, "id": uuid4().hex, **settings}
    write_atomically({path: json.dumps(settings, indent=2).encode()})
    return settings


def _stored(path: Path) -> dict[str, Any]:
    try:
        stored: dict[str, Any] = json.loads(path.read_bytes())
        newer = stored["format"] > FORMAT_VERSION
    except (OSError, ValueError, KeyError, TypeError):
        raise ValueError(f"{path.parent}: not a benchmark's folder; it has no readable {SETTINGS}.") from None
    if newer:
        raise ValueError(
            f"{path}: has format {stored['format']}, from a newer reflexion-graph. Upgrade to open it."
        )
    return stored


def _cumulative_tokens(record: Record) -> tuple[int, ...]:
    """A reflection is charged to the trial that reads it. Unreported tokens are the run's estimate."""
    trials, spent, sums = record["trials"], total(), []
    for trial in trials:
        spent = total(spent, *(usage for role, usage in trial["usage"].items() if role != "reflector"))
        if spent["input_tokens"] is None or spent["output_tokens"] is None:
            sums.append(record["state"]["charged_tokens"] * spent["calls"] // record["usage"]["calls"])
        else:
            sums.append(spent["input_tokens"] + spent["output_tokens"])
        spent = total(spent, trial["usage"]["reflector"])
    if trials and None not in (counts := (record["usage"]["input_tokens"], record["usage"]["output_tokens"])):
        # A search also pays for children that it never evaluates.
        sums[-1] = sum(count or 0 for count in counts)
    return tuple(sums)
