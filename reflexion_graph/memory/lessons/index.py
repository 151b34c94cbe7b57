"""Search texts by BM25, in an index that takes one change at a time. It is SQLite's FTS5, in memory."""

import sqlite3
import threading
import weakref
from collections.abc import Mapping
from itertools import islice
from typing import NamedTuple

from reflexion_graph.engine.text.words import search_words

MAX_QUERY_WORDS = 100


class Entry(NamedTuple):
    """A text to search. One that is not `active` is found only by those who ask for all entries."""

    text: str
    active: bool


class Index:
    """Entries by their ids. The methods block, and any thread may call them."""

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
                if entry is None:
                    continue
                if before is None or before.text != entry.text:
                    row = len(self._ids)
                    rows.append((row, _for_sqlite(entry.text)))
                    self._ids.append(id)
                self._current[id] = row, entry
            database.executemany("INSERT INTO texts (rowid, text) VALUES (?, ?)", rows)

    def best(self, query: str, count: int, *, active: bool) -> list[str]:
        """The ids of the best entries that share a word with the query. With `active`, only of those."""
        words = list(dict.fromkeys(search_words(query)))
        if len(words) > MAX_QUERY_WORDS:  # Long words tend to be the rare ones, which decide the ranking.
            words = sorted(words, key=len, reverse=True)[:MAX_QUERY_WORDS]
        if not words:
            return []
        with self._lock:
            rows = self._database.execute(
                "SELECT rowid FROM texts WHERE texts MATCH ? ORDER BY bm25(texts), rowid",
                [" OR ".join(f'"{word}"' for word in words)],
            )
            best = list(islice((self._ids[row] for (row,) in rows if self._is_live(row, active)), count))
            rows.close()
        return best

    def first(self, count: int) -> list[str]:
        """The ids of some active entries, whatever their words."""
        with self._lock:
            return list(islice((id for row, id in enumerate(self._ids) if self._is_live(row, True)), count))

    def _is_live(self, row: int, only_active: bool) -> bool:
        current = self._current.get(self._ids[row])
        return current is not None and current[0] == row and (current[1].active or not only_active)


def _for_sqlite(text: str) -> str:
    """SQLite splits ASCII as we do. Any other text gets spaces between its words."""
    return text if text.isascii() else " ".join(search_words(text))
