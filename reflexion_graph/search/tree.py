"""The search tree, read off the trials: each names its `parent`, and 0 is the root.

Visits and values are computed, not stored, so a rescored trial is backed up like any other.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from reflexion_graph.roles import Evaluator, Trial
from reflexion_graph.search.state import Lineage
from reflexion_graph.state import identity, rejected_answers


@dataclass(frozen=True)
class Search:
    """The arguments of `create_search_agent` that the loop does not have."""

    method: Literal["lats", "beam"]
    width: int
    beam: int
    exploration: float
    max_depth: int | None
    value: Evaluator

    def __post_init__(self) -> None:
        if self.method not in ("lats", "beam"):
            raise ValueError(f"The search's method must be lats or beam, not {self.method!r}.")
        too_shallow = self.max_depth is not None and self.max_depth < 1
        if self.width < 1 or self.beam < 1 or too_shallow or self.exploration < 0:
            raise ValueError("width, beam and max_depth must be at least 1, and exploration at least 0.")


def is_partial(trial: Trial) -> bool:
    """Whether the attempt stopped on its way, so that a child carries it on."""
    return trial["details"].get("ended") is False and not trial["error"]


class Tree:
    """Each node's children, depth, visits and total score, and which nodes repeat an earlier one."""

    def __init__(self, trials: Sequence[Trial], patience: int | None) -> None:
        self.trials = dict(enumerate(trials, 1))
        self.patience = patience
        self.children: dict[int, list[int]] = defaultdict(list)
        self.depth, self.repeats, seen = {0: 0}, set[int](), set()
        for number, trial in self.trials.items():
            self.children[trial["parent"]].append(number)
            self.depth[number] = self.depth[trial["parent"]] + 1
            if (attempt := identity(trial)) in seen:
                self.repeats.add(number)
            seen.add(attempt)
        self.visits, self.total = defaultdict[int, int](int), defaultdict[int, float](float)
        for number, trial in reversed(self.trials.items()):
            self.visits[number] += 1
            self.total[number] += trial["score"] or 0
            self.visits[trial["parent"]] += self.visits[number]
            self.total[trial["parent"]] += self.total[number]

    def path(self, number: int) -> list[int]:
        """The nodes from the root down to this one."""
        path = []
        while number:
            path.append(number)
            number = self.trials[number]["parent"]
        return path[::-1]

    def is_open(self, number: int) -> bool:
        """A repeat is not worth expanding, and nothing follows the last step of an episode."""
        trial = self.trials[number]
        last_step = not is_partial(trial) and trial["parent"] > 0 and is_partial(self.trials[trial["parent"]])
        return not last_step and not (self.patience and number in self.repeats)

    def uct(self, number: int, exploration: float) -> float:
        visits, of_parent = self.visits[number], self.visits[self.trials[number]["parent"]]
        return self.total[number] / visits + exploration * math.sqrt(math.log(of_parent) / visits)

    def by_uct(self, search: Search) -> list[int]:
        """Descend by UCT to a node without live children. One gets `patience` expansions to make some."""
        live: set[int] = set()
        for number in [*reversed(self.trials), 0]:
            if (number == 0 or self.is_open(number)) and self.depth[number] != search.max_depth:
                children = self.children[number]
                if live.intersection(children) or len(children) < (self.patience or math.inf) * search.width:
                    live.add(number)
        at = 0
        while options := [child for child in self.children[at] if child in live]:
            at = max(options, key=lambda child: self.uct(child, search.exploration))
        return [at] if at in live else []

    def last_beam(self, size: int) -> list[int]:
        """The best nodes of the deepest level that may be expanded, the earlier on a tie."""
        level = [number for number in self.trials if self.depth[number] == self.depth[len(self.trials)]]
        level.sort(key=lambda number: -(self.trials[number]["score"] or 0))
        return [number for number in level if self.is_open(number)][:size]

    def lineage(self, parent: int, window: int) -> Lineage:
        """A child reads `window` reflections, the closest last: other branches, relatives, its own line."""
        path = set(self.path(parent))
        shared = {0: 0}  # By node: how much of its way from the root is the parent's way too.
        for number, trial in self.trials.items():
            shared[number] = shared[trial["parent"]]
            if number in path:
                shared[number] += 1
        reflections = sorted(
            (shared[number], number in path, number, trial["reflection"])
            for number, trial in self.trials.items()
            if trial["reflection"]
        )
        return Lineage(
            above=self.trials.get(parent),
            reflections=[each[-1] for each in reflections[-window:]] if window else [],
            repeated=bool(self.repeats.intersection(self.children[parent])),
            rejected_answers=rejected_answers(
                [each for each in self.trials.values() if not is_partial(each)]
            ),
            trials=len(self.trials),
        )
