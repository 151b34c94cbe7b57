"""The settings of a benchmark, besides those of its agent."""

from collections.abc import Sequence
from dataclasses import dataclass

from reflexion_graph.experiments.bench.strategies import (
    DEFAULT_STRATEGIES,
    ESCALATING_STRATEGIES,
    name_of,
    strategy_named,
    strategy_names,
)
from reflexion_graph.experiments.runner.agent import MeasuredAgent
from reflexion_graph.experiments.runner.sampling import Sampling, require_count

# To match a strategy's spending, a baseline takes at most this many times `max_trials`.
MAX_TRIALS_FACTOR = 5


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
    """The plan, with the agent's limits. Raises for a strategy that could not take effect on this agent."""
    if strategies is None:
        can_escalate = agent.models.stronger_roles and not agent.description["own_model"]
        escalating = ESCALATING_STRATEGIES if can_escalate else ()
        strategies = [*DEFAULT_STRATEGIES, own_strategy(agent), *escalating]
    names = strategy_names(strategies)
    for strategy in map(strategy_named, names):
        if strategy.uses_stronger_model and agent.description["own_model"]:
            raise ValueError(
                f"The strategy {strategy.name} needs another model to make attempts, and the actor is an "
                "agent that calls its own. Give it ReflexionMiddleware, or leave that strategy out."
            )
        if strategy.uses_stronger_model and not agent.models.stronger_roles:
            raise ValueError(
                f"The strategy {strategy.name} needs a stronger model. Name it with --escalate-to."
            )
        if strategy.search and (agent.shape == "middleware" or agent.setup):
            raise ValueError(
                f"The strategy {strategy.name} makes several attempts at once, so it runs neither in "
                "ReflexionMiddleware nor in the one world that --setup gives a run."
            )
        if not strategy.self_tests and "evaluator" in agent.arguments:
            raise ValueError(
                f"The strategy {strategy.name} changes the built-in evaluator, and you have your own."
            )
    limits = {
        name: agent.arguments[name] for name in ("max_trials", "max_reflections") if name in agent.arguments
    }
    given = {name: value for name, value in settings.items() if value is not None}
    return Plan(strategies=names, **limits, **given)
