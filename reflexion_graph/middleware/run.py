"""How the loop's nodes see an agent, and the little that is kept of it outside its state."""

import threading
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn, cast

from langchain_core.language_models import BaseChatModel

from reflexion_graph.lessons.settings import Lessons
from reflexion_graph.middleware.conversation import id_of, latest_request
from reflexion_graph.middleware.state import TurnState
from reflexion_graph.models.usage import total
from reflexion_graph.node_context import NodeContext
from reflexion_graph.roles import Usage
from reflexion_graph.state import State, as_list

MAX_OPEN_TURNS = 1000


class Spent(NamedTuple):
    """A `Meter.snapshot()`."""

    usage: Usage
    tokens: int
    dollars: float
    model: str | None


@dataclass
class Live:
    """What one turn has that no checkpoint can hold."""

    model: BaseChatModel | None = None  # The agent's. LangChain shows it only to `wrap_model_call`.
    tools: list[Spent] = field(default_factory=list)  # By the tool calls since the last model call.
    tried: tuple[str, BaseChatModel] | None = None  # The latest model step, and its first choice of model.
    fault: Exception | None = None  # To be raised once the evaluation before it is in a checkpoint.


class LiveTurns:
    """By the turn's id. Turns that are never finished are forgotten, the oldest first."""

    def __init__(self) -> None:
        self._turns: OrderedDict[str, Live] = OrderedDict()
        self._lock = threading.Lock()

    def of(self, turn_id: str) -> Live:
        with self._lock:
            live = self._turns.setdefault(turn_id, Live())
            self._turns.move_to_end(turn_id)
            if len(self._turns) > MAX_OPEN_TURNS:
                self._turns.popitem(last=False)
        return live

    def forget(self, turn_id: str) -> None:
        with self._lock:
            self._turns.pop(turn_id, None)


# Not on the middleware, because a server may build the agent anew for each request.
live_turns = LiveTurns()


class ModelNeeded(Exception):
    """A role has called the agent's model before this process has met it."""


class LostModel(BaseChatModel):
    """Stands for the agent's model after a resume in another process. Most evaluators never call it."""

    @property
    def _llm_type(self) -> str:
        return "missing"

    def _generate(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ModelNeeded

    bind_tools = with_structured_output = _generate


@dataclass(frozen=True)
class AgentRun(NodeContext):
    """A `NodeContext` whose roles read the agent's state."""

    agent: Mapping[str, Any]
    lessons: Lessons | None

    async def request(self, role: str, state: State) -> dict[str, Any]:
        own = {key: value for key, value in self.agent.items() if not key.startswith("_reflexion")}
        return await super().request(role, state) | {"state": own}

    def output(self, answer: str) -> Any:
        return self.agent.get("structured_response")

    async def prepare(self, state: State) -> Mapping[str, Any]:
        if state.get("content"):  # Which images a server takes is the agent's affair, and not ours.
            await self.check_models(state)
            state = cast(State, {**state, "content": {}})
        return await super().prepare(state)

    async def brought_up_to_date(self, turn: TurnState) -> TurnState:
        """The turn with a person's edits, the context's settings, and what the latest tool calls spent."""
        # A finished report is not this turn's: a subagent has handed its own up.
        if (report := self.agent.get("reflexion")) and not report.get("status"):
            turn = {**turn, "reflections": as_list([], report["reflections"])}
            if len(report["trials"]) == len(turn["trials"]):
                turn["trials"] = report["trials"]
        if (settings := self.settings(turn["settings"])) != turn["settings"]:
            turn = {**turn, "settings": settings}
            await self.check_models(turn)
        return with_spending(turn, live_turns.of(turn["id"]).tools)


def open_turn(agent: Mapping[str, Any]) -> TurnState | None:
    """The turn that is under way. One that was left unfinished is over when the user writes again."""
    turn: TurnState | None = agent.get("_reflexion_turn")
    if not turn or agent.get("_reflexion_awake"):
        return turn
    request = latest_request(agent["messages"])
    return turn if request is None or id_of(request) == turn["heard"] else None


def with_spending(turn: TurnState, spent: Sequence[Spent]) -> TurnState:
    """The turn and its current trial, charged for some work of the agent's that ran side by side."""
    if not spent:
        return turn
    usage = total(*(each.usage for each in spent))
    usage["seconds"] = max(each.usage["seconds"] for each in spent)
    return {
        **turn,
        "usage": total(turn["usage"], usage),
        "charged_tokens": turn["charged_tokens"] + sum(each.tokens for each in spent),
        "charged_cost": turn["charged_cost"] + sum(each.dollars for each in spent),
        "current": {**turn["current"], "usage": total(turn["current"]["usage"], usage)},
    }


def placeholder_id(turn: TurnState) -> str:
    """Of the empty reply that stands for a model call that was not made. `after_agent` removes it."""
    return f"reflexion-{turn['id']}"
