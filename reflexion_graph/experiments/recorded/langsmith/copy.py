"""The local copy of a project. LangSmith limits how fast it is read, and deletes most traces in 14 days."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from reflexion_graph.engine.home import home

_LONGEST_WAIT = 24 * 3600  # Seconds, for another process that is downloading the same project.

_TABLES = """
CREATE TABLE IF NOT EXISTS windows (
    kind, start, end, planned, cursor, is_done, PRIMARY KEY (kind, start, end)
);
CREATE TABLE IF NOT EXISTS runs (id PRIMARY KEY, start, thread, is_pending, run);
CREATE INDEX IF NOT EXISTS runs_in_order ON runs (start, id);
CREATE INDEX IF NOT EXISTS runs_of_thread ON runs (thread, start);
CREATE TABLE IF NOT EXISTS calls (trace, id, PRIMARY KEY (trace, id));
CREATE TABLE IF NOT EXISTS prompts (trace PRIMARY KEY, start, value);
CREATE TABLE IF NOT EXISTS steps (trace PRIMARY KEY, start, value);
CREATE TABLE IF NOT EXISTS feedback (kind, id, feedback, PRIMARY KEY (kind, id));
"""


class Window(NamedTuple):
    """A span of time whose items of one kind are downloaded together."""

    kind: str
    start: str
    end: str
    planned: str  # When its download began. What came after that may be missing.
    cursor: str | None = None  # Where its next page starts.
    is_done: bool = False


class ModelCalls(NamedTuple):
    """What the model calls of a trace add to its root run."""

    number: int
    instructions: str
    steps: list[Any]


class Copy:
    """A page and the cursor after it are stored in one transaction, so that a download can resume."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database

    def windows(self, kind: str) -> list[Window]:
        rows = self.database.execute("SELECT * FROM windows WHERE kind = ? ORDER BY start", [kind])
        return [Window(*row) for row in rows]

    def put_window(self, window: Window) -> None:
        self.database.execute("REPLACE INTO windows VALUES (?, ?, ?, ?, ?, ?)", window)

    def put_run(self, run: Mapping[str, Any], start: str, thread: str | None, *, is_pending: bool) -> None:
        row = run["id"], start, thread, is_pending, json.dumps(run)
        self.database.execute("REPLACE INTO runs VALUES (?, ?, ?, ?, ?)", row)

    def put_call(self, trace: str, id: str, start: str, instructions: str, steps: list[Any]) -> None:
        """A trace keeps its first system prompt, and the steps that its latest call was shown."""
        self.database.execute("REPLACE INTO calls VALUES (?, ?)", [trace, id])
        for table, value, wins in (("prompts", instructions, "<"), ("steps", steps, ">")):
            if value:
                self.database.execute(
                    f"INSERT INTO {table} VALUES (?, ?, ?) ON CONFLICT DO UPDATE "
                    f"SET start = excluded.start, value = excluded.value WHERE excluded.start {wins} start",
                    [trace, start, json.dumps(value)],
                )

    def put_feedback(self, kind: str, id: str, feedback: str) -> None:
        self.database.execute("REPLACE INTO feedback VALUES (?, ?, ?)", [kind, id, feedback])

    def take_feedback(self, kind: str) -> list[dict[str, Any]]:
        """It is then forgotten, and downloaded afresh the next time, since people edit and delete it."""
        rows = self.database.execute("SELECT feedback FROM feedback WHERE kind = ?", [kind])
        feedback = [json.loads(each) for (each,) in rows]
        with self.database:
            self.database.execute("DELETE FROM feedback WHERE kind = ?", [kind])
            self.database.execute("DELETE FROM windows WHERE kind = ?", [kind])
        return feedback

    def first_pending(self, since: str) -> str | None:
        """The start of the earliest run that had not ended when it was downloaded."""
        query = "SELECT min(start) FROM runs WHERE is_pending AND start >= ?"
        start: str | None = self.database.execute(query, [since]).fetchone()[0]
        return start

    def last_run_of(self, thread: str, time: str) -> str | None:
        """The id of the thread's last run before this time."""
        query = "SELECT id FROM runs WHERE thread = ? AND NOT is_pending ORDER BY start <= ? DESC, start DESC"
        row = self.database.execute(query, [thread, time]).fetchone()
        return row[0] if row else None

    def ids(self) -> list[str]:
        """Of all the runs, the earliest first."""
        return [id for (id,) in self.database.execute("SELECT id FROM runs ORDER BY start, id")]

    def runs(self, ids: Iterable[str]) -> Iterator[tuple[dict[str, Any], str | None, ModelCalls]]:
        """Each with its thread. They are read one by one, so that another process can write meanwhile."""
        query = """
            SELECT run, thread, (SELECT count(*) FROM calls WHERE trace = runs.id), prompts.value, steps.value
            FROM runs LEFT JOIN prompts ON prompts.trace = runs.id LEFT JOIN steps ON steps.trace = runs.id
            WHERE runs.id = ?
        """
        for id in ids:
            [(run, thread, count, prompt, steps)] = self.database.execute(query, [id]).fetchall()
            yield (
                json.loads(run),
                thread,
                ModelCalls(count, json.loads(prompt or '""'), json.loads(steps or "[]")),
            )


def path_of(project_id: str) -> Path:
    return home() / "langsmith" / f"{project_id}.1.sqlite"  # The number is the version of its tables.


@contextmanager
def open_copy(path: Path) -> Iterator[Copy]:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    path.touch(0o600)
    try:
        # A generator that holds it may be finished by another thread.
        with closing(sqlite3.connect(path, timeout=60, check_same_thread=False)) as database:
            database.executescript(_TABLES)
            yield Copy(database)
    except sqlite3.DatabaseError as error:
        raise ValueError(f"{path}: {error}. Delete this copy to download the project again.") from None


@contextmanager
def only_download(path: Path) -> Iterator[None]:
    """Wait for any other process that is downloading into this copy. SQLite's lock works on every system."""
    with closing(sqlite3.connect(path.with_suffix(".lock"), timeout=_LONGEST_WAIT)) as lock:
        lock.execute("BEGIN EXCLUSIVE")
        yield
