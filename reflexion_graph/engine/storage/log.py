"""The log of runs: a file with a line of JSON for each run, and for each piece of feedback on one."""

import glob
import gzip
import json
import re
import zlib
from codecs import BOM_UTF8, utf_8_decode
from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any, Literal, NotRequired, cast

from typing_extensions import TypedDict

from reflexion_graph.engine.records import Assignment
from reflexion_graph.engine.storage.feedback import (
    FEEDBACK_FOR,
    Feedback,
    FeedbackRecord,
    is_feedback,
    latest_feedback,
    read_feedback,
)
from reflexion_graph.engine.storage.json_lines import append_line
from reflexion_graph.engine.text import storable
from reflexion_graph.roles import Content, Trial, Turn, Usage
from reflexion_graph.state import Status

VERSION = 1
RAISED = "error"  # The status of a run that raised. Only a record can have it.

# What logrotate and Python's handlers add to a name: `.1`, `.2.gz`, `-20260301`, `.2026-03-01`.
_ROTATED = re.compile(r"(?:[.-]\d[\d_-]*)?(?:\.gz)?\Z")


class LoggedTask(TypedDict):
    """The task as text. Without `media_left_out`, it can be given to an agent again as it is."""

    prompt: str
    history: list[Turn]
    data: dict[str, Any]
    reference: NotRequired[Any]  # Only if the caller gave a right answer. Never the agent's own.
    content: NotRequired[Content]  # Only if the history has tool calls. It holds no images or files.
    media_left_out: NotRequired[int]  # How many images and files the task had. The log holds none.


class Record(TypedDict):
    """One run of the loop, or one turn of an agent with the middleware, that has finished or raised."""

    version: int
    id: str  # A run that was killed while it finished, and was resumed, repeats its record with this id.
    run: NotRequired[str | None]  # A record of an error gives way to the next record with the same `run`.
    time: str  # When it finished: ISO 8601, in UTC. How long it worked is in `usage`.
    thread_id: str | None
    playbook: str | None  # The hash of the actor's playbook.
    playbook_name: NotRequired[str]  # The name of its file.
    split: NotRequired[Assignment]  # Only if the playbook was assigned at random.
    trace_id: NotRequired[str]  # Only while LangSmith traces the run.
    metadata: NotRequired[dict[str, Any]]  # That of the run's config.
    instructions: NotRequired[str]  # The actor's system prompt, without the playbook.
    evidence: NotRequired[str]  # What the actor worked from for the final answer.
    sent: NotRequired[str]  # With `on_failure`: what the user got in place of the answer.
    examples: NotRequired[list[str]]  # The ids of the examples that the actor was shown.
    task: LoggedTask
    status: Status | Literal["error"]
    reason: str | None  # Only if an error, a provider or another middleware ended the run.
    answer: str | None  # The best trial's. It need not be right, even if it passed.
    trials: list[Trial]  # Without their `state`. There is none if the run ended before an evaluation.
    usage: Usage


def append(path: Path, record: Record | FeedbackRecord) -> None:
    """Add a record to a log that other threads and processes may be writing too."""
    append_line(path, storable(json.dumps(record, ensure_ascii=False)))


class LogReader:
    """Gives the records of a log's runs in order, and holds only one at a time.

        log = LogReader(Path("runs.jsonl"))
        passed = sum(record["status"] == "passed" for record in log)

    Several paths are read as one log, and each may be gzipped. A line that a crash cut short is skipped, and
    its number is then in `damaged`. Iterating raises `ValueError` for a file that is missing, is no log, is
    not UTF-8, or comes from a later release.
    """

    def __init__(self, *paths: Path) -> None:
        self.paths = paths
        self.damaged: list[int] = []
        self.unknown_feedback: list[str] = []  # After `runs`: the ids that have feedback and no run.

    def __iter__(self) -> Iterator[Record]:
        self.damaged = []
        for path in self.paths:
            for number, line in _lines(path):
                value = _parsed(line, path, number)
                if value is None:
                    self.damaged.append(number)
                elif not is_feedback(value):
                    yield _checked(value, path, number)

    def runs(self) -> Iterator[tuple[int, Record, Feedback | None]]:
        """Each run once, with its place among the runs, from 1, and the feedback that counts.

        A run that raised may go on later, so those that never did are held until the end.
        """
        feedback, own_feedback = self._feedback()
        seen: set[str] = set()
        raised: dict[str, tuple[int, Record, Feedback | None]] = {}
        places = count(1)
        for record in self:
            if record["id"] in seen:
                continue
            seen.add(record["id"])
            run = record.get("run") or record["id"]
            place = raised.pop(run)[0] if run in raised else next(places)
            if has_raised(record):
                raised[run] = place, record, feedback.get(record["id"])
            else:
                yield place, record, feedback.get(record["id"])
        yield from raised.values()
        self.unknown_feedback = [id for id in own_feedback if id not in seen]

    def _feedback(self) -> tuple[dict[str, Feedback], list[str]]:
        """The feedback that counts for each id, and the ids that have some in these very files.

        Feedback that came after a rotation is in a newer file than its run, so those files are read too.
        """
        own = [each for path in self.paths for each in _feedback_in(path)]
        others = {each for path in self.paths for each in _rotations_of(path)} - set(self.paths)
        found = [*own, *(each for path in sorted(others) if is_log(path) for each in _feedback_in(path))]
        return latest_feedback(found), list(dict.fromkeys(id for id, _ in own))


def _rotations_of(path: Path) -> list[Path]:
    name = _ROTATED.sub("", path.name, count=1)
    return [
        each for each in path.parent.glob(f"{glob.escape(name)}*") if _ROTATED.match(each.name, len(name))
    ]


def _feedback_in(path: Path) -> Iterator[tuple[str, Feedback]]:
    key = f'"{FEEDBACK_FOR}"'.encode()
    for number, line in _lines(path):
        if key in line and is_feedback(value := _parsed(line, path, number)):
            try:
                yield read_feedback(value)
            except ValueError as error:
                raise ValueError(f"{path}, line {number}: {error}") from None


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    try:
        with path.open("rb") as file:
            lines = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            for number, line in enumerate(lines, 1):
                # After a power cut, some file systems leave zeros where a record should be.
                if content := line.removeprefix(BOM_UTF8).strip(b" \t\r\n\0"):
                    yield number, content
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path}: a damaged gzip file ({error}).") from None
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}.") from None


def _parsed(line: bytes, path: Path, number: int) -> Any:
    """The line's object, or `None` if it was cut short."""
    try:
        text = utf_8_decode(line, "strict", False)[0]  # A crash may have cut the last character short.
    except UnicodeDecodeError:
        raise ValueError(f"{path}, line {number}: not UTF-8. Save the log as UTF-8.") from None
    if not text.startswith("{"):
        raise _not_a_record(path, number)
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _checked(value: dict[str, Any], path: Path, number: int) -> Record:
    if not is_record(value):
        raise _not_a_record(path, number)
    if value["version"] != VERSION:
        raise ValueError(
            f"{path}, line {number}: the record has version {value['version']!r:.20}, and this "
            f"release reads version {VERSION}. Upgrade reflexion-graph."
        )
    if missing := Record.__required_keys__ - value.keys():
        raise ValueError(f"{path}, line {number}: the record has no {min(missing)!r}.")
    if not isinstance(value["id"], str) or not isinstance(value.get("run") or "", str):
        raise ValueError(f"{path}: the record {value['id']!r:.60} is not as log= writes them.")
    return cast(Record, value)


def _not_a_record(path: Path, number: int) -> ValueError:
    return ValueError(f"{path}, line {number}: not a record of a run, as log= writes them.")


def has_raised(record: Mapping[str, Any]) -> bool:
    return bool(record["status"] == RAISED)


def is_record(value: object) -> bool:
    """Whether a line's JSON is a record, of any version, and not a row of another kind of file."""
    return isinstance(value, dict) and value.keys() >= {"version", "task", "status", "trials"}


def is_log(path: Path) -> bool:
    """Whether a file's first whole line is a record, or feedback on one."""
    for _, line in _lines(path) if path.is_file() else ():
        try:
            # One that was saved as UTF-16 is a log too, so that its reader can say what is wrong.
            value = json.loads(line.replace(b"\0", b"").decode(errors="ignore"))
            return is_record(value) or is_feedback(value)
        except (ValueError, RecursionError):
            if not _starts_a_record(line):
                return False
    return False


def _starts_a_record(line: bytes) -> bool:
    start = b'{"version": '
    return line.startswith(start) or start.startswith(line)
