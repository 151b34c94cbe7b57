"""What LangChain and the providers' clients know, and have no public way to tell."""

from collections.abc import Mapping
from typing import Any

import httpx
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel

from reflexion_graph.engine.internals import relying_on


def model_type(model: BaseChatModel) -> str:
    """The kind of client, such as `openai-chat`. Unlike its class, this is the same through a wrapper."""
    with relying_on("langchain-core"):
        return str(model.asdict()["_type"])


def call_metadata(model: BaseChatModel) -> Mapping[str, Any]:
    """The provider and the model's name, which a callback is told only once a call starts."""
    with relying_on("langchain-core"):
        return model._get_ls_params()


def streams_tokens(handler: BaseCallbackHandler) -> bool:
    """Whether a callback is one of those behind `astream_events` and LangGraph's stream of messages."""
    with relying_on("langchain-core"):
        from langchain_core.tracers._streaming import _StreamingCallbackHandler

    return isinstance(handler, _StreamingCallbackHandler)


def has_anthropic_credentials(model: Any) -> bool:
    """Whether the client has found a key, a token, a profile or a federated identity."""
    with relying_on("langchain-anthropic"):
        client = model._client
    headers = {name.lower() for name in client.default_headers}
    return bool(headers & {"x-api-key", "authorization"} or getattr(client, "credentials", None))


def has_aws_credentials(model: Any) -> bool:
    with relying_on("botocore"):
        return bool(model.client._get_credentials())


def ollama_http_clients(model: Any) -> list[httpx.Client | httpx.AsyncClient]:
    with relying_on("langchain-ollama"):
        return [model._client._client, model._async_client._client]
