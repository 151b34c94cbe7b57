"""From the arguments that the experiments share to the agent that they measure."""

import os
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from langchain_core.language_models import BaseChatModel

from reflexion_graph.engine.defaults.actor import well_formed
from reflexion_graph.engine.defaults.agent import as_actor, has_own_model
from reflexion_graph.engine.defaults.graph_actor import GraphActor, graph_actor
from reflexion_graph.engine.defaults.listing import graph_in, with_subgraphs
from reflexion_graph.engine.internals.model_calls import is_langchain_agent
from reflexion_graph.engine.settings.context import (
    DEFAULT_SETTINGS,
    as_prices,
    as_schedule,
    context_with_defaults,
)
from reflexion_graph.engine.variants import declared
from reflexion_graph.experiments.kinds import TaskOptions
from reflexion_graph.experiments.runner.agent import MeasuredAgent
from reflexion_graph.experiments.runner.contexts import take_settings
from reflexion_graph.experiments.runner.fixtures import checked_setup
from reflexion_graph.experiments.runner.loading import load, load_agent
from reflexion_graph.experiments.runner.models import SINGLE_ROLES, TEMPERATURE, Loading, ModelSet
from reflexion_graph.experiments.runner.parts import agent_request
from reflexion_graph.experiments.runner.protocol import Measurable
from reflexion_graph.experiments.runner.shapes import ROLES, measurable
from reflexion_graph.memory.playbook import read_playbook
from reflexion_graph.memory.split import Split, side_name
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
    live_tools: bool = False,
    context: Any = None,
    task_key: str | None = None,
    answer_key: str | None = None,
    served_model: Callable[[], str] | None = None,
    **given: Any,
) -> MeasuredAgent:
    """Merge the agent's arguments, the context's settings and what is `given`. The later ones win.

    Args:
        agent: A graph, a function that builds one, or the `"FILE:NAME"` of either.
        scorer, setup, live_tools, context: As in `run_benchmark`. The first two, and `evaluator`, may be
            `"FILE:NAME"`.
        task_key, answer_key: For a graph that is not over messages, as `agent` or as `actor`.
        served_model: Names the model at `base_url`, which replaces the agent's where it can.
        **given: The other arguments of `run_benchmark` that describe the agent, its models or the
            built-in roles. `None` stands for an argument that is not given.
    """
    _refuse_unknown(given)
    if not isinstance(live_tools, bool):
        raise TypeError(f"live_tools must be True or False, not {live_tools!r:.100}.")
    given = {name: value for name, value in given.items() if value is not None}
    options = TaskOptions(**{name: given.pop(name) for name in _OPTIONS if name in given})
    loading = Loading(**{name: given.pop(name) for name in _LOADING if name in given})
    if agent is None:  # An agent is measured as it ships.
        loading = loading._replace(default_temperature=TEMPERATURE)

    graph, call = load_agent(agent)
    subject = measurable(graph, task_key, answer_key)
    arguments = dict(subject.arguments)
    spellings = {name: _spelling(given.get(name)) for name in ("evaluator", "prompts", "playbook")}
    spellings |= {"scorer": _spelling(scorer), "setup": _spelling(setup)}
    if "evaluator" in given:
        given["evaluator"] = load(given["evaluator"], "--evaluator")
    if (task_key or answer_key) and (graph is None or "actor" in given):
        if "actor" not in given:
            raise ValueError("--task-key and --answer-key are the keys of a graph. Name it with --agent.")
        given["actor"] = graph_actor(given["actor"], task_key, answer_key)
    if context is not None:
        context = take_settings(context, _context_schema(subject), arguments)

    actor = given.get("actor", arguments.get("actor"))
    calls_own_model = actor is not None and has_own_model(as_actor(actor))
    if served_model and not calls_own_model:
        given.setdefault("model", served_model())
    arguments = _merged(arguments, given)
    # Beside `actor=`, as in the factory, `model=` serves the judge and the reflector.
    must_call = given.keys() & ({"escalate_to"} if "actor" in given else {"model", "escalate_to"})
    acting_graph = subject.graph if subject.shape == "middleware" else graph_in(actor)
    own_model, response_schema = agent_request(acting_graph)
    if own_model and subject.shape in ("middleware", "graph"):  # It also serves the judge and the reflector.
        arguments.setdefault("model", own_model)
    _refuse_other_roles(subject, given)
    if calls_own_model:
        known_model = own_model if is_langchain_agent(acting_graph) else None
        _refuse_other_models({name: given[name] for name in must_call}, known_model)

    declaration = declared(graph)
    has_lessons = bool(declaration and declaration.loop.config.lessons)
    is_search = bool(declaration and declaration.shape == "search")
    notes = _notes_on_graph(subject, has_lessons=has_lessons, is_search=is_search)
    own_playbook = declaration.loop.config.playbook if declaration else None
    if isinstance(own_playbook, Split) and "playbook" not in given:
        first = side_name(own_playbook.sides[0])
        notes.append(f"The agent splits its traffic between playbooks. Here its own is the first: {first}.")
    notes += _notes_on_roles(actor, arguments, loading, calls_own_model=calls_own_model)
    measured = MeasuredAgent(
        declared=subject,
        arguments=arguments,
        models=ModelSet.of(arguments, loading),
        options=options,
        context=context,
        scorer=load(scorer, "--scorer"),
        setup=checked_setup(load(setup, "--setup")),
        live_tools=live_tools,
        given=frozenset(given),
        must_call=frozenset(must_call),
        response_schema=response_schema if subject.shape in ("middleware", "graph") else None,
        notes=notes,
        description={
            "shape": subject.shape,
            "spelling": _spelling(agent),
            "call": call,
            **spellings,
            "task_key": task_key,
            "answer_key": answer_key,
            "given": sorted([*given, *([] if context is None else ["context"])]),
            "own_model": calls_own_model,
            "has_lessons": has_lessons,
            "is_search": is_search,
            "wraps_graph": isinstance(actor, GraphActor),
        },
    )
    if measured.setup and measured.own_store:
        notes.append("The agent has a store of its own, which --setup does not renew. All runs share it.")
    return measured


def _refuse_unknown(given: dict[str, Any]) -> None:
    known = [*_OF_THE_AGENT, "live_tools", "task_key", "answer_key", *_OPTIONS, *_LOADING]
    for name in given:
        if name in _INSTEAD:
            raise TypeError(f"There is no argument named {name!r}. Use {_INSTEAD[name]}.")
        if name not in known:
            raise TypeError(
                f"There is no argument named {name!r}. Those for the agent are: {', '.join(known)}."
            )


def _spelling(given: Any) -> str | None:
    return os.fspath(given) if isinstance(given, str | os.PathLike) else None


def _context_schema(subject: Measurable) -> Any:
    if subject.in_one_piece:
        return subject.graph.context_schema
    return subject.arguments.get("context_schema") or context_with_defaults(DEFAULT_SETTINGS, DEFAULTS)


def _merged(own: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Only the arguments that differ from the defaults."""
    arguments = own | given
    arguments["prompts"] = (own.get("prompts") or {}) | load_prompts(given.get("prompts"))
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


def _refuse_other_roles(subject: Measurable, given: dict[str, Any]) -> None:
    if subject.in_one_piece and (roles := sorted(given.keys() & {"actor", "response_format"})):
        name = (
            "An agent with ReflexionMiddleware" if subject.shape == "middleware" else "A graph that you wired"
        )
        raise ValueError(f"{name} is measured as it is, so leave out {roles[0]}.")


def _refuse_other_models(given: dict[str, Any], own_model: BaseChatModel | None) -> None:
    """For an actor that calls its own model. If that is unknown, a run shows whether it is this one."""
    if "escalate_to" in given:
        raise ValueError(
            "The actor is an agent that calls its own model, so --escalate-to would never be called. "
            "Give the agent ReflexionMiddleware, or build it on each model and use `reflexion compare`."
        )
    if "model" in given and (
        isinstance(given["model"], str) or (own_model and given["model"] is not own_model)
    ):
        raise ValueError(
            "The actor is an agent that calls its own model, so --model would never make an attempt. "
            "Build the agent on that model. For the reflector, use --reflector-model."
        )


def _notes_on_graph(subject: Measurable, *, has_lessons: bool, is_search: bool) -> list[str]:
    notes = []
    if is_search:
        notes.append("The agent is a search, and its roles run in the loop. Add the strategy lats or beam.")
    if has_lessons:
        notes.append("The agent's stored lessons are not used. The strategy `lessons` learns its own.")
    has_loop, graph = subject.shape not in ("built-in", "graph"), subject.graph
    if has_loop and (graph.interrupt_before_nodes or graph.interrupt_after_nodes):
        notes.append("The agent's interrupt_before and interrupt_after are ignored.")
    return notes


def _notes_on_roles(
    actor: Any, arguments: dict[str, Any], loading: Loading, *, calls_own_model: bool
) -> list[str]:
    notes = []
    is_tuned = (loading.temperature, loading.max_tokens) != (None, None)
    if is_tuned and (calls_own_model or isinstance(arguments.get("model"), BaseChatModel)):
        notes.append("The agent's model is an object, which keeps its own temperature and token limit.")
    if "judge_model" in arguments and "evaluator" in arguments:
        notes.append("--judge-model serves only a scorer and `self-refine`. Your evaluator keeps its model.")
    if any(map(declared, with_subgraphs(graph_in(actor)))):
        notes.append(
            "The actor has a Reflexion loop of its own, whose trials are hidden: each attempt here may be "
            "several. To measure that loop, name it with --agent."
        )
    return notes
