"""Ask a chat model, and read its reply as plain text."""

import json
import re
from collections.abc import Sequence
from typing import Any

from langchain_core.exceptions import IncompleteStreamError, ModelRefusalError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from typing_extensions import TypedDict

from reflexion_graph.runtime.driver import either
from reflexion_graph.runtime.meter import current_meter, saved
from reflexion_graph.text import storable

_THINKING = re.compile(r"^(?:[ \t]*<(think|thinking)>.*?(?:</\1>[ \t]*|\Z))+", re.DOTALL | re.M | re.I)
_OPENER = re.compile(r"<think(?:ing)?>", re.I)
_CLOSER = re.compile(r"</think(?:ing)?>[ \t]*$", re.MULTILINE | re.I)
_REASON_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_CUT_OFF = {"length", "max_tokens", "max_output_tokens", "model_length", "incomplete"}


class Reply(TypedDict):
    """A reply without its thinking. `problem` names the prompt that says why it cannot be used."""

    text: str
    problem: str | None


def without_thinking(text: str) -> str:
    # Some chat templates open the thinking themselves, so the reply holds only its end.
    if (closer := _CLOSER.search(text)) and not _OPENER.search(text, 0, closer.start()):
        text = text[closer.end() :]
    kept, end = [], 0
    for thinking in _THINKING.finditer(text):
        if text.count("```", end, thinking.start()) % 2:  # A tag inside a code fence belongs to the answer.
            break
        kept.append(text[end : thinking.start()])
        end = thinking.end()
    return "".join(kept) + text[end:]


def read_reply(message: BaseMessage) -> Reply:
    whole = storable(str(message.text))
    # The first line keeps its indentation, which matters to code.
    text = re.sub(r"\A\s*\n", "", without_thinking(whole)).rstrip()
    reasons = {str(message.response_metadata.get(key)).lower() for key in _REASON_KEYS}
    if reasons & {"content_filter", "refusal"} or message.additional_kwargs.get("refusal"):
        raise ModelRefusalError("The provider refused to answer this request.")
    metadata = message.response_metadata
    # langchain-openai takes a stream that stops early for a whole reply.
    streamed = metadata.get("model_provider") == "openai" and "token_usage" not in metadata
    if streamed and reasons == {"none"} and not getattr(message, "usage_metadata", None):
        raise IncompleteStreamError("The reply's stream ended before the reply did.")
    if reasons & _CUT_OFF or (not text and _OPENER.search(whole) and not _CLOSER.search(whole)):
        return Reply(text=text, problem="reply_cut_off")
    return Reply(text=text, problem=None if text else "reply_empty")


def has_structured_output(model: BaseChatModel) -> bool:
    return bool((getattr(model, "profile", None) or {}).get("structured_output"))


async def ask(
    model: BaseChatModel,
    messages: Sequence[BaseMessage],
    *,
    save_as: str | None = None,
    schema: dict[str, Any] | None = None,
) -> Reply:
    """Make one model call. Name `save_as` if more work follows it in the same node.

    With a JSON `schema`, a model that has structured output uses it, and the reply's text is that JSON.
    """
    if save_as:
        return await saved(save_as, lambda: ask(model, messages, schema=schema))
    if meter := current_meter.get():
        meter.check()
    if not (schema and has_structured_output(model)):
        return read_reply(await either(lambda: model.invoke(messages), lambda: model.ainvoke(messages)))
    chain = model.with_structured_output({"title": "Response", **schema}, include_raw=True)
    result: Any = await either(lambda: chain.invoke(messages), lambda: chain.ainvoke(messages))
    raw, parsed = result["raw"], result["parsed"]
    return read_reply(raw.model_copy(update={"content": json.dumps(parsed)}) if raw.tool_calls else raw)
