"""Take a user's graph and context apart, into the arguments that say how its loop runs."""

import copy
from dataclasses import fields, is_dataclass
from inspect import signature
from typing import Any, Literal, NamedTuple, TypeAlias

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable
from langgraph.pregel import Pregel
from langgraph.pregel.protocol import PregelProtocol

from reflexion_graph.engine.defaults.agent import AgentActor
from reflexion_graph.engine.runtime.driver import BuiltinRole
from reflexion_graph.engine.settings.config import AgentConfig
from reflexion_graph.engine.settings.context import (
    DEFAULT_SETTINGS,
    Context,
    apply_context,
    context_with_defaults,
)
from reflexion_graph.engine.variants import declared
from reflexion_graph.experiments.runner.inspection import attributes_read, find_all
from reflexion_graph.middleware import ReflexionMiddleware
from reflexion_graph.prompts import DEFAULTS

ROLES = ("actor", "evaluator", "reflector")

# No agent at all; a graph from our factories; an agent with our middleware; any other graph over messages.
Shape: TypeAlias = Literal["built-in", "loop", "middleware", "graph"]

# These are for production. An experiment stays out of its log, sees every fault, and scores real answers.
NOT_IN_EXPERIMENTS = {"lessons": False, "log": None, "on_error": "raise", "on_failure": None}

_STORED_LESSONS = "The agent's stored lessons are not used. The strategy `lessons` learns its own."
_PAUSES = "The agent's interrupt_before and interrupt_after are ignored."


class Parts(NamedTuple):
    shape: Shape
    arguments: dict[str, Any]  # Of our factory or, for that shape, of the middleware.
    notes: list[str]  # What of the graph is not measured.
    has_lessons: bool = False
    is_search: bool = False


def take_apart(agent: Any) -> Parts:
    if agent is None:
        return Parts("built-in", {}, [])
    declaration = declared(agent)
    if declaration and declaration.inside:
        agent = declaration.inside
    if not isinstance(agent, PregelProtocol):
        raise ValueError(
            "The agent must be a graph from create_reflexion_agent or create_agent, or any compiled graph "
            f"over messages, not a {type(agent).__name__}."
        )
    if declaration and declaration.shape != "middleware":
        parts = _of_loop(agent, declaration.loop.config, declaration.loop.arguments["before_reflector"])
    elif declaration:
        given = declaration.loop.arguments
        taken = signature(ReflexionMiddleware).parameters.keys() - NOT_IN_EXPERIMENTS.keys()
        arguments = {name: value for name, value in given.items() if name in taken}
        parts = Parts("middleware", arguments, [], bool(given["lessons"]))
    else:
        parts = Parts("graph", {"actor": agent, "context_schema": getattr(agent, "context_schema", None)}, [])
    if parts.has_lessons:
        parts.notes.append(_STORED_LESSONS)
    pauses = getattr(agent, "interrupt_before_nodes", None) or getattr(agent, "interrupt_after_nodes", None)
    if pauses and parts.shape != "graph":
        parts.notes.append(_PAUSES)
    return parts


def _of_loop(agent: Any, config: AgentConfig, before_reflector: Any) -> Parts:
    nodes = agent.builder.nodes
    made_by_us = agent.context_schema.__module__ in ("types", context_with_defaults.__module__)
    arguments = {
        **{name: value for name, value in config.settings.items() if name not in NOT_IN_EXPERIMENTS},
        **{role: getattr(config, role) for role in ROLES},
        "model": config.models.model,
        "reflector_model": config.models.reflector_model,
        "escalate_to": config.models.escalate_to or None,
        "prompts": {name: text for name, text in config.prompts.items() if text != DEFAULTS[name]},
        "playbook": config.playbook,
        "response_format": config.response_format and config.response_format.given,
        "state_schema": config.state_schema,
        "context_schema": None if made_by_us else agent.context_schema,
        "before_reflector": before_reflector,
    }
    notes = []
    if "select" in nodes:
        notes.append("The agent is a search, and its roles run in the loop. Add the strategy lats or beam.")
    return Parts("loop", arguments, notes, "recall" in nodes, "select" in nodes)


def graph_in(actor: Any) -> Any:
    """The compiled agent that makes the attempts, if one does."""
    if isinstance(actor, AgentActor):
        return actor.graph
    return actor if isinstance(actor, PregelProtocol) else None


def has_own_model(actor: Any) -> bool:
    """Whether the actor calls a model of its own, whatever the loop hands it.

    An agent or a chain does. So does a function that holds one, or a model, and never reads `brief.model`.
    """
    if isinstance(actor, AgentActor | Runnable):
        return True
    if isinstance(actor, BuiltinRole):
        return actor.foreign
    is_built_in = [not has_own_model(role) for role in find_all(actor, BuiltinRole)]
    if any(is_built_in) or {"model", "move"} & attributes_read(actor):
        return False
    return bool(find_all(actor, (BaseChatModel, Pregel)))


def require_messages(graph: Any) -> None:
    """Raise, with the lines that adapt it, unless the graph's state has `messages`."""
    if not (builder := getattr(graph, "builder", None)):
        return
    taken, returned = (
        list(builder.schemas[builder.input_schema]),
        list(builder.schemas[builder.output_schema]),
    )
    if "messages" in taken and "messages" in returned:
        return
    keys = ", ".join(dict.fromkeys(taken + returned))
    raise ValueError(
        f"The agent does not take and return `messages` (its keys: {keys}). "
        "Say where the task goes in and the answer comes out, and measure this `agent`:\n\n"
        "agent = create_reflexion_agent(\n"
        "    model,\n"
        "    evaluator=evaluator,\n"
        "    actor=lambda brief: graph.invoke(\n"
        f'        {{"{taken[0]}": f"{{brief.playbook}}\\n\\n{{brief.messages[-1].text}}".strip()}}\n'
        f'    )["{returned[-1]}"],\n'
        ")"
    )


def take_settings(context: Any, schema: Any, arguments: dict[str, Any]) -> Any:
    """Move a context's settings into `arguments`. Left in it, they would override every arm's own."""
    if isinstance(context, dict) and isinstance(schema, type) and is_dataclass(schema):
        context = schema(**context)
    so_far: Any = DEFAULT_SETTINGS | {key: arguments[key] for key in DEFAULT_SETTINGS if key in arguments}
    so_far |= dict.fromkeys(("model", "reflector_model", "escalate_to"))
    settings = apply_context(so_far, context, DEFAULTS)
    if settings is so_far:  # The context is of a type that holds no settings.
        return context
    arguments |= {name: value for name, value in settings.items() if value != so_far[name]}
    context = copy.copy(context)
    context._given = {}
    return context


def refuse_settings(world: Any, schema: Any) -> None:
    """Raise if a run's context sets one of the loop's settings, which would override every arm's own."""
    values: Any = {}
    if isinstance(world, Context):
        values = vars(world)
    elif isinstance(world, dict) and isinstance(schema, type) and issubclass(schema, Context):
        values = world
    if names := [each.name for each in fields(Context) if values.get(each.name) is not None]:
        raise ValueError(
            f"The context that setup yields sets {names[0]}, which would override what is being measured. "
            "Set it on the agent instead."
        )
