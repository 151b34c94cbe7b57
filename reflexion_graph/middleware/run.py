"""How the loop's nodes see an agent."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast
from uuid import uuid4

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableLambda

from reflexion_graph.engine.defaults.agent import steps_in
from reflexion_graph.engine.loop.node_context import NodeContext, NodeWork
from reflexion_graph.engine.loop.report import report_changes
from reflexion_graph.engine.models.choice import Model
from reflexion_graph.engine.records import OnceResult
from reflexion_graph.engine.runtime.driver import run_sync
from reflexion_graph.engine.tools.once import results_in
from reflexion_graph.engine.validation.adapters import invoked
from reflexion_graph.graph import Reflexion
from reflexion_graph.middleware.conversation import end_of, id_of, latest_request
from reflexion_graph.middleware.invocation import Invocation
from reflexion_graph.middleware.state import TurnState, turn_changes
from reflexion_graph.middleware.usage_entries import with_usage_entries
from reflexion_graph.state import Pending, State, Update, as_list

OWN_ARGUMENTS = ("on_failure", "share_instructions")


@dataclass(frozen=True, eq=False)
class Options:
    """The loop, and the arguments that only the middleware has."""

    loop: Reflexion
    on_failure: str | None
    share_instructions: bool

    def __post_init__(self) -> None:
        if self.on_failure is not None and not isinstance(self.on_failure, str):
            raise TypeError(f"on_failure must be the text of a reply, not {self.on_failure!r:.100}.")


@dataclass(frozen=True)
class AgentRun(NodeContext):
    """A `NodeContext` for one step of an agent, whose state is `agent`."""

    agent: Mapping[str, Any]
    options: Options
    invocation: Invocation

    def with_model(self, model: Model | None) -> "AgentRun":
        """The roles get the agent's model, unless `with_arguments` has put another in its place."""
        models = replace(self.config.models, model=self.options.loop.config.models.model or model)
        return replace(self, config=replace(self.config, models=models))

    async def request(self, role: str, state: State) -> dict[str, Any]:
        fields = await super().request(role, state)
        if role == "evaluator":
            fields["instructions"] = self.invocation.instructions
        if role != "actor" and self.options.share_instructions:
            fields["shared_instructions"] = self.invocation.instructions
        return fields

    def own_values(self, state: State) -> dict[str, Any]:
        return {key: value for key, value in self.agent.items() if not key.startswith("_reflexion")}

    def whole_task(self, state: State) -> Mapping[str, Any]:
        asked = [each.text for each in self.agent["messages"] if each.type == "human"]
        return {**state["task"], "history": [{"role": "user", "content": text} for text in asked[:-1]]}

    def output(self, attempt: Pending) -> Any:
        return self.agent.get("structured_response")

    async def prepare(self, state: State) -> Mapping[str, Any]:
        if state.get("content"):  # Which images a server takes is the agent's affair, and not ours.
            await self.check_models(state)
            state = cast(State, {**state, "content": {}})
        return await super().prepare(state)

    async def as_own_run(self, node: NodeWork, turn: TurnState, name: str) -> Update:
        """Run one of the loop's nodes inside this step, with a run of its own in the trace."""

        async def work(given: TurnState) -> Update:
            return await node(given, self)

        step = RunnableLambda(lambda given: run_sync(work(given)), work, name=name)
        return cast(Update, await invoked(step, turn))

    @property
    def step_id(self) -> str:
        """It is the same in each try of this step, and after a resume."""
        return self.runtime.execution_info.task_id if self.runtime.execution_info else uuid4().hex

    @property
    def stored_turn(self) -> TurnState | None:
        return self.agent.get("_reflexion_turn") or None

    @property
    def request_id(self) -> str:
        """The id of the user's message that the stored turn answers."""
        return cast(str, self.agent["_reflexion_request"]["id"])

    def current_turn(self) -> TurnState | None:
        """The stored turn, unless the user has written again or edited the question since its last step."""
        turn = self.stored_turn
        if turn is None or self.invocation.has_called_model:
            return turn
        request = latest_request(self.agent["messages"])
        if (request and id_of(request) != turn["heard"]) or self.edited_request():
            return None
        return turn

    def edited_request(self) -> BaseMessage | None:
        """The user's message, if it is no longer what the stored turn took it to be."""
        if not (asked := self.agent.get("_reflexion_request")):
            return None
        message = next((each for each in reversed(self.agent["messages"]) if each.id == asked["id"]), None)
        return message if message and message.content != asked["content"] else None

    async def refreshed(self, turn: TurnState) -> TurnState:
        """The turn with a person's edits, the context's settings, and what the latest tool calls spent."""
        # A finished report is not this turn's: a subagent has handed its own up.
        if (report := self.agent.get("reflexion")) and not report.get("status"):
            turn = {**turn, "reflections": as_list([], report["reflections"])}
            if len(report["trials"]) == len(turn["trials"]):
                turn["trials"] = report["trials"]
        if (settings := self.settings(turn["settings"])) != turn["settings"]:
            turn = {**turn, "settings": settings}
            await self.check_models(turn)
        turn = {**turn, "once_results": self.once_results(turn)}
        return with_usage_entries(turn, self.invocation, self.agent["messages"], self.request_id)

    def once_results(self, turn: TurnState) -> list[OnceResult]:
        """If an earlier version started the turn, they are read from the calls that worked."""
        if "once_results" in turn:
            return turn["once_results"]
        messages = self.agent["messages"][end_of(self.agent["messages"], self.request_id) :]
        worked = [each for each in messages if getattr(each, "status", None) != "error"]
        steps = [step for step in steps_in(worked) if step["observation"]]
        return results_in(steps, trial=max(len(turn["trials"]), 1))

    def storing(self, turn: TurnState) -> Update:
        """The update that stores the turn and its report."""
        update: Update = {
            "_reflexion_turn": turn_changes(self.stored_turn, turn),
            "reflexion": report_changes(self.agent.get("reflexion"), turn),
        }
        if (assignment := turn.get("playbook_assignment")) != self.agent.get("_reflexion_assignment"):
            update["_reflexion_assignment"] = assignment
        return update
