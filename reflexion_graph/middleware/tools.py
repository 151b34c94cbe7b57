"""The agent's tool calls. Their time counts, and so do their own model calls, such as a subagent's."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from langchain.agents.middleware import ModelRequest, ToolCallRequest
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool

from reflexion_graph.engine.internals.langgraph import running_nodes
from reflexion_graph.engine.internals.tool_runs import Proceed, ToolRun, intercepting
from reflexion_graph.engine.loop.spending import ending_for, is_error
from reflexion_graph.engine.models.meter import BudgetSpent, Meter
from reflexion_graph.engine.models.usage import total
from reflexion_graph.engine.records import OnceResult
from reflexion_graph.engine.tools.once import CallHistory, OnceGuard
from reflexion_graph.engine.tools.repeatable import check_names
from reflexion_graph.engine.tools.results import REALLY_RAN, add_metadata, as_it_ran
from reflexion_graph.engine.tools.step_notes import StepNotes
from reflexion_graph.middleware.invocation import UsageEntry
from reflexion_graph.middleware.outer_middleware import pass_on, raise_if_passing_on
from reflexion_graph.middleware.run import AgentRun
from reflexion_graph.middleware.state import TurnState
from reflexion_graph.middleware.usage_entries import ON_MESSAGE, add_entry, entry_of
from reflexion_graph.state import budget_left

CallTool = Callable[[ToolCallRequest], Awaitable[Any]]

_NOTE = "_reflexion_receipts"


def check_run_once(names: frozenset[str] | None, request: ModelRequest[Any]) -> None:
    if names:
        offered = {tool.name for tool in request.tools if isinstance(tool, BaseTool)}
        check_names(names, offered | set(getattr(running_nodes().get("tools"), "tools_by_name", ())))


async def call_tool(run: AgentRun, request: ToolCallRequest, handler: CallTool) -> Any:
    """One try of a tool call."""
    turn, call_id = run.stored_turn, str(request.tool_call["id"])
    if turn is None or turn.get("finished"):
        return await handler(request)
    raise_if_passing_on(run.invocation, call_id)

    async with StepNotes(_NOTE) as notes:
        this = _Try(run, turn, request, notes)
        if not run.invocation.has_called_model:
            await this.take_over_from_before_resume()
        try:
            result = await this.metered(handler)
        except Exception as error:
            keeps_error = run.config.on_error == "keep" and is_error(error) and bool(turn["trials"])
            if not keeps_error or call_id in run.invocation.passing_on:
                raise
            result = await _after_error(run, turn, request, error, this.entries)
    this.note_on(result)
    return result


@dataclass
class _Try:
    """What one try of a tool call does and spends, with all that a subagent does in it."""

    run: AgentRun
    turn: TurnState
    request: ToolCallRequest
    notes: StepNotes
    entries: dict[str, UsageEntry] = field(default_factory=dict)
    ran: dict[str, Any] | None = None  # The call's `name` and `args`, after the middleware inside ours.

    @property
    def id(self) -> str:
        return str(self.request.tool_call["id"])

    async def take_over_from_before_resume(self) -> None:
        """What this call did before it raised or paused. A resumed subagent does not do that again."""
        invocation = self.run.invocation
        for note in await self.notes.left():
            if note["call"] == self.id:
                self.entries |= note["receipts"]
        for key, entry in self.entries.items():
            if key not in invocation.entries:
                invocation.entries[key] = entry
                invocation.tool_spending.add(entry["charged"], entry.get("charged_cost", 0))

    async def metered(self, handler: CallTool) -> Any:
        """Run the tool under `run_once`, and under the budget that it shares with its siblings."""
        run, turn = self.run, self.turn
        trial, prices = turn["current"]["number"], turn["settings"]["prices"]
        shared = run.invocation.tool_spending
        meter = Meter("actor", trial, budget_left(turn), prices, run.runtime.context, shared=shared)
        history, notice = CallHistory(run.once_results(turn)), run.config.prompts["earlier_result"]
        guard = OnceGuard(run.config.run_once, history, trial, notice, self._keep)
        try:
            with meter.watching(), intercepting(self._see, guard):
                result = await handler(self.request)
        except BudgetSpent as error:
            result = _message(self.request, content=str(error), status="error")
        except Exception:  # An error or a pause, after which this step may go on in another process.
            self._hand_in(entry_of(meter), leave_note=meter.usage["calls"] > 0)
            raise
        self._hand_in(entry_of(meter), leave_note=False)
        return result

    def note_on(self, result: Any) -> None:
        """Put on the call's message what a later step needs to know, even in another process."""
        # Most tool calls cost only time, which is worth a note only under a time budget.
        if self.turn["settings"]["time_budget"] or any(map(_matters, self.entries.values())):
            shown = {key: _without_result(entry) for key, entry in self.entries.items()}
            add_metadata(result, self.id, ON_MESSAGE, shown)
        replies = (each for each in reversed(self.run.agent["messages"]) if each.type == "ai")
        calls = getattr(next(replies, None), "tool_calls", [])
        asked = [{"name": call["name"], "args": call["args"]} for call in calls if call["id"] == self.id]
        if self.ran and self.ran not in asked:
            add_metadata(result, self.id, REALLY_RAN, self.ran)

    async def _see(self, call: ToolRun, proceed: Proceed) -> Any:
        if call.id == self.id and self.ran is None:
            self.ran = as_it_ran(call)
        return await proceed()

    def _keep(self, result: OnceResult) -> None:
        entry = UsageEntry(usage=total(), charged=0, charged_cost=0, once=dict(result))
        is_own = result["id"] == self.id  # Its result is read from its message, once that is redacted.
        self._hand_in(_without_result(entry) if is_own else entry, leave_note=not is_own)

    def _hand_in(self, entry: UsageEntry, *, leave_note: bool) -> None:
        new = add_entry(self.run.invocation, entry)
        self.entries.update(new)
        if leave_note:
            self.notes.leave({"call": self.id, "receipts": new})


async def _after_error(
    run: AgentRun, turn: TurnState, request: ToolCallRequest, error: Exception, entries: dict[str, UsageEntry]
) -> Any:
    """Under `on_error="keep"`: end the turn, unless middleware around ours can deal with the error."""
    call = request.tool_call
    try:
        output = await pass_on(error, run.invocation, str(call["id"]), "tools", [call])
    except Exception as unhandled:
        if not is_error(unhandled):
            raise
        ending = ending_for(unhandled, f"tool {call['name']}", turn["current"]["number"])
        entries |= add_entry(run.invocation, UsageEntry(usage=total(), charged=0, ending=ending))
        return _message(request, content=ending["reason"], status="error")
    # The tools node gives `{"messages": [...]}`, or a list of those and of commands.
    parts = output if isinstance(output, list) else [output]
    results = [part["messages"][0] if isinstance(part, dict) else part for part in parts]
    return results[0] if len(results) == 1 else results


def _without_result(entry: UsageEntry) -> UsageEntry:
    """Clients see a message's metadata, and no middleware redacts it."""
    if "once" not in entry:
        return entry
    return {**entry, "once": {key: value for key, value in entry["once"].items() if key != "message"}}


def _matters(entry: UsageEntry) -> bool:
    return entry["usage"]["calls"] > 0 or "once" in entry or "ending" in entry


def _message(request: ToolCallRequest, **fields: Any) -> ToolMessage:
    return ToolMessage(tool_call_id=request.tool_call["id"], name=request.tool_call["name"], **fields)
