"""The graph's state, all plain JSON, and the settings of a run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NotRequired, TypeAlias

from langgraph.channels import DeltaChannel
from typing_extensions import TypedDict

from reflexion_graph.roles import Step, Trial, Turn, Usage

Status: TypeAlias = Literal["passed", "out_of_trials", "out_of_budget", "stalled", "unverified"]

MOST_TRIALS = 1000
PATIENCE = 2


class TaskInput(TypedDict):
    """A task in full. `reference` reaches the evaluator only."""

    prompt: str
    history: NotRequired[list[Turn]]
    data: NotRequired[dict[str, Any]]
    reference: NotRequired[Any]


class Input(TypedDict):
    task: str | TaskInput


class Output(TypedDict):
    answer: str | None
    details: dict[str, Any]
    status: Status | None
    reflections: list[str]
    trials: list[Trial]
    usage: Usage


class Settings(TypedDict):
    """A run's settings. They live in the state because a context is not checkpointed.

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


class Pending(TypedDict):
    """An attempt that awaits its evaluation."""

    answer: str
    steps: list[Step]
    details: dict[str, Any]
    error: str | None
    usage: Usage
    parent: NotRequired[int]


class Recalled(TypedDict):
    """A lesson that was retrieved for this run. One that is not `shown` was withheld, to measure it."""

    id: str
    text: str
    confirmed: bool
    shown: bool


class OutputWithLessons(Output):
    lessons: list[Recalled]


class Memory(TypedDict):
    """What `learn` needs from `recall`. The keys that it writes are made from `run`."""

    namespace: str
    run: str
    epochs: dict[str, int]
    example: str | None


def merge_trials(trials: list[Trial], writes: Sequence[list[Trial]]) -> list[Trial]:
    """A write adds trials or replaces those of the same numbers, and an empty one clears them all."""
    by_number = {trial["number"]: trial for trial in trials}
    for write in writes:
        if not write:
            by_number.clear()
        by_number.update({trial["number"]: trial for trial in write})
    return list(by_number.values())


class State(OutputWithLessons):
    # Stored as changes: a list that was stored whole at each step would grow with the square of the trials.
    trials: Annotated[list[Trial], DeltaChannel(merge_trials)]
    task: TaskInput
    settings: Settings
    attempt: Pending | None
    notes: Any
    memory: Memory
    reflected: int | None  # The trial that was just reflected on, until the next evaluation.
    charged_tokens: int  # Counted against the budget: estimated where a provider reports none.


class Child(TypedDict):
    slot: int
    attempts: list[Pending]
    usage: Usage
    charged: int


def collect(children: list[Child], new: list[Child] | None) -> list[Child]:
    return [] if new is None else [*children, *new]


class SearchState(State):
    """`expanded` is how many trials there were at the last expansion."""

    parents: list[int]
    unreflected: list[int]
    children: Annotated[list[Child], collect]
    queue: list[Pending]
    expanded: int


class Lineage(TypedDict):
    """What a child takes from the tree: the trial `above` it, and how many `trials` there are."""

    above: Trial | None
    reflections: list[str]
    repeated: bool
    trials: int


class Branch(State):
    """What `Send` hands to the actor of one child. It is checkpointed, so it leaves the tree behind."""

    lineage: Lineage
    parent: int
    slot: int


Update: TypeAlias = dict[str, Any]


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


def check_settings(settings: Settings) -> Settings:
    """Raise `ValueError` for a limit that makes no sense."""
    values: dict[str, Any] = dict(settings)
    for name, least in (("max_trials", 1), ("max_reflections", 0), ("patience", 1), ("token_budget", 1)):
        value = values[name]
        if value is None and name in ("patience", "token_budget"):
            continue
        if type(value) is not int or value < least:
            raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if settings["max_trials"] > MOST_TRIALS:
        raise ValueError(f"max_trials can be at most {MOST_TRIALS:,}, not {settings['max_trials']:,}.")
    seconds = settings["time_budget"]
    if seconds is not None and not (type(seconds) in (int, float) and seconds > 0):
        raise ValueError(f"time_budget must be a number of seconds above 0, not {seconds!r}.")
    return settings
