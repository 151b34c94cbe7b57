"""Load chat models by name. The modules beside this one call them, read their replies and count the cost."""

import asyncio
import os
from typing import Any

from langchain_core.language_models import BaseChatModel

from reflexion_graph.engine.models.client_options import missing_key, request_seconds, suited_options
from reflexion_graph.engine.models.prices import Called
from reflexion_graph.engine.runtime.driver import blocking


def is_local(name: str) -> bool:
    """Whether the name is that of an embedded model: `local` or `local:SOMETHING`."""
    return name.partition(":")[0] == "local"


def load_model(
    name: str,
    base_url: str | None = None,
    temperature: float | None = None,
    max_tokens: int | None = None,
    seed: int | None = None,
    default_temperature: float | None = None,
) -> BaseChatModel:
    """A new chat model, with a request timeout. Retries are left to its client, so that they do not multiply.

    Args:
        name: `local`, `local:HF_ID`, a name for `init_chat_model`, or the name of a model at `base_url`.
        base_url: The address of an OpenAI-compatible server.
        temperature: Not sent to a model whose profile says that it takes none.
        max_tokens: The limit on a reply.
        seed: For the embedded model alone. A server would give every retry of a request the same reply.
        default_temperature: Used without `temperature`, and only for a model that surely takes one.
    """
    given = {"temperature": temperature, "max_tokens": max_tokens}
    options: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    if is_local(name) and not base_url:
        from reflexion_graph.engine.models.local import DEFAULT_MODEL, LocalModel

        if default_temperature is not None:
            options.setdefault("temperature", default_temperature)
        return LocalModel(model=name.partition(":")[2] or DEFAULT_MODEL, seed=seed, **options)
    if base_url:
        name = f"openai:{name.removeprefix('openai:')}"
        options |= {"base_url": base_url, "use_responses_api": False}
    if name.startswith(("openai:", "gpt-")):
        options |= {"timeout": request_seconds(), "stream_usage": True}
        if not os.environ.get("OPENAI_API_KEY"):
            if not (base_url or os.environ.get("OPENAI_BASE_URL")):
                raise ValueError(f"{name} needs a key. Set OPENAI_API_KEY, or use the model 'local'.")
            options["api_key"] = "none"
    model = _create(name, options)
    # Only a model that has been built says which options it takes.
    suited = suited_options(model, options, default_temperature)
    if suited != options:
        model = _create(name, suited)
    if variable := missing_key(model):
        raise ValueError(f"{name} needs a key. Set {variable}, or use the model 'local'.")
    Called.of(model).listed()  # Loads the price list now, so that no event loop waits for it later.
    return model


class ModelCache:
    """Loads a named model once for each event loop, since an async client cannot outlive its loop."""

    def __init__(self) -> None:
        self._models: dict[tuple[str, asyncio.AbstractEventLoop | None], BaseChatModel] = {}

    async def get(self, name: str) -> BaseChatModel:
        key = name, _running_loop()
        model = self._models.get(key)
        if model is None:
            model = await blocking(lambda: load_model(name))
            # A new dictionary, because other threads may be reading the old one.
            self._models = {
                (known_name, loop): known
                for (known_name, loop), known in {**self._models, key: model}.items()
                if loop is None or not loop.is_closed()
            }
        return model


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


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
