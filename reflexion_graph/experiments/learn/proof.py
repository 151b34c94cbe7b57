"""Decide on the test tasks whether a playbook is adopted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Literal

from reflexion_graph.experiments.datasets.splitting import normalised
from reflexion_graph.experiments.learn.task_runs import TaskRun
from reflexion_graph.experiments.statistics import Comparison, compare

# A gain in first attempts does not count if the share solved in the end falls by this much.
TOLERATED_LOSS = 0.03

Pair = tuple[TaskRun, TaskRun]
Measure = Callable[[TaskRun], bool | None]

SOLVED: Measure = attrgetter("solved")
FIRST_SOLVED: Measure = attrgetter("first_solved")


@dataclass(frozen=True)
class Proof:
    """The test tasks without and with the playbook, in the same order."""

    before: Sequence[TaskRun]
    after: Sequence[TaskRun]

    @cached_property
    def pairs(self) -> list[Pair]:
        """The tasks that could be scored both times."""
        return [(old, new) for old, new in self._scored_before if new.solved is not None]

    @property
    def lost_to_faults(self) -> int:
        """How many tasks could be scored only without the playbook."""
        return len(self._scored_before) - len(self.pairs)

    def shares(self, measure: Measure = SOLVED) -> tuple[float, float]:
        """Before and after."""
        before, after = _by_task(self.pairs, measure)
        return sum(before) / max(len(before), 1), sum(after) / max(len(after), 1)

    def comparison(self, measure: Measure = SOLVED) -> Comparison:
        return _compared(self.pairs, measure)

    @cached_property
    def gain(self) -> Literal["solved", "first attempts"] | None:
        """What is clearly better with the playbook, if anything.

        Each of the two tests finds a false gain at most one time in 40. A playbook can cause errors, by its
        length for one, so the gain must also hold if the tasks that it left unscored count as failures.
        """
        if self._is_clearly_better(SOLVED):
            return "solved"
        solved = _compared(self._scored_before, SOLVED)
        holds_level = solved["verdict"] != "hurts" and solved["difference"] > -TOLERATED_LOSS
        return "first attempts" if holds_level and self._is_clearly_better(FIRST_SOLVED) else None

    def _is_clearly_better(self, measure: Measure) -> bool:
        return all(
            _compared(each, measure)["verdict"] == "helps" for each in (self.pairs, self._scored_before)
        )

    @cached_property
    def _scored_before(self) -> list[Pair]:
        return [
            (old, new) for old, new in zip(self.before, self.after, strict=True) if old.solved is not None
        ]


def _compared(pairs: Sequence[Pair], measure: Measure) -> Comparison:
    before, after = _by_task(pairs, measure)
    return compare(after, before)


def _by_task(pairs: Sequence[Pair], measure: Measure) -> tuple[list[float], list[float]]:
    """Each task's share of right runs, before and after. Copies of a task count as one piece of evidence."""
    copies: dict[tuple[str, str], list[Pair]] = {}
    for old, new in pairs:
        copies.setdefault((normalised(old.task), normalised(old.material)), []).append((old, new))
    before = [len([old for old, _ in same if measure(old)]) / len(same) for same in copies.values()]
    after = [len([new for _, new in same if measure(new)]) / len(same) for same in copies.values()]
    return before, after
