"""A tool's result: its messages, the call that really ran, and a form of it that a checkpoint can hold."""

from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import ToolException
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Command
from pydantic_core import to_jsonable_python

from reflexion_graph.engine.internals.tool_runs import Proceed, ToolRun
from reflexion_graph.engine.text import storable, without_secrets

REALLY_RAN = "reflexion_call"  # In a `ToolMessage`'s `response_metadata`: the `name` and `args` that ran.
FOR_A_MODEL = "reflexion_for_a_model"  # In the metadata of a call without an id: the tool that a model calls.


def messages_in(result: Any) -> Iterator[ToolMessage]:
    """A tool gives a message, a command whose update has one, or a list of those."""
    if isinstance(result, ToolMessage):
        yield result
    elif isinstance(result, Command) and isinstance(result.update, dict):
        yield from messages_in(result.update.get("messages"))
    elif isinstance(result, list):
        for each in result:
            yield from messages_in(each)


def add_metadata(result: Any, call_id: str | None, key: str, values: Mapping[str, Any]) -> None:
    """Add to a dictionary in the `response_metadata` of this call's message."""
    for message in messages_in(result):
        if message.tool_call_id == call_id:
            both = {**message.response_metadata.get(key, {}), **values}
            message.response_metadata = {**message.response_metadata, key: both}


def as_it_ran(call: ToolRun) -> dict[str, Any]:
    return {"name": call.tool.name, "args": to_jsonable_python(call.args, fallback=str)}


async def note_what_ran(call: ToolRun, proceed: Proceed) -> Any:
    """An interceptor. When a person edits a call, LangChain leaves the model's own in the conversation."""
    result = await proceed()
    add_metadata(result, call.id, REALLY_RAN, as_it_ran(call))
    return result


def observation_in(message: ToolMessage) -> str:
    """What the tool gave. The notice on a repeated result is for the model, and not for an evaluator."""
    notice = message.response_metadata.get(REALLY_RAN, {}).get("notice")
    return message.text.replace(f"{notice}\n", "", 1) if notice else message.text


def stored_result(call: ToolRun, result: Any) -> dict[str, Any]:
    """The `content` and `status` for a model, and as `value` what code gets: an artifact, or the result."""
    message = next((each for each in messages_in(result) if each.tool_call_id == call.id), None)
    fields = {"content": message.content, "status": message.status} if message else {"content": ""}
    value = result.artifact if isinstance(result, ToolMessage) else result
    if call.id is None:
        fields["content"] = storable(str(result))
    try:
        kind, data = JsonPlusSerializer().dumps_typed(value)
    except TypeError:  # Such as an open connection.
        return fields
    return {**fields, "value": [kind, b64encode(data).decode()]}


def stored_error(error: Exception) -> dict[str, Any]:
    return {"content": storable(without_secrets(f"{type(error).__name__}: {error}")), "status": "error"}


def repeated_result(call: ToolRun, stored: Mapping[str, Any], notice: str) -> Any:
    """What a call gets in place of running. Whatever a model reads begins with the notice."""
    content, value = stored["content"], stored.get("artifact")
    if "value" in stored:
        value = JsonPlusSerializer().loads_typed((stored["value"][0], b64decode(stored["value"][1])))
    status = stored.get("status", "success")
    is_the_answer = call.tool.return_direct and call.id is not None and status != "error"
    if not is_the_answer:
        first = {"type": "text", "text": f"{notice}\n"}
        content = f"{notice}\n{content}" if isinstance(content, str) else [first, *content]

    if call.id is None:
        if call.metadata.get(FOR_A_MODEL) == call.tool.name and status != "error":
            return content
        if "value" not in stored:
            raise ToolException(content)
        return value
    message = ToolMessage(content, tool_call_id=call.id, name=call.tool.name, status=status)
    add_metadata(message, call.id, REALLY_RAN, {**as_it_ran(call), "notice": notice})
    if not isinstance(value, Command):
        message.artifact = value
        return message
    if value.graph == Command.PARENT or not isinstance(value.update, dict):
        return value
    return replace(value, update={**value.update, "messages": [message]})
