"""The settings of a run, and their checks."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, make_dataclass
from typing import Any, cast

from typing_extensions import TypedDict

from reflexion_graph.prompts import load_prompts

MAX_TRIALS = 1000
PATIENCE = 2


class Settings(TypedDict):
    """A run's settings, with the meanings that `Context` gives them.

    `model`, `reflector_model` and `prompts` hold only what the run changes from the factory's.
    """

    model: str | None
    reflector_model: str | None
    prompts: dict[str, str]
    max_trials: int
    max_reflections: int
    patience: int | None
    summarize: bool
    token_budget: int | None
    time_budget: float | None


DEFAULT_SETTINGS = cast(
    Settings,
    dict.fromkeys(Settings.__annotations__)
    | {"prompts": {}, "max_trials": 3, "max_reflections": 3, "patience": PATIENCE, "summarize": False},
)


def _setting(description: str, prompt_of: str | None = None) -> Any:
    metadata: dict[str, Any] = {"description": description}
    if prompt_of:
        metadata["json_schema_extra"] = {"langgraph_nodes": [prompt_of], "langgraph_type": "prompt"}
    return field(default=None, metadata=metadata)


@dataclass(kw_only=True)
class Context:
    """Settings for one run; `None` keeps the factory's. Extend this dataclass to carry your own objects.

    agent.invoke({"task": "..."}, context=Context(max_trials=5))
    """

    model: str | None = _setting("The model's name. A server takes only those that its owner listed.")
    reflector_model: str | None = _setting("The reflector's model, if it is to have its own.")
    max_trials: int | None = _setting("The most attempts to make.")
    max_reflections: int | None = _setting("How many of the latest reflections the actor reads.")
    patience: int | None = _setting("The run stalls at this many repeated attempts.")
    summarize: bool | None = _setting("Summarise older reflections in place of dropping them.")
    token_budget: int | None = _setting("No model call starts once this many tokens are spent.")
    time_budget: float | None = _setting("No model call starts once this many seconds are spent.")
    actor_prompt: str | None = _setting("The actor's instructions.", "actor")
    judge_prompt: str | None = _setting("The instructions of the built-in judge.", "evaluator")
    reflector_prompt: str | None = _setting("The reflector's instructions.", "reflector")


def context_with_defaults(settings: Settings, prompts: Mapping[str, str]) -> type[Context]:
    """`Context` with an agent's settings as its defaults, so that Studio's form shows them."""
    defaults = {**settings, **{f"{name}_prompt": text for name, text in prompts.items()}}
    described = [
        (each.name, each.type, field(default=defaults[each.name], metadata=each.metadata))
        for each in fields(Context)
    ]
    return make_dataclass("Context", described, bases=(Context,), kw_only=True)


def apply_context(settings: Settings, context: object, prompts: Mapping[str, str]) -> Settings:
    """`settings`, with whatever the context sets. `prompts` are the factory's."""
    # A parent graph's context may have a `model` of its own, which is not meant for us.
    if not isinstance(context, Context):
        return settings
    given = {
        name: value for name in Context.__annotations__ if (value := getattr(context, name)) not in (None, "")
    }
    texts = {
        name.removesuffix("_prompt"): given.pop(name) for name in list(given) if name.endswith("_prompt")
    }
    changed = {name: str(text) for name, text in texts.items() if text != prompts[name]}
    return check_settings(cast(Settings, {**settings, **given, "prompts": load_prompts(changed)}))


def check_settings(settings: Settings) -> Settings:
    """Raise `ValueError` for a limit that makes no sense."""
    values: dict[str, Any] = dict(settings)
    for name, least in (("max_trials", 1), ("max_reflections", 0), ("patience", 1), ("token_budget", 1)):
        value = values[name]
        if value is None and name in ("patience", "token_budget"):
            continue
        if type(value) is not int or value < least:
            raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if settings["max_trials"] > MAX_TRIALS:
        raise ValueError(f"max_trials can be at most {MAX_TRIALS:,}, not {settings['max_trials']:,}.")
    seconds = settings["time_budget"]
    if seconds is not None and not (type(seconds) in (int, float) and seconds > 0):
        raise ValueError(f"time_budget must be a number of seconds above 0, not {seconds!r}.")
    return settings
