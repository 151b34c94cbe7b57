"""Notice when Ollama has lost a part of the request or of the reply. By default it says nothing of either."""

import json
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import httpx
from langchain_core.exceptions import ContextOverflowError, IncompleteStreamError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage

from reflexion_graph.engine.internals.langchain import model_type, ollama_http_clients
from reflexion_graph.engine.models.watching import is_watched

# Ollama cuts a prompt to half its context or more, and its smallest default context has 2,048 tokens.
# A lower count comes from an old version, which leaves out what it had cached.
_FEWEST_TOKENS_AFTER_A_CUT = 1000

_open_blocks: Counter[httpx.Client | httpx.AsyncClient] = Counter()  # Runs may share a model.
_changing_hooks = threading.Lock()


@contextmanager
def refusing_truncation(model: BaseChatModel | None) -> Iterator[None]:
    """In this block, have Ollama refuse a prompt that does not fit, in place of dropping its start.

    The server has a field for that, but its Python client has no argument for it. So a hook of the HTTP
    client adds it, and only to the requests that a meter watches: the model's other users see no change.
    """
    clients = ollama_http_clients(model) if model is not None and _is_ollama(model) else []
    for client in clients:
        _count_block(client, +1)
    try:
        yield
    finally:
        for client in clients:
            _count_block(client, -1)


def _is_ollama(model: BaseChatModel) -> bool:
    return model_type(model) == "chat-ollama"


def _count_block(client: httpx.Client | httpx.AsyncClient, change: int) -> None:
    """A client has our hook for as long as any block is open."""
    hook = _forbid_truncation if isinstance(client, httpx.Client) else _forbid_truncation_async
    with _changing_hooks:
        _open_blocks[client] += change
        # A new list, because a request in another thread may be going through the old one.
        hooks = [each for each in client.event_hooks["request"] if each is not hook]
        if _open_blocks[client]:
            hooks.append(hook)
        else:
            del _open_blocks[client]
        client.event_hooks["request"] = hooks


def _forbid_truncation(request: httpx.Request) -> None:
    if is_watched() and request.url.path.endswith("/api/chat"):
        # With `shift`, the server drops the start of the prompt when the reply fills the context.
        body = json.dumps({"truncate": False, "shift": False, **json.loads(request.read())}).encode()
        request.stream = httpx.ByteStream(body)
        request.headers["Content-Length"] = str(len(body))


async def _forbid_truncation_async(request: httpx.Request) -> None:
    _forbid_truncation(request)


def check_reply(model: BaseChatModel, request: Sequence[BaseMessage], reply: BaseMessage) -> None:
    """Raise if this reply is Ollama's, and is to a shortened prompt or lacks its end."""
    is_native = _is_ollama(model)
    # Only the last line of the stream has metadata, and the client does not miss that line.
    if is_native and not reply.response_metadata:
        raise IncompleteStreamError("Ollama's stream ended before the model had finished.")
    if not is_native and reply.response_metadata.get("system_fingerprint") != "fp_ollama":
        return
    # Older servers and the OpenAI-compatible endpoint always truncate. A word is at least one token.
    read = (getattr(reply, "usage_metadata", None) or {}).get("input_tokens", 0)
    words = sum(len(message.text.split()) for message in request)
    if _FEWEST_TOKENS_AFTER_A_CUT <= read < words:
        raise ContextOverflowError(
            f"Ollama read only {read:,} tokens of a prompt of {words:,} words. "
            "Shorten the prompt, or raise the server's OLLAMA_CONTEXT_LENGTH."
        )
