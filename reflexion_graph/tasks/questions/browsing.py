"""ReAct's `Search` and `Lookup` over documents."""

from dataclasses import dataclass, field

from reflexion_graph.engine.runtime.driver import blocking
from reflexion_graph.prompts import render
from reflexion_graph.roles import Request
from reflexion_graph.tasks.questions.documents import Source, by_name, retrieve
from reflexion_graph.tasks.questions.library import Library, Passage, listed, sentences


@dataclass
class Browsing:
    """One attempt's place in the documents. `read` is every passage that it has been shown."""

    source: Source
    request: Request
    read: list[Passage] = field(default_factory=list)
    _open: dict[str, str] = field(default_factory=dict)
    _looked_up: dict[str, int] = field(default_factory=dict)

    async def search(self, query: str) -> str:
        """A library's best passage and the names of the next best, or all that a retriever returns."""
        source, others = self.source, ""
        if isinstance(source, Library):
            found = await blocking(lambda: source.search(query, 10))
            others = "; ".join(list(dict.fromkeys(name for name, _ in found))[1:4])
            shown, opened = found[:1], {name: source.texts[name] for name, _ in found[:1]}
        else:
            shown = await retrieve(source, query)
            opened = by_name(shown)
        if not shown:
            return render(self.request, "search_empty")
        self._open, self._looked_up = opened, {}
        self.read += shown
        more = render(self.request, "search_others", names=others) if others else ""
        return f"{listed(shown)}\n{more}".rstrip()

    async def lookup(self, word: str) -> str:
        """The next sentence with this word, in what the last search found."""
        word = word.strip().casefold()
        matches = await blocking(lambda: self._sentences_with(word))
        number = self._looked_up.get(word, 0) + 1
        self._looked_up[word] = number
        if number > len(matches):
            return render(self.request, "lookup_empty")
        name, sentence = matches[number - 1]
        self.read.append((name, sentence))
        return f"[{name}, {number} of {len(matches)}] {sentence}"

    def _sentences_with(self, word: str) -> list[Passage]:
        return [
            (name, each)
            for name, text in self._open.items()
            for each in sentences(text)
            if word in each.casefold()
        ]
