"""Take the user's graph and context apart, into arguments for the factory."""

import copy
from dataclasses import is_dataclass
from typing import Any

from reflexion_graph.config import find
from reflexion_graph.context import DEFAULT_SETTINGS, apply_context, context_with_defaults
from reflexion_graph.experiments.runner.loading import load_agent
from reflexion_graph.prompts import DEFAULTS

ROLES = ("actor", "evaluator", "reflector")


def arguments_of(agent: Any) -> tuple[dict[str, Any], list[str]]:
    """The arguments that build this graph again, and notes on what they leave out."""
    agent = load_agent(agent) if isinstance(agent, str) else agent
    if (config := find(agent)) is None:
        raise ValueError(
            f"The agent must be a graph from create_reflexion_agent, not a {type(agent).__name__}. "
            "To measure an agent of another kind, wrap it: create_reflexion_agent(model, actor=AGENT, ...)."
        )
    nodes = agent.builder.nodes
    made_by_us = agent.context_schema.__module__ in ("types", context_with_defaults.__module__)
    arguments = {
        **config.settings,
        **{role: getattr(config, role) for role in ROLES},
        "model": config.models.model,
        "reflector_model": config.models.reflector_model,
        "escalate_to": config.models.escalate_to or None,
        "prompts": {name: text for name, text in config.prompts.items() if text != DEFAULTS[name]},
        "response_format": config.response_format and config.response_format.given,
        "state_schema": config.state_schema,
        "context_schema": None if made_by_us else agent.context_schema,
        "before_reflector": nodes["before_reflector"].runnable if "before_reflector" in nodes else None,
    }
    left_out = {
        "The agent's stored lessons are not used. The strategy `lessons` learns its own.": "recall" in nodes,
        "The agent is a search, and its roles run in the loop. Add the strategy lats or beam.": (
            "select" in nodes
        ),
        "The agent's interrupt_before and interrupt_after are ignored.": (
            agent.interrupt_before_nodes or agent.interrupt_after_nodes
        ),
    }
    return arguments, [note for note, applies in left_out.items() if applies]


def take_settings(context: Any, arguments: dict[str, Any]) -> Any:
    """Move a context's settings into `arguments`. Left in it, they would override every strategy's own."""
    schema = arguments.get("context_schema") or context_with_defaults(DEFAULT_SETTINGS, DEFAULTS)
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
