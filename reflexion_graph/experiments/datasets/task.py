"""One task of a benchmark."""

from dataclasses import dataclass
from typing import Any

from reflexion_graph.state import TaskInput


@dataclass(frozen=True, slots=True)
class BenchTask:
    id: str
    kind: str  # A language's name, "answer", "rubric", "game", or "custom" for the user's own evaluator.
    given: TaskInput  # All that enters the graph.
    hidden_tests: str | None = None  # They only score. Empty ones leave the task unscored.
    game: str | None = None  # The path of the game's file.
    answer: Any = None  # The right answer, or a list of them.
    other_columns: dict[str, Any] | None = None  # The user's own roles get them in the task's `data`.

    @property
    def input(self) -> TaskInput:
        return {**self.given, "data": {**(self.other_columns or {}), **self.given["data"]}}
