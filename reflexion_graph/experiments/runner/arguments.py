"""From the arguments that the experiments share to the agent that they measure."""

import os
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from langchain_core.language_models import BaseChatModel

from reflexion_graph.engine.defaults.actor import well_formed
from reflexion_graph.engine.settings.config import AgentConfig
from reflexion_graph.engine.settings.context import (
    DEFAULT_SETTINGS,
    as_prices,
    as_schedule,
    context_with_defaults,
)
from reflexion_graph.experiments.kinds import TaskOptions
from reflexion_graph.experiments.runner.agent import MeasuredAgent
from reflexion_graph.experiments.runner.fixtures import checked_setup
from reflexion_graph.experiments.runner.inspection import find_all
from reflexion_graph.experiments.runner.loading import load, load_agent
from reflexion_graph.experiments.runner.models import SINGLE_ROLES, TEMPERATURE, Loading, ModelSet
from reflexion_graph.experiments.runner.shapes import (
    ROLES,
    Shape,
    graph_in,
    has_own_model,
    require_messages,
    take_apart,
    take_settings,
)
from reflexion_graph.memory.playbook import read_playbook
from reflexion_graph.middleware import ReflexionMiddleware
from reflexion_graph.prompts import DEFAULTS, load_prompts

_OF_THE_AGENT = (
    *ROLES,
    *SINGLE_ROLES,
    *("escalate_to", "prompts", "playbook", "response_format", "prices", "max_trials", "max_reflections"),
)
_OPTIONS = [each.name for each in fields(TaskOptions)]
_LOADING = ("base_url", "temperature", "max_tokens", "seed")
# The flags whose arguments are spelt in another way.
_INSTEAD = {
    "no_oracle": "oracle=False",
    "no_langsmith": "langsmith=False",
    "price": "prices=",
    "output": "out=",
}


def measured_agent(
    agent: Any = None,
    *,
    scorer: Any = None,
    setup: Any = None,
    context: Any = None,
    served_model: Callable[[], str] | None = None,
    **given: Any,
) -> MeasuredAgent:
    """Merge the agent's arguments, the context's settings and what is `given`. The later ones win.

    Args:
        agent: A graph, a function that builds one, or the `"FILE:NAME"` of either.
        scorer, setup, context: As in `run_benchmark`. The first two, and `evaluator`, may be `"FILE:NAME"`.
        served_model: Names the model at `base_url`, which replaces the agent's where it can.
        **given: The other arguments of `run_benchmark` that describe the agent, its models or the
            built-in roles. `None` stands for an argument that is not given.
    """
    _refuse_unknown(given)
    given = {name: value for name, value in given.items() if value is not None}
    options = TaskOptions(**{name: given.pop(name) for name in _OPTIONS if name in given})
    loading = Loading(**{name: given.pop(name) for name in _LOADING if name in given})
    if agent is None:  # An agent is measured as it ships.
        loading = loading._replace(default_temperature=TEMPERATURE)

    graph, call = load_agent(agent)
    shape, arguments, notes, has_lessons, is_search = take_apart(graph)
    spellings = {name: _spelling(given.get(name)) for name in ("evaluator", "prompts", "playbook")}
    if "evaluator" in given:
        given["evaluator"] = load(given["evaluator"], "--evaluator")
    if context is not None:
        context = take_settings(context, _context_schema(shape, graph, arguments), arguments)

    actor = given.get("actor", arguments.get("actor"))
    if served_model and not has_own_model(actor):
        given.setdefault("model", served_model())
    arguments = _merged(arguments, given)
    own_models = find_all(graph if shape == "middleware" else actor, BaseChatModel, first="model")
    if own_models and shape in ("middleware", "graph"):  # It also serves the judge and the reflector.
        arguments.setdefault("model", own_models[0])
    _refuse_what_cannot_take_effect(shape, actor, given, own_models)
    notes += _further_notes(actor, arguments, loading)
    if setup is not None and getattr(graph if shape == "middleware" else graph_in(actor), "store", None):
        notes.append("The agent has a store of its own, which --setup does not renew. All runs share it.")

    return MeasuredAgent(
        shape=shape,
        graph=graph,
        arguments=arguments,
        models=ModelSet.of(arguments, loading),
        options=options,
        context=context,
        scorer=load(scorer, "--scorer"),
        setup=checked_setup(load(setup, "--setup")),
        given=frozenset(given),
        notes=notes,
        description={
            "shape": shape,
            "spelling": _spelling(agent),
            "call": call,
            **spellings,
            "given": sorted([*given, *([] if context is None else ["context"])]),
            "own_model": has_own_model(actor),
            "has_lessons": has_lessons,
            "is_search": is_search,
        },
    )


def _refuse_unknown(given: dict[str, Any]) -> None:
    known = [*_OF_THE_AGENT, *_OPTIONS, *_LOADING]
    for name in given:
        if name in _INSTEAD:
            raise TypeError(f"There is no argument named {name!r}. Use {_INSTEAD[name]}.")
        if name not in known:
            raise TypeError(
                f"There is no argument named {name!r}. Those for the agent are: {', '.join(known)}."
            )


def _spelling(given: Any) -> str | None:
    return os.fspath(given) if isinstance(given, str | os.PathLike) else None


def _context_schema(shape: Shape, graph: Any, arguments: dict[str, Any]) -> Any:
    if shape == "middleware":
        return graph.context_schema
    return arguments.get("context_schema") or context_with_defaults(DEFAULT_SETTINGS, DEFAULTS)


def _merged(own: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Only the arguments that differ from the defaults."""
    arguments = own | given
    arguments["prompts"] = own.get("prompts", {}) | load_prompts(given.get("prompts"))
    arguments["prices"] = (own.get("prices") or {}) | (as_prices(given.get("prices")) or {}) or None
    arguments["playbook"] = read_playbook(arguments.get("playbook"))
    if "schedule" in arguments:
        arguments["schedule"] = as_schedule(arguments["schedule"])
    if isinstance(arguments.get("escalate_to"), str | BaseChatModel):
        arguments["escalate_to"] = [arguments["escalate_to"]]
    if arguments.get("evaluator") is well_formed:
        del arguments["evaluator"]
    defaults: dict[str, Any] = dict(DEFAULT_SETTINGS)
    if "max_trials" in given:  # It is not the default for a graph that has no loop.
        del defaults["max_trials"]
    return {name: value for name, value in arguments.items() if value != defaults.get(name)}


def _refuse_what_cannot_take_effect(
    shape: Shape, actor: Any, given: dict[str, Any], own_models: list[BaseChatModel]
) -> None:
    require_messages(graph_in(actor))
    if shape == "middleware" and (foreign := sorted(given.keys() & {"actor", "response_format"})):
        raise ValueError(
            f"An agent with ReflexionMiddleware is measured as it is, so leave out {foreign[0]}."
        )
    if not has_own_model(actor):
        return
    if "escalate_to" in given:
        raise ValueError(
            "The actor is an agent that calls its own model, so --escalate-to would never be called. "
            "Give the agent ReflexionMiddleware, or build it on each model and use `reflexion compare`."
        )
    # Beside `actor=`, as in the factory, `model=` serves the judge and the reflector.
    replaces_a_model = "model" in given and "actor" not in given
    if replaces_a_model and not any(given["model"] is model for model in own_models):
        raise ValueError(
            "The actor is an agent that calls its own model, so --model would never make an attempt. "
            "Build the agent on that model. For the reflector, use --reflector-model."
        )


def _further_notes(actor: Any, arguments: dict[str, Any], loading: Loading) -> list[str]:
    notes = []
    is_tuned = (loading.temperature, loading.max_tokens) != (None, None)
    if is_tuned and (has_own_model(actor) or isinstance(arguments.get("model"), BaseChatModel)):
        notes.append("The agent's model is an object, which keeps its own temperature and token limit.")
    if "judge_model" in arguments and "evaluator" in arguments:
        notes.append("--judge-model serves only a scorer and `self-refine`. Your evaluator keeps its model.")
    if find_all(actor, (ReflexionMiddleware, AgentConfig)):
        notes.append(
            "The actor has a Reflexion loop of its own, whose trials are hidden: each attempt here may be "
            "several. To measure that loop, name it with --agent."
        )
    return notes
