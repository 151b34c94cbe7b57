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

from reflexion_graph.engine.messages.caching import cache_arguments, with_cache_mark
from reflexion_graph.engine.messages.layout import ENDS_WITH_PLAYBOOK
from reflexion_graph.engine.models.errors import causes, error_kind, reply_in, status_of
from reflexion_graph.engine.models.finish import finish_of
from reflexion_graph.engine.models.meter import current_meter
from reflexion_graph.engine.models.ollama import check_reply, refusing_truncation
from reflexion_graph.engine.models.saved_calls import saved
from reflexion_graph.engine.models.thinking import ends_in_thinking, without_thinking
from reflexion_graph.engine.runtime.driver import either
from reflexion_graph.engine.text import storable

logger = logging.getLogger(__name__)


class Reply(TypedDict):
    """A reply without its thinking. `problem` names the prompt that says why it cannot be used."""

    text: str
    problem: str | None


def read_reply(message: BaseMessage) -> Reply:
    """Raises `ModelRefusalError` for a refusal, and `IncompleteStreamError` if the provider broke off."""
    whole = storable(str(message.text))
    text = without_thinking(whole, str(message.response_metadata.get("model_name")))
    # The first line keeps its indentation, which matters to code.
    text = re.sub(r"\A\s*\n", "", text).rstrip()
    finish = finish_of(message)
    if finish == "refusal":
        raise ModelRefusalError("The provider refused to answer this request.")
    if finish == "broken":
        raise IncompleteStreamError("The provider's stream or reply ended before the model had finished.")
    if finish == "cut_off" or (not text and ends_in_thinking(whole)):
        return Reply(text=text, problem="reply_cut_off")
    return Reply(text=text, problem=None if text else "reply_empty")


def has_structured_output(model: BaseChatModel) -> bool:
    """Whether the model's profile says that it can hold a reply to a JSON schema."""
    return bool((getattr(model, "profile", None) or {}).get("structured_output"))


def check_inputs(model: BaseChatModel, messages: Sequence[BaseMessage]) -> None:
    """Raise if the model's profile says that it cannot take one of these images or files."""
    profile = getattr(model, "profile", None)
    if not profile:
        return
    with_blocks = [each for each in messages if not isinstance(each.content, str)]
    for block in (block for each in with_blocks for block in each.content_blocks):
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
    meter = current_meter.get()
    if meter:
        meter.check()
    check_inputs(model, messages)
    is_structured = schema is not None and has_structured_output(model) and _fits_structured_output(schema)
    # To a provider's cache, a schema and a playbook are part of the start, and the actor has other ones.
    has_own_start = is_structured or ENDS_WITH_PLAYBOOK in messages[0].response_metadata
    is_actor = meter is not None and meter.role == "actor"
    request = with_cache_mark(model, messages, shares_task=is_actor or not has_own_start)
    arguments = cache_arguments(model, request)

    with refusing_truncation(model):
        reply = await _ask_structured(model, request, schema, arguments) if schema and is_structured else None
        if reply is None:
            reply = await either(
                lambda: model.invoke(request, **arguments), lambda: model.ainvoke(request, **arguments)
            )
    check_reply(model, request, reply)
    return read_reply(reply)


def _fits_structured_output(schema: dict[str, Any]) -> bool:
    """Providers want an object at the root, and some would allow only `{}` for an object with free keys."""
    return schema.get("type") == "object" and not _has_free_keys(schema)


def _has_free_keys(part: object) -> bool:
    """Whether this part of a schema describes, at any depth, an object whose keys are not all named."""
    if isinstance(part, list):
        return any(map(_has_free_keys, part))
    if not isinstance(part, dict):
        return False
    kind = part.get("type")
    is_object = kind == "object" or (isinstance(kind, list) and "object" in kind)
    is_open = part.get("additionalProperties") or part.get("patternProperties") or not part.get("properties")
    return bool(is_object and is_open) or any(map(_has_free_keys, part.values()))


async def _ask_structured(
    model: BaseChatModel, request: list[BaseMessage], schema: dict[str, Any], arguments: dict[str, Any]
) -> BaseMessage | None:
    """The reply, or `None` if the client or the server does not take the schema."""
    named = {**schema, "title": "Response"}  # OpenAI allows few characters in this name.
    try:
        chain = model.with_structured_output(named, method="json_schema", include_raw=True, **arguments)
    except (ValueError, TypeError, KeyError, NotImplementedError) as error:
        logger.info("Asking for JSON as text, since the model's client refuses the schema: %s", error)
        return None
    try:
        result: Any = await either(lambda: chain.invoke(request), lambda: chain.ainvoke(request))
    except Exception as error:
        if reply := reply_in(error):
            return reply
        is_bad_request = any(status_of(cause) in (400, 404, 422) for cause in causes(error))
        if not is_bad_request or error_kind(error) != "fatal":
            raise
        logger.info("Asking for JSON as text, since the server refuses the schema: %s", error)
        return None
    raw: AIMessage = result["raw"]
    if raw.tool_calls:  # Some models' structured output is a forced tool call.
        return raw.model_copy(update={"content": json.dumps(raw.tool_calls[0]["args"], ensure_ascii=False)})
    return raw
