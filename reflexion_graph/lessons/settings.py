"""How an agent uses lessons."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Lessons:
    """Pass this as the factory's `lessons`. `True` or a namespace there stands for these defaults.

    Args:
        namespace: Whose lessons these are: a name, or a function of the run's context that returns one.
        count: How many lessons a run retrieves.
        retrieval: `lexical` (BM25), `vector` (the store's index), or `model` (one more call). `auto` is
            `vector` if the store has an index, else `lexical`.
        example: Also show the actor the most similar run that passed.
        withhold: The fraction of retrieved lessons that are hidden from the actor, to measure their effect.
        seed: For the random choice of what to hide.
        frozen: Write nothing, and hide nothing.
    """

    namespace: str | Callable[[Any], str] = "default"
    count: int = 3
    retrieval: Literal["auto", "lexical", "vector", "model"] = "auto"
    example: bool = False
    withhold: float = 0.2
    seed: int = 0
    frozen: bool = False

    def __post_init__(self) -> None:
        if not (0 <= self.withhold < 1 and 1 <= self.count <= 20):
            raise ValueError("For lessons, withhold must be at least 0 and below 1, and count from 1 to 20.")
        if self.retrieval not in ("auto", "lexical", "vector", "model"):
            raise ValueError(f"retrieval must be auto, lexical, vector or model, not {self.retrieval!r}.")

    def namespace_for(self, context: Any) -> str:
        name = self.namespace if isinstance(self.namespace, str) else self.namespace(context)
        if not isinstance(name, str) or not name.strip():
            raise ValueError(f"The lessons' namespace must be some text, not {name!r}.")
        return name


def as_lessons(given: Lessons | str | bool | None) -> Lessons | None:
    if isinstance(given, Lessons | str):
        return Lessons(given) if isinstance(given, str) else given
    return Lessons() if given else None
