"""What `documents=` accepts, brought into one of two forms: a `Library` or a retriever."""

import logging
import os
from collections.abc import Iterable, Mapping
from functools import partial
from textwrap import shorten
from typing import Any, TypeAlias

from langchain_core.documents import Document
from langchain_core.runnables import Runnable

from reflexion_graph.engine.event_loop import in_worker_thread
from reflexion_graph.engine.models.saved_calls import saved
from reflexion_graph.engine.runtime.driver import blocking, either
from reflexion_graph.engine.text import storable
from reflexion_graph.roles import Request
from reflexion_graph.tasks.questions.document_files import read_documents
from reflexion_graph.tasks.questions.library import Library, Passage

logger = logging.getLogger("reflexion_graph")

Retriever: TypeAlias = Runnable[str, Any]
Source: TypeAlias = Library | Retriever
_Item: TypeAlias = str | os.PathLike[str] | Document
Documents: TypeAlias = Source | Mapping[str, str] | Iterable[_Item] | _Item

_NAME_KEYS = ("source", "title", "name", "url", "file_path", "filename", "id")


def library_of(documents: Documents | None) -> Source | None:
    """Read a factory's `documents`. A retriever stays as it is, and all else becomes a `Library`."""
    if documents is None or isinstance(documents, Library | Runnable):
        return documents
    if isinstance(documents, Mapping):
        return in_worker_thread(partial(_checked, documents, "documents"))
    if isinstance(documents, str | os.PathLike | Document):
        documents = [documents]
    items = list(documents) if isinstance(documents, Iterable) else [documents]
    if others := [each for each in items if not isinstance(each, str | os.PathLike | Document)]:
        raise ValueError(
            f"documents cannot be of type {type(others[0]).__name__}. Give paths, Documents, texts by name "
            "or a retriever. For a vector store, pass store.as_retriever()."
        )
    return in_worker_thread(partial(_read, items))


def _read(items: list[_Item]) -> Library:
    paths = [each for each in items if not isinstance(each, Document)]
    texts, skipped = read_documents(paths) if paths or not items else ({}, [])
    for line in skipped:
        logger.warning("Skipped %s", line)
    return Library(
        by_name([*texts.items(), *(_passage(each) for each in items if isinstance(each, Document))])
    )


async def source_for(request: Request, given: Source | None) -> Source | None:
    """`given`, else the task's `data["documents"]`, which holds texts and is never read as paths."""
    texts = request.task["data"].get("documents")
    if given is not None or not texts:
        return given
    if isinstance(texts, str):
        texts = [texts]
    if isinstance(texts, list):
        texts = {f"Document {number}": text for number, text in enumerate(texts, 1)}
    return await blocking(lambda: _checked(texts, 'The task\'s data["documents"]'))


async def retrieve(retriever: Retriever, query: str) -> list[Passage]:
    """Ask a retriever. The result is checkpointed, so a resumed run does not ask again."""

    async def work() -> list[Passage]:
        found = await either(lambda: retriever.invoke(query), lambda: retriever.ainvoke(query))
        if not isinstance(found, list | tuple) or not all(isinstance(each, Document) for each in found):
            raise TypeError(f"A retriever must return a list of Documents, not {found!r:.100}.")
        return [_passage(each) for each in found]

    return [(name, text) for name, text in await saved("retrieve", work)]


def by_name(passages: Iterable[Passage]) -> dict[str, str]:
    """Join the chunks of each document."""
    chunks: dict[str, list[str]] = {}
    for name, text in dict.fromkeys(passages):
        chunks.setdefault(name, []).append(text)
    return {name: "\n\n".join(texts) for name, texts in chunks.items()}


def _passage(document: Document) -> Passage:
    names = [*map(document.metadata.get, _NAME_KEYS), document.id, shorten(document.page_content[:200], 50)]
    name = next((str(each) for each in names if each not in (None, "")), "Document")
    page = document.metadata.get("page_label")  # Not "page": some loaders count it from 0, some from 1.
    return storable(f"{name}, page {page}" if page else name), storable(document.page_content)


def _checked(texts: object, name: str) -> Library:
    if not (isinstance(texts, Mapping) and all(isinstance(text, str) for text in texts.values())):
        raise ValueError(f"{name} must be a list of texts, or texts by name.")
    return Library({str(key): text for key, text in texts.items()})
