"""Which rows are run, and which only serve as examples. The runs are bounded, however long the file is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from reflexion_graph.experiments.datasets.splitting import Split, side_named
from reflexion_graph.experiments.learn.failures import in_turn
from reflexion_graph.experiments.learn.proof import SMALLEST_SLICE

MOST_TRAINING, MOST_VALIDATION, MOST_TESTS = 100, 60, 300
FIRST_LOOK = 100  # With more rows to test on than will be run, the test may end after so many.


@dataclass(frozen=True)
class Plan:
    """Rows by their ids.

    Args:
        runs: The rows that the agent may be run on.
        for_examples: The rows that may be examples: all but those of the test, and those related to one.
        groups: The group of related rows that each row is in.
        first_look: After how many test tasks an overwhelming result ends the test, if it may.
    """

    runs: Split[str]
    for_examples: list[str]
    groups: Mapping[str, str]
    first_look: int | None


def plan_for(
    split: Split[Any], groups: Mapping[str, str], slices: Mapping[str, Sequence[str]] | None = None
) -> Plan:
    """`slices` has for each row the sets of rows that a playbook must not harm, such as its label."""

    def sample(rows: list[Any], most: int) -> list[str]:
        """From as many groups as possible, since related rows count once. The rows are in a random order."""
        if len(rows) <= most:
            return [row.id for row in rows]
        members: dict[str, list[str]] = {}
        for row in rows:
            members.setdefault(groups[row.id], []).append(row.id)
        return in_turn(each[:most] for each in list(members.values())[:most])[:most]

    runs = Split(
        sample(split.train, MOST_TRAINING),
        sample(split.validation, MOST_VALIDATION),
        sample(split.test, MOST_TESTS),
    )
    kept = kept_for_testing([row for side in vars(split).values() for row in side])
    unseen = {groups[each] for each in (*runs.test, *kept)}
    others = [row.id for side in vars(split).values() for row in side if groups[row.id] not in unseen]
    first_look = _first_look(runs.test, slices or {}) if len(split.test) > MOST_TESTS else None
    return Plan(runs, others, groups, first_look)


def kept_for_testing(rows: Sequence[Any]) -> list[str]:
    """The rows that the user has marked so. They are never learnt from, even if they are not run."""
    is_divided = len({side_named(row.split) for row in rows}) > 1
    return [row.id for row in rows if is_divided and side_named(row.split) == "test"]


def _first_look(tests: Sequence[str], slices: Mapping[str, Sequence[str]]) -> int:
    """Not before each slice has come up that has enough test tasks to be found harmed."""
    places: dict[str, list[int]] = {}
    for place, each in enumerate(tests, 1):
        for name in slices.get(each, ()):
            places.setdefault(name, []).append(place)
    return max([FIRST_LOOK, *(each[0] for each in places.values() if len(each) >= SMALLEST_SLICE)])
