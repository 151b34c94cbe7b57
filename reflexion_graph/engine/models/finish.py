"""How a reply ended. It is whole only if each reason that its provider gives is known to mean that."""

import logging
import re
from collections.abc import Mapping
from typing import Any, Literal

from langchain_core.messages import BaseMessage

logger = logging.getLogger(__name__)

Finish = Literal["refusal", "cut_off", "broken", "whole"]

# In lower case. If a reply has several reasons, the first row that has one of them decides.
FINISH_REASONS: dict[Finish, set[str]] = {
    "refusal": {
        *("content_filter", "refusal"),  # OpenAI, Anthropic
        *("guardrail_intervened", "content_filtered"),  # Bedrock
        *("safety", "recitation", "language", "blocklist", "prohibited_content", "spii"),  # Gemini
        *("image_safety", "image_prohibited_content", "image_recitation"),  # Gemini
        *("escalation", "pup_limited_disabled", "model_armor"),  # Gemini
        *("sensitive", "error_toxic"),  # Z.ai, Cohere
    },
    "cut_off": {
        *("length", "incomplete", "max_output_tokens", "model_length"),  # OpenAI, Ollama, Mistral
        *("max_messages", "steered", "reasoning_deadline_exceeded"),  # OpenAI's Responses
        *("max_tokens", "model_context_window_exceeded"),  # Anthropic, Bedrock, Gemini
        *("pause_turn", "compaction", "continuation"),  # Anthropic and Gemini: it needs another request
        # The model spoilt its own reply, so this is a failed attempt and not an error.
        "schema_enforcement_failed",  # Anthropic
        *("malformed_model_output", "malformed_tool_use"),  # Bedrock
        *("malformed_function_call", "unexpected_tool_call", "too_many_tool_calls"),  # Gemini
        *("malformed_response", "missing_thought_signature", "no_image"),  # Gemini
        *("other", "image_other", "finish_reason_unspecified"),  # Gemini does not say why it stopped.
    },
    "broken": {
        *("failed", "cancelled", "in_progress", "queued"),  # OpenAI's Responses
        "server_timeout",  # Anthropic
        *("error", "abort", "insufficient_system_resource", "network_error"),  # OpenRouter, vLLM and others
    },
    "whole": {
        *("stop", "tool_calls", "function_call", "completed"),  # OpenAI, Gemini, Ollama
        *("end_turn", "stop_sequence", "tool_use"),  # Anthropic, Bedrock
        *("eos", "eos_token", "complete", "tool_call"),  # Together, TGI, Cohere
        *("finish", "finished", "end", "done", "normal"),  # Other servers' words for the same
    },
}

_REASON_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason")
_NO_REASON = ("null", "none")  # Some servers write these as text, in each chunk before the last.
_KNOWN = {reason for reasons in FINISH_REASONS.values() for reason in reasons}
_ANY_REASON = "|".join(sorted([*_KNOWN, *_NO_REASON], key=len, reverse=True))
_REASON = re.compile(rf"(?:{_ANY_REASON})(?={_ANY_REASON}|\Z)")


def finish_of(message: BaseMessage) -> Finish:
    """How a reply ended. One with no reason at all is whole, as many models and servers give none."""
    metadata = message.response_metadata
    if _is_refused(message):
        return "refusal"
    reasons = reasons_in(metadata)
    if not reasons:
        return "broken" if _is_unfinished_stream(message) else "whole"

    unknown = reasons - _KNOWN
    if unknown and metadata.get("normalized_finish_reason") in ("stop", "tool_call"):
        unknown = set()  # The model's LangChain client knows the word.
    for finish in ("refusal", "cut_off", "broken"):
        if reasons & FINISH_REASONS[finish]:
            return finish
    if unknown:
        logger.warning("A reply ended for the unknown reason %.60r, so it counts as cut off.", min(unknown))
        return "cut_off"
    return "whole"


def reasons_in(metadata: Mapping[str, Any]) -> set[str]:
    """The finish reasons in a reply's `response_metadata`, in lower case."""
    reasons = set()
    for key in _REASON_KEYS:
        if metadata.get(key):
            reasons |= _separated(str(metadata[key]).lower())
    # Other code keeps a `status` here too, such as our middleware, so an unknown one says nothing.
    if str(metadata.get("status")) in _KNOWN:
        reasons.add(metadata["status"])
    details = metadata.get("incomplete_details")
    if isinstance(details, Mapping) and details.get("reason"):
        reasons.add(str(details["reason"]))
    return reasons


def _separated(text: str) -> set[str]:
    """LangChain joins the reasons of a stream that has several closing chunks, as in `lengthlength`."""
    reasons = _REASON.findall(text)
    return set(reasons).difference(_NO_REASON) if "".join(reasons) == text else {text}


def _is_refused(message: BaseMessage) -> bool:
    """Whether the reply says so in another place than its finish reason."""
    metadata = message.response_metadata
    blocked_prompt = (metadata.get("prompt_feedback") or {}).get("block_reason")  # Gemini
    return bool(
        message.additional_kwargs.get("refusal")
        or any(isinstance(block, dict) and block.get("type") == "refusal" for block in message.content)
        or "refusal" in str(metadata.get("normalized_finish_reason"))  # All that is left of a streamed one.
        or (blocked_prompt and blocked_prompt != "BLOCKED_REASON_UNSPECIFIED")
    )


def _is_unfinished_stream(message: BaseMessage) -> bool:
    """From a compatible server, langchain-openai takes a stream that stops early for a whole reply."""
    metadata = message.response_metadata
    is_streamed = metadata.get("model_provider") == "openai" and "token_usage" not in metadata
    return is_streamed and not getattr(message, "usage_metadata", None)  # The usage comes last.
