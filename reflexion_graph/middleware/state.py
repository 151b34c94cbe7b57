"""The keys that the middleware adds to an agent's state.

Like the report, the turn holds every trial, so a step writes only what has changed in it.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NotRequired, cast

from langchain.agents.middleware.types import AgentState, OmitFromInput, PrivateStateAttr
from langchain_core.messages import BaseMessage
from typing_extensions import TypedDict

from reflexion_graph.engine.loop.report import Report, TurnChannel, merge_report, new_trials, with_trials
from reflexion_graph.engine.records import Step, Usage
from reflexion_graph.middleware.invocation import InvocationChannel
from reflexion_graph.state import State, Update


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
    finished: NotRequired[bool]
    earlier: NotRequired[Earlier]


def merge_turn(turn: Mapping[str, Any], writes: Sequence[Mapping[str, Any] | None]) -> Mapping[str, Any]:
    """A write with an `id` is a whole turn, and an empty one clears it. Any other is from `turn_changes`."""
    for write in writes:
        if not write or "id" in write:
            turn = write or {}
        elif turn:
            write = dict(write)
            if added := write.pop("new_once_results", None):
                write["once_results"] = [*turn["once_results"], *added]
            turn = {
                **turn,
                **write,
                "trials": with_trials(turn["trials"], write["trials"]),
                "drafts": [*turn["drafts"], *write["drafts"]],
                "steps": turn["steps"] | write["steps"],
            }
    return turn


class ReflexionState(AgentState[Any]):
    reflexion: NotRequired[Annotated[Report, OmitFromInput, TurnChannel(merge_report)]]
    # A `TurnState`, until the next turn begins.
    _reflexion_turn: NotRequired[Annotated[dict[str, Any], PrivateStateAttr, TurnChannel(merge_turn)]]
    # The `id` and `content` of the user's message. Apart from the turn, so that an image is written once.
    _reflexion_request: NotRequired[Annotated[Any, PrivateStateAttr]]
    # Which playbook the thread was given, if several share the traffic. It outlasts the turn.
    _reflexion_assignment: NotRequired[Annotated[Any, PrivateStateAttr]]
    _reflexion_invocation: NotRequired[Annotated[dict[str, Any], PrivateStateAttr, InvocationChannel]]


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
    if "once_results" in stored and (added := new.pop("once_results")[len(stored["once_results"]) :]):
        new["new_once_results"] = added
    return {
        **{key: value for key, value in new.items() if old.get(key) != value},
        "trials": new_trials(stored["trials"], turn["trials"]),
        "drafts": turn["drafts"][len(stored["drafts"]) :],
        "steps": {key: steps for key, steps in turn["steps"].items() if stored["steps"].get(key) != steps},
    }


def updated(turn: TurnState, update: Update) -> TurnState:
    """The turn after the update of one of the loop's nodes."""
    return cast(
        TurnState, {**turn, **update, "trials": with_trials(turn["trials"], update.get("trials", []))}
    )
