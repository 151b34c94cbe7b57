"""How an agent uses lessons."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

_FILE_NAME = re.compile(r"\.(?:ya?ml|md|markdown|txt|jsonl?|csv)\Z|\n", re.I)
_NOT_A_NAMESPACE = (
    "lessons takes True or the name of a namespace in the store, not {given!r:.100}. To give the agent "
    "advice from a file, pass playbook= with the path of a Markdown file. To use exported lessons, pass "
    "lessons=True and store=load_lessons(path), or run: reflexion lessons import FILE"
)


@dataclass(frozen=True)
class Lessons:
    """Pass this as the factory's `lessons`. `True` or a namespace there stands for these defaults.

    Args:
        namespace: Whose lessons these are: a name, or a function of the run's context that returns one.
        count: How many lessons a run retrieves.
        retrieval: `lexical` (BM25), `vector` (the store's index), or `model` (one more call). `auto` is
            `vector` if the store has an index, else `lexical`.
        example: Also show the actor the `count` most similar runs that passed, as examples.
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
        if not (isinstance(self.namespace, str) or callable(self.namespace)):
            raise ValueError(_NOT_A_NAMESPACE.format(given=self.namespace))
        if not (0 <= self.withhold < 1 and 1 <= self.count <= 20):
            raise ValueError("For lessons, withhold must be at least 0 and below 1, and count from 1 to 20.")
        if self.retrieval not in ("auto", "lexical", "vector", "model"):
            raise ValueError(f"retrieval must be auto, lexical, vector or model, not {self.retrieval!r}.")

    def namespace_for(self, context: Any) -> str:
        """The namespace of a run with this context."""
        name = self.namespace if isinstance(self.namespace, str) else self.namespace(context)
        if not isinstance(name, str) or not name.strip():
            raise ValueError(f"The lessons' namespace must be some text, not {name!r}.")
        return name


def as_lessons(given: Lessons | str | bool | None) -> Lessons | None:
    """The settings that a factory's `lessons` stands for, or `None` if it is off."""
    if isinstance(given, Lessons):
        return given
    if isinstance(given, str) and not _FILE_NAME.search(given):
        return Lessons(given)
    if not given:
        return None
    if not isinstance(given, int):
        raise ValueError(_NOT_A_NAMESPACE.format(given=given))
    return Lessons()
