"""Chat models by name."""

import os
from functools import lru_cache
from typing import Any

from langchain_core.language_models import BaseChatModel

REQUEST_SECONDS = 300


def _request_seconds() -> float:
    try:
        return float(os.environ.get("REFLEXION_REQUEST_TIMEOUT") or REQUEST_SECONDS)
    except ValueError:
        raise ValueError("REFLEXION_REQUEST_TIMEOUT must be a number of seconds.") from None


def is_local(name: str) -> bool:
    return name.partition(":")[0] == "local"


def load_model(
    name: str,
    base_url: str | None = None,
    temperature: float | None = None,
    max_tokens: int | None = None,
    seed: int | None = None,
) -> BaseChatModel:
    """The model called `name`: `local`, `local:HF_ID`, a name for `init_chat_model`, or one at `base_url`.

    Only the embedded model gets `seed`. A server would use it for every request, so that each retry of a
    request got the same reply.
    """
    given = {"temperature": temperature, "max_tokens": max_tokens}
    options: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    if is_local(name) and not base_url:
        from reflexion_graph.models.local import DEFAULT_MODEL, LocalModel

        return LocalModel(model=name.partition(":")[2] or DEFAULT_MODEL, seed=seed, **options)
    return _hosted(name, base_url, **options)


@lru_cache(maxsize=32)
def _hosted(name: str, base_url: str | None, **options: Any) -> BaseChatModel:
    if base_url:
        name = f"openai:{name.removeprefix('openai:')}"
        options |= {"base_url": base_url, "use_responses_api": False}
    if name.startswith(("openai:", "gpt-")):
        options |= {"timeout": _request_seconds(), "stream_usage": True}
        if not os.environ.get("OPENAI_API_KEY"):
            if not (base_url or os.environ.get("OPENAI_BASE_URL")):
                raise ValueError(f"{name} needs a key. Set OPENAI_API_KEY, or use the model 'local'.")
            options["api_key"] = "none"

    from langchain.chat_models import init_chat_model

    try:
        model: BaseChatModel = init_chat_model(name, **options)
    except Exception as error:  # Each provider has errors of its own for a missing key or package.
        cause = " ".join(str(error).split())
        if "model provider" in cause.lower() or "model_provider" in cause or "Unsupported provider" in cause:
            raise ValueError(
                f"Unknown model {name!r}. Write PROVIDER:MODEL, such as openai:MODEL, or use 'local'."
            ) from error
        raise ValueError(f"Cannot use the model {name!r}: {cause}") from error
    return model


def served_model(base_url: str) -> str:
    """The name of the one model that a server offers."""
    from openai import OpenAI

    try:
        with OpenAI(
            base_url=base_url, api_key=os.environ.get("OPENAI_API_KEY") or "none", max_retries=0
        ) as client:
            names = [model.id for model in client.models.list(timeout=10)]
    except Exception:  # Many servers have no list and take any name; a dead one fails at the first call.
        names = []
    if len(names) > 1:
        raise ValueError(
            f"The server offers several models. Choose one with --model: {', '.join(names[:10])}"
        )
    return names[0] if names else "default"
