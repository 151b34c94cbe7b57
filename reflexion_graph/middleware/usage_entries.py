"""Count each try of a model call or a tool call exactly once.

A try cannot write to the state itself: other middleware may retry it, or drop its result. So it leaves a
entry in the `Invocation`, and the next step adds those up. A tool's entries also go on its message, which
is checkpointed, so that they reach a resume in another process.
"""

from collections.abc import Mapping, Sequence
from typing import Any, cast
from uuid import uuid4

from langchain_core.messages import BaseMessage, ToolMessage

from reflexion_graph.engine.loop.spending import charged, side_by_side, spending_of
from reflexion_graph.engine.models.meter import Meter
from reflexion_graph.engine.models.usage import total
from reflexion_graph.engine.records import OnceResult
from reflexion_graph.middleware.conversation import end_of
from reflexion_graph.middleware.invocation import Invocation, UsageEntry
from reflexion_graph.middleware.state import TurnState, updated

ON_MESSAGE = "reflexion_receipts"  # In the `response_metadata` of a `ToolMessage`.


def entry_of(meter: Meter) -> UsageEntry:
    return cast(UsageEntry, spending_of(meter))


def add_entry(invocation: Invocation, entry: UsageEntry) -> dict[str, UsageEntry]:
    """Hand in an entry, and return it by its new id."""
    by_id = {uuid4().hex: entry}
    invocation.entries.update(by_id)
    return by_id


def entries_on(messages: Sequence[BaseMessage]) -> dict[str, UsageEntry]:
    return {
        key: each
        for message in messages
        for key, each in message.response_metadata.get(ON_MESSAGE, {}).items()
    }


def with_usage_entries(
    turn: TurnState, invocation: Invocation, messages: Sequence[BaseMessage], request_id: str
) -> TurnState:
    """The turn, charged for each entry that it has not counted yet."""
    results = [each for each in messages[end_of(messages, request_id) :] if isinstance(each, ToolMessage)]
    for entry_id in turn.get("counted", []):  # The state has them now, so no later step needs them.
        invocation.entries.pop(entry_id, None)
    entries = entries_on(results) | invocation.entries

    new = {key: entry for key, entry in entries.items() if key not in turn.get("counted", [])}
    turn = charged_for({**turn, "counted": [key for key in entries if key not in new]}, new)
    for entry in new.values():
        turn = updated(turn, entry.get("ending", {}))
    if calls := [_result_of(entry["once"], results, turn) for entry in new.values() if "once" in entry]:
        turn["once_results"] = [*turn.get("once_results", []), *calls]
    return turn


def charged_for(turn: TurnState, entries: Mapping[str, UsageEntry]) -> TurnState:
    """The turn and its current trial, charged for work of the agent's that ran side by side."""
    if not entries:
        return turn
    spent = side_by_side(list(entries.values()))
    current = {**turn["current"], "usage": total(turn["current"]["usage"], spent["usage"])}
    counted = [*turn.get("counted", []), *entries]
    return updated(turn, {**charged(turn, spent), "current": current, "counted": counted})


def _result_of(call: Mapping[str, Any], results: Sequence[ToolMessage], turn: TurnState) -> OnceResult:
    """Read from the state, where other middleware has redacted it. A subagent's result is not there."""
    fields: dict[str, Any] = call.get("message", {"content": ""})
    for message in results:
        if message.tool_call_id == call["id"]:
            fields = {"content": message.content, "artifact": message.artifact, "status": message.status}
    return cast(OnceResult, {**call, "trial": turn["current"]["number"], "message": fields})
