"""Turn LangChain's LLM cache off for every model. LangChain has no switch for those that have their own."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.language_models import BaseLanguageModel


class _NoCache:
    """While this is on the class, every model's `cache` reads as `False`. The models are not changed."""

    def __get__(self, model: object, owner: type | None = None) -> bool:
        if model is None:  # Else Pydantic takes it for the field's default in a class that is defined now.
            raise AttributeError("cache")
        return False

    def __set__(self, model: object, value: Any) -> None:
        vars(model)["cache"] = value


_open_blocks: list[object] = []
_opening = threading.Lock()


@contextmanager
def without_llm_cache() -> Iterator[None]:
    """No model of this process reads or fills a cache until the last such block has ended."""
    with _opening:
        _open_blocks.append(None)
        BaseLanguageModel.cache = _NoCache()  # type: ignore[assignment]
    try:
        yield
    finally:
        with _opening:
            _open_blocks.pop()
            if not _open_blocks:
                del BaseLanguageModel.cache
