"""The agent's tool calls. Their time counts, and so do their own model calls, such as a subagent's."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from typing import Any
from uuid import uuid4

from langchain.agents.middleware import ModelRequest, ToolCallRequest
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.types import Command
from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from reflexion_graph.engine.internals.langgraph import current_checkpoint, running_nodes
from reflexion_graph.engine.loop.spending import ending_for, is_error
from reflexion_graph.engine.models.meter import BudgetSpent, Meter
from reflexion_graph.engine.models.usage import total
from reflexion_graph.engine.runtime.driver import either
from reflexion_graph.middleware.invocation import Invocation, OnceCall, UsageEntry
from reflexion_graph.middleware.outer_middleware import pass_on, raise_if_passing_on
from reflexion_graph.middleware.run import AgentRun
from reflexion_graph.middleware.state import OnceResult, TurnState
from reflexion_graph.middleware.usage_entries import ON_MESSAGE, add_entry, entry_of
from reflexion_graph.state import budget_left

CallTool = Callable[[ToolCallRequest], Awaitable[Any]]

_NOTE = "_reflexion_receipts"


def check_run_once(names: frozenset[str], request: ModelRequest[Any]) -> None:
    """A misspelt name would leave a tool unguarded."""
    if not names:
        return
    offered = {tool.name for tool in request.tools if isinstance(tool, BaseTool)}
    known = offered | set(getattr(running_nodes().get("tools"), "tools_by_name", ()))
    if unknown := names - known:
        raise ValueError(
            f"run_once names {min(unknown)!r}, and the agent has no such tool. "
            f"Its tools are: {', '.join(sorted(known)) or 'none'}."
        )


async def call_tool(run: AgentRun, request: ToolCallRequest, handler: CallTool) -> Any:
    """One try of a tool call."""
    turn, call_id = run.stored_turn, str(request.tool_call["id"])
    if turn is None or turn.get("finished"):
        return await handler(request)
    raise_if_passing_on(run.invocation, call_id)

    once = _once_call(request) if request.tool_call["name"] in run.options.run_once else None
    if once and (earlier := _earlier_result(turn, once)):
        return _message(request, **earlier)

    entries = {} if run.invocation.has_called_model else await _entries_before_resume(run.invocation, call_id)
    try:
        result = await _metered(run, turn, request, handler, once, entries)
    except Exception as error:
        keeps_error = run.config.on_error == "keep" and is_error(error) and bool(turn["trials"])
        if not keeps_error or call_id in run.invocation.passing_on:
            raise
        result = await _after_error(run, turn, request, error, entries)

    # Most tool calls cost only time, which is worth a note on their message only under a time budget.
    if turn["settings"]["time_budget"] or any(map(_matters, entries.values())):
        for message in _messages_in(result):
            if message.tool_call_id == call_id:
                noted = message.response_metadata.get(ON_MESSAGE, {}) | entries
                message.response_metadata = {**message.response_metadata, ON_MESSAGE: noted}
    return result


async def _metered(
    run: AgentRun,
    turn: TurnState,
    request: ToolCallRequest,
    handler: CallTool,
    once: OnceCall | None,
    entries: dict[str, UsageEntry],
) -> Any:
    """Run the tool under the budget that it shares with its siblings, and add its entry to `entries`."""
    trial, prices, shared = (
        turn["current"]["number"],
        turn["settings"]["prices"],
        run.invocation.tool_spending,
    )
    meter = Meter("actor", trial, budget_left(turn), prices, run.runtime.context, shared=shared)

    def hand_in() -> dict[str, UsageEntry]:
        entry = entry_of(meter)
        if once:
            entry["once"] = once
        new = add_entry(run.invocation, entry)
        entries.update(new)
        return new

    try:
        with meter.watching():
            result = await handler(request)
    except BudgetSpent as error:
        result = _message(request, content=str(error), status="error")
    except Exception:  # An error or a pause, after which this step may go on in another process.
        new = hand_in()
        if meter.usage["calls"]:
            await _leave_note({"call": request.tool_call["id"], "receipts": new})
        raise
    hand_in()
    return result


async def _leave_note(note: dict[str, Any]) -> None:
    """Keep a note with this step's checkpoint. What a node writes to the state is lost if it raises."""
    if found := current_checkpoint():
        saver, config = found
        arguments = config, [(_NOTE, note)], str(uuid4())  # No task has this id, so none counts as done.
        await either(lambda: saver.put_writes(*arguments), lambda: saver.aput_writes(*arguments))


async def _notes_left() -> list[dict[str, Any]]:
    """The notes from earlier runs of this step."""
    if not (found := current_checkpoint()):
        return []
    saver, config = found
    stored = await either(lambda: saver.get_tuple(config), lambda: saver.aget_tuple(config))
    writes = stored.pending_writes if stored else None
    return [note for _, channel, note in writes or [] if channel == _NOTE]


async def _entries_before_resume(invocation: Invocation, call_id: str) -> dict[str, UsageEntry]:
    """What this call spent before it raised or paused. A resumed subagent does not make those calls again."""
    entries: dict[str, UsageEntry] = {}
    for note in await _notes_left():
        if note["call"] == call_id:
            entries |= note["receipts"]
    for key, entry in entries.items():
        if key not in invocation.entries:
            invocation.entries[key] = entry
            invocation.tool_spending.add(entry["charged"], entry["charged_cost"])
    return entries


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


def _once_call(request: ToolCallRequest) -> OnceCall:
    """The call, with its arguments as the tool gets them, so that "20" and 20 are the same amount."""
    call, schema = request.tool_call, request.tool.tool_call_schema if request.tool else None
    args: Any = call["args"]
    if isinstance(schema, type) and issubclass(schema, BaseModel) and schema.model_fields:
        with suppress(ValidationError):
            args = schema.model_validate(args)
    return OnceCall(id=str(call["id"]), tool=call["name"], args=to_jsonable_python(args, fallback=repr))


def _earlier_result(turn: TurnState, call: OnceCall) -> dict[str, Any] | None:
    results: list[OnceResult] = turn.get("once_results", [])
    for result in results:
        is_same = (result["tool"], result["args"]) == (call["tool"], call["args"])
        if is_same and result["trial"] < turn["current"]["number"]:
            return result["message"]
    return None


def _matters(entry: UsageEntry) -> bool:
    return entry["usage"]["calls"] > 0 or "once" in entry or "ending" in entry


def _message(request: ToolCallRequest, **fields: Any) -> ToolMessage:
    return ToolMessage(tool_call_id=request.tool_call["id"], name=request.tool_call["name"], **fields)


def _messages_in(result: Any) -> Iterator[ToolMessage]:
    """A tool gives a message, a command whose update has one, or a list of those."""
    if isinstance(result, ToolMessage):
        yield result
    elif isinstance(result, Command) and isinstance(result.update, dict):
        yield from _messages_in(result.update.get("messages"))
    elif isinstance(result, list):
        for each in result:
            yield from _messages_in(each)
