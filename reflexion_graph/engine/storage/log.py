"""The log of runs: a file with one line of JSON for each. This is version 1 of its format."""

import json
from codecs import BOM_UTF8, utf_8_decode
from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any, Literal, NotRequired, cast

from typing_extensions import TypedDict

from reflexion_graph.engine.storage.json_lines import append_line
from reflexion_graph.engine.text import storable
from reflexion_graph.roles import Trial, Turn, Usage
from reflexion_graph.state import Status

VERSION = 1
RAISED = "error"  # The status of a run that raised. Only a record can have it.


class LoggedTask(TypedDict):
    """The task as text. Without `media_left_out`, it can be given to an agent again as it is."""

    prompt: str
    history: list[Turn]
    data: dict[str, Any]
    reference: NotRequired[Any]  # Only if the caller gave a right answer. Never the agent's own.
    media_left_out: NotRequired[int]  # How many images and files the task had. The log holds none.


class Record(TypedDict):
    """One run of the loop, or one turn of an agent with the middleware, that has finished or raised."""

    version: int
    id: str  # A run that was killed while it finished, and was resumed, repeats its record with this id.
    run: NotRequired[str | None]  # A record of an error gives way to the next record with the same `run`.
    time: str  # When it finished: ISO 8601, in UTC. How long it worked is in `usage`.
    thread_id: str | None
    playbook: str | None  # The hash of the actor's playbook.
    examples: NotRequired[list[str]]  # The ids of the examples that the actor was shown.
    task: LoggedTask
    status: Status | Literal["error"]
    reason: str | None  # Only if an error, a provider or another middleware ended the run.
    answer: str | None  # The best trial's. It need not be right, even if it passed.
    trials: list[Trial]  # Without their `state`. There is none if the run ended before an evaluation.
    usage: Usage


def append(path: Path, record: Record) -> None:
    """Add a record to a log that other threads and processes may be writing too."""
    append_line(path, storable(json.dumps(record, ensure_ascii=False)))


class LogReader:
    """Gives a log's records in order, and holds only one at a time.

        log = LogReader(Path("runs.jsonl"))
        passed = sum(record["status"] == "passed" for record in log)

    A line that a crash cut short is skipped, and its number is then in `damaged`. Iterating raises
    `ValueError` for a file that is missing, is no log, is not UTF-8, or comes from a later release.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.damaged: list[int] = []

    def __iter__(self) -> Iterator[Record]:
        self.damaged = []
        for number, line in self._lines():
            text = self._decoded(number, line)
            try:
                value = json.loads(text)
            except (ValueError, RecursionError):
                if not text.startswith("{"):
                    raise self._not_a_record(number) from None
                self.damaged.append(number)
                continue
            if not is_record(value):
                raise self._not_a_record(number)
            if value["version"] != VERSION:
                raise ValueError(
                    f"{self.path}, line {number}: the record has version {value['version']!r:.20}, and this "
                    f"release reads version {VERSION}. Upgrade reflexion-graph."
                )
            if missing := Record.__required_keys__ - value.keys():
                raise ValueError(f"{self.path}, line {number}: the record has no {min(missing)!r}.")
            yield cast(Record, value)

    def runs(self) -> Iterator[tuple[int, Record]]:
        """Each run once, with its place among the runs, from 1.

        A run that raised may go on later, so those that never did are held until the end.
        """
        seen: set[str] = set()
        raised: dict[str, tuple[int, Record]] = {}
        places = count(1)
        for record in self:
            if not isinstance(record["id"], str) or not isinstance(record.get("run") or "", str):
                raise ValueError(f"{self.path}: the record {record['id']!r:.60} is not as log= writes them.")
            if record["id"] in seen:
                continue
            seen.add(record["id"])
            run = record.get("run") or record["id"]
            place = raised.pop(run)[0] if run in raised else next(places)
            if has_raised(record):
                raised[run] = place, record
            else:
                yield place, record
        yield from raised.values()

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        try:
            with self.path.open("rb") as file:
                for number, line in enumerate(file, 1):
                    # After a power cut, some file systems leave zeros where a record should be.
                    if content := line.removeprefix(BOM_UTF8).strip(b" \t\r\n\0"):
                        yield number, content
        except OSError as error:
            raise ValueError(f"{self.path}: {error.strerror}.") from None

    def _decoded(self, number: int, line: bytes) -> str:
        try:
            return utf_8_decode(line, "strict", False)[0]  # A crash may have cut the last character short.
        except UnicodeDecodeError:
            raise ValueError(f"{self.path}, line {number}: not UTF-8. Save the log as UTF-8.") from None

    def _not_a_record(self, number: int) -> ValueError:
        return ValueError(f"{self.path}, line {number}: not a record of a run, as log= writes them.")


def has_raised(record: Mapping[str, Any]) -> bool:
    return bool(record["status"] == RAISED)


def is_record(value: object) -> bool:
    """Whether a line's JSON is a record, of any version, and not a row of another kind of file."""
    return isinstance(value, dict) and value.keys() >= {"version", "task", "status", "trials"}


def is_log(path: Path) -> bool:
    """Whether a file's first whole line is a record."""
    for _, line in LogReader(path)._lines():
        try:
            return is_record(json.loads(line.decode(errors="replace")))
        except (ValueError, RecursionError):
            if not _starts_a_record(line):
                return False
    return False


def _starts_a_record(line: bytes) -> bool:
    start = b'{"version": '
    return line.startswith(start) or start.startswith(line)
