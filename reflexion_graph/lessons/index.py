"""Search texts by BM25, in an index that takes one change at a time. It is SQLite's FTS5, in memory."""

import re
import sqlite3
import threading
import weakref
from collections.abc import Mapping
from itertools import islice
from typing import NamedTuple

MAX_QUERY_WORDS = 100

# Scripts that put no spaces between words count a word a character.
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]")
_STOPWORDS = re.compile(
    "an?|and|are|a[st]|b[ey]|but|did|do|does|for|how|i[fnst]?|into|not?|o[fnr]|such|that|the|their|then"
    "|there|these|they|this|to|was|what|when|which|who|will|with|you"
)


class Entry(NamedTuple):
    text: str
    active: bool


class Index:
    """Its methods block, and any thread may call them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # Rows are only ever added. One counts while `_current` points to it.
        self._ids: list[str] = []
        self._current: dict[str, tuple[int, Entry]] = {}
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.execute("CREATE VIRTUAL TABLE texts USING fts5(text, content='', tokenize=porter)")

    def update(self, entries: Mapping[str, Entry | None]) -> None:
        """Add or replace entries by their ids. `None` removes one."""
        with self._lock, self._database as database:
            rows = []
            for id, entry in entries.items():
                row, before = self._current.pop(id, (0, None))
                if entry and not (before and before.text == entry.text):
                    rows.append((row := len(self._ids), _spaced(entry.text)))
                    self._ids.append(id)
                if entry:
                    self._current[id] = row, entry
            database.executemany("INSERT INTO texts (rowid, text) VALUES (?, ?)", rows)

    def best(self, query: str, count: int, *, active: bool) -> list[str]:
        """The ids of the best entries that share a word with the query. With `active`, only of those."""
        found = dict.fromkeys(re.findall(r"[^\W_]+", _spaced(query.lower())))
        words = [word for word in found if not _STOPWORDS.fullmatch(word)]
        if len(words) > MAX_QUERY_WORDS:  # Long words tend to be the rare ones, which decide the ranking.
            words = sorted(words, key=len, reverse=True)[:MAX_QUERY_WORDS]
        if not words:
            return []
        with self._lock:
            rows = self._database.execute(
                "SELECT rowid FROM texts WHERE texts MATCH ? ORDER BY bm25(texts), rowid",
                [" OR ".join(f'"{word}"' for word in words)],
            )
            best = list(islice((self._ids[row] for (row,) in rows if self._counts(row, active)), count))
            rows.close()
        return best

    def first(self, count: int) -> list[str]:
        """The ids of some active entries, whatever their words."""
        with self._lock:
            return list(islice((id for row, id in enumerate(self._ids) if self._counts(row, True)), count))

    def _counts(self, row: int, active: bool) -> bool:
        current = self._current.get(self._ids[row])
        return current is not None and current[0] == row and (current[1].active or not active)


def _spaced(text: str) -> str:
    return text if text.isascii() else _UNSPACED.sub(r" \g<0> ", text)
