"""Find the examples that are nearest to a task: by words, by meaning, or with the user's retriever."""

import threading
from collections.abc import Mapping, Sequence
from functools import cached_property
from hashlib import sha256
from typing import Any, Protocol

from langchain_core.embeddings import Embeddings
from langchain_core.runnables import Runnable

from reflexion_graph.engine.extras import require
from reflexion_graph.engine.records import Example
from reflexion_graph.engine.runtime.driver import blocking, either
from reflexion_graph.engine.text import clip
from reflexion_graph.engine.text.index import WordIndex
from reflexion_graph.engine.text.words import words
from reflexion_graph.memory.examples.rows import as_lines, example_in
from reflexion_graph.memory.examples.values import Index, IndexWithoutValues, copied_values

QUERY_LIMIT = 4_000  # Characters, of a task and of an example's prompt.
FOLLOW_UP_WORDS = 6  # A message of no more words, such as "And for Ohio?", leans on the one before it.


class Examples(Protocol):
    """A playbook's examples, wherever they are kept."""

    @property
    def identity(self) -> str:
        """Tells these examples, and this kind of search, from others."""

    @property
    def searched_with(self) -> Any:
        """The retriever, the embeddings or their name. `None` for the search by words."""

    async def nearest(self, query: str, count: int) -> list[Example]:
        """At most `count` examples, the nearest first."""


class ListedExamples:
    """Examples in memory. They are indexed at the first search, which may download a model."""

    def __init__(self, rows: Sequence[Example], embeddings: Embeddings | str | None) -> None:
        if embeddings is not None:
            require("embeddings", "Searching by meaning", "fastembed" if embeddings == "local" else "numpy")
        self.rows, self.searched_with = rows, embeddings
        self._index: Index | None = None
        self._indexing = threading.Lock()

    @cached_property
    def identity(self) -> str:
        model = (
            self.searched_with
            if isinstance(self.searched_with, str | None)
            else type(self.searched_with).__name__
        )
        return f"{sha256(as_lines(self.rows).encode()).hexdigest()} {model}"

    async def nearest(self, query: str, count: int) -> list[Example]:
        return await blocking(lambda: self.search(query, count))

    def search(self, query: str, count: int) -> list[Example]:
        with self._indexing:
            index = self._index = self._index or self._new_index()
        return [self.rows[position] for position in index.search(query, count)]

    def _new_index(self) -> Index:
        prompts = [clip(row["prompt"], QUERY_LIMIT) for row in self.rows]
        if values := copied_values(self.rows, prompts):
            return IndexWithoutValues(prompts, values, self._index_of)
        return self._index_of(prompts)

    def _index_of(self, texts: Sequence[str]) -> Index:
        if self.searched_with is None:
            return WordIndex(dict(enumerate(texts)))
        from reflexion_graph.memory.examples.embedding import MeaningIndex

        return MeaningIndex(self.searched_with, texts)


class RetrievedExamples:
    """The documents of any LangChain retriever."""

    def __init__(self, retriever: Runnable[str, Any]) -> None:
        self.searched_with, self.identity = retriever, type(retriever).__name__

    async def nearest(self, query: str, count: int) -> list[Example]:
        documents = await either(
            lambda: self.searched_with.invoke(query), lambda: self.searched_with.ainvoke(query)
        )
        return [example_in(document) for document in documents[:count]]


def query_for(task: Mapping[str, Any]) -> str:
    """What a task is searched by: its prompt or, for a short follow-up, the user's turns that lead to it."""
    query: str = task["prompt"]
    earlier = [turn["content"] for turn in task.get("history", []) if turn["role"] == "user"]
    while earlier and len(words(query[:QUERY_LIMIT])) <= FOLLOW_UP_WORDS:
        query = f"{earlier.pop()}\n{query}"
    return clip(query, QUERY_LIMIT)
