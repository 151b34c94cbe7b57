"""The built-in roles for each kind of task, and how its answers are scored.

A kind's module is imported only when a task needs it, so it can be deleted with its folder in `tasks/`.
"""

from importlib import import_module
from typing import Any, NamedTuple, Protocol, cast

from reflexion_graph.context import MAX_TRIALS
from reflexion_graph.experiments.bench.plan import Plan
from reflexion_graph.experiments.bench.strategies import SEARCH_WIDTH, SEARCHES
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.roles import Trial

CODE = ("python", "rust")
JUDGE_CALLS = 2  # An unclear judge is asked once more.

_MODULES = {**dict.fromkeys(CODE, "code"), "answer": "questions", "rubric": "writing", "game": "games"}


class Calls(NamedTuple):
    """The most model calls that an actor and an evaluator make."""

    a_trial: int
    once: int = 0


class Variant(NamedTuple):
    """All that decides which built-in roles a run gets."""

    kind: str
    game: str | None
    strategy: str


class Kind(Protocol):
    """What each module of this package defines."""

    def roles(self, variant: Variant, plan: Plan, judge_model: Any) -> dict[str, Any]:
        """The factory's `actor` and `evaluator`."""

    def calls(self, task: BenchTask, plan: Plan) -> Calls: ...

    async def is_right(self, task: BenchTask, trial: Trial, plan: Plan) -> bool | None:
        """The truth about a finished trial, or `None` if there is nothing to score it by."""


def module_for(kind: str) -> Any:
    name = _MODULES[kind]
    try:
        return import_module(f"{__name__}.{name}")
    except ModuleNotFoundError as error:
        if not (error.name or "").startswith("reflexion_graph."):
            raise
        raise ValueError(f"This needs the folder tasks/{name}, which has been deleted.") from None


def kind_named(kind: str) -> Kind:
    return cast(Kind, module_for(kind))


def trials_of(strategy: str, task: BenchTask, plan: Plan) -> int:
    """A search gets `max_trials` expansions. In a game, where a node is a step, so many for each step."""
    if strategy in SEARCHES:
        steps: int = module_for("game").MAX_ACTIONS if task.game else 1
        return min(MAX_TRIALS, plan.max_trials * SEARCH_WIDTH * steps)
    return 1 if strategy == "single" else plan.max_trials
