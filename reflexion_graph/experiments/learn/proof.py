"""Decide on the test tasks whether a playbook is adopted."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from statistics import fmean
from typing import Literal

from reflexion_graph.engine.text import clip
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.learn.task_runs import TaskRun
from reflexion_graph.experiments.report.groups import values_of
from reflexion_graph.experiments.statistics import Comparison, compare

# A gain in first attempts or in scores does not count if the rate solved in the end falls by this much.
TOLERATED_LOSS = 0.03
SMALLEST_SLICE = 4  # Failing this many tasks that were all solved before is no accident.
DECISIVE = 0.001  # The p-value below which the rest of the test would not change the result.

Pair = tuple[TaskRun, TaskRun]
Measure = Callable[[TaskRun], float | None]
Gain = Literal["solved", "first attempts", "score"]

SOLVED: Measure = attrgetter("solved")
FIRST_SOLVED: Measure = attrgetter("first_solved")
SCORE: Measure = attrgetter("grade")
MATCHES_ANSWER: Measure = attrgetter("matches_answer")

_MEASURES: dict[Gain, Measure] = {"solved": SOLVED, "first attempts": FIRST_SOLVED, "score": SCORE}


@dataclass(frozen=True)
class Proof:
    """The test tasks without and with the playbook, in the same order. Related tasks count once."""

    before: Sequence[TaskRun]
    after: Sequence[TaskRun]

    @cached_property
    def pairs(self) -> list[Pair]:
        """The tasks that could be scored both times."""
        return [(old, new) for old, new in self._all_pairs if None not in (old.solved, new.solved)]

    @property
    def lost_to_faults(self) -> int:
        """How many tasks could be scored only without the playbook."""
        return len([old for old, new in self._all_pairs if old.solved is not None and new.solved is None])

    @cached_property
    def is_graded(self) -> bool:
        """Whether the scores say more than the verdicts do."""
        return any(run.grade != run.solved for pair in self.pairs for run in pair)

    @cached_property
    def groups(self) -> list[list[Pair]]:
        """The scored tasks. Those that are related are together, and count as one."""
        return _grouped(self.pairs)

    def changed(self, *, for_the_better: bool) -> list[Pair]:
        """One task of each group that the playbook has fixed, or else broken."""
        sign = 1 if for_the_better else -1

        def gain(pair: Pair) -> int:
            return sign * (bool(pair[1].solved) - bool(pair[0].solved))

        return [max(group, key=gain) for group in self.groups if sum(map(gain, group)) > 0]

    def shares(self, measure: Measure = SOLVED) -> tuple[float, float]:
        """Before and after."""
        before, after = _by_group(self.pairs, measure)
        return fmean(before or [0]), fmean(after or [0])

    def comparison(self, measure: Measure = SOLVED) -> Comparison:
        return _compared(self.pairs, measure)

    @cached_property
    def gain(self) -> Gain | None:
        """What is clearly better with the playbook, if it is safe to adopt.

        A false gain in tasks solved is found at most one time in 40, and so is one in any other measure.
        """
        if self.harmed or 2 * len(self.pairs) <= len(self.before):
            return None
        if self._is_clearly_better(SOLVED):
            return "solved"
        solved = _compared(self._all_pairs, SOLVED)
        if solved["verdict"] == "hurts" or solved["difference"] <= -TOLERATED_LOSS:
            return None
        others: list[Gain] = ["score", "first attempts"] if self.is_graded else ["first attempts"]
        return next((each for each in others if self._is_clearly_better(_MEASURES[each], len(others))), None)

    @cached_property
    def harmed(self) -> list[str]:
        """What is clearly worse with the playbook, whatever it gains on the whole."""
        harmed = [name for name, pairs in self._slices.items() if _is_harmed(pairs)]
        if self.is_graded and self.comparison(SCORE)["verdict"] == "hurts":
            harmed.append("the mean score")
        # An evaluator can call a model in a way that is not seen, and a playbook can learn to please that.
        checked = [pair for pair in self.pairs if all(run.matches_answer is not None for run in pair)]
        if _compared(checked, MATCHES_ANSWER)["verdict"] == "hurts":
            harmed.append("the rows' answers (to go by your evaluator alone, make it the --scorer)")
        return harmed

    @property
    def is_decisive(self) -> bool:
        """Whether the test can end here: at an overwhelming gain that is safe, or an overwhelming loss."""
        if self.gain is None:
            solved = self.comparison()
            return solved["verdict"] == "hurts" and solved["p_value"] < DECISIVE
        # More tasks could show that a slice which is behind so far is clearly harmed.
        is_none_behind = all(_compared(pairs, SOLVED)["difference"] >= 0 for pairs in self._slices.values())
        return is_none_behind and _compared(self._all_pairs, _MEASURES[self.gain])["p_value"] < DECISIVE

    def _is_clearly_better(self, measure: Measure, comparisons: int = 1) -> bool:
        """A playbook can cause errors, by its length for one, so the gain must hold with those counted."""
        return all(
            _compared(pairs, measure, comparisons)["verdict"] == "helps"
            for pairs in (self.pairs, self._all_pairs)
        )

    @cached_property
    def _all_pairs(self) -> list[Pair]:
        return list(zip(self.before, self.after, strict=True))

    @cached_property
    def _slices(self) -> dict[str, list[Pair]]:
        slices: dict[str, list[Pair]] = {}
        for old, new in self._all_pairs:
            for name in old.slices:
                slices.setdefault(name, []).append((old, new))
        return slices


def slices_of(tasks: Sequence[BenchTask], by: str | None) -> dict[str, tuple[str, ...]]:
    """For each task's id, the sets of tasks that a playbook must not harm: by label, and by `--by`."""
    values = values_of(tasks, by) if by else {}
    names: dict[str, list[str]] = {task.id: [] for task in tasks}
    for task in tasks:
        if task.answer is not None:
            label = task.answer[0] if isinstance(task.answer, list) and task.answer else task.answer
            names[task.id].append(f'the tasks with the answer "{clip(str(label).casefold(), 200)}"')
        if by:
            names[task.id].append(f'the tasks whose {by} is "{values[task.id]}"')
    sizes = Counter(name for listed in names.values() for name in listed)
    return {
        id: tuple(name for name in listed if sizes[name] >= SMALLEST_SLICE) for id, listed in names.items()
    }


def _is_harmed(pairs: Sequence[Pair]) -> bool:
    before, after = _by_group(pairs, SOLVED)
    if sum(before) >= SMALLEST_SLICE and not any(after):
        return True
    return any(_compared(pairs, measure)["verdict"] == "hurts" for measure in (SOLVED, SCORE))


def _compared(pairs: Sequence[Pair], measure: Measure, comparisons: int = 1) -> Comparison:
    before, after = _by_group(pairs, measure)
    return compare(after, before, comparisons)


def _by_group(pairs: Sequence[Pair], measure: Measure) -> tuple[list[float], list[float]]:
    """The mean of each group of related tasks, before and after."""
    groups = [[_values(old, new, measure) for old, new in group] for group in _grouped(pairs)]
    before = [fmean(old for old, _ in values) for values in groups]
    after = [fmean(new for _, new in values) for values in groups]
    return before, after


def _grouped(pairs: Sequence[Pair]) -> list[list[Pair]]:
    groups: dict[str, list[Pair]] = {}
    for old, new in pairs:
        groups.setdefault(old.group or old.id, []).append((old, new))
    return list(groups.values())


def _values(old: TaskRun, new: TaskRun, measure: Measure) -> tuple[float, float]:
    """An unscored run counts against the playbook. A task that is unscored both times shows no gain."""
    after = 0 if new.solved is None else measure(new) or 0
    if old.solved is None:
        return (0 if new.solved is None else 1), after
    return measure(old) or 0, after
