"""The keys that the middleware adds to an agent's state.

The report and the turn both hold every trial. Stored whole at each step, they would grow with the square of
the trials, so a step writes only what has changed.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NotRequired, cast

from langchain.agents.middleware.types import AgentState, OmitFromInput, PrivateStateAttr
from langchain_core.messages import BaseMessage
from langgraph.channels import DeltaChannel
from typing_extensions import TypedDict

from reflexion_graph.engine.records import Step, Trial, Usage
from reflexion_graph.middleware.invocation import InvocationChannel
from reflexion_graph.state import State, Status, Update, as_list, merge_trials

# In a write of the report: its `trials` are only those that are new or have changed.
ONLY_NEW_TRIALS = "only_new_trials"


class Report(TypedDict):
    """The state key `reflexion`: how the latest turn went."""

    status: Status | None  # `None` while the turn goes on.
    trials: list[Trial]  # Every answer, with its evaluation and the reflection on it.
    reflections: list[str]  # The agent reads these. A person may edit them during a pause.
    usage: Usage  # What the agent, its tools, the evaluator and the reflector have spent.
    reason: NotRequired[str]  # Only if an error, a provider or another middleware ended the turn.
    lessons: NotRequired[list[dict[str, Any]]]  # With `lessons=`: those that were retrieved.


class Draft(TypedDict):
    """What it takes to make a trial's answer the agent's last word again."""

    messages: list[BaseMessage]
    structured_response: Any


class Current(TypedDict):
    """The trial that is under way. It can take many model calls."""

    number: int
    after: str | None  # The id of the last message before it. The feedback is shown there.
    usage: Usage  # What the agent has spent on it.
    model: str | None  # The name of the model that replied last.
    reply: NotRequired[str | None]  # The id of that reply.
    answered: bool  # Whether that reply was an answer, and not a tool call.
    error: str | None  # Why that answer cannot be evaluated, if so.
    format_call: str | None  # The id of the tool call that delivered its structured response, if one did.


class OnceResult(TypedDict):
    """What a tool that `run_once` names gave for some arguments."""

    tool: str
    args: Any
    trial: int
    message: dict[str, Any]  # The `content`, `artifact` and `status` of its `ToolMessage`.


class Earlier(TypedDict):
    """Where the turn stood when we had finished it, and another middleware sent the agent back."""

    answer: str | None
    usage: Usage


class TurnState(State):
    """The loop's state for one turn of the conversation, with what an agent needs besides."""

    id: str
    heard: str | None  # The id of the user's latest message. Another one starts a new turn.
    current: Current
    steps: dict[str, list[Step]]  # The tool calls, by message id. A summary may remove the messages.
    drafts: list[Draft]  # One for each trial that was rejected.
    counted: NotRequired[list[str]]  # The ids of the entries that `usage` includes, while they are around.
    once_results: NotRequired[list[OnceResult]]
    finished: NotRequired[bool]
    earlier: NotRequired[Earlier]
    model_lost: NotRequired[bool]  # Only from 0.1.0, which then passed through the model node without a call.


def merge_report(report: Mapping[str, Any], writes: Sequence[Mapping[str, Any]]) -> Mapping[str, Any]:
    """A whole report replaces the old one. A part of one, as a person may write it, edits it."""
    for write in writes:
        merged = (
            dict(write)
            if write.keys() >= {"status", "trials", "reflections", "usage"}
            else {**report, **write}
        )
        if merged.pop(ONLY_NEW_TRIALS, False):
            merged["trials"] = _with_trials(report.get("trials", []), write["trials"])
        report = {**merged, "reflections": as_list([], merged.get("reflections", []))}
    return report


def merge_turn(turn: Mapping[str, Any], writes: Sequence[Mapping[str, Any] | None]) -> Mapping[str, Any]:
    """A write with an `id` is a whole turn, and an empty one clears it. Any other is from `turn_changes`."""
    for write in writes:
        if not write or "id" in write:
            turn = write or {}
        elif turn:
            turn = {
                **turn,
                **write,
                "trials": _with_trials(turn["trials"], write["trials"]),
                "drafts": [*turn["drafts"], *write["drafts"]],
                "steps": turn["steps"] | write["steps"],
            }
    return turn


class TurnChannel(DeltaChannel[Any]):
    """Stores changes while a turn goes on, and the whole value once it has a status.

    Loading a thread replays the changes since the last snapshot, which is then never far back.
    """

    @property
    def snapshot_frequency(self) -> int:
        return 1 if isinstance(self.value, dict) and self.value.get("status") else 1000

    @snapshot_frequency.setter
    def snapshot_frequency(self, given: int) -> None:
        pass


class ReflexionState(AgentState[Any]):
    reflexion: NotRequired[Annotated[Report, OmitFromInput, TurnChannel(merge_report)]]
    # A `TurnState`, until the next turn begins.
    _reflexion_turn: NotRequired[Annotated[dict[str, Any], PrivateStateAttr, TurnChannel(merge_turn)]]
    # The `id` and `content` of the user's message. Apart from the turn, so that an image is written once.
    _reflexion_request: NotRequired[Annotated[Any, PrivateStateAttr]]
    _reflexion_invocation: NotRequired[Annotated[dict[str, Any], PrivateStateAttr, InvocationChannel]]


def report_of(turn: TurnState) -> Update:
    values: Mapping[str, Any] = turn
    report = {key: values[key] for key in Report.__annotations__ if values.get(key) is not None}
    return {**report, "status": turn["status"] if turn.get("finished") else None}


def report_changes(stored: Mapping[str, Any] | None, turn: TurnState) -> Update:
    """The write that brings the report up to date. A finished one is whole, for those who stream it."""
    report = report_of(turn)
    if not stored or stored.get("status") or report["status"] or len(stored["trials"]) > len(turn["trials"]):
        return report
    return {**report, "trials": _new_trials(stored["trials"], turn["trials"]), ONLY_NEW_TRIALS: True}


def turn_changes(stored: TurnState | None, turn: TurnState) -> Update:
    """The write that leads from the stored turn to this one."""
    # The conversation is in `messages`, so the turn holds no second copy of it.
    task = {key: value for key, value in turn["task"].items() if key != "history"}
    new: Update = {**turn, "task": task, "content": {}, "attempt": None}
    if turn.get("finished"):  # The report has its trials. The rest is kept in case the agent is sent back.
        return new | {"trials": [], "drafts": []}
    if not stored or stored["id"] != turn["id"]:
        return new
    old: Mapping[str, Any] = stored
    return {
        **{key: value for key, value in new.items() if old.get(key) != value},
        "trials": _new_trials(stored["trials"], turn["trials"]),
        "drafts": turn["drafts"][len(stored["drafts"]) :],
        "steps": {key: steps for key, steps in turn["steps"].items() if stored["steps"].get(key) != steps},
    }


def updated(turn: TurnState, update: Update) -> TurnState:
    """The turn after the update of one of the loop's nodes."""
    return cast(
        TurnState, {**turn, **update, "trials": _with_trials(turn["trials"], update.get("trials", []))}
    )


def _with_trials(trials: list[Trial], changed: list[Trial]) -> list[Trial]:
    return merge_trials(trials, [changed]) if changed else trials


def _new_trials(old: list[Trial], new: list[Trial]) -> list[Trial]:
    return [trial for at, trial in enumerate(new) if at >= len(old) or old[at] != trial]
