"""What providers' errors mean. docs/guides/models.md says what a run does about each kind."""

import re
from collections.abc import Iterator
from traceback import walk_tb
from typing import Any, Literal

from langchain_core import exceptions
from langchain_core.messages import AIMessage

ErrorKind = Literal["refusal", "overflow", "transient", "fatal"]

# Words come before the HTTP status: an empty account can be a 400 or a 429, and an overflow a 500.
ERROR_WORDS: dict[ErrorKind, tuple[str, ...]] = {
    "fatal": (
        *("insufficient_quota", "billing_not_active", "credit_balance_exhausted"),  # OpenAI
        *("spend_limit_exceeded", "usage_limit_exceeded"),  # OpenAI
        *("credit balance is too low", "billing_error"),  # Anthropic
        *("credits are depleted", "spending cap"),  # Gemini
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
        "longer than the context length",  # Ollama
        *("is longer than the model", "maximum allowed input length"),  # SGLang, Together, OpenRouter
        "maximum prompt length",  # xAI
        *("`inputs` must have less than", "`inputs` tokens + `max_new_tokens` must be"),  # TGI
        "range of input length should be",  # DashScope
        *("exceeded model token limit", "context window exceeds limit"),  # Kimi, MiniMax
        "greater than the context length",  # LM Studio
        *("tokens to keep from the initial prompt", "when context the overflows"),  # LM Studio
        "reduce the length of the messages",  # Groq
    ),
    "refusal": (
        *("content_policy_violation", "violating our usage policy"),  # OpenAI
        *("bio_policy", "cyber_policy", "misalignment_policy_violation"),  # OpenAI
        *("content_filter", "content management policy"),  # Azure
        "content filtering policy",  # Anthropic, Bedrock
        *("requires moderation", "content exists risk"),  # OpenRouter, DeepSeek
    ),
    # Errors inside a stream have no status of their own.
    "transient": (
        *("server_error", "rate_limit_exceeded"),  # OpenAI
        *("server_overloaded", "server_is_overloaded", "vector_store_timeout"),  # OpenAI
        *("overloaded_error", "'api_error'", "rate_limit_error", "timeout_error"),  # Anthropic
        *("(throttlingexception)", "(internalserverexception)", "(serviceunavailableexception)"),  # Bedrock
        *("(modelstreamerrorexception)", "(modelerrorexception)"),  # Bedrock
        "(status code: -1)",  # Ollama
    ),
}

# By name, so that no provider's package is imported.
ERROR_CLASSES: dict[ErrorKind, set[str]] = {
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


def error_kind(error: BaseException) -> ErrorKind:
    """What an error means.

    A `refusal` or an `overflow` is about one request, and asking again does not help. A `transient` error
    may be gone at the next try. All else is `fatal`, such as a wrong key, an empty account or a bug.
    """
    for cause in causes(error):
        if kind := _meaning(cause):
            return kind
    return "fatal"


def causes(error: BaseException | None, *, implicit: bool = False) -> Iterator[BaseException]:
    """The error and what it was raised from. With `implicit`, also what was being handled at the time."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or (error.__context__ if implicit else None)


def comes_from_a_model(error: BaseException) -> bool:
    """Whether an error was raised inside a model's call, or is of a class that only models raise."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__))
    in_a_call = any(name.startswith("langchain_core.language_models") for name in modules)
    return in_a_call or isinstance(error, exceptions.ModelError)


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


def _meaning(error: BaseException) -> ErrorKind | None:
    """What this one error says by its class, else by its words, else by its status."""
    class_names = {kind.__name__ for kind in type(error).__mro__}
    for kind, known in ERROR_CLASSES.items():
        if class_names & known:
            return kind

    status = status_of(error)
    from_client = isinstance(error, exceptions.ModelError) or _CLIENTS.match(type(error).__module__)
    if status or from_client or _body(error):  # A user's own error may hold any words.
        text = f"{error} {getattr(error, 'body', '')}".lower()  # OpenAI's codes are in the body alone.
        for kind, words in ERROR_WORDS.items():
            if any(each in text for each in words) and not (kind == "transient" and status == 400):
                return kind

    if status is None:
        return "transient" if getattr(error, "is_retryable", False) else None
    if status == 413 and from_client:
        return "overflow"
    return "transient" if status in (408, 429, 498) or status >= 500 else "fatal"


def reply_in(error: BaseException) -> AIMessage | None:
    """OpenAI's client raises for a structured reply that was cut off or filtered. It is billed anyway."""
    completion: Any = getattr(error, "completion", None)
    if not (type(error).__name__.endswith("FinishReasonError") and completion):
        return None
    choice = completion.choices[0]
    metadata = {
        "finish_reason": choice.finish_reason,
        "model_name": completion.model,
        "service_tier": completion.service_tier,
    }
    reply = AIMessage(choice.message.content or "", response_metadata=metadata)
    if usage := completion.usage:
        reply.response_metadata["token_usage"] = usage.model_dump()
        reply.usage_metadata = {
            "input_tokens": usage.prompt_tokens,
            "output_tokens": usage.completion_tokens,
            "total_tokens": usage.total_tokens,
        }
    return reply
