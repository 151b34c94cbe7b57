"""Count related tasks once. `related` is what `related_groups` returns."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from statistics import fmean

from reflexion_graph.experiments.report.formatting import counted


def group_means(by_task: Mapping[str, float], related: Mapping[str, str]) -> list[float]:
    """The mean of each group's tasks. The order is the same for any values of the same tasks."""
    groups = defaultdict(list)
    for task_id, value in by_task.items():
        groups[related[task_id]].append(value)
    return [fmean(groups[key]) for key in sorted(groups)]


def lowest_mean(by_task: Mapping[str, float], related: Mapping[str, str]) -> float:
    """What a gate goes by: copies of a task do not lift it, and a large group that fails is not hidden."""
    return min(fmean(by_task.values()), fmean(group_means(by_task, related)))


def note_on_related(related: Mapping[str, str]) -> Iterator[str]:
    if (groups := len(set(related.values()))) < len(related):
        yield (
            "Some tasks are copies, differ only in numbers or ids, or share a group. "
            f"So the {len(related):,} count as {counted(groups, 'task')} wherever they serve as evidence."
        )
