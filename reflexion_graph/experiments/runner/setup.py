"""What a benchmark measures: the user's models, roles and settings, given one by one or as a graph."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from langchain_core.language_models import BaseChatModel

from reflexion_graph.context import DEFAULT_SETTINGS, as_prices
from reflexion_graph.defaults.actor import answer, well_formed
from reflexion_graph.evaluators.judge import judge
from reflexion_graph.experiments.bench.plan import TEMPERATURE, Plan
from reflexion_graph.experiments.bench.strategies import (
    DEFAULT_STRATEGIES,
    ESCALATING_STRATEGIES,
    LEARNING,
    SEARCH_WIDTH,
    SEARCHES,
    name_of,
    strategy_named,
    strategy_names,
)
from reflexion_graph.experiments.kinds import Variant, kind_named
from reflexion_graph.experiments.runner.agent import arguments_of, take_settings
from reflexion_graph.graph import create_reflexion_agent
from reflexion_graph.lessons.settings import Lessons
from reflexion_graph.models import is_local, load_model
from reflexion_graph.models.choice import Model
from reflexion_graph.models.prices import Called
from reflexion_graph.prompts import load_prompts
from reflexion_graph.runtime.wiring import Graph
from reflexion_graph.search.graph import create_search_agent

MODELS = ("model", "reflector_model", "judge_model")


class Loading(NamedTuple):
    """How the models that are given by name are loaded: `load_model`'s arguments."""

    base_url: str | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    seed: int | None = None


@dataclass
class Setup:
    """Build it with `set_up`."""

    arguments: dict[str, Any]  # The factory's, as far as they differ from its defaults, and `judge_model`.
    context: Any
    scorer: Any
    loading: Loading
    given: set[str]  # The arguments that do not come from the agent.
    notes: list[str]  # What of the user's graph is not measured.

    @property
    def stronger(self) -> list[Model]:
        return list(self.arguments.get("escalate_to", []))

    @property
    def own_strategy(self) -> str:
        return name_of(self.arguments.get("schedule", ["reflect"]))

    @property
    def reads_any_row(self) -> bool:
        """Whether a task needs no answer, tests or rubric, since the user checks it."""
        return "evaluator" in self.arguments or "response_format" in self.arguments

    @property
    def given_models(self) -> dict[str, Model]:
        """Every model as it was given, by name or as an object."""
        named = {role: self.arguments[role] for role in MODELS if role in self.arguments}
        return named | {f"escalate_to[{at}]": model for at, model in enumerate(self.stronger)}

    @cached_property
    def models(self) -> dict[str, BaseChatModel]:
        return {
            role: load_model(model, *self.loading) if isinstance(model, str) else model
            for role, model in self.given_models.items()
        }

    @property
    def model_names(self) -> dict[str, str]:
        """The models that were given by name, as the factory takes them."""
        return {
            role: f"openai:{name.removeprefix('openai:')}" if self.loading.base_url else name
            for role, name in self.given_models.items()
            if isinstance(name, str)
        }

    def called(self, model: Model) -> Called:
        """A model as the price list knows it. One that is given by name is not loaded for this."""
        if not isinstance(model, str):
            return Called.of(model)
        provider, _, name = model.partition(":")
        if self.loading.base_url or not (name or is_local(model)):
            return Called("openai", model.removeprefix("openai:"))
        return Called(provider, name or model)

    def plan(self, strategies: Any, **given: Any) -> Plan:
        """The benchmark's settings. Those that are not given are the agent's."""
        if strategies is None:
            more = ESCALATING_STRATEGIES if self.stronger else ()
            strategies = [*DEFAULT_STRATEGIES, self.own_strategy, *more]
        names = strategy_names(strategies)
        for name in names:
            if strategy_named(name).uses_stronger_model and not self.stronger:
                raise ValueError(f"The strategy {name} needs a stronger model. Name it with --escalate-to.")
        own = {key: self.arguments[key] for key in ("max_trials", "max_reflections") if key in self.arguments}
        return Plan(strategies=names, **own | {k: v for k, v in given.items() if v is not None})

    def graph(self, variant: Variant, trials: int, plan: Plan, **storage: Any) -> Graph:
        """The graph that runs one strategy on one kind of task."""
        name, strategy = variant.strategy, strategy_named(variant.strategy)
        arguments = self.arguments | {role: self.models[role] for role in MODELS if role in self.models}
        judge_model = arguments.pop("judge_model", None)
        stronger = [model for role, model in self.models.items() if role not in MODELS]
        if "response_format" in arguments:
            arguments = {"actor": answer, "evaluator": well_formed} | arguments
        if variant.kind != "custom" and not {"actor", "evaluator"} <= arguments.keys():
            arguments = kind_named(variant.kind).roles(variant, plan, judge_model) | arguments
        arguments |= storage | {"name": name, "schedule": strategy.schedule, "escalate_to": stronger}
        arguments |= {"max_trials": trials, "max_reflections": plan.max_reflections}
        if name == "strong":
            arguments["model"] = stronger[-1]
        if name == "self-refine":
            arguments["evaluator"] = judge(model=judge_model)
        if name in ("lessons", LEARNING):
            arguments["lessons"] = Lessons(frozen=name == "lessons", withhold=0)
        if name in SEARCHES:
            arguments |= {"method": name, "width": SEARCH_WIDTH}
            return create_search_agent(**arguments)
        return create_reflexion_agent(**arguments)


def set_up(
    loading: Loading,
    *,
    agent: Any = None,
    context: Any = None,
    scorer: Any = None,
    **given: Any,
) -> Setup:
    """Merge the agent's arguments, the context's settings and what is `given`. The later ones win."""
    arguments, notes = ({}, []) if agent is None else arguments_of(agent)
    if agent is None and loading.temperature is None:  # An agent is measured as it ships.
        loading = loading._replace(temperature=TEMPERATURE)
    if context is not None:
        context = take_settings(context, arguments)
    given = {name: value for name, value in given.items() if value is not None}
    prompts = arguments.get("prompts", {}) | load_prompts(given.get("prompts"))
    prices = (arguments.get("prices") or {}) | (as_prices(given.get("prices")) or {})
    arguments |= given | {"prompts": prompts, "prices": prices or None}
    if isinstance(arguments.get("escalate_to"), str | BaseChatModel):
        arguments["escalate_to"] = [arguments["escalate_to"]]
    if arguments.get("evaluator") is well_formed:
        del arguments["evaluator"]
    flagged = agent is not None and (loading.temperature, loading.max_tokens) != (None, None)
    if flagged and isinstance(arguments["model"], BaseChatModel):
        notes.append("The agent's model is an object, which keeps its own temperature and token limit.")
    defaults: Mapping[str, Any] = DEFAULT_SETTINGS
    changed = {name: value for name, value in arguments.items() if value != defaults.get(name)}
    return Setup(changed, context, scorer, loading, set(given), notes)
