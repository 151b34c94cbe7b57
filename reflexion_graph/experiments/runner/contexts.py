"""Keep the loop's settings out of a run's context, where they would override those of every arm."""

import copy
from dataclasses import fields, is_dataclass
from typing import Any

from reflexion_graph.engine.settings.context import DEFAULT_SETTINGS, Context, apply_context
from reflexion_graph.prompts import DEFAULTS


def take_settings(context: Any, schema: Any, arguments: dict[str, Any]) -> Any:
    """Move a context's settings into `arguments`, and return the context without them."""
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


def refuse_settings(context: Any, schema: Any) -> None:
    """Raise if the context that a setup yields sets one of the loop's settings."""
    values: Any = {}
    if isinstance(context, Context):
        values = vars(context)
    elif isinstance(context, dict) and isinstance(schema, type) and issubclass(schema, Context):
        values = context
    if names := [each.name for each in fields(Context) if values.get(each.name) is not None]:
        raise ValueError(
            f"The context that setup yields sets {names[0]}, which would override what is being measured. "
            "Set it on the agent instead."
        )
