"""What the steps of one `invoke` share and no checkpoint can hold, such as the agent's model.

A resume starts with a new `Invocation`, so nothing here is needed to go on with a turn.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NotRequired, Self
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langgraph.channels import UntrackedValue

from reflexion_graph.engine.loop.spending import Spending
from reflexion_graph.engine.models.meter import SharedSpending


class UsageEntry(Spending):
    """What one try of a model call or a tool call spent. The next step adds it to the turn."""

    ending: NotRequired[dict[str, Any]]  # If an error in the tool has ended the turn.
    # A call that `run_once` covers: an `OnceResult`, which lacks what its `ToolMessage` in the state tells.
    once: NotRequired[dict[str, Any]]


@dataclass
class Invocation:
    id: str = field(default_factory=lambda: str(uuid4()))
    model: BaseChatModel | None = None  # The agent's. LangChain shows it only to `wrap_model_call`.
    instructions: str = ""  # The agent's system prompt, likewise.
    first_choice: tuple[str, BaseChatModel] | None = None  # The latest model step, and its first model.
    needs_reply_after_tools: bool = False  # The provider has refused a user's message after a tool's.
    has_called_model: bool = False  # Until then, the user may have written again since the last step.
    has_reported: bool = False  # That another middleware ended the turn before it began.
    entries: dict[str, UsageEntry] = field(default_factory=dict)  # By id. They outlast a try that raises.
    tool_spending: SharedSpending = field(default_factory=SharedSpending)  # Since the last model call.
    error: Exception | None = None  # To be raised once the evaluation before it is in a checkpoint.
    is_probing: bool = False  # The model node is running only to show us the model.
    # While a node runs a second time, by "model" or a tool call's id: the error, until we have raised it.
    passing_on: dict[str, list[Exception]] = field(default_factory=dict)
    # The model step that ran a second time, and what came of our last try there: its result, or its error.
    second_run: tuple[str, Any] | None = None


class Hidden(dict[str, Any]):
    """Carries the `Invocation`, and is an empty dictionary to whatever streams or stores the state."""

    def __init__(self) -> None:
        self.invocation = Invocation()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, ()


class InvocationChannel(UntrackedValue[Hidden]):
    """Holds a new `Invocation` from the start of each `invoke`, for all of its steps and parallel tools."""

    def from_checkpoint(self, checkpoint: Any) -> Self:
        channel = super().from_checkpoint(checkpoint)
        channel.value = Hidden()
        return channel

    def update(self, values: Sequence[Any]) -> bool:
        return False  # A subagent may be handed its parent's whole state.
