"""The loop's state, all plain JSON, and the rules that read it: when to stop, and which trial is best.

The loop and the search both go by these rules.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NotRequired, TypeAlias

from langgraph.channels import DeltaChannel
from typing_extensions import TypedDict

from reflexion_graph.context import Settings
from reflexion_graph.roles import Step, Trial, Turn, Usage

Status: TypeAlias = Literal["passed", "out_of_trials", "out_of_budget", "stalled", "unverified"]
Update: TypeAlias = dict[str, Any]


class TaskInput(TypedDict):
    """A task in full. A plain string stands for `{"prompt": string}`."""

    prompt: str  # What to do.
    history: NotRequired[list[Turn]]  # The conversation before it.
    data: NotRequired[dict[str, Any]]  # Values of your own, for any role.
    reference: NotRequired[Any]  # The right answer. Only the evaluator gets it.


class Input(TypedDict):
    task: str | TaskInput  # What the run is to do.


class LoopOutput(TypedDict):
    """What every run returns."""

    answer: str | None  # The best trial's answer, or `None` if no trial was finished.
    details: dict[str, Any]  # The best trial's `Attempt.details`.
    status: Status | None  # How the run ended, or `None` while it goes on.
    reflections: list[str]  # The latest reflections, oldest first. The actor reads these.
    trials: list[Trial]  # Every attempt, with its evaluation and the reflection on it.
    usage: Usage  # What all the roles have spent so far.


class Output(LoopOutput):
    """The result of `invoke`."""

    lessons: NotRequired[list[dict[str, Any]]]  # With `lessons=`: those that were retrieved.
    __interrupt__: NotRequired[list[Any]]  # LangGraph's own, while the run waits for a person.


class Pending(TypedDict):
    """An `Attempt` that awaits its evaluation."""

    answer: str  # What the actor answered.
    steps: list[Step]  # How it got there.
    details: dict[str, Any]  # Anything else that the actor returned.
    error: str | None  # Why the attempt cannot be evaluated, if so.
    usage: Usage  # What the actor spent.
    parent: NotRequired[int]  # In a search: the trial that this one builds on.


def merge_trials(trials: list[Trial], writes: Sequence[list[Trial]]) -> list[Trial]:
    """A write adds trials or replaces those of the same numbers, and an empty one clears them all."""
    by_number = {trial["number"]: trial for trial in trials}
    for write in writes:
        if not write:
            by_number.clear()
        by_number.update({trial["number"]: trial for trial in write})
    return list(by_number.values())


class State(LoopOutput):
    # Stored as changes: a list that was stored whole at each step would grow with the square of the trials.
    trials: Annotated[list[Trial], DeltaChannel(merge_trials)]
    task: TaskInput  # The input, checked and in its full form.
    settings: Settings  # Kept here because LangGraph does not checkpoint a context.
    attempt: Pending | None  # Passed from the actor to the evaluator.
    notes: Any  # What the evaluator keeps for itself between trials.
    reflected: int | None  # The trial that was just reflected on, until the next evaluation.
    charged_tokens: int  # Counted against the budget: estimated where a provider reports none.


def stop_reason(state: State) -> Status | None:
    """Why the run ends now, or `None` if it goes on."""
    trials, settings = state["trials"], state["settings"]
    if status := state["status"] or verdict_status(trials):
        return status
    if settings["patience"] and ends_with_repeat(trials) and count_repeats(trials) >= settings["patience"]:
        return "stalled"
    if len(trials) >= settings["max_trials"]:
        return "out_of_trials"
    return "out_of_budget" if min(budget_left(state)) <= 0 else None


def verdict_status(trials: Sequence[Trial]) -> Status | None:
    """A pass ends any run. So does an evaluator that cannot tell, since no retry could be checked."""
    if not trials or trials[-1]["passed"] is False:
        return None
    return "passed" if trials[-1]["passed"] else "unverified"


def budget_left(state: State) -> tuple[float, float]:
    """The tokens and the seconds that the run may still spend."""
    return (
        (state["settings"]["token_budget"] or math.inf) - state["charged_tokens"],
        (state["settings"]["time_budget"] or math.inf) - state["usage"]["seconds"],
    )


def best_trial(trials: Sequence[Trial]) -> Trial:
    """A passing trial, else the highest score. A tie goes to one without an error, then to the latest."""
    ranks = [(bool(t["passed"]), t["score"] or 0, t["error"] is None, at) for at, t in enumerate(trials)]
    return trials[max(ranks)[-1]]


def identity(trial: Trial) -> tuple[str, ...]:
    """A trial repeats an earlier one if it has the same actions and the same trimmed answer."""
    return trial["answer"].strip(), *[step["action"] for step in trial["steps"] if step["action"]]


def ends_with_repeat(trials: Sequence[Trial]) -> bool:
    last = identity(trials[-1]) if trials else ("",)
    return any(each["answer"].strip() == last[0] and identity(each) == last for each in trials[:-1])


def count_repeats(trials: Sequence[Trial]) -> int:
    return len(trials) - len(set(map(identity, trials)))
