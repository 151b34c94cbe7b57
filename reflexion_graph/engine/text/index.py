"""Search texts by their words. The index is SQLite's FTS5, in memory, and the ranking is BM25."""

import sqlite3
import threading
import weakref
from collections.abc import Callable, Hashable, Mapping
from contextlib import closing
from functools import cached_property
from itertools import islice
from typing import Generic, TypeVar

from reflexion_graph.engine.text.words import search_words

Key = TypeVar("Key", bound=Hashable)

MAX_QUERY_WORDS = 100
SHORTLIST = 1_000  # Scoring is most of a search's time, so about this many texts are scored first.

# `M*` keeps vowel signs inside their word, as `search_words` does. `porter` stems English words.
_TABLE = """CREATE VIRTUAL TABLE texts USING fts5(
    words, content='', tokenize="porter unicode61 categories 'L* N* M*'"
)"""
_ADD = "INSERT INTO texts (rowid, words) VALUES (?, ?)"
_REMOVE = "INSERT INTO texts (texts, rowid, words) VALUES ('delete', ?, ?)"
_COUNT = "SELECT count(*) FROM texts WHERE texts MATCH ?"
# The `+` stops SQLite from running the outer search again for each row of the inner one.
_RANK = """SELECT rowid FROM texts
WHERE texts MATCH :all AND (:rare = :all OR +rowid IN (SELECT rowid FROM texts WHERE texts MATCH :rare))
ORDER BY bm25(texts), rowid"""


class WordIndex(Generic[Key]):
    """Texts by their keys. The methods block, and any thread may call them.

    Example: `WordIndex({"a": "Green tea", "b": "Coffee"}).search("Which teas?", 4)` is `["a"]`.
    """

    def __init__(self, texts: Mapping[Key, str] | None = None) -> None:
        self._lock = threading.Lock()
        self._keys: list[Key] = []  # By row. A key keeps its row for good.
        self._rows: dict[Key, int] = {}
        self._texts: dict[Key, str] = {}  # FTS5 needs a row's words to remove it.
        if texts:
            self.update(texts)

    @cached_property
    def _database(self) -> sqlite3.Connection:
        """Opened at the first use, so that an empty index can be made on an event loop."""
        database = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, database.close)
        database.execute(_TABLE)
        return database

    def update(self, texts: Mapping[Key, str | None]) -> None:
        """Add or replace texts, one or many. `None` removes one."""
        with self._lock, self._database as database:
            for key, text in texts.items():
                if text == self._texts.get(key):
                    continue
                if key not in self._rows:
                    self._rows[key] = len(self._keys)
                    self._keys.append(key)
                if key in self._texts:
                    database.execute(_REMOVE, (self._rows[key], _spaced(self._texts.pop(key))))
                if text is not None:
                    database.execute(_ADD, (self._rows[key], _spaced(text)))
                    self._texts[key] = text

    def search(self, query: str, count: int, *, where: Callable[[Key], bool] | None = None) -> list[Key]:
        """The keys of the best texts that share a word with the query, the earlier on a tie.

        In a large index, a text that has only the query's most common words is left out if there are
        enough others.

        Args:
            query: Any text. Nothing in it is read as FTS5's syntax.
            count: The most keys to return.
            where: Which keys may be returned. It must not use the index.
        """
        with self._lock:
            frequencies = self._frequencies(query)
            words = sorted(frequencies, key=frequencies.__getitem__)[:MAX_QUERY_WORDS]
            if not words:
                return []
            rare = _rarest(words, frequencies)
            found = self._ranked(words, rare, count, where)
            return found if len(found) == count or rare == words else self._ranked(words, words, count, where)

    def _frequencies(self, query: str) -> dict[str, int]:
        """How many texts have each word of the query, for the words that any has."""
        return {
            word: frequency
            for word in dict.fromkeys(search_words(query))
            if (frequency := self._database.execute(_COUNT, [_any_of([word])]).fetchone()[0])
        }

    def _ranked(
        self, words: list[str], rare: list[str], count: int, where: Callable[[Key], bool] | None
    ) -> list[Key]:
        """Of the texts that have one of the `rare` words, the best by all the `words`."""
        with closing(self._database.execute(_RANK, {"all": _any_of(words), "rare": _any_of(rare)})) as rows:
            keys = (self._keys[row] for (row,) in rows)
            return list(islice(filter(where, keys) if where else keys, count))


def _rarest(words: list[str], frequencies: Mapping[str, int]) -> list[str]:
    """The first words, up to the one with which the shortlist is full."""
    texts = 0
    for at, word in enumerate(words, 1):
        texts += frequencies[word]
        if texts >= SHORTLIST:
            return words[:at]
    return words


def _spaced(text: str) -> str:
    return " ".join(search_words(text))


def _any_of(words: list[str]) -> str:
    """A word holds no quotation mark, so in quotes it is text, even if it is `NEAR` or `NOT`."""
    return " OR ".join(f'"{word}"' for word in words)
