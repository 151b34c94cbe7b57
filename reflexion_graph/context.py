"""The settings of a run, and their checks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, make_dataclass
from difflib import get_close_matches
from typing import Any, cast, get_args

from typing_extensions import TypedDict

from reflexion_graph.prompts import load_prompts
from reflexion_graph.roles import Move

MAX_TRIALS = 1000
PATIENCE = 2
MOVES: tuple[Move, ...] = get_args(Move)


class Settings(TypedDict):
    """A run's settings, with the meanings that `Context` gives them.

    The models' names and `prompts` hold only what the run changes from the factory's.
    """

    model: str | None
    reflector_model: str | None
    escalate_to: list[str] | None
    prompts: dict[str, str]
    schedule: list[Move]
    max_trials: int
    max_reflections: int
    patience: int | None
    stop_after_no_gain: int | None
    pass_score: float
    summarize: bool
    token_budget: int | None
    time_budget: float | None
    cost_budget: float | None
    prices: dict[str, dict[str, float]] | None


DEFAULT_SETTINGS = cast(
    Settings,
    dict.fromkeys(Settings.__annotations__)
    | {"prompts": {}, "schedule": ["reflect"], "max_trials": 3, "max_reflections": 3}
    | {"patience": PATIENCE, "pass_score": 1, "summarize": False},
)


def _setting(description: str, prompt_of: str | None = None) -> Any:
    metadata: dict[str, Any] = {"description": description}
    if prompt_of:
        metadata["json_schema_extra"] = {"langgraph_nodes": [prompt_of], "langgraph_type": "prompt"}
    return field(default=None, metadata=metadata)


@dataclass(kw_only=True)
class Context:
    """Settings for one run. Extend this dataclass to carry your own objects.

        agent.invoke({"task": "..."}, context=Context(max_trials=5))

    Args:
        model, reflector_model, escalate_to: Names of models, in place of the factory's.
        schedule, max_trials, max_reflections, patience, stop_after_no_gain, pass_score, summarize,
            token_budget, time_budget, cost_budget, prices: As in `create_reflexion_agent`.
            `None` keeps the factory's value or, on resume, the run's.
        actor_prompt, judge_prompt, reflector_prompt: The instructions of those roles.
    """

    model: str | None = _setting("The model's name. A server takes only those that its owner listed.")
    reflector_model: str | None = _setting("The reflector's model, if it is to have its own.")
    escalate_to: list[str] | None = _setting("The models that the move `escalate` goes to, in order.")
    schedule: list[Move] | None = _setting("The moves that lead to trial 2, 3 and so on. The last repeats.")
    max_trials: int | None = _setting("The most attempts to make.")
    max_reflections: int | None = _setting("How many of the latest reflections the actor reads.")
    patience: int | None = _setting("The run stalls at this many repeated attempts.")
    stop_after_no_gain: int | None = _setting("The run stalls after this many trials without a better score.")
    pass_score: float | None = _setting("A score without a verdict passes from here.")
    summarize: bool | None = _setting("Summarise older reflections in place of dropping them.")
    token_budget: int | None = _setting("No model call starts once this many tokens are spent.")
    time_budget: float | None = _setting("No model call starts once this many seconds are spent.")
    cost_budget: float | None = _setting("No model call starts once this many dollars are spent.")
    prices: dict[str, dict[str, float]] | None = _setting(
        "By a model's name: dollars for a million tokens of `input`, `output` and, optionally, `cached`."
    )
    actor_prompt: str | None = _setting("The actor's instructions.", "actor")
    judge_prompt: str | None = _setting("The instructions of the built-in judge.", "evaluator")
    reflector_prompt: str | None = _setting("The reflector's instructions.", "reflector")


_FIELDS = [each.name for each in fields(Context)]


class _OwnValues(dict[str, Any]):
    """A context that was given as a dictionary with keys of the user's own. The roles get those."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        super().__init__({name: value for name, value in given.items() if name not in _FIELDS})
        self._given = {name: value for name, value in given.items() if name in _FIELDS}
        for name in self:
            if meant := get_close_matches(name, _FIELDS, 1, 0.9):
                raise TypeError(f"The context has the key {name!r}. Did you mean {meant[0]!r}?")


def context_with_defaults(settings: Settings, prompts: Mapping[str, str]) -> type[Context]:
    """`Context` with an agent's settings as its defaults, so that Studio's form shows them.

    It remembers which fields the caller gave, so that a default never overrides a setting of the run.
    """

    def new(cls: type, **given: Any) -> Any:
        if given.keys() - _FIELDS:
            return _OwnValues(given)
        context: Any = object.__new__(cls)
        context._given = given
        return context

    defaults = {**settings, **{f"{name}_prompt": text for name, text in prompts.items()}}
    # A dataclass refuses a list as a default, and Pydantic leaves a default factory out of the schema.
    described = []
    for each in fields(Context):
        default, metadata = defaults[each.name], dict(each.metadata)
        if isinstance(default, list | dict):
            default, metadata = None, {**metadata, "json_schema_extra": {"default": default}}
        described.append((each.name, each.type, field(default=default, metadata=metadata)))
    return make_dataclass("Context", described, bases=(Context,), namespace={"__new__": new}, kw_only=True)


def apply_context(settings: Settings, context: object, prompts: Mapping[str, str]) -> Settings:
    """`settings`, with whatever the context sets. `prompts` are the factory's."""
    # A parent graph's context may have a `model` of its own, which is not meant for us.
    if not isinstance(context, Context | _OwnValues):
        return settings
    values = getattr(context, "_given", None)
    if values is None:
        values = {name: getattr(context, name) for name in _FIELDS}
    given = {name: value for name, value in values.items() if value not in (None, "")}
    texts = settings["prompts"] | {
        name.removesuffix("_prompt"): given.pop(name) for name in list(given) if name.endswith("_prompt")
    }
    changed = {name: str(text) for name, text in texts.items() if text != prompts.get(name)}
    return check_settings({**settings, **given, "prompts": load_prompts(changed)})


def check_settings(given: Mapping[str, Any]) -> Settings:
    """The settings as the state holds them. Raises `ValueError` for one that makes no sense."""
    whole = {"max_trials": 1, "max_reflections": 0, "patience": 1, "stop_after_no_gain": 1, "token_budget": 1}
    for name, least in whole.items():
        value = given[name]
        if (value is not None or name.startswith("max_")) and (type(value) is not int or value < least):
            raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if given["max_trials"] > MAX_TRIALS:
        raise ValueError(f"max_trials can be at most {MAX_TRIALS:,}, not {given['max_trials']:,}.")
    for name, unit in {"time_budget": "seconds", "cost_budget": "dollars"}.items():
        if (value := given[name]) is not None and not (_is_number(value) and value > 0):
            raise ValueError(f"{name} must be a number of {unit} above 0, not {value!r}.")
    if not (_is_number(score := given["pass_score"]) and 0 < score <= 1):
        raise ValueError(f"pass_score must be above 0 and at most 1, not {score!r}.")
    names = [given["escalate_to"]] if isinstance(given["escalate_to"], str) else given["escalate_to"]
    if names and not (isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)):
        raise ValueError(f"A context's escalate_to must list names of models, not {names!r:.100}.")
    checked = {"schedule": as_schedule(given["schedule"]), "prices": as_prices(given["prices"])}
    return cast(Settings, {**given, **checked, "escalate_to": list(names) if names else None})


def as_schedule(given: object) -> list[Move]:
    moves = [move.strip() for move in given.split(",")] if isinstance(given, str) else given
    if not (isinstance(moves, list | tuple) and moves):
        raise ValueError(f"schedule must list at least one of {', '.join(MOVES)}, not {given!r:.100}.")
    if unknown := [move for move in moves if move not in MOVES]:
        raise ValueError(f"schedule has the unknown move {unknown[0]!r}. The moves are: {', '.join(MOVES)}.")
    return list(moves)


def as_prices(given: object) -> dict[str, dict[str, float]] | None:
    if given is None:
        return None
    form = (
        '{"NAME": {"input": 0.5, "output": 1.5}}, in dollars for a million tokens, optionally with "cached"'
    )
    if not isinstance(given, Mapping):
        raise ValueError(f"prices must look like {form}, not {given!r:.100}.")
    for name, price in given.items():
        if not (
            isinstance(name, str)
            and isinstance(price, Mapping)
            and price.keys() - {"cached"} == {"input", "output"}
            and all(_is_number(each) and 0 <= each < math.inf for each in price.values())
        ):
            raise ValueError(f"The price of {name!r} is {price!r:.100}, and prices must look like {form}.")
    return {name: dict(price) for name, price in given.items()}


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)
