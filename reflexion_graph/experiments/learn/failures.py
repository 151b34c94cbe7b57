"""Group the failures that share a cause."""

from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from typing import NamedTuple, TypeVar

from reflexion_graph.experiments.learn.task_runs import TaskRun
from reflexion_graph.experiments.report.causes import group_by_cause, share_a_cause

T = TypeVar("T")

LABEL_LIMIT = 80  # Characters.


class Group(NamedTuple):
    label: str | None  # The right answer to all of them, if the tasks are a classification.
    failures: list[TaskRun]


def labels_of(outcomes: Sequence[TaskRun]) -> set[str]:
    """The right answers, if they are labels: short texts, with at least two tasks for each on average."""
    answers = [outcome.right_answer for outcome in outcomes if outcome.right_answer]
    labels = set(answers)
    if 2 * len(labels) > len(answers) or any(len(label) > LABEL_LIMIT for label in labels):
        return set()
    return labels


def grouped_failures(outcomes: Sequence[TaskRun]) -> list[Group]:
    """The failures by their right label, or else by their feedback. The largest group comes first.

    Each group starts with failures that differ from each other, so that its first few stand for all.
    """
    labels = labels_of(outcomes)
    failures = [outcome for outcome in outcomes if outcome.failed]
    labelled = [each for each in failures if each.right_answer in labels]
    others = [(each, each.feedback) for each in failures if each.right_answer not in labels]
    groups = [
        Group(same[0].right_answer, in_turn(_grouped(same, lambda each: each.attempt)))
        for same in _grouped(labelled, lambda each: each.right_answer)
    ]
    groups += [
        Group(None, in_turn(_grouped(cause.failures, lambda each: each.feedback)))
        for cause in group_by_cause(others)
    ]
    return sorted(groups, key=lambda group: -len(group.failures))


def persists(failure: TaskRun, later: TaskRun) -> bool:
    """Whether a later run of the task fails for the same cause. A fixed one can bring the next to light."""
    return later.failed and share_a_cause(failure.feedback, later.feedback)


def in_turn(lists: Iterable[Sequence[T]]) -> list[T]:
    """The first item of each list, then the second of each, and so on."""
    return [item for row in zip_longest(*lists) for item in row if item is not None]


def _grouped(outcomes: Iterable[TaskRun], key: Callable[[TaskRun], object]) -> list[list[TaskRun]]:
    groups: dict[object, list[TaskRun]] = {}
    for outcome in outcomes:
        groups.setdefault(key(outcome), []).append(outcome)
    return list(groups.values())
