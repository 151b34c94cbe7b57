"""Ask a chat model, and read its reply as plain text."""

import json
import logging
import re
from collections.abc import Sequence
from typing import Any

from langchain_core.exceptions import IncompleteStreamError, ModelRefusalError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from typing_extensions import TypedDict

from reflexion_graph.messages.caching import with_cache_mark
from reflexion_graph.models.meter import current_meter
from reflexion_graph.models.providers import causes, fault_of, finish_of, reply_in, status_of
from reflexion_graph.models.saved_calls import saved
from reflexion_graph.runtime.driver import either
from reflexion_graph.text import storable

logger = logging.getLogger(__name__)

_THINKING = re.compile(r"^(?:[ \t]*<(think|thinking)>.*?(?:</\1>[ \t]*|\Z))+", re.DOTALL | re.M | re.I)
_OPENER = re.compile(r"<think(?:ing)?>", re.I)
_CLOSER = re.compile(r"</think(?:ing)?>[ \t]*", re.I)
_CLOSER_AT_LINE_END = re.compile(r"</think(?:ing)?>[ \t]*\r?$", re.MULTILINE | re.I)


class Reply(TypedDict):
    """A reply without its thinking. `problem` names the prompt that says why it cannot be used."""

    text: str
    problem: str | None


def without_thinking(text: str) -> str:
    # Some chat templates open the thinking themselves, so the reply holds only its end.
    if (closer := _CLOSER.search(text)) and _is_quoted(closer):
        closer = _CLOSER_AT_LINE_END.search(text)
    if closer and not _OPENER.search(text, 0, closer.start()):
        text = text[closer.end() :]
    kept, end = [], 0
    for thinking in _THINKING.finditer(text):
        if text.count("```", end, thinking.start()) % 2:  # A tag inside a code fence belongs to the answer.
            break
        kept.append(text[end : thinking.start()])
        end = thinking.end()
    return "".join(kept) + text[end:]


def _is_quoted(tag: re.Match[str]) -> bool:
    """Whether the answer itself speaks of the tag: in code, in quotes, or in the middle of a sentence."""
    before, after = tag.string[: tag.start()], tag.string[tag.end() : tag.end() + 1]
    in_quotes = after in ("'", '"', "`") and before.rpartition("\n")[2].count(after) % 2
    in_sentence = re.fullmatch(r"\w ", before[-2:]) and (after in (".", ",") or after.islower())
    return bool(before.count("```") % 2 or in_quotes or in_sentence)


def read_reply(message: BaseMessage) -> Reply:
    """Raises `ModelRefusalError` for a refusal, and `IncompleteStreamError` if the provider broke off."""
    whole = storable(str(message.text))
    # The first line keeps its indentation, which matters to code.
    text = re.sub(r"\A\s*\n", "", without_thinking(whole)).rstrip()
    finish = finish_of(message)
    if finish == "refusal":
        raise ModelRefusalError("The provider refused to answer this request.")
    if finish == "broken":
        raise IncompleteStreamError("The provider's stream or reply ended before the model had finished.")
    if finish == "cut_off" or (not text and _OPENER.search(whole) and not _CLOSER.search(whole)):
        return Reply(text=text, problem="reply_cut_off")
    return Reply(text=text, problem=None if text else "reply_empty")


def has_structured_output(model: BaseChatModel) -> bool:
    return bool((getattr(model, "profile", None) or {}).get("structured_output"))


def check_inputs(model: BaseChatModel, messages: Sequence[BaseMessage]) -> None:
    """Raise if the model's profile says that it cannot take one of these images or files."""
    with_blocks = [each for each in messages if not isinstance(each.content, str)]
    profile = dict(getattr(model, "profile", None) or {}) if with_blocks else {}
    for block in (block for each in with_blocks if profile for block in each.content_blocks):
        kind = "pdf" if block.get("mime_type") == "application/pdf" else block["type"]
        if kind != "text" and profile.get(f"{kind}_inputs") is False:
            name = profile.get("name") or type(model).__name__
            raise ValueError(
                f"The task has {kind} input, which the model {name} cannot take. Choose another."
            )


async def ask(
    model: BaseChatModel,
    messages: Sequence[BaseMessage],
    *,
    save_as: str | None = None,
    schema: dict[str, Any] | None = None,
) -> Reply:
    """Make one model call.

    Args:
        model: The model to call.
        messages: The request. It gets a cache mark where the provider needs one.
        save_as: A name to checkpoint the reply under, if more work follows it in the same node.
        schema: A JSON schema, for the model's own structured output. The reply's text is then that JSON.
            Where the model or its server cannot take the schema, the call is a plain one, so `messages`
            should ask for the JSON too.
    """
    if save_as:
        return await saved(save_as, lambda: ask(model, messages, schema=schema))
    if meter := current_meter.get():
        meter.check()
    check_inputs(model, messages)
    request = with_cache_mark(model, messages)
    native = schema and has_structured_output(model) and _fits_structured_output(schema)
    reply = await _ask_structured(model, request, schema) if schema and native else None
    reply = reply or await either(lambda: model.invoke(request), lambda: model.ainvoke(request))
    # Only the last line of Ollama's stream has metadata, and the client does not miss that line.
    if not reply.response_metadata and getattr(model, "_llm_type", None) == "chat-ollama":
        raise IncompleteStreamError("Ollama's stream ended before the model had finished.")
    return read_reply(reply)


def _fits_structured_output(schema: dict[str, Any]) -> bool:
    """Providers want an object at the root, and some would allow only `{}` for an object with free keys."""

    def has_free_keys(part: object) -> bool:
        if not isinstance(part, dict):
            return isinstance(part, list) and any(map(has_free_keys, part))
        free = part.get("additionalProperties") or part.get("patternProperties") or not part.get("properties")
        is_object = "object" in (kind if isinstance(kind := part.get("type"), list) else [kind])
        return bool(is_object and free) or any(map(has_free_keys, part.values()))

    return schema.get("type") == "object" and not has_free_keys(schema)


async def _ask_structured(
    model: BaseChatModel, request: list[BaseMessage], schema: dict[str, Any]
) -> BaseMessage | None:
    """The reply, or `None` if the client or the server does not take the schema."""
    named = {**schema, "title": "Response"}  # OpenAI allows few characters in this name.
    try:
        chain = model.with_structured_output(named, method="json_schema", include_raw=True)
    except (ValueError, TypeError, KeyError, NotImplementedError) as error:
        logger.info("Asking for JSON as text, since the model's client refuses the schema: %s", error)
        return None
    try:
        result: Any = await either(lambda: chain.invoke(request), lambda: chain.ainvoke(request))
    except Exception as error:
        if reply := reply_in(error):
            return reply
        if fault_of(error) != "fatal" or not {400, 404, 422} & set(map(status_of, causes(error))):
            raise
        logger.info("Asking for JSON as text, since the server refuses the schema: %s", error)
        return None
    raw: AIMessage = result["raw"]
    if raw.tool_calls:  # Some models' structured output is a forced tool call.
        return raw.model_copy(update={"content": json.dumps(raw.tool_calls[0]["args"], ensure_ascii=False)})
    return raw
