"""Group the failures that share a cause."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from typing import NamedTuple, TypeVar

from reflexion_graph.engine.text import clip
from reflexion_graph.engine.text.words import overlap, terms
from reflexion_graph.experiments.learn.task_runs import TaskRun
from reflexion_graph.experiments.report.causes import group_by_cause, share_a_cause

T = TypeVar("T")

LABEL_LIMIT = 80  # Characters.
COMPARED_LIMIT = 4000  # Characters of a text.
# The least fraction of their words that two have in common.
ALIKE_FEEDBACK, ALIKE_TASKS = 0.6, 0.3


class Group(NamedTuple):
    label: str | None  # The right answer to all of them, if the tasks are a classification.
    failures: list[TaskRun]
    is_mixed: bool = False  # Whether they have nothing in common but their feedback.


def labels_of(outcomes: Sequence[TaskRun]) -> set[str]:
    """The right answers, if they are labels."""
    answers = [outcome.right_answer for outcome in outcomes if outcome.right_answer]
    return set(answers) if are_labels(answers) else set()


def are_labels(answers: Sequence[str]) -> bool:
    """Whether they are short texts, with at least two tasks for each on average."""
    return 2 * len(set(answers)) <= len(answers) and all(len(each) <= LABEL_LIMIT for each in answers)


def grouped_failures(outcomes: Sequence[TaskRun]) -> list[Group]:
    """The failures by their right label, or else by their cause. The largest group comes first.

    Each group starts with failures that differ from each other, so that its first few stand for all.
    """
    labels = labels_of(outcomes)
    failures = [outcome for outcome in outcomes if outcome.failed]
    labelled = [each for each in failures if each.right_answer in labels]
    groups = [
        Group(same[0].right_answer, in_turn(_grouped(same, lambda each: each.attempt)))
        for same in _grouped(labelled, lambda each: each.right_answer)
    ]
    groups += [
        group._replace(failures=in_turn(_grouped(group.failures, lambda each: each.feedback)))
        for group in _by_cause([each for each in failures if each.right_answer not in labels])
    ]
    return sorted(groups, key=lambda group: -len(group.failures))


def persists(failure: TaskRun, later: TaskRun) -> bool:
    """Whether a later run of the task fails for the same cause. A fixed one can bring the next to light."""
    is_alike = overlap(words_in(failure.feedback), words_in(later.feedback)) >= ALIKE_FEEDBACK
    return later.failed and (is_alike or share_a_cause(failure.feedback, later.feedback))


def in_turn(lists: Iterable[Sequence[T]]) -> list[T]:
    """The first item of each list, then the second of each, and so on."""
    return [item for row in zip_longest(*lists) for item in row if item is not None]


def words_in(text: str) -> set[str]:
    """The words by which two texts are compared. Numbers and ids are left out."""
    return {word for word in terms(clip(text, COMPARED_LIMIT)) if not any(map(str.isdigit, word))}


def _by_cause(failures: Sequence[TaskRun]) -> list[Group]:
    groups, alone = [], {}
    for cause in group_by_cause((each, each.feedback) for each in failures):
        if cause.count == 1:
            alone[cause.failures[0].id] = cause.failures[0]
        elif 2 * cause.count > len(failures) and not cause.is_named:
            groups += _by_what_they_share(cause.failures)  # Feedback that most failures get tells none apart.
        else:
            groups.append(Group(None, cause.failures))
    # A request for each wording would give as many rules on one cause.
    wordings = [(each, words_in(each.feedback)) for each in alone.values()]
    return groups + [Group(None, each) for each in _clustered(wordings, ALIKE_FEEDBACK)]


def _by_what_they_share(failures: Sequence[TaskRun]) -> list[Group]:
    """By the words of the tasks and of the mistakes. Those that are like no other stay together."""
    traits = [_traits(each) for each in failures]
    counts = Counter(trait for each in traits for trait in each)
    telling = {trait for trait, count in counts.items() if 1 < count < len(failures)}
    clusters = _clustered(zip(failures, (each & telling for each in traits), strict=True), ALIKE_TASKS)
    groups = [Group(None, cluster) for cluster in clusters if len(cluster) > 1]
    if others := [cluster[0] for cluster in clusters if len(cluster) == 1]:
        is_mixed = len(_clustered(((each, _traits(each)) for each in others), ALIKE_TASKS)) > 1
        groups.append(Group(None, others, is_mixed))
    return groups


def _traits(failure: TaskRun) -> set[str]:
    """The words of the task, and those that only the wrong attempt or only the right answer has."""
    asked, wrong = words_in(failure.task_with_data), words_in(failure.attempt)
    right = words_in(failure.solution or "")
    return asked | {f"-{word}" for word in wrong - right - asked} | {f"+{word}" for word in right - wrong}


def _clustered(items: Iterable[tuple[T, set[str]]], least: float) -> list[list[T]]:
    """Each item joins the cluster whose first item it is most like, or starts one."""
    clusters: list[tuple[set[str], list[T]]] = []
    for item, traits in items:
        nearest = max(clusters, key=lambda cluster: overlap(traits, cluster[0]), default=None)
        if nearest and overlap(traits, nearest[0]) >= least:
            nearest[1].append(item)
        else:
            clusters.append((traits, [item]))
    return [members for _, members in clusters]


def _grouped(outcomes: Iterable[TaskRun], key: Callable[[TaskRun], object]) -> list[list[TaskRun]]:
    groups: dict[object, list[TaskRun]] = {}
    for outcome in outcomes:
        groups.setdefault(key(outcome), []).append(outcome)
    return list(groups.values())
