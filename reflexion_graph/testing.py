"""A scripted chat model, for testing code that uses this package."""

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self, TypeAlias
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.ai import UsageMetadata
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from pydantic import PrivateAttr

__all__ = ["ScriptedModel", "tool_call"]

Line: TypeAlias = str | AIMessage | BaseException

_FROM_TOOL_CALL = "scripted_tool_call"


def tool_call(name: str, /, **args: Any) -> AIMessage:
    """A scripted reply that calls a tool.

    model = ScriptedModel([tool_call("issue_refund", order="A17"), "Your refund is on its way."])
    """
    call = {"name": name, "args": args, "id": _call_id()}
    return AIMessage("", tool_calls=[call], response_metadata={_FROM_TOOL_CALL: True})


def _call_id() -> str:
    return f"call_{uuid4().hex}"


def _usage(request: str, reply: str) -> UsageMetadata:
    read, written = len(request.split()), len(reply.split())
    return UsageMetadata(input_tokens=read, output_tokens=written, total_tokens=read + written)


class ScriptedModel(BaseChatModel):
    """Gives its replies in order, and keeps the text of each request in `requests`.

    A reply is a string, a `tool_call`, any `AIMessage` or an exception to raise. In place of the list, a
    function can choose each reply from the request's text. The first two kinds report one token a word.

        model = ScriptedModel(["41", "I miscounted by one.", "42"])
    """

    _script: Callable[[str], Line] | list[Line] = PrivateAttr()
    _requests: list[str] = PrivateAttr(default_factory=list)
    _lock: threading.Lock = PrivateAttr(default_factory=threading.Lock)

    def __init__(self, replies: Sequence[Line] | Callable[[str], Line], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._script = replies if callable(replies) else list(replies)

    @property
    def requests(self) -> list[str]:
        return self._requests

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Self:
        return self

    def _reply(self, messages: list[BaseMessage]) -> AIMessage:
        request = "\n\n".join(message.text for message in messages)
        with self._lock:
            position = len(self._requests)
            self._requests.append(request)
        if callable(self._script):
            line = self._script(request)
        elif position < len(self._script):
            line = self._script[position]
        else:
            raise AssertionError(
                f"The script has {len(self._script)} replies, and this is call {position + 1}."
            )
        if isinstance(line, BaseException):
            raise line
        if isinstance(line, str):
            return AIMessage(line, usage_metadata=_usage(request, line))
        if _FROM_TOOL_CALL in line.response_metadata:
            # A script may give one such reply twice, and each call needs an id of its own.
            call = {**line.tool_calls[0], "id": _call_id()}
            return AIMessage(
                "", tool_calls=[call], usage_metadata=_usage(request, f"{call['name']} {call['args']}")
            )
        return line.model_copy()

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self._reply(messages))])

    def _stream(
        self, messages: list[BaseMessage], *args: Any, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        reply = self._reply(messages)
        *words, last = (
            re.split(r"(?<= )", reply.content) if isinstance(reply.content, str) else [reply.content]
        )
        for word in words:
            yield ChatGenerationChunk(message=AIMessageChunk(content=word))
        fields = reply.model_dump(include={"usage_metadata", "response_metadata", "tool_calls"})
        yield ChatGenerationChunk(message=AIMessageChunk(content=last, chunk_position="last", **fields))
