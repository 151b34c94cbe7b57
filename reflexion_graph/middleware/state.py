"""The keys that the middleware adds to an agent's state."""

from typing import Annotated, Any, NotRequired, cast

from langchain.agents.middleware.types import AgentState, OmitFromInput, PrivateStateAttr
from langchain_core.messages import BaseMessage
from langgraph.channels import UntrackedValue
from typing_extensions import TypedDict

from reflexion_graph.roles import Step, Trial, Usage
from reflexion_graph.state import State, Status, Update, as_list, merge_trials


class Report(TypedDict):
    """The state key `reflexion`: how the latest turn went."""

    status: Status | None  # `None` while the turn goes on.
    trials: list[Trial]  # Every answer, with its evaluation and the reflection on it.
    reflections: list[str]  # The agent reads these. A person may edit them during a pause.
    usage: Usage  # What the agent, its tools, the evaluator and the reflector have spent.
    reason: NotRequired[str]  # Only if a provider or another middleware ended the turn.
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
    answered: bool  # Whether that reply was an answer, and not a tool call.
    error: str | None  # Why that answer cannot be evaluated, if so.
    format_call: str | None  # The id of the tool call that delivered its structured response, if one did.


class TurnState(State):
    """The loop's state for one turn of the conversation, with what an agent needs besides."""

    id: str
    heard: str | None  # The id of the user's latest message. Another one starts a new turn.
    model_lost: bool  # The turn was resumed in a process that has not met the agent's model yet.
    current: Current
    steps: dict[str, list[Step]]  # The tool calls, by message id. A summary may remove the messages.
    drafts: list[Draft]  # One for each trial that was rejected.


def merge_report(old: Report, new: Report) -> Report:
    """A whole report replaces the old one. A part of one, as a person may write it, edits it."""
    merged: Any = new if new.keys() >= {"status", "trials", "reflections", "usage"} else {**old, **new}
    return cast(Report, {**merged, "reflections": as_list([], merged.get("reflections"))})


class ReflexionState(AgentState[Any]):
    reflexion: NotRequired[Annotated[Report, OmitFromInput, merge_report]]
    _reflexion_turn: NotRequired[Annotated[Any, PrivateStateAttr]]  # A `TurnState`, until it is over.
    # The `id` and `content` of the user's message. Apart from the turn, so that an image is written once.
    _reflexion_request: NotRequired[Annotated[Any, PrivateStateAttr]]
    # Never checkpointed, so it tells a later step of one `invoke` from the first step of the next.
    _reflexion_awake: NotRequired[Annotated[bool, PrivateStateAttr, UntrackedValue]]


def report_of(turn: State) -> Update:
    values: Any = turn
    return {
        key: values[key] for key in Report.__annotations__ if key == "status" or values.get(key) is not None
    }


def updated(turn: TurnState, update: Update) -> TurnState:
    """The turn after the update of one of the loop's nodes."""
    trials = merge_trials(turn["trials"], [update["trials"]]) if "trials" in update else turn["trials"]
    return cast(TurnState, {**turn, **update, "trials": trials})
