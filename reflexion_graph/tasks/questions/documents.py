"""Documents to answer questions from: a shared index, and one reader's place in it."""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from reflexion_graph.prompts import render
from reflexion_graph.roles import Request
from reflexion_graph.tasks.questions.reading import read_documents
from reflexion_graph.text.ranking import Ranking

logger = logging.getLogger("reflexion_graph")

PASSAGE_SIZE = 900

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=。)|\n\s*\n|\n(?=\s*[-*#|])")


class Library:
    def __init__(self, texts: Mapping[str, str]) -> None:
        self.texts = texts
        self.passages = [(name, passage) for name, text in texts.items() for passage in _passages(text)]
        self.ranking = Ranking(f"{name} {passage}" for name, passage in self.passages)
        self.openings = {name.casefold(): at for at, (name, _) in reversed(list(enumerate(self.passages)))}

    def search(self, query: str, count: int) -> list[tuple[str, str]]:
        """The best passages. A document that is asked for by name opens at its start."""
        named = [self.openings[name]] if (name := query.strip().casefold()) in self.openings else []
        return [self.passages[at] for at in dict.fromkeys([*named, *self.ranking.best(query, count)])][:count]


Documents: TypeAlias = Library | Mapping[str, str] | Iterable[str | os.PathLike[str]] | str | os.PathLike[str]


def library_of(documents: Documents | None) -> Library | None:
    """From a factory's argument: texts by name, or paths."""
    if documents is None or isinstance(documents, Library):
        return documents
    if isinstance(documents, Mapping):
        return Library(documents)
    texts, skipped = read_documents([documents] if isinstance(documents, str | os.PathLike) else documents)
    for line in skipped:
        logger.warning("Skipped %s", line)
    return Library(texts)


def library_in(request: Request) -> Library | None:
    """From the task's `data["documents"]`, which holds texts and is never read as paths."""
    given = request.task["data"].get("documents")
    if isinstance(given, str | list):
        given = {
            f"Document {at}": text for at, text in enumerate([given] if isinstance(given, str) else given, 1)
        }
    if given and not (isinstance(given, dict) and all(isinstance(text, str) for text in given.values())):
        raise ValueError('The task\'s data["documents"] must be a list of texts, or texts by name.')
    return Library(given) if given else None


@dataclass
class Reader:
    """ReAct's `Search` and `Lookup`, for one attempt. The same actions always lead to the same place."""

    library: Library
    request: Request
    sources: list[str] = field(default_factory=list)
    _open: str | None = None
    _looked_up: dict[str, int] = field(default_factory=dict)

    def search(self, query: str) -> str:
        if not (found := self.library.search(query, 10)):
            return render(self.request, "search_empty")
        self._open, passage = found[0]
        self._looked_up = {}
        self.sources += [self._open] if self._open not in self.sources else []
        others = "; ".join(list(dict.fromkeys(name for name, _ in found))[1:4])
        more = render(self.request, "search_others", names=others) if others else ""
        return f"[{self._open}] {passage}\n{more}".rstrip()

    def lookup(self, word: str) -> str:
        text = self.library.texts[self._open] if self._open else ""
        word = word.strip().casefold()
        matches = [sentence for sentence in _sentences(text) if word in sentence.casefold()]
        self._looked_up[word] = number = self._looked_up.get(word, 0) + 1
        if number > len(matches):
            return render(self.request, "lookup_empty")
        return f"[{self._open}, {number} of {len(matches)}] {matches[number - 1]}"


def _sentences(text: str) -> Iterator[str]:
    for sentence in _SENTENCE_END.split(text):
        sentence = " ".join(sentence.split())
        if len(sentence) > PASSAGE_SIZE:
            yield from re.findall(rf".{{1,{PASSAGE_SIZE}}}(?: |$)|.{{{PASSAGE_SIZE}}}", sentence)
        elif sentence:
            yield sentence


def _passages(text: str) -> Iterator[str]:
    passage = ""
    for sentence in _sentences(text):
        if passage and len(passage) + len(sentence) > PASSAGE_SIZE:
            yield passage
            passage = ""
        passage = f"{passage} {sentence}".lstrip()
    if passage:
        yield passage
