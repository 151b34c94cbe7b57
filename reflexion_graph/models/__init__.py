"""Chat models by name."""

import asyncio
import logging
import math
import os
from typing import Any
from urllib.parse import urlsplit

from langchain_core.language_models import BaseChatModel

from reflexion_graph.models.prices import Called
from reflexion_graph.runtime.driver import blocking

logger = logging.getLogger(__name__)

REQUEST_SECONDS = 300

# These refuse a request that has both of the names for the limit on a reply.
_ONE_LIMIT_HOSTS = (".openai.com", ".azure.com", ".googleapis.com")


def _request_seconds() -> float:
    try:
        seconds = float(os.environ.get("REFLEXION_REQUEST_TIMEOUT") or REQUEST_SECONDS)
    except ValueError:
        seconds = 0
    if not 0 < seconds < math.inf:
        raise ValueError("REFLEXION_REQUEST_TIMEOUT must be a number of seconds, above 0.")
    return seconds


def is_local(name: str) -> bool:
    return name.partition(":")[0] == "local"


def load_model(
    name: str,
    base_url: str | None = None,
    temperature: float | None = None,
    max_tokens: int | None = None,
    seed: int | None = None,
) -> BaseChatModel:
    """A new chat model, with a request timeout. Retries are left to its client, so that they do not multiply.

    Args:
        name: `local`, `local:HF_ID`, a name for `init_chat_model`, or the name of a model at `base_url`.
        base_url: The address of an OpenAI-compatible server.
        temperature: Not sent to a model whose profile says that it takes none.
        max_tokens: The limit on a reply.
        seed: For the embedded model alone. A server would give every retry of a request the same reply.
    """
    given = {"temperature": temperature, "max_tokens": max_tokens}
    options: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    if is_local(name) and not base_url:
        from reflexion_graph.models.local import DEFAULT_MODEL, LocalModel

        return LocalModel(model=name.partition(":")[2] or DEFAULT_MODEL, seed=seed, **options)
    if base_url:
        name = f"openai:{name.removeprefix('openai:')}"
        options |= {"base_url": base_url, "use_responses_api": False}
    if name.startswith(("openai:", "gpt-")):
        options |= {"timeout": _request_seconds(), "stream_usage": True}
        if not os.environ.get("OPENAI_API_KEY"):
            if not (base_url or os.environ.get("OPENAI_BASE_URL")):
                raise ValueError(f"{name} needs a key. Set OPENAI_API_KEY, or use the model 'local'.")
            options["api_key"] = "none"
    model = _create(name, options)
    if (suited := _suited(model, options)) != options:
        model = _create(name, suited)
    Called.of(model).listed()  # Loads the price list now, so that no event loop waits for it later.
    return model


class ModelCache:
    """Loads a named model once for each event loop, since an async client cannot outlive its loop."""

    def __init__(self) -> None:
        self._models: dict[tuple[str, asyncio.AbstractEventLoop | None], BaseChatModel] = {}

    async def get(self, name: str) -> BaseChatModel:
        key: tuple[str, asyncio.AbstractEventLoop | None]
        try:
            key = name, asyncio.get_running_loop()
        except RuntimeError:
            key = name, None
        if (model := self._models.get(key)) is None:
            model = await blocking(lambda: load_model(name))
            known = {**self._models, key: model}
            self._models = {each: known[each] for each in known if not (each[1] and each[1].is_closed())}
        return model


def _suited(model: BaseChatModel, given: dict[str, Any]) -> dict[str, Any]:
    """The options as this model's client and server take them."""
    options, seconds = dict(given), _request_seconds()
    fields = {each for key, field in type(model).model_fields.items() for each in (key, field.alias)}
    if "temperature" in options and (model.profile or {}).get("temperature") is False:
        logger.warning("The model %s takes no temperature, so none is sent.", Called.of(model).name)
        del options["temperature"]
    if "num_predict" in fields:  # Ollama
        options |= {"num_predict": options.pop("max_tokens", None), "client_kwargs": {"timeout": seconds}}
    elif "timeout" in fields:
        options.setdefault("timeout", math.ceil(seconds))  # Bedrock takes whole seconds.
    # ChatOpenAI sends `max_completion_tokens`, which Ollama's server and some others ignore.
    address = options.get("base_url") or os.environ.get("OPENAI_BASE_URL")
    compatible = address and model._llm_type == "openai-chat" and not model.profile
    host = urlsplit(address or "").hostname or ""
    if "max_tokens" in options and compatible and not host.endswith(_ONE_LIMIT_HOSTS):
        options["extra_body"] = {"max_tokens": options["max_tokens"]}
    return options


def _create(name: str, options: dict[str, Any]) -> BaseChatModel:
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
