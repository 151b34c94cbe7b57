"""What learning needs to know about one run of one task."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from reflexion_graph.engine.models.usage import total
from reflexion_graph.experiments.learn.views import View
from reflexion_graph.roles import Example, Usage


@dataclass(frozen=True, kw_only=True)
class TaskRun:
    """How one task went with one playbook.

    Args:
        id: The task's id.
        task: What was asked, as text.
        group: The key that it shares with related tasks, with which it counts once as evidence.
        slices: The sets of tasks that it is in and that a playbook must not harm, such as those of its label.
        solved: Whether the final answer is right. `None` after an error, or if nothing could tell.
        first_solved: The same for the first attempt.
        score: The final answer's score, from 0 to 1.
        matches_answer: Whether the final answer is the row's, where an evaluator decided what is solved.
        attempt: The first attempt, as text.
        feedback: What was wrong with the first attempt.
        final_feedback: What was wrong with the final answer.
        final_trial: The number of the trial that gave that answer.
        view: All else that the first attempt saw and did.
        passed_attempt: A later attempt that was right, as text.
        data: The task's data that the actor was given, as text.
        right_answer: The task's own answer, as text.
        example: The run as an example, if something other than a model has found it right.
        from_production: Whether the task is a real user's text.
        trials: How many attempts were made.
        usage: What the run cost, without its scoring.
        example_prompt: The name of the prompt that words this task as a worked example.
    """

    id: str
    task: str
    group: str = ""
    slices: tuple[str, ...] = ()
    solved: bool | None
    first_solved: bool | None
    score: float | None = None
    matches_answer: bool | None = None
    attempt: str = ""
    feedback: str = ""
    final_feedback: str = ""
    final_trial: int | None = None
    view: View = field(default_factory=View)
    passed_attempt: str | None = None
    data: str = ""
    right_answer: str | None = None
    example: Example | None = None
    from_production: bool = False
    trials: int = 1
    usage: Usage = field(default_factory=total)
    example_prompt: str = "playbook_example"

    @property
    def failed(self) -> bool:
        """Whether there is a mistake to learn from. An error is none."""
        return self.first_solved is False and self.solved is not None

    @property
    def task_with_data(self) -> str:
        return f"{self.task}\n{self.data}" if self.data else self.task

    @property
    def grade(self) -> float:
        """The score, or else 1 for a solved task and 0 for any other."""
        return float(bool(self.solved)) if self.score is None or self.solved is None else self.score

    @property
    def solution(self) -> str | None:
        """A right way to answer. The agent's own comes first, since it is in the form that the agent uses."""
        return self.passed_attempt or self.right_answer


def merit(outcomes: Iterable[TaskRun]) -> float:
    """What playbooks are ranked by: each task's grade, and another point if it was solved at once."""
    return math.fsum(each.grade + bool(each.solved and each.first_solved) for each in outcomes)


def by_id(outcomes: Sequence[TaskRun]) -> Mapping[str, TaskRun]:
    return {outcome.id: outcome for outcome in outcomes}
