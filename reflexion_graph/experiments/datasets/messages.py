"""Read a conversation as OpenAI, LangChain or LangSmith write it."""

import json
from contextlib import suppress
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages

from reflexion_graph.engine.tables.cells import structured


def messages_in(value: Any) -> list[BaseMessage] | None:
    """One message for each of the value's, in their order. `None` if the value is not messages."""
    value = structured(value)
    listed = value if isinstance(value, list) else [value]
    if not all(isinstance(each, BaseMessage | dict | list | tuple) for each in listed):
        return None
    try:
        return convert_to_messages([_plain(each) if isinstance(each, dict) else each for each in listed])
    except (ValueError, TypeError, KeyError, AttributeError, NotImplementedError):
        return None


def _plain(message: dict[str, Any]) -> dict[str, Any]:
    """A message in the form that `convert_to_messages` takes."""
    if isinstance(message.get("data"), dict):  # As `messages_to_dict` writes it.
        message = {**message["data"], "type": message.get("type")}
    match message:  # OpenAI's Responses API, and its older way to call one function.
        case {"type": "function_call", "call_id": id}:
            message = {"role": "assistant", "tool_calls": [{"id": id, "function": message}]}
        case {"type": "function_call_output", "call_id": id, "output": output}:
            message = {"role": "tool", "tool_call_id": id, "content": output}
        case {"type": "reasoning"}:
            message = {"role": "assistant", "content": ""}
        case {"function_call": {"name": name} as function}:
            message = {**message, "tool_calls": [{"id": name, "function": function}]}
        case {"role": "function", "name": name}:
            message = {**message, "role": "tool", "tool_call_id": name}
    plain = dict(message)
    if isinstance(role := message.get("role"), str):
        plain["role"] = role.strip().lower()
    if isinstance(content := message.get("content"), list):
        plain["content"] = [_as_block(each) for each in content]
    if calls := message.get("tool_calls"):  # OpenAI leaves `content` out where a message only calls tools.
        plain = {"content": "", **plain, "tool_calls": [_with_object(call) for call in calls]}
    return plain


def _as_block(block: Any) -> Any:
    match block:
        case {"type": "input_text" | "output_text", "text": text}:
            return {"type": "text", "text": text}
    return block


def _with_object(call: dict[str, Any]) -> dict[str, Any]:
    """A model may write arguments that are not a JSON object. They are kept, since that is a mistake."""
    if "function" not in call:
        return call
    written = arguments = call["function"].get("arguments") or {}
    if isinstance(written, str):
        with suppress(ValueError, RecursionError):
            arguments = json.loads(written, strict=False)
    args = arguments if isinstance(arguments, dict) else {"invalid_arguments": written}
    return {"name": call["function"]["name"], "args": args, "id": call.get("id")}
