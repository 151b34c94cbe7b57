"""What providers' finish reasons and errors mean. docs/providers.md has the same tables."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from langchain_core import exceptions
from langchain_core.messages import AIMessage, BaseMessage

Finish = Literal["whole", "cut_off", "refusal", "broken"]
Fault = Literal["refusal", "overflow", "transient", "fatal"]

_REASON_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")

# In lower case. The first row that has one of a reply's reasons decides.
FINISH_REASONS: dict[Finish, set[str]] = {
    "refusal": {
        *("content_filter", "refusal"),  # OpenAI, Anthropic
        *("guardrail_intervened", "content_filtered"),  # Bedrock
        *("safety", "recitation", "language", "blocklist", "prohibited_content", "spii"),  # Gemini
        *(
            "image_safety",
            "image_prohibited_content",
            "image_recitation",
            "escalation",
            "pup_limited_disabled",
        ),  # Gemini
    },
    "cut_off": {
        *("length", "incomplete", "max_output_tokens", "model_length"),  # OpenAI, Ollama, Mistral
        *("max_tokens", "model_context_window_exceeded", "pause_turn"),  # Anthropic, Bedrock, Gemini
        # The model spoilt its own reply, so this is a failed attempt and not a fault.
        *("malformed_model_output", "malformed_tool_use"),  # Bedrock
        *("malformed_function_call", "unexpected_tool_call", "too_many_tool_calls", "other"),  # Gemini
        *("malformed_response", "missing_thought_signature"),  # Gemini
    },
    "broken": {
        *("failed", "cancelled", "in_progress", "queued"),  # OpenAI's Responses
        *("error", "abort", "insufficient_system_resource"),  # OpenRouter, vLLM, DeepSeek
    },
}

# Words come before the HTTP status: an empty account can be a 400 or a 429, and an overflow a 500.
ERROR_WORDS: dict[Fault, tuple[str, ...]] = {
    "fatal": (
        "insufficient_quota",  # OpenAI
        "credit balance is too low",  # Anthropic
        "requires more system memory",  # Ollama
    ),
    "overflow": (
        *("context_length_exceeded", "exceeds the context window", "request too large"),  # OpenAI, Groq
        "string_above_max_length",  # OpenAI
        *("prompt is too long", "exceed context limit", "input is too long"),  # Anthropic, Bedrock
        "exceeds the maximum number of tokens",  # Gemini
        *("exceed_context_size", "exceeds the available context size"),  # llama.cpp
        *("maximum context length", "maximum model length"),  # vLLM, OpenRouter, Mistral
        *("exceeds the context length", "exceeded max context length"),  # Ollama
        *("tokens to keep from the initial prompt", "when context the overflows"),  # LM Studio
        "reduce the length of the messages",  # Groq
    ),
    "refusal": (
        *("content_policy_violation", "violating our usage policy"),  # OpenAI
        *("content_filter", "content management policy"),  # Azure
        "content filtering policy",  # Anthropic, Bedrock
        *("requires moderation", "content exists risk"),  # OpenRouter, DeepSeek
    ),
    # Errors inside a stream have no status of their own.
    "transient": (
        *("server_error", "rate_limit_exceeded"),  # OpenAI
        *("overloaded_error", "'api_error'"),  # Anthropic
        *("(throttlingexception)", "(internalserverexception)", "(serviceunavailableexception)"),  # Bedrock
        *("(modelstreamerrorexception)", "(modelerrorexception)"),  # Bedrock
        "(status code: -1)",  # Ollama
    ),
}

# By name, so that no provider's package is imported.
ERROR_CLASSES: dict[Fault, set[str]] = {
    "overflow": {"ContextOverflowError"},
    "refusal": {"ModelRefusalError", "ContentFilterFinishReasonError"},
    "transient": {
        *("ConnectionError", "TimeoutError"),  # Python, requests, botocore
        *("NetworkError", "TimeoutException", "RemoteProtocolError"),  # httpx
        *("HTTPClientError", "ProtocolError", "ChunkedEncodingError", "Timeout"),  # botocore, requests
        "APIConnectionError",  # Groq, and other clients that are built like OpenAI's
    },
}

_CLIENTS = re.compile(r"(openai|anthropic|botocore|ollama|groq|google|langchain_(?!core))")


def finish_of(message: BaseMessage) -> Finish:
    """How a reply ended. An unknown reason counts as a normal end, as servers have many words for that."""
    metadata = message.response_metadata
    reasons = {str(metadata[key]).lower() for key in _REASON_KEYS if metadata.get(key)}
    if isinstance(details := metadata.get("incomplete_details"), Mapping):
        reasons.add(str(details.get("reason")))
    blocks = [block.get("type") for block in message.content if isinstance(block, dict)]
    block_reason = (metadata.get("prompt_feedback") or {}).get("block_reason")  # Gemini
    blocked_prompt = block_reason and block_reason != "BLOCKED_REASON_UNSPECIFIED"
    if "refusal" in blocks or message.additional_kwargs.get("refusal") or blocked_prompt:
        return "refusal"
    # langchain-openai takes a stream that stops early for a whole reply.
    streamed = metadata.get("model_provider") == "openai" and "token_usage" not in metadata
    if streamed and not reasons and not getattr(message, "usage_metadata", None):
        return "broken"
    return next((finish for finish, known in FINISH_REASONS.items() if reasons & known), "whole")


def fault_of(error: BaseException) -> Fault:
    """What an error means.

    A `refusal` or an `overflow` is about one request, and asking again does not help. A `transient` fault
    may be gone at the next try. All else is `fatal`, such as a wrong key, an empty account or a bug.
    """
    return next(filter(None, map(_meaning, causes(error))), "fatal")


def causes(error: BaseException | None, *, implicit: bool = False) -> Iterator[BaseException]:
    """The error and what it was raised from. With `implicit`, also what was being handled at the time."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or (error.__context__ if implicit else None)


def status_of(error: BaseException) -> int | None:
    """The HTTP status of an error, wherever its client keeps that."""
    response, body = getattr(error, "response", None), _body(error)
    found = (
        getattr(error, "status_code", None),
        getattr(response, "status_code", None),
        response.get("ResponseMetadata", {}).get("HTTPStatusCode") if isinstance(response, dict) else None,
        getattr(error, "code", None),
        body.get("code") if isinstance(body, dict) else None,
    )
    return next((int(each) for each in found if isinstance(each, int) and 400 <= each < 600), None)


def _body(error: BaseException) -> object:
    """langchain-openai raises `ValueError(body)` for an error that came with the status 200."""
    body = error.args[0] if type(error) is ValueError and error.args else None
    return body if isinstance(body, dict) or type(body).__name__ == "ResponseError" else None


def _meaning(error: BaseException) -> Fault | None:
    status, kinds = status_of(error), type(error).__mro__
    from_client = isinstance(error, exceptions.ModelError) or _CLIENTS.match(kinds[0].__module__)
    names = {kind.__name__ for kind in kinds}
    by_class = next((fault for fault, known in ERROR_CLASSES.items() if names & known), None)
    if not by_class and (status or from_client or _body(error)):  # A user's own error may hold any words.
        text = f"{error} {getattr(error, 'body', '')}".lower()  # OpenAI's codes are in the body alone.
        for fault, words in ERROR_WORDS.items():
            if any(each in text for each in words) and not (fault == "transient" and status == 400):
                return fault
    if by_class or not status:
        return by_class or ("transient" if getattr(error, "is_retryable", False) else None)
    if status == 413 and from_client:
        return "overflow"
    return "transient" if status in (408, 429, 498) or status >= 500 else "fatal"


def reply_in(error: BaseException) -> AIMessage | None:
    """OpenAI's client raises for a structured reply that was cut off or filtered. It is billed anyway."""
    completion: Any = getattr(error, "completion", None)
    if not (type(error).__name__.endswith("FinishReasonError") and completion):
        return None
    choice, usage = completion.choices[0], completion.usage
    return AIMessage(
        choice.message.content or "",
        response_metadata={"finish_reason": choice.finish_reason, "model_name": completion.model},
        usage_metadata=usage
        and {
            "input_tokens": usage.prompt_tokens,
            "output_tokens": usage.completion_tokens,
            "total_tokens": usage.total_tokens,
            "input_token_details": {
                "cache_read": getattr(usage.prompt_tokens_details, "cached_tokens", 0) or 0
            },
        },
    )
