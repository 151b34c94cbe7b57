"""The loop's state, which is all plain JSON, and the rules that read it.

The rules say when to stop, what the actor sees next, and which trial is best. The loop, the middleware
and the search all go by them.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypeAlias

from langgraph.channels import DeltaChannel, LastValue
from typing_extensions import TypedDict

from reflexion_graph.engine.records import (
    Assignment,
    Content,
    Example,
    Move,
    OnceResult,
    Step,
    Trial,
    Turn,
    Usage,
)
from reflexion_graph.engine.settings.context import Settings

Status: TypeAlias = Literal["passed", "out_of_trials", "out_of_budget", "stalled", "unverified"]
Update: TypeAlias = dict[str, Any]

REJECTED_TRIALS = 10
SHORT_ANSWER = 80  # Characters.


class TaskInput(TypedDict):
    """A task in full. A plain string stands for `{"prompt": string}`."""

    prompt: str  # What to do. LangChain's content blocks are taken too.
    history: NotRequired[list[Turn]]  # The conversation before it. LangChain's messages are taken too.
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
    reason: NotRequired[str | None]  # Only if a refusal, a too long request or an error ended the run.


class Output(LoopOutput):
    """The result of `invoke`."""

    id: NotRequired[str]  # With `log=`: the id of the run's record, which `add_feedback` takes.
    lessons: NotRequired[list[dict[str, Any]]]  # With `lessons=`: those that were retrieved.
    examples: NotRequired[
        list[str]
    ]  # With a playbook that has examples: the ids of those that were retrieved.
    structured_response: NotRequired[Any]  # With `response_format=`: the answer as an object.
    __interrupt__: NotRequired[list[Any]]  # LangGraph's own, while the run waits for a person.


class ExampleOutput(TypedDict):
    """The key that a playbook with examples adds to the output."""

    examples: list[str]


class LogOutput(TypedDict):
    """The key that `log=` adds to the output."""

    id: str | None


class Seen(TypedDict):
    """What the actor had before it in one trial, which the trial itself does not keep."""

    trial: int
    instructions: str
    evidence: str


class Pending(TypedDict):
    """An `Attempt` that awaits its evaluation."""

    answer: str  # What the actor answered.
    steps: list[Step]  # How it got there.
    details: dict[str, Any]  # Anything else that the actor returned.
    error: str | None  # Why the attempt cannot be evaluated, if so.
    evidence: NotRequired[str]  # What the actor worked from.
    instructions: NotRequired[str]  # With `log=`: the system prompt of its first model call.
    state: NotRequired[dict[str, Any]]  # The actor's values for the user's state keys.
    accepted: NotRequired[Any]  # With `response_format`: a snapshot of the validated object.
    move: NotRequired[Move | None]  # The move that led to it.
    model: NotRequired[str | None]  # The name of the model that answered.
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


def as_list(old: list[str], new: str | list[str]) -> list[str]:
    """A write replaces the reflections. One string, as a person may type it, is one reflection."""
    return [new] if isinstance(new, str) else list(new or [])


def latest(content: Any, writes: Sequence[Any]) -> Any:
    """A write replaces the value. In a `DeltaChannel` it is then stored once, and not at each step."""
    return writes[-1]


class TaskChannel(LastValue[Any]):
    """Postgres stores a NUL inside a dictionary, but not in a key whose value is a string."""

    def update(self, values: Sequence[Any]) -> bool:
        tasks = [{"prompt": task} if isinstance(task, str) and "\0" in task else task for task in values]
        return super().update(tasks)


class State(LoopOutput):
    """The output, and what the nodes hand to each other."""

    # Stored as changes: a list that was stored whole at each step would grow with the square of the trials.
    trials: Annotated[list[Trial], DeltaChannel(merge_trials)]
    reflections: Annotated[list[str], as_list]
    task: Annotated[TaskInput, TaskChannel]  # The input, checked, as text.
    content: Annotated[Content, DeltaChannel(latest)]  # Its images and files, which are stored only once.
    retrieved_examples: Annotated[list[Example], DeltaChannel(latest)]  # Found once, the nearest first.
    settings: Settings  # Kept here because LangGraph does not checkpoint a context.
    attempt: Pending | None  # Passed from the actor to the evaluator.
    notes: Any  # What the evaluator keeps for itself between trials.
    reflected: int | None  # The trial that was just reflected on, until the next evaluation.
    once_results: NotRequired[list[OnceResult]]  # The tool calls that are not to run again.
    charged_tokens: int  # Counted against the budget: estimated where a provider reports none.
    charged_cost: float  # The same, in dollars.
    run_in_log: str  # With `log=`: the `run` of its records.
    record_id: NotRequired[str | None]  # With `log=`: the id of its record, once it has finished.
    seen_by_actor: NotRequired[Annotated[Seen, DeltaChannel(latest)]]  # With `log=`: in the best trial.
    playbook_assignment: NotRequired[Assignment | None]  # Only if playbooks share the traffic.


class Budget(NamedTuple):
    """What a run may still spend. Without a limit, the figure is infinite."""

    tokens: float
    seconds: float
    dollars: float


def has_own_id(state: Mapping[str, Any]) -> bool:
    """Whether the key `id` holds a value of the user's, which is then left as it is."""
    return state.get("id") not in (None, state.get("record_id"))


def stop_reason(state: State) -> Status | None:
    """Why the run ends now, or `None` if it goes on."""
    trials, settings = state["trials"], state["settings"]
    if status := state["status"] or verdict_status(trials):
        return status
    if is_repeating(state) or has_no_gain(state):
        return "stalled"
    if len(trials) >= settings["max_trials"]:
        return "out_of_trials"
    return "out_of_budget" if min(budget_left(state)) <= 0 else None


def verdict_status(trials: Sequence[Trial]) -> Status | None:
    """A pass ends any run. So does an evaluator that cannot tell, since no retry could be checked."""
    if not trials or trials[-1]["passed"] is False:
        return None
    return "passed" if trials[-1]["passed"] else "unverified"


def is_repeating(state: State) -> bool:
    """Whether `patience` attempts have copied earlier ones, with no stronger model still to come."""
    trials, settings = state["trials"], state["settings"]
    if not (settings["patience"] and ends_with_repeat(trials)):
        return False
    moves_to_come = settings["schedule"][len(trials) - 1 : settings["max_trials"] - 1]
    if "escalate" in moves_to_come:
        return False
    seen, repeats = set(), 0
    for trial in trials:
        # After `retry` or `escalate` the actor has seen no earlier attempt, so it cannot have copied one.
        if identity(trial) in seen and trial.get("move") not in ("retry", "escalate"):
            repeats += 1
        seen.add(identity(trial))
    return repeats >= settings["patience"]


def has_no_gain(state: State) -> bool:
    """Whether the last `stop_after_no_gain` trials all failed to beat the best score before them."""
    count = state["settings"]["stop_after_no_gain"]
    if not count or len(state["trials"]) <= count:
        return False
    scores = [trial["score"] or 0 for trial in state["trials"]]
    return max(scores[-count:]) <= max(scores[:-count])


def budget_left(state: State) -> Budget:
    settings = state["settings"]
    return Budget(
        (settings["token_budget"] or math.inf) - state["charged_tokens"],
        (settings["time_budget"] or math.inf) - state["usage"]["seconds"],
        (settings["cost_budget"] or math.inf) - state.get("charged_cost", 0),
    )


def next_move(state: State) -> Move | None:
    """The schedule's move to the next trial. Its last entry repeats, and the first trial has none."""
    schedule, done = state["settings"]["schedule"], len(state.get("trials", []))
    return schedule[min(done, len(schedule)) - 1] if done else None


def escalations(state: State) -> int:
    """How many models the actor has moved up by the next trial."""
    moves = [trial.get("move") for trial in state.get("trials", [])]
    return [*moves, next_move(state)].count("escalate")


def shown_to_actor(state: State) -> dict[str, Any]:
    """What the next trial's `Brief` holds of the earlier ones. `retry` and `escalate` show nothing."""
    move, trials, window = next_move(state), state["trials"], state["settings"]["max_reflections"]
    reflections = []
    if window and move in (None, "reflect", "rethink"):
        reflections = state["reflections"][-window:]

    previous: Trial | None = None
    if move in ("reflect", "revise"):
        previous = trials[-1]
    elif move == "rethink" and not (trials[-1]["reflection"] and reflections):
        # With no reflection to show, the actor gets the feedback, but still not its attempt.
        previous = {**trials[-1], "answer": "", "steps": [], "details": {}}

    sees_failure = bool(previous or reflections)
    return {
        "move": move,
        "previous": previous,
        "reflections": reflections,
        "repeated": sees_failure and ends_with_repeat(trials),
        "rejected_answers": rejected_answers(trials) if sees_failure else [],
    }


def rejected_answers(trials: Sequence[Trial]) -> list[str]:
    """The short answers of the latest trials that an evaluator failed. A long one would invite a copy."""
    answers = [trial["answer"].strip() for trial in trials[-REJECTED_TRIALS:] if not trial["error"]]
    return list(dict.fromkeys(each for each in answers if 0 < len(each) <= SHORT_ANSWER and "\n" not in each))


def best_trial(trials: Sequence[Trial]) -> Trial:
    """A passing trial, else the highest score. A tie goes to one without an error, then to the latest."""

    def rank(trial: Trial) -> tuple[bool, float, bool]:
        return bool(trial["passed"]), trial["score"] or 0, trial["error"] is None

    latest_first: Iterable[Trial] = reversed(trials)
    return max(latest_first, key=rank)


def identity(trial: Trial) -> tuple[str, ...]:
    """A trial repeats an earlier one if it has the same actions and the same trimmed answer."""
    return trial["answer"].strip(), *[step["action"] for step in trial["steps"] if step["action"]]


def ends_with_repeat(trials: Sequence[Trial]) -> bool:
    """Whether the last trial repeats an earlier one."""
    if not trials:
        return False
    *earlier, last = trials
    answer = last["answer"].strip()  # Compared first, since that is quicker than the whole identity.
    return any(each["answer"].strip() == answer and identity(each) == identity(last) for each in earlier)
