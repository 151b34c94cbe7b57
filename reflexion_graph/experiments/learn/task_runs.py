"""What learning needs to know about one run of one task."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from reflexion_graph.engine.models.usage import total
from reflexion_graph.roles import Usage


@dataclass(frozen=True, kw_only=True)
class TaskRun:
    """How one task went with one playbook.

    Args:
        id: The task's id.
        task: What was asked, as text.
        material: What else tells this task from a copy of it, such as its data.
        solved: Whether the final answer is right. `None` after an error, or if nothing could tell.
        first_solved: The same for the first attempt.
        attempt: The first attempt, as text.
        feedback: What was wrong with the first attempt.
        passed_attempt: A later attempt that was right, as text.
        right_answer: The task's own answer, as text.
        trials: How many attempts were made.
        usage: What the run cost, without its scoring.
        example_prompt: The name of the prompt that words this task as a worked example.
    """

    id: str
    task: str
    material: str = ""
    solved: bool | None
    first_solved: bool | None
    attempt: str = ""
    feedback: str = ""
    passed_attempt: str | None = None
    right_answer: str | None = None
    trials: int = 1
    usage: Usage = field(default_factory=total)
    example_prompt: str = "playbook_example"

    @property
    def failed(self) -> bool:
        """Whether there is a mistake to learn from. An error is none."""
        return self.first_solved is False and self.solved is not None

    @property
    def solution(self) -> str | None:
        """A right way to answer. The agent's own comes first, since it is in the form that the agent uses."""
        return self.passed_attempt or self.right_answer


def merit(outcomes: Iterable[TaskRun]) -> int:
    """What playbooks are ranked by: a point for each solved task, and another if it was solved at once."""
    points = 0
    for outcome in outcomes:
        if outcome.solved:
            points += 2 if outcome.first_solved else 1
    return points


def by_id(outcomes: Sequence[TaskRun]) -> Mapping[str, TaskRun]:
    return {outcome.id: outcome for outcome in outcomes}
