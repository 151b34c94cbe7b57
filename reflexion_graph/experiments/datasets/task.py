"""One task of an experiment."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from reflexion_graph.engine.validation.tasks import media_in
from reflexion_graph.experiments.datasets.columns import is_likely_answer
from reflexion_graph.experiments.datasets.splitting import normalised, side_named, without_ids
from reflexion_graph.roles import Example
from reflexion_graph.state import TaskInput


@dataclass(frozen=True, slots=True)
class BenchTask:
    id: str
    kind: str  # A language's name, "answer", "rubric", "game", or "custom" for the user's own evaluator.
    given: TaskInput  # All that enters the graph.
    hidden_tests: str | None = None  # They only score. Empty ones leave the task unscored.
    game: str | None = None  # The path of the game's file.
    answer: Any = None  # The right answer, or a list of them.
    other_columns: dict[str, Any] | None = None  # They go into the task's `data`, unless `withheld`.
    split: str | None = None  # What the user's `split` column says.
    group: str | None = None  # What the user's `group` column says, or the thread of a logged run.
    cells: dict[str, Any] = field(default_factory=dict)  # The row by its columns, for reports alone.
    from_production: bool = False  # Whether it is a real user's text: from a log, or exported from one.

    @property
    def input(self) -> TaskInput:
        """What a graph is given. It cannot tell whether the task is one to learn from or to be tested on."""
        withheld = self.withheld
        columns = {key: value for key, value in (self.other_columns or {}).items() if key not in withheld}
        if side_named(self.split):
            columns.pop("split", None)
        return {**self.given, "data": {**columns, **self.given["data"]}}

    @property
    def withheld(self) -> dict[str, Any]:
        """The columns that are likely to hold the right answer, which no actor or reflector gets."""
        columns, has_answer = self.other_columns or {}, self.answer is not None
        return {key: value for key, value in columns.items() if is_likely_answer(key, has_answer=has_answer)}

    @property
    def whole_input(self) -> TaskInput:
        """The input with the withheld columns, for an evaluator, a scorer or a fixture."""
        given = self.input
        return {**given, "data": {**self.withheld, **given["data"]}}

    @property
    def prompt(self) -> str:
        return self.given["prompt"]

    @property
    def text(self) -> str:
        """The prompt with the conversation before it."""
        history = [f"{turn['role']}: {turn['content']}" for turn in self.given.get("history", [])]
        return "\n".join([*history, self.prompt])

    @property
    def answer_text(self) -> str | None:
        """A list of texts holds alternatives, of which the first will do."""
        answer = self.answer
        if isinstance(answer, list) and answer and all(isinstance(each, str) for each in answer):
            answer = answer[0]
        return answer if answer is None or isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)

    def is_given_away_by(self, example: Example) -> bool:
        """Whether the example is this task, or has its answer and differs only in numbers or ids."""
        if normalised(example["prompt"]) == normalised(self.text):
            return True
        return example["answer"] == self.answer_text and without_ids(example["prompt"]) == without_ids(
            self.text
        )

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


def column_notes(tasks: Sequence[BenchTask]) -> list[str]:
    """Which columns the actor can read, since only the user can tell that none gives the answer away."""
    readable = dict.fromkeys(key for task in tasks if task.other_columns for key in task.input["data"])
    withheld = dict.fromkeys(key for task in tasks for key in task.withheld)
    notes = []
    if readable:
        notes.append(
            f'The actor can read these columns in task["data"]: {", ".join(readable):.500}. '
            "If one holds the right answer, start its name with expected_."
        )
    if withheld:
        notes.append(
            "These columns may hold the right answer, so the actor does not get them: "
            f"{', '.join(withheld):.500}. Your evaluator and scorer do. If the actor needs one, rename it."
        )
    return notes
