"""The settings of a benchmark, besides those of its agent."""

from collections.abc import Sequence
from dataclasses import dataclass

from reflexion_graph.experiments.bench.strategies import (
    DEFAULT_STRATEGIES,
    ESCALATING_STRATEGIES,
    Strategy,
    name_of,
    strategy_named,
    strategy_names,
)
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.runner.agent import MeasuredAgent
from reflexion_graph.experiments.runner.sampling import Sampling, require_count

# To match a strategy's spending, a baseline takes at most this many times `max_trials`.
MAX_TRIALS_FACTOR = 5
_LIMITS = ("max_trials", "max_reflections")


@dataclass(frozen=True, kw_only=True)
class Plan(Sampling):
    """What decides the results, with the tasks and the agent. The fields are flags of `bench`."""

    strategies: list[str]
    max_trials: int = 3
    max_reflections: int = 3
    learn: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("learn", self.learn)


def own_strategy(agent: MeasuredAgent) -> str:
    return name_of(agent.arguments.get("schedule", ["reflect"]))


def plan_for(agent: MeasuredAgent, strategies: str | Sequence[str] | None, **settings: int | None) -> Plan:
    """The plan, with the agent's limits."""
    if strategies is None:
        can_escalate = agent.models.stronger_roles and not agent.description["own_model"]
        escalating = ESCALATING_STRATEGIES if can_escalate else ()
        strategies = [*DEFAULT_STRATEGIES, own_strategy(agent), *escalating]
    limits = {key: value for key, value in agent.arguments.items() if key in _LIMITS}
    given = {name: value for name, value in settings.items() if value is not None}
    return Plan(strategies=strategy_names(strategies), **limits, **given)


def check_strategies(plan: Plan, agent: MeasuredAgent, tasks: Sequence[BenchTask]) -> None:
    """Raise for a strategy that could not take effect on this agent and these tasks."""
    for name in plan.strategies:
        if obstacle := _obstacle(strategy_named(name), agent, tasks):
            raise ValueError(f"The strategy {name} {obstacle}")


def _obstacle(strategy: Strategy, agent: MeasuredAgent, tasks: Sequence[BenchTask]) -> str | None:
    if strategy.uses_stronger_model and agent.description["own_model"]:
        return (
            "needs another model to make attempts, and the actor is an agent that calls its own. "
            "Give it ReflexionMiddleware, or leave that strategy out."
        )
    if strategy.uses_stronger_model and not agent.models.stronger_roles:
        return "needs a stronger model. Name it with --escalate-to."
    if strategy.search and not agent.shares_trials:
        return (
            "makes several attempts at once, so it runs neither in ReflexionMiddleware, nor in a graph that "
            "you wired, nor in the one fixture that --setup gives a run."
        )
    if strategy.lessons and agent.shape == "wired" and not agent.description["has_lessons"]:
        return "needs the state keys for lessons. Give your Reflexion(...) lessons=True."
    if not strategy.self_tests and "evaluator" in agent.arguments:
        return "changes the built-in evaluator, and you have your own."
    if strategy.judges_itself and any(agent.scoring.source(task) == "evaluator" for task in tasks):
        return "would mark its own work: it needs tests, answers or a scorer. Use `feedback`."
    has_evaluator = strategy.judges_itself or {"evaluator", "response_format"} & agent.arguments.keys()
    if not (has_evaluator or strategy.one_trial) and any(task.kind == "custom" for task in tasks):
        return (
            "needs an evaluator to tell the agent that an attempt has failed, and the scorer is kept from "
            "it. Name one with --evaluator FILE:NAME."
        )
    if strategy.reflects and agent.shape == "graph" and not agent.can_reflect:
        return "needs a model to reflect, and the graph shows none. Name one with --reflector-model."
    return None
