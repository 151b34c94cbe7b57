"""Read and edit an agent's messages."""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from itertools import takewhile
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, RemoveMessage, ToolMessage

from reflexion_graph.engine.defaults.agent import steps_in
from reflexion_graph.engine.messages.conversation import joined, media
from reflexion_graph.engine.records import Step

_MEDIA = ("image", "image_url", "file", "document", "audio", "video")


def id_of(message: BaseMessage) -> str:
    """A deep agent gives no id to a message that came in as a string or a tuple."""
    return message.id or sha256(repr(message.content).encode()).hexdigest()


def latest_request(messages: Sequence[BaseMessage]) -> BaseMessage | None:
    """The user's latest message. Middleware marks what it writes in the user's name, such as a summary."""
    users = (each for each in reversed(messages) if each.type == "human")
    return next((each for each in users if "lc_source" not in each.additional_kwargs), None)


def end_of(messages: Sequence[BaseMessage], message_id: str | None) -> int:
    """The position after a message or, if a summary has replaced it, after the summary."""
    for at in reversed(range(len(messages))):
        if id_of(messages[at]) == message_id:
            return at + 1
    return len(list(takewhile(lambda each: each.type in ("system", "human"), messages)))


def since_last_reply(messages: Sequence[BaseMessage], request_id: str) -> Sequence[BaseMessage]:
    """The model's last reply to this request, and the results of its tool calls."""
    last_reply = next((at for at in reversed(range(len(messages))) if messages[at].type == "ai"), 0)
    return messages[max(last_reply, end_of(messages, request_id)) :]


def with_note(messages: Sequence[Any], after: str | None, note: str) -> list[Any]:
    """The messages with a note in the user's voice. Many chat templates refuse two user turns in a row."""
    at = end_of(messages, after)
    if at and (before := messages[at - 1]).type == "human":
        both = before.model_copy(update={"content": joined(before.content, note)})
        return [*messages[: at - 1], both, *messages[at:]]
    return [*messages[:at], HumanMessage(note), *messages[at:]]


def task_in(messages: Sequence[BaseMessage], request: Mapping[str, Any]) -> dict[str, Any]:
    """The task for an evaluator or a reflector: the request, the images that tools gave, and the history."""
    at = end_of(messages, request["id"])
    history, prompt = messages[:at], request["content"]
    if history and id_of(history[-1]) == request["id"]:  # It may have been edited or redacted since.
        history, prompt = history[:-1], history[-1].content
    results = [block for each in messages[at:] if each.type == "tool" for block in media(each.content)]
    shown = [block for block in results if block.get("type") in _MEDIA]
    return {"prompt": joined(prompt, shown), "history": history}


def steps_by_message(messages: Sequence[BaseMessage]) -> dict[str, list[Step]]:
    """The tool calls with their results, by the id of the message that made them."""
    starts = [at for at, each in enumerate(messages) if each.type == "ai"]
    return {
        str(messages[start].id): steps
        for start, end in zip(starts, [*starts[1:], None], strict=False)
        if (steps := steps_in(messages[start:end]))
    }


def split_answer(
    messages: Sequence[BaseMessage], format_call: str | None
) -> tuple[list[BaseMessage], list[BaseMessage]]:
    """The conversation without the agent's last answer, and the messages of that answer.

    A structured response can be a tool call, and can share its message with real calls, which must stay.
    """
    at = max((at for at, each in enumerate(messages) if each.type == "ai"), default=None)
    if at is None or not isinstance(reply := messages[at], AIMessage):
        return list(messages), []
    if not reply.tool_calls:
        return [*messages[:at], *messages[at + 1 :]], [reply]
    real = {call["id"] for call in reply.tool_calls} - {format_call}
    confirmation = [m for m in messages[at:] if isinstance(m, ToolMessage) and m.tool_call_id == format_call]
    if not confirmation:  # A tool with `return_direct` gave the answer.
        return list(messages), []
    rest = [each for each in messages[at + 1 :] if each is not confirmation[0]]
    kept = [_without_calls(reply, {format_call})] if real else []
    return [*messages[:at], *kept, *rest], [_without_calls(reply, real), confirmation[0]]


def _without_calls(reply: AIMessage, ids: set[str | None]) -> AIMessage:
    def is_one_of_them(block: str | dict[str, Any]) -> bool:
        return isinstance(block, dict) and block.get("call_id", block.get("id", "")) in ids

    content = reply.content
    if isinstance(content, list):  # Some providers repeat the calls there.
        content = [block for block in content if not is_one_of_them(block)]
    calls = [call for call in reply.tool_calls if call["id"] not in ids]
    return reply.model_copy(update={"content": content, "tool_calls": calls})


def changes(old: Sequence[BaseMessage], new: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The update of `messages` that leads from `old` to `new`."""
    unchanged, staying = set(map(id, old)), {each.id for each in new}
    removed = [RemoveMessage(str(each.id)) for each in old if each.id not in staying]
    return [*removed, *(each for each in new if id(each) not in unchanged)]
