"""Translate between LangChain's messages and OpenAI's chat format, which both runtimes speak."""

import json
import uuid
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessageChunk, BaseMessage, convert_to_openai_messages
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGenerationChunk

from reflexion_graph.engine.text import storable

# Another provider's reply in the history may hold these. Its calls are also in `tool_calls`.
_NOT_FOR_READING = ("reasoning", "thinking", "redacted_thinking", "tool_use", "tool_call", "function_call")


def text_messages(messages: Sequence[BaseMessage]) -> list[dict[str, Any]]:
    """The messages with text as their content. An image or a file is an error."""
    plain = []
    for message in messages:
        blocks = [message.content] if isinstance(message.content, str) else message.content
        texts = []
        for block in blocks:
            if isinstance(block, str) or block.get("type") == "text":
                texts.append(block if isinstance(block, str) else block["text"])
            elif block.get("type") not in _NOT_FOR_READING:
                raise ValueError(
                    f"The embedded model reads only text, and a message holds a block of type "
                    f"{block.get('type')!r}. Choose a model that can read it."
                )
        plain.append(message.model_copy(update={"content": storable("\n".join(texts))}))
    return list(convert_to_openai_messages(plain))


def _with_schema(request: dict[str, Any], response_format: dict[str, Any]) -> dict[str, Any]:
    """Hold the reply to a JSON schema, and show the model the schema, which a runtime only enforces."""
    schema = response_format.get("json_schema", {}).get("schema") or {"type": "object"}
    *earlier, last = request["messages"]
    shown = json.dumps(schema, ensure_ascii=False)
    if shown not in last["content"]:
        content = f"{last['content']}\n\nReply with JSON that fits this schema: {shown}"
        last = last | {"content": content.lstrip()}
    return _held_to(request | {"messages": [*earlier, last]}, schema)


def _held_to(request: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    wanted = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
    held = request | {"response_format": wanted}
    if "tools" in request:
        held["tool_choice"] = "none"
    return held


class Exchange:
    """One request as it is sent, and the reader of its reply's chunks.

    Told that a tool call is required, llama.cpp still lets a model write text until its tokens run out.
    So such a reply is held to the JSON of a call, and turned into that call when it ends.
    """

    def __init__(self, request: dict[str, Any], model: str) -> None:
        self._model, self._text = model, ""
        self._must_call = request.get("tool_choice") == "required"
        if self._must_call:
            request = _held_to(request, {"anyOf": [_call_schema(t["function"]) for t in request["tools"]]})
        elif wanted := request.get("response_format"):
            request = _with_schema(request, wanted)
        self.request = request

    def read(self, chunk: dict[str, Any]) -> ChatGenerationChunk:
        if self._must_call and chunk.get("choices"):
            choice = chunk["choices"][0]
            self._text += choice["delta"].get("content") or ""
            choice |= self._last_choice() if choice.get("finish_reason") else {"delta": {}}
        return _read_chunk(chunk, self._model)

    def _last_choice(self) -> dict[str, Any]:
        """The text that was held back, as a tool call, or as text if it was cut off."""
        try:
            call = json.loads(self._text)
        except json.JSONDecodeError:
            return {"delta": {"content": self._text}}
        function = {"name": call["name"], "arguments": json.dumps(call["arguments"])}
        calls = [{"index": 0, "id": uuid.uuid4().hex, "function": function}]
        return {"delta": {"tool_calls": calls}, "finish_reason": "tool_calls"}


def _call_schema(function: dict[str, Any]) -> dict[str, Any]:
    fields = {
        "name": {"const": function["name"]},
        "arguments": function.get("parameters", {"type": "object"}),
    }
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def _read_chunk(chunk: dict[str, Any], model: str) -> ChatGenerationChunk:
    choice = chunk["choices"][0] if chunk.get("choices") else {}
    delta = choice.get("delta", {})
    calls = [
        tool_call_chunk(
            name=call["function"].get("name"),
            args=call["function"].get("arguments"),
            id=call.get("id"),
            index=call["index"],
        )
        for call in delta.get("tool_calls") or []
    ]
    message = AIMessageChunk(content=delta.get("content") or "", tool_call_chunks=calls)
    if reason := choice.get("finish_reason"):
        message.response_metadata = {"finish_reason": reason, "model_name": model}
    if usage := chunk.get("usage"):
        read, written = usage["prompt_tokens"], usage["completion_tokens"]
        cached = usage.get("prompt_tokens_details", {}).get("cached_tokens", 0)
        message.usage_metadata = {
            "input_tokens": read,
            "output_tokens": written,
            "total_tokens": read + written,
            "input_token_details": {"cache_read": cached},
        }
    return ChatGenerationChunk(message=message)
