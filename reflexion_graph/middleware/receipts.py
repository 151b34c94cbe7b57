"""Count each try of a model call or a tool call exactly once.

A try cannot write to the state itself: other middleware may retry it, or drop its result. So it leaves a
receipt in the `Invocation`, and the next step adds those up. A tool's receipts also go on its message, which
is checkpointed, so that they reach a resume in another process.
"""

from collections.abc import Mapping, Sequence
from typing import Any, cast
from uuid import uuid4

from langchain_core.messages import BaseMessage, ToolMessage

from reflexion_graph.middleware.conversation import end_of
from reflexion_graph.middleware.invocation import Invocation, OnceCall, Receipt
from reflexion_graph.middleware.state import OnceResult, TurnState, updated
from reflexion_graph.models.meter import Meter
from reflexion_graph.models.usage import total
from reflexion_graph.spending import charged, side_by_side, spending_of

ON_MESSAGE = "reflexion_receipts"  # In the `response_metadata` of a `ToolMessage`.


def receipt_of(meter: Meter) -> Receipt:
    return cast(Receipt, spending_of(meter))


def leave_receipt(invocation: Invocation, receipt: Receipt) -> dict[str, Receipt]:
    """Hand in a receipt, and return it by its new id."""
    by_id = {uuid4().hex: receipt}
    invocation.receipts.update(by_id)
    return by_id


def receipts_on(messages: Sequence[BaseMessage]) -> dict[str, Receipt]:
    return {
        key: each
        for message in messages
        for key, each in message.response_metadata.get(ON_MESSAGE, {}).items()
    }


def with_receipts(
    turn: TurnState, invocation: Invocation, messages: Sequence[BaseMessage], request_id: str
) -> TurnState:
    """The turn, charged for each receipt that it has not counted yet."""
    results = [each for each in messages[end_of(messages, request_id) :] if isinstance(each, ToolMessage)]
    for receipt_id in turn.get("counted", []):  # The state has them now, so no later step needs them.
        invocation.receipts.pop(receipt_id, None)
    receipts = invocation.receipts | receipts_on(results)

    new = {key: receipt for key, receipt in receipts.items() if key not in turn.get("counted", [])}
    turn = charged_for({**turn, "counted": [key for key in receipts if key not in new]}, new)
    for receipt in new.values():
        turn = updated(turn, receipt.get("ending", {}))
        if call := receipt.get("once"):
            turn["once_results"] = [*turn.get("once_results", []), _result_of(call, results, turn)]
    return turn


def charged_for(turn: TurnState, receipts: Mapping[str, Receipt]) -> TurnState:
    """The turn and its current trial, charged for work of the agent's that ran side by side."""
    if not receipts:
        return turn
    spent = side_by_side(list(receipts.values()))
    current = {**turn["current"], "usage": total(turn["current"]["usage"], spent["usage"])}
    counted = [*turn.get("counted", []), *receipts]
    return updated(turn, {**charged(turn, spent), "current": current, "counted": counted})


def _result_of(call: OnceCall, results: Sequence[ToolMessage], turn: TurnState) -> OnceResult:
    """Read from the state, where other middleware has redacted it."""
    fields: dict[str, Any] = {"content": ""}
    for message in results:
        if message.tool_call_id == call["id"]:
            fields = {"content": message.content, "artifact": message.artifact, "status": message.status}
    return OnceResult(tool=call["tool"], args=call["args"], trial=turn["current"]["number"], message=fields)
