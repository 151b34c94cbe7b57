"""Check a task, and bring it into the one form that the state holds."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages

from reflexion_graph.engine.messages.conversation import Body, blocks, media, text_of
from reflexion_graph.engine.text import MAX_CHARACTERS
from reflexion_graph.engine.validation.results import as_json
from reflexion_graph.roles import Content, Turn
from reflexion_graph.state import TaskInput

_ROLES = {"human": "user", "ai": "assistant", "function": "tool"}
# The model's own workings. Its tool calls are kept apart, in the form that all providers share.
_WORKINGS = re.compile("reasoning|thinking|tool_use|tool_call|function_call")


def as_task(task: object) -> TaskInput:
    """Check a task. Its `prompt` and `history` become text, and if they held more, `content` has that."""
    fields = {"prompt": task} if isinstance(task, str) else task
    if not isinstance(fields, Mapping):
        raise ValueError('The input needs a "task": a string, or a dictionary with a "prompt".')
    if unknown := sorted(set(fields) - {*TaskInput.__annotations__, "content"}):
        raise ValueError(f'The task has the unknown key {unknown[0]!r}. Put values of your own under "data".')
    data = fields.get("data") or {}
    if not isinstance(data, Mapping):
        raise ValueError('The task\'s "data" must be a dictionary.')
    whole = fields["content"] if isinstance(fields.get("content"), Mapping) else fields
    body = as_json(_as_body(whole.get("prompt") or "", "The task's prompt"), "The task's prompt")
    history = as_json(_as_history(whole["history"]), "The history") if whole.get("history") else []
    prompt = text_of(body)
    if not prompt.strip() and not media(body):
        raise ValueError("The task is empty: its prompt must be some text.")
    if len(prompt) > MAX_CHARACTERS:
        raise ValueError(f"The task has {len(prompt):,} characters, and the limit is {MAX_CHARACTERS:,}.")
    turns = [Turn(role=each["role"], content=text_of(each["content"])) for each in history]
    checked: Any = {
        "prompt": prompt,
        "history": [turn for turn in turns if turn["role"] != "tool" and turn["content"]],
        "data": as_json(dict(data), "The task's data"),
        "reference": as_json(fields.get("reference"), "The task's reference"),
    }
    if (body, history) != (prompt, checked["history"]):
        checked["content"] = Content(prompt=body, history=history)
    return checked  # type: ignore[no-any-return]


def last_request(messages: Sequence[BaseMessage]) -> dict[str, Any]:
    """The last human message as a task, with what came before it as the history."""
    human = [position for position, message in enumerate(messages) if message.type == "human"]
    if not human:
        raise ValueError("There is no human message to answer.")
    return {"prompt": messages[human[-1]].content, "history": messages[: human[-1]]}


def _as_body(content: object, name: str) -> Body:
    if isinstance(content, str):
        return content
    if not isinstance(content, list) or not all(map(_is_block, content)):
        raise ValueError(f"{name} must be text, or a list of LangChain's content blocks.")
    plain = all(block.keys() <= {"type", "text", "id", "index", "annotations"} for block in blocks(content))
    return text_of(content) if plain and not media(content) else blocks(content)


def _is_block(block: object) -> bool:
    if isinstance(block, dict) and block.get("type") == "text":
        return isinstance(block.get("text"), str)
    return isinstance(block, str) or (isinstance(block, dict) and bool(block))


def _as_history(history: Any) -> list[dict[str, Any]]:
    try:
        messages = convert_to_messages(list(history))
    except (TypeError, ValueError, KeyError, NotImplementedError):
        raise ValueError('The task\'s "history" must be a list of {"role": ..., "content": ...}.') from None
    turns = map(_as_turn, messages)
    return [turn for turn in turns if turn["content"] or "tool_calls" in turn or "tool_call_id" in turn]


def _as_turn(message: BaseMessage) -> dict[str, Any]:
    kind = message.type.removesuffix("MessageChunk").lower()
    role, content = getattr(message, "role", _ROLES.get(kind, kind)), message.content
    if role == "assistant" and isinstance(content, list):
        content = [block for block in blocks(content) if not _WORKINGS.search(block.get("type", ""))]
    extra = {
        key: getattr(message, key) for key in ("tool_calls", "tool_call_id") if getattr(message, key, None)
    }
    return {"role": role, "content": _as_body(content, "A message of the task's history"), **extra}


def media_in(content: Content) -> Iterator[dict[str, Any]]:
    """The task's images and files, in LangChain's standard form."""
    for body in (content["prompt"], *(turn["content"] for turn in content["history"])):
        standard: Any = BaseMessage(list(media(body)), type="human").content_blocks
        yield from standard


def refuse_addresses(content: Content) -> None:
    """Some providers' clients fetch what a block points to, which a server must not do for a stranger."""
    for block in media_in(content):
        inline = block.get("base64") or block.get("file_id") or block["type"] == "text-plain"
        if "url" in block or not inline:
            raise ValueError("A server takes images and files as base64 data, and not by their address.")
