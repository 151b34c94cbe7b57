"""The strategies. Each changes a few arguments of the one loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from reflexion_graph.context import MAX_TRIALS
from reflexion_graph.evaluators.judge import judge
from reflexion_graph.graph import create_reflexion_agent
from reflexion_graph.lessons.settings import Lessons
from reflexion_graph.roles import Actor, Brief
from reflexion_graph.runtime.driver import BuiltinRole, call
from reflexion_graph.runtime.wiring import Graph
from reflexion_graph.search.graph import create_search_agent
from reflexion_graph.tasks.games.environment import MAX_ACTIONS

LEARNING = "learning"
SEARCHES, SEARCH_WIDTH = ("lats", "beam"), 2

Arguments: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Strategy:
    """`change` maps the plain loop's arguments to those that differ.

    Strategies with the same `first_trial` share it; one with `None` runs by itself.
    `extra_calls` bounds the calls that one trial makes besides the actor's and the evaluator's.
    """

    change: Callable[[Arguments], Arguments]
    first_trial: str | None = "plain"
    extra_calls: int = 0
    create: Callable[..., Graph] = create_reflexion_agent


def blind(actor: Actor) -> Actor:
    async def act(brief: Brief) -> Any:
        return await call(actor, replace(brief, previous=None, reflections=[], repeated=False))

    return BuiltinRole(act)


STRATEGIES = {
    "single": Strategy(lambda loop: {"max_trials": 1}),
    "retry": Strategy(lambda loop: {"actor": blind(loop["actor"]), "max_reflections": 0, "patience": None}),
    "feedback": Strategy(lambda loop: {"max_reflections": 0}),
    "reflexion": Strategy(lambda loop: {}, extra_calls=1),
    "self-refine": Strategy(
        lambda loop: {"evaluator": judge(), "max_reflections": 0}, "judged", extra_calls=2
    ),
    # The paper's two ablations for code. `parts_for` leaves the tests out of the first.
    "no-self-tests": Strategy(lambda loop: {}, "untested", extra_calls=1),
    "no-reflection": Strategy(lambda loop: {"max_reflections": 0}),
    "lessons": Strategy(lambda loop: {"lessons": Lessons(frozen=True)}, None, extra_calls=1),
    "lats": Strategy(lambda loop: {"method": "lats", "width": SEARCH_WIDTH}, None, 1, create_search_agent),
    "beam": Strategy(lambda loop: {"method": "beam", "width": SEARCH_WIDTH}, None, 1, create_search_agent),
    # What `lessons` runs beforehand, on tasks of its own.
    LEARNING: Strategy(lambda loop: {"lessons": Lessons(withhold=0)}, None, extra_calls=2),
}
DEFAULT_STRATEGIES = ("single", "retry", "feedback", "reflexion")


def strategy_names(strategies: str | Sequence[str]) -> list[str]:
    given = strategies.split(",") if isinstance(strategies, str) else strategies
    names = list(dict.fromkeys(name.strip().lower() for name in given if name.strip()))
    known = [name for name in STRATEGIES if name != LEARNING]
    if not names or not set(names) <= set(known):
        raise ValueError(f"Unknown strategies {strategies!r}. Choose from: {', '.join(known)}.")
    return names


def trials_of(name: str, kind: str, max_trials: int) -> int:
    """A search gets `max_trials` expansions. In a game, where a node is a step, so many for each step."""
    if name in SEARCHES:
        return min(MAX_TRIALS, max_trials * SEARCH_WIDTH * (MAX_ACTIONS if kind == "game" else 1))
    return 1 if name == "single" else max_trials


def pairs(names: Sequence[str]) -> list[tuple[str, str, str]]:
    """The comparisons as `(strategy, baseline, matched)`, fixed before any result. The headline is first."""
    ours = sorted(
        (name for name in names if name not in ("single", "retry")), key=lambda name: name != "reflexion"
    )
    wanted = [(name, "retry") for name in ours]
    # The strategies that build on Reflexion have it as their baseline.
    wanted += [("reflexion", name) if STRATEGIES[name].first_trial else (name, "reflexion") for name in ours]
    found = [pair for pair in [*wanted, ("reflexion", "single")] if len(set(pair) & set(names)) == 2]
    if not found:
        baseline = min(names, key=lambda name: (name != "single", STRATEGIES[name].first_trial is None))
        found = [(name, baseline) for name in names if name != baseline]

    def matchings(strategy: str, baseline: str) -> list[str]:
        if baseline == "single" or STRATEGIES[baseline].first_trial is None:  # It cannot take more trials.
            return ["trials"]
        return ["tokens"] if strategy in SEARCHES else ["tokens", "trials"]

    return [(*pair, matched) for pair in found for matched in matchings(*pair)]
