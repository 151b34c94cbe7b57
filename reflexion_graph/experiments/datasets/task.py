"""One task of an experiment."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from reflexion_graph.engine.validation.tasks import media_in
from reflexion_graph.experiments.datasets.splitting import side_named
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
    split: str | None = None  # What the user's `split` column says.
    group: str | None = None  # What the user's `group` column says, or the thread of a logged run.
    cells: dict[str, Any] = field(default_factory=dict)  # The row by its columns, for reports alone.
    from_production: bool = False  # Whether it is a real user's text: from a log, or exported from one.

    @property
    def input(self) -> TaskInput:
        """What a graph is given. It cannot tell whether the task is one to learn from or to be tested on."""
        columns = dict(self.other_columns or {})
        if side_named(self.split):
            columns.pop("split", None)
        return {**self.given, "data": {**columns, **self.given["data"]}}

    @property
    def prompt(self) -> str:
        return self.given["prompt"]

    @property
    def material(self) -> str:
        """All that a role gets besides the prompt."""
        given = {key: value for key, value in self.input.items() if key not in ("prompt", "reference")}
        return json.dumps([given, self.game], ensure_ascii=False)

    @property
    def answer_key(self) -> str | None:
        """Images and files are part of it, since the number in a file's name is all that tells two apart."""
        return None if self.answer is None else json.dumps([self.answer, media_of(self.given)])

    @property
    def identity(self) -> dict[str, Any]:
        """What a results folder's digest of its tasks is made from, so this must never change."""
        return {
            name: getattr(self, name) for name in ("id", "kind", "given", "hidden_tests", "game", "answer")
        }


def media_of(task: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The images and files of a task."""
    return list(media_in(task["content"])) if "content" in task else []
