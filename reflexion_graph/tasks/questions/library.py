"""Documents, split into passages and indexed for search."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import TypeAlias

from reflexion_graph.engine.text.index import WordIndex
from reflexion_graph.engine.text.words import terms, words
from reflexion_graph.memory.copying import found_in

PASSAGE_SIZE = 900
CONTEXT_PASSAGES = 16
SHORTLIST = 10  # The best passages by their words, among which those of a named document come first.

Passage: TypeAlias = tuple[str, str]  # The document's name, and some of its text.

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=。)|\n[ \t]*\n|\n(?=[ \t]*[-*#|])")
# The text up to the end of its last paragraph, sentence, line or word: where a passage ends, by preference.
_UP_TO_A_BREAK = [re.compile(f".+(?:{end})", re.DOTALL) for end in (r"\n\n", r"[.!?]\s|。", r"\n", " ")]


class Library:
    """Texts by name, searched by BM25."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self.texts = texts
        self.passages = [(name, passage) for name, text in texts.items() for passage in _split(text)]
        self.openings: dict[str, int] = {}  # The position of each document's first passage.
        for at, (name, _) in enumerate(self.passages):
            self.openings.setdefault(name.casefold(), at)
        if len(self.passages) > CONTEXT_PASSAGES:
            _ = self.index  # Index now, outside any run's time budget. A few passages may never be ranked.

    @cached_property
    def index(self) -> WordIndex[int]:
        return WordIndex({at: f"{name} {passage}" for at, (name, passage) in enumerate(self.passages)})

    def search(self, query: str, count: int) -> list[Passage]:
        """The best passages, first of the documents that the query names.

        A document that is asked for by its name alone opens at its start.
        """
        name = query.strip().casefold()
        opening = [self.openings[name]] if name in self.openings else []
        best = self.index.search(query, max(count, SHORTLIST))
        named = _named_in(query, {self.passages[at][0] for at in best})
        best.sort(key=lambda at: self.passages[at][0] not in named)
        return [self.passages[at] for at in dict.fromkeys([*opening, *best])][:count]

    def context(self, question: str) -> list[Passage]:
        """All the passages if there are few, else the best for the question."""
        few = len(self.passages) <= CONTEXT_PASSAGES
        return self.passages if few else self.search(question, CONTEXT_PASSAGES)


def sentences(text: str) -> list[str]:
    return [piece for sentence in _SENTENCE_END.split(text) for piece in _split(" ".join(sentence.split()))]


def listed(passages: Iterable[Passage]) -> str:
    """The passages as a model is shown them, each after its document's name."""
    return "\n\n".join(f"[{name}] {text}" for name, text in passages)


def sources_of(answer: str, question: str, read: list[Passage]) -> list[str]:
    """The documents that an answer came from, as far as its words show. If they show nothing, all read."""
    names = list(dict.fromkeys(name for name, _ in read))
    if len(names) < 2:
        return names
    known, vocabularies = set(terms(question)), [(name, set(terms(text))) for name, text in read]
    found = set()
    for sentence in sentences(answer):
        # Take the passage that explains the most of the sentence's new words, then do so for the rest.
        new = set(terms(sentence)) - known - {"yes"}
        needed = max(len(new) / 4, min(len(new), 2))
        while new:
            name, vocabulary = max(vocabularies, key=lambda each: (len(new & each[1]), len(known & each[1])))
            if len(new & vocabulary) < needed:
                break
            found.add(name)
            new -= vocabulary
    return [name for name in names if name in found] or names


def _named_in(query: str, documents: Iterable[str]) -> set[str]:
    """The names that the query holds, without any "(film)" at their end. One word may be there by chance."""
    titles = {document: document.partition(" (")[0] for document in documents}
    found = found_in(query, [title for title in titles.values() if len(words(title)) > 1])
    return {document for document, title in titles.items() if title in found}


def _split(text: str) -> list[str]:
    return [piece.strip() for piece in _pieces(text) if piece.strip()]


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while len(text) - start > PASSAGE_SIZE:
        limit = start + PASSAGE_SIZE
        breaks = (pattern.match(text, start, limit) for pattern in _UP_TO_A_BREAK)
        end = next((found.end() for found in breaks if found), limit)
        yield text[start:end]
        start = end
    yield text[start:]
