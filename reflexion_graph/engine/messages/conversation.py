"""A task's conversation, in the one form that every provider takes."""

import json
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, TypeAlias

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from reflexion_graph.engine.messages.inputs import RoleInput
from reflexion_graph.prompts import render

Body: TypeAlias = str | list[Any]  # A message's content: text, or LangChain's content blocks.

_KINDS = {"system": SystemMessage, "assistant": AIMessage, "user": HumanMessage}
_ROLES = {"system": "system", "developer": "system", "assistant": "assistant", "ai": "assistant"}


def blocks(body: Body) -> list[dict[str, Any]]:
    parts = [body] if isinstance(body, str) else body
    return [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts if part]


def media(body: Body) -> list[dict[str, Any]]:
    """The blocks that are not text: images, files and the like."""
    return [block for block in blocks(body) if block.get("type") != "text"]


def text_of(body: Body) -> str:
    return "\n\n".join(block["text"] for block in blocks(body) if block.get("type") == "text")


def joined(*bodies: Body) -> Body:
    """The bodies as one. It stays plain text if they all are."""
    given = [body for body in bodies if body]
    texts = [body for body in given if isinstance(body, str)]
    if len(texts) == len(given):
        return "\n\n".join(texts)
    return [block for body in given for block in blocks(body)]


def system_prompt(messages: Sequence[BaseMessage]) -> str:
    return "\n\n".join(each.text for each in messages if each.type == "system")


def whole_history(request: RoleInput) -> list[Any]:
    """The messages before the task, with their images and tool calls."""
    return request.task["content"]["history"] if "content" in request.task else request.task["history"]


def turns(request: RoleInput) -> list[tuple[str, Body]]:
    """The conversation before the task. Tool calls become text, since the model may not have those tools."""
    said = []
    for turn in whole_history(request):
        calls = [
            render(
                request,
                "tool_call",
                name=call["name"],
                arguments=json.dumps(call["args"], ensure_ascii=False),
            )
            for call in turn.get("tool_calls", [])
        ]
        label = render(request, "tool_result") if turn["role"] == "tool" else ""
        said.append((_ROLES.get(turn["role"], "user"), joined(label, turn["content"], *calls)))
    return said


def alternating(request: RoleInput, said: list[tuple[str, Body]]) -> list[BaseMessage]:
    """One system message, then the user and the assistant in turn, as many chat templates demand."""
    system = [(role, body) for role, body in said if role == "system" and body]
    spoken = [(role, body) for role, body in said if role != "system" and body]
    if not spoken or spoken[0][0] != "user":
        spoken.insert(0, ("user", render(request, "conversation_start")))
    return [
        _KINDS[role](joined(*(body for _, body in group)))
        for role, group in groupby([*system, *spoken], key=itemgetter(0))
    ]


def closing_message(text: str | None, status: str) -> AIMessage:
    """The reply that ends a turn, and says how. It is never empty, since some providers refuse that."""
    return AIMessage(text or f"No answer was reached ({status}).", response_metadata={"status": status})
