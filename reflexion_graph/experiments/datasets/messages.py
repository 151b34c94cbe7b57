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
    if not message.get("tool_calls"):
        return message
    # OpenAI leaves `content` out where a message only calls tools.
    return {"content": "", **message, "tool_calls": [_with_object(call) for call in message["tool_calls"]]}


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
