"""The settings of a run. `Context` declares each one, with its description, its default and its check."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, make_dataclass
from difflib import get_close_matches
from typing import Any, cast, get_args

from typing_extensions import TypedDict

from reflexion_graph.engine.records import Move
from reflexion_graph.prompts import load_prompts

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


@dataclass(frozen=True)
class Setting:
    """One of the settings that the factories, the middleware, a context and the command line share."""

    description: str
    default: Any = None
    # Takes the name and a value. Returns the value as the state holds it, or raises `ValueError`.
    check: Callable[[str, Any], Any] = lambda name, value: value


def _whole(least: int, most: float = math.inf, *, optional: bool = False) -> Callable[[str, Any], Any]:
    def check(name: str, value: Any) -> Any:
        if optional and value is None:
            return None
        if type(value) is not int or value < least:
            raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
        if value > most:
            raise ValueError(f"{name} can be at most {most:,}, not {value:,}.")
        return value

    return check


def _amount(unit: str) -> Callable[[str, Any], Any]:
    def check(name: str, value: Any) -> Any:
        if value is not None and not (_is_number(value) and value > 0):
            raise ValueError(f"{name} must be a number of {unit} above 0, not {value!r}.")
        return value

    return check


def _share(name: str, value: Any) -> Any:
    if not (_is_number(value) and 0 < value <= 1):
        raise ValueError(f"{name} must be above 0 and at most 1, not {value!r}.")
    return value


def _model_names(name: str, value: Any) -> list[str] | None:
    names = [value] if isinstance(value, str) else value
    if not names:
        return None
    if not (isinstance(names, list | tuple) and all(isinstance(each, str) for each in names)):
        raise ValueError(f"A context's {name} must list names of models, not {names!r:.100}.")
    return list(names)


def _setting(description: str, **declared: Any) -> Any:
    """A field of `Context` that declares a setting. In a context, `None` stands for "not set"."""
    metadata = {"description": description, "setting": Setting(description, **declared)}
    return field(default=None, metadata=metadata)


def _prompt(description: str, node: str) -> Any:
    """A field of `Context` that Studio edits as the prompt of a node."""
    for_studio = {"langgraph_nodes": [node], "langgraph_type": "prompt"}
    return field(default=None, metadata={"description": description, "json_schema_extra": for_studio})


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
    escalate_to: list[str] | None = _setting(
        "The models that the move `escalate` goes to, in order.", check=_model_names
    )
    schedule: list[Move] | None = _setting(
        "The moves that lead to trial 2, 3 and so on. The last repeats.",
        default=["reflect"],
        check=lambda name, value: as_schedule(value),
    )
    max_trials: int | None = _setting("The most attempts to make.", default=3, check=_whole(1, MAX_TRIALS))
    max_reflections: int | None = _setting(
        "How many of the latest reflections the actor reads.", default=3, check=_whole(0)
    )
    patience: int | None = _setting(
        "Stop after this many attempts that repeat an earlier one.",
        default=PATIENCE,
        check=_whole(1, optional=True),
    )
    stop_after_no_gain: int | None = _setting(
        "Stop after this many trials without a better score.", check=_whole(1, optional=True)
    )
    pass_score: float | None = _setting(
        "The lowest score that passes, where an evaluator gives only a score.", default=1, check=_share
    )
    summarize: bool | None = _setting("Summarise older reflections in place of dropping them.", default=False)
    token_budget: int | None = _setting(
        "No model call starts once this many tokens are spent.", check=_whole(1, optional=True)
    )
    time_budget: float | None = _setting(
        "No model call starts once this many seconds are spent.", check=_amount("seconds")
    )
    cost_budget: float | None = _setting(
        "No model call starts once this many dollars are spent.", check=_amount("dollars")
    )
    prices: dict[str, dict[str, float]] | None = _setting(
        "By a model's name: dollars for a million tokens of `input`, `output` and, optionally, `cached`.",
        check=lambda name, value: as_prices(value),
    )
    actor_prompt: str | None = _prompt("The actor's instructions.", "actor")
    judge_prompt: str | None = _prompt("The instructions of the built-in judge.", "evaluator")
    reflector_prompt: str | None = _prompt("The reflector's instructions.", "reflector")


_FIELDS = [each.name for each in fields(Context)]

SETTINGS: dict[str, Setting] = {
    each.name: each.metadata["setting"] for each in fields(Context) if "setting" in each.metadata
}
DEFAULT_SETTINGS = cast(Settings, {"prompts": {}} | {name: each.default for name, each in SETTINGS.items()})


def field_meant_by(key: str) -> str | None:
    """The field of `Context` that a key is a misspelling of, such as `max_trial` or `maxTrials`."""
    return next(iter(get_close_matches(key.lower(), _FIELDS, n=1, cutoff=0.9)), None)


class _OwnValues(dict[str, Any]):
    """A context that was given as a dictionary with keys of the user's own. The roles get those."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        super().__init__({name: value for name, value in given.items() if name not in _FIELDS})
        self._given = {name: value for name, value in given.items() if name in _FIELDS}
        for name in self:
            if meant := field_meant_by(name):
                raise TypeError(f"The context has the key {name!r}. Did you mean {meant!r}?")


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
    edited = {name.removesuffix("_prompt"): text for name, text in given.items() if name not in SETTINGS}
    texts = settings["prompts"] | edited
    changed = {name: str(text) for name, text in texts.items() if text != prompts.get(name)}
    chosen = {name: value for name, value in given.items() if name in SETTINGS}
    return check_settings({**settings, **chosen, "prompts": load_prompts(changed)})


def check_settings(given: Mapping[str, Any]) -> Settings:
    """The settings as the state holds them. Raises `ValueError` for one that makes no sense."""
    checked = {name: setting.check(name, given[name]) for name, setting in SETTINGS.items()}
    return cast(Settings, {**given, **checked})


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
