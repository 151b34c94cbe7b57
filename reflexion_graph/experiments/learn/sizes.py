"""Whether there are enough tasks to learn from, and to prove a gain on."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from reflexion_graph.experiments.datasets.splitting import Shares, Split, normalised, related_groups
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.report.formatting import counted
from reflexion_graph.experiments.statistics import fewest_tasks

# Half go to the test, since a real gain is lost more often to a small test than to a poor choice.
SHARES = Shares(train=0.3, validation=0.2, test=0.5)
ENOUGH_TO_TEST = 50

_RELATED = (
    " Related tasks stay on one side and count once: copies, those of one group or thread, and those with "
    "the same answer that differ only in numbers or ids."
)


class TooFewTasks(ValueError):
    """No gain could be clear."""


def are_few_for_being_related(tasks: Sequence[BenchTask]) -> bool:
    """Whether there are enough different tasks to learn from, which count as too few to prove a gain."""
    different = {normalised(f"{task.prompt} {task.material}") for task in tasks}
    return len(set(related_groups(tasks).values())) < 2 * fewest_tasks() <= len(different)


def check_sizes(
    split: Split[Any], groups: Mapping[str, str], say: Callable[[str], object], *, chooses: bool = True
) -> None:
    """Raise if no gain could be clear, and warn if only a large one could. `groups` are of related tasks."""
    different_tests = len({groups[task.id] for task in split.test})
    related = _RELATED if len(set(groups.values())) < len(groups) else ""
    choosing = f", {len(split.validation):,} to choose by" if chooses else ""
    sizes = f"{counted(len(split.train), 'task')} to learn from{choosing} and {len(split.test):,} to test on"
    if different_tests < len(split.test):
        sizes += f", which count as {different_tests:,}"
    fewest = fewest_tasks()
    if different_tests < fewest or not split.train or (chooses and not split.validation):
        raise TooFewTasks(
            f"There are too few tasks for any gain to be clear: {sizes}. It takes at least {fewest} to test "
            f"on, and one of each other kind. About 150 in all will show a gain of 25 points.{related}"
        )
    say(f"There are {sizes}.{related}")
    if different_tests < ENOUGH_TO_TEST:
        say(
            f"With so few tasks, a gain is clear only if the playbook fixes at least {fewest} of those "
            f"{different_tests}, and more if it breaks any. About 150 in all will show a gain of 25 points."
        )
