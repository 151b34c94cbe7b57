"""The strategies, and which of them are compared. Most are only a schedule for the loop."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from reflexion_graph.engine.settings.context import MAX_TRIALS, MOVES, as_schedule
from reflexion_graph.evaluators.judge import judge
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.kinds import module_for
from reflexion_graph.experiments.runner.models import ModelSet
from reflexion_graph.memory.lessons.settings import Lessons
from reflexion_graph.roles import Move

DEFAULT_STRATEGIES = ("single", "retry", "feedback", "reflexion")
ESCALATING_STRATEGIES = ("escalate", "strong")
SEARCH_WIDTH = 2
LEARNING = "learning"  # What `lessons` runs beforehand, on tasks of its own.

Matched: TypeAlias = Literal["tokens", "cost", "trials"]


@dataclass(frozen=True)
class Strategy:
    """A way to run the loop: a schedule, and whatever else differs from the agent's own settings."""

    name: str
    schedule: tuple[Move, ...] = ("reflect",)
    _: KW_ONLY
    one_trial: bool = False
    starts_strong: bool = False  # Every trial is on the last model of `escalate_to`.
    judges_itself: bool = False  # The model's own judgement replaces the evaluator.
    self_tests: bool = True
    lessons: Literal["learn", "use"] | None = None
    search: Literal["lats", "beam"] | None = None

    @property
    def first_trial(self) -> Literal["plain", "stronger", "judged", "untested"] | None:
        """Strategies with the same first trial can share it. One with `None` is run in one piece.

        This name is a part of that trial's thread id, so no strategy may have the same name.
        """
        if self.lessons or self.search:
            return None
        if self.starts_strong:
            return "stronger"
        if self.judges_itself:
            return "judged"
        return "plain" if self.self_tests else "untested"

    @property
    def uses_stronger_model(self) -> bool:
        return self.starts_strong or "escalate" in self.schedule

    @property
    def reflects(self) -> bool:
        return "reflect" in self.schedule or "rethink" in self.schedule

    @property
    def prompt_folders(self) -> list[str]:
        """The folders of built-in prompts that it uses, besides the agent's."""
        used = {"lessons": self.lessons, "search": self.search, "judge": self.judges_itself}
        return [folder for folder, is_used in used.items() if is_used]

    def trials(self, task: BenchTask, max_trials: int) -> int:
        """A search gets `max_trials` expansions. In a game, where a node is a step, so many for each step."""
        if self.search:
            steps: int = module_for("game").MAX_ACTIONS if task.game else 1
            return min(MAX_TRIALS, max_trials * SEARCH_WIDTH * steps)
        return 1 if self.one_trial else max_trials

    def changes(self, models: ModelSet) -> dict[str, Any]:
        """How the agent's arguments change, besides the limits."""
        changes: dict[str, Any] = {"name": self.name, "schedule": self.schedule}
        if self.starts_strong:
            changes["model"] = models.stronger[-1]
        if self.judges_itself:
            changes["evaluator"] = judge(model=models.loaded.get("judge_model"))
        if not self.self_tests:
            changes["self_tests"] = False
        if self.lessons:
            changes["lessons"] = Lessons(frozen=self.lessons == "use", withhold=0)
        if self.search:
            changes |= {"method": self.search, "width": SEARCH_WIDTH}
        return changes


_NAMED = {
    strategy.name: strategy
    for strategy in (
        Strategy("single", ("retry",), one_trial=True),
        Strategy("feedback", ("revise",)),
        Strategy("reflexion"),
        Strategy("strong", ("retry",), starts_strong=True),
        Strategy("self-refine", ("revise",), judges_itself=True),
        # The paper's two ablations for code.
        Strategy("no-self-tests", self_tests=False),
        Strategy("no-reflection", ("revise",)),
        Strategy("lessons", lessons="use"),
        Strategy("lats", search="lats"),
        Strategy("beam", search="beam"),
        Strategy(LEARNING, lessons="learn"),
    )
}


class Pair(NamedTuple):
    strategy: str
    baseline: str
    matched: Matched


def strategy_named(name: str) -> Strategy:
    """A strategy with a name of its own, or a schedule such as `reflect+retry`."""
    return _NAMED.get(name) or Strategy(name, tuple(as_schedule(name.split("+"))))


def name_of(schedule: Sequence[Move]) -> str:
    name = "+".join(shortest(schedule))
    return {"reflect": "reflexion", "revise": "feedback"}.get(name, name)


def shortest(schedule: Sequence[Move]) -> list[Move]:
    """The same schedule without repeats of its last move, which repeats anyway."""
    moves = list(schedule)
    while len(moves) > 1 and moves[-1] == moves[-2]:
        moves.pop()
    return moves


def strategy_names(strategies: str | Sequence[str]) -> list[str]:
    given = strategies.split(",") if isinstance(strategies, str) else strategies
    names = list(dict.fromkeys("".join(name.split()).lower() for name in given if name.strip()))
    known = [name for name in _NAMED if name != LEARNING]
    unknown = [name for name in names if name not in known and not set(name.split("+")) <= set(MOVES)]
    if unknown or not names:
        raise ValueError(
            f"Unknown strategy {(unknown or [''])[0]!r}. Choose from {', '.join(known)}, "
            f"or join the moves {', '.join(MOVES)} with +."
        )
    return names


def pairs(names: Sequence[str], *, priced: bool = False, further_trials: bool = True) -> list[Pair]:
    """The comparisons. They depend on no outcome, and the first is the headline.

    Without `further_trials` for a baseline, spending cannot be made equal, and only trials are.
    """
    found = []
    for strategy, baseline in _opponents(names):
        matchings = _matchings(strategy_named(strategy), strategy_named(baseline))
        if not further_trials:
            matchings = ["trials"]
        found += [Pair(strategy, baseline, matched) for matched in matchings if priced or matched != "cost"]
    return found


def _opponents(names: Sequence[str]) -> list[tuple[str, str]]:
    """Each strategy with each of its baselines."""
    ours = [name for name in names if name not in ("single", "retry")]
    ours.sort(key=lambda name: name != "reflexion")
    wanted = [(name, "retry") for name in ours]
    for strategy in map(strategy_named, ours):
        if strategy.uses_stronger_model:
            wanted.append((strategy.name, "strong"))
        elif strategy.lessons or strategy.search:  # These build on Reflexion, so it is their baseline.
            wanted.append((strategy.name, "reflexion"))
        else:
            wanted.append(("reflexion", strategy.name))
    wanted.append(("reflexion", "single"))
    if found := [(one, other) for one, other in wanted if one != other and one in names and other in names]:
        return found
    simplest = min(
        map(strategy_named, names),
        key=lambda each: (not each.one_trial, each.first_trial is None, each.uses_stronger_model),
    )
    return [(name, simplest.name) for name in names if name != simplest.name]


def _matchings(strategy: Strategy, baseline: Strategy) -> list[Matched]:
    if baseline.one_trial or baseline.first_trial is None or baseline.uses_stronger_model:
        return ["trials"]  # Such a baseline is given no further trials.
    if strategy.uses_stronger_model:
        return ["cost", "trials"]  # Tokens of two models do not compare.
    return ["tokens", "cost"] if strategy.search else ["tokens", "cost", "trials"]
