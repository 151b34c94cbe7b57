"""Mark the end of the text that requests share, for the providers that cache only up to such a mark."""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage

from reflexion_graph.messages.conversation import blocks
from reflexion_graph.messages.layout import VARYING

# Writing to the cache costs a quarter more, which is wasted if the model gets no other request in the run.
only_request: ContextVar[bool] = ContextVar("only_request", default=False)

_BYTES_PER_TOKEN = 3  # On the low side. A provider ignores a mark on too short a text, at no cost.


def with_cache_mark(model: object, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The messages, with a mark if `model` needs one and can gain by it. Marks that they have stay."""
    marked = list(messages)
    if not (isinstance(model, BaseChatModel) and (style := _mark_style(model))):
        return marked
    at = next((at for at, each in enumerate(marked) if VARYING in each.response_metadata), None)
    if at is None or (only_request.get() and at == len(marked) - 1):
        return marked
    shared, own = _split(blocks(marked[at].content), marked[at].response_metadata[VARYING])
    start = [*(block for each in marked[:at] for block in blocks(each.content)), *shared]
    later = [*own, *(block for each in marked[at + 1 :] for block in blocks(each.content))]
    policy = _policy(model)
    size = sum(len(str(block.get("text", block)).encode(errors="replace")) for block in start)
    # Bedrock refuses a mark after most kinds of file.
    kinds = ("text", "image", "file") if style == "cache_control" else ("text",)
    last = max((place for place, block in enumerate(shared) if block.get("type") in kinds), default=None)
    if (
        last is None
        or size < policy.get("min_tokens", 1024) * _BYTES_PER_TOKEN
        or sum(map(_is_mark, start)) >= policy.get("max_breakpoints", 4)
        or any(map(_is_mark, [*shared[last:], *later]))
    ):
        return marked
    if style == "cache_control":
        shared[last] = {**shared[last], "cache_control": {"type": "ephemeral"}}
    else:
        shared.insert(last + 1, {"cachePoint": {"type": "default"}})
    marked[at] = marked[at].model_copy(update={"content": [*shared, *own]})
    return marked


def _mark_style(model: BaseChatModel) -> str | None:
    kind = model._llm_type
    if kind.startswith("anthropic"):  # With `cache_control` in its arguments, it sets a mark by itself.
        return None if "cache_control" in getattr(model, "model_kwargs", {}) else "cache_control"
    # Bedrock refuses a mark for a model that has no cache.
    if kind.startswith("amazon_bedrock") and "messages" in _policy(model).get("targets", ()):
        converse = "converse" in kind or getattr(model, "beta_use_converse_api", False)
        return "cachePoint" if converse else "cache_control"
    return None


def _policy(model: BaseChatModel) -> dict[str, Any]:
    cache: Any = (model.profile or {}).get("cache") or {}
    return explicit if isinstance(explicit := cache.get("explicit"), dict) else {}


def _is_mark(block: dict[str, Any]) -> bool:
    return "cache_control" in block or "cachePoint" in block or "cache_control" in block.get("extras", {})


def _split(shared: list[dict[str, Any]], varying: int) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The blocks before the last `varying` characters, and the rest."""
    own: list[dict[str, Any]] = []
    while varying > 0 and shared and shared[-1].get("type") == "text":
        block = shared.pop()
        # The blank line goes with what follows it, as a request may have nothing there.
        head = block["text"][:-varying].removesuffix("\n\n")
        own.insert(0, {**block, "text": block["text"][len(head) :]})
        shared += [{"type": "text", "text": head}] if head else []
        varying -= len(block["text"])
    return shared, own
