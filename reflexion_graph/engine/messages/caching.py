"""Mark the ends of the texts that requests share, for the providers that cache only up to such a mark.

There are two such ends. A playbook is shared by the requests of all tasks, and the task by those of one run.
Writing to the cache costs a quarter more than plain input, so a mark is set only where a read can follow.
"""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Literal

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage

from reflexion_graph.engine.internals.langchain import model_type
from reflexion_graph.engine.messages.conversation import blocks
from reflexion_graph.engine.messages.layout import ENDS_WITH_PLAYBOOK, VARYING

Block = dict[str, Any]

# Whether no other role or trial of the run sends this model a request with the same start.
skip_cache_write: ContextVar[bool] = ContextVar("skip_cache_write", default=False)

_BYTES_PER_TOKEN = 3  # On the low side. A provider ignores a mark on too short a text, at no cost.
_MARK_KEYS = {"cache_control", "cachePoint", "prompt_cache_breakpoint"}


@dataclass(frozen=True)
class _Cache:
    """The rules of one model's cache. `key` is its provider's name for a mark."""

    key: Literal["cache_control", "cachePoint", "prompt_cache_breakpoint"]
    min_tokens: int
    max_marks: int

    def is_long_enough(self, start: Sequence[Block]) -> bool:
        size = sum(len(str(block.get("text", block)).encode(errors="replace")) for block in start)
        return size >= self.min_tokens * _BYTES_PER_TOKEN

    def can_mark(self, block: Block) -> bool:
        # Bedrock refuses a mark after most kinds of file.
        kinds = ("text",) if self.key == "cachePoint" else ("text", "image", "image_url", "file")
        return block.get("type") in kinds

    def marked(self, block: Block, lifetime: str | None = None) -> list[Block]:
        ttl = {"ttl": lifetime} if lifetime else {}
        match self.key:
            case "cache_control":
                return [{**block, "cache_control": {"type": "ephemeral", **ttl}}]
            case "cachePoint":
                return [block, {"cachePoint": {"type": "default", **ttl}}]
            case "prompt_cache_breakpoint":
                return [{**block, "prompt_cache_breakpoint": {"mode": "explicit", **ttl}}]


def with_cache_mark(
    model: object, messages: Sequence[BaseMessage], *, shares_task: bool = True
) -> list[BaseMessage]:
    """The messages, with the marks that `model` needs and can gain by. Marks that they have stay.

    Args:
        model: The model that gets the request.
        messages: A request as `layout` makes it.
        shares_task: Whether the provider takes the start of this request for that of the actor's.
    """
    request = list(messages)
    cache = _cache_of(model)
    if cache is None or not request:
        return request
    automatic = getattr(model, "model_kwargs", {}).get("cache_control")
    if cache.is_long_enough(_blocks_of(request[:1])):
        request[0] = _with_playbook_marked(cache, request, automatic)
    if shares_task and not automatic:  # The provider's automatic mark is at the end of each request.
        request = _with_task_marked(cache, request)
    return request


def with_playbook_mark(
    model: object, messages: Sequence[BaseMessage], settings: Mapping[str, Any]
) -> tuple[BaseMessage, dict[str, Any]]:
    """The system message and the model settings with which an agent's playbook is cached.

    The playbook is marked however short it is, because the agent's tools come before it and count too.

    Args:
        model: The model that gets the request.
        messages: The system message, which ends with the playbook, and the conversation.
        settings: The request's `model_settings`, where caching middleware asks for marks of its own.
    """
    cache = _cache_of(model)
    if cache is None:
        return messages[0], dict(settings)
    if cache.key == "cachePoint":
        # Bedrock's mark is a block of its own, which a fallback to another provider would be refused for.
        # With this setting the client adds the marks, and LangChain's fallback knows to remove it.
        return messages[0], {"cache_control": {"type": "ephemeral"}, **settings}
    automatic = settings.get("cache_control") or getattr(model, "model_kwargs", {}).get("cache_control")
    return _with_playbook_marked(cache, messages, automatic), dict(settings)


def cache_arguments(model: BaseChatModel, messages: Sequence[BaseMessage]) -> dict[str, Any]:
    """The arguments that keep OpenAI from writing the end of a request to its cache, where none reads it."""
    cache = _cache_of(model)
    if cache is None or cache.key != "prompt_cache_breakpoint":
        return {}
    if any(getattr(model, key, None) for key in ("prompt_cache_options", "prompt_cache_retention")):
        return {}  # The user has chosen.
    # A request that goes on after the task is one step of several, and the next step reads all of it.
    if VARYING in messages[-1].response_metadata and cache.is_long_enough(_blocks_of(messages)):
        return {"prompt_cache_options": {"mode": "explicit"}}
    return {}


def _cache_of(model: object) -> _Cache | None:
    """`None` for a model that caches without marks, or not at all."""
    if not isinstance(model, BaseChatModel):
        return None
    profile: Any = model.profile or {}
    explicit = (profile.get("cache") or {}).get("explicit")
    policy = explicit if isinstance(explicit, dict) else {}
    limits = policy.get("min_tokens", 1024), policy.get("max_breakpoints", 4)
    kind = model_type(model)
    if kind.startswith("anthropic"):
        return _Cache("cache_control", *limits)
    # OpenAI and Bedrock refuse a mark for a model that takes none.
    if kind == "openai-chat" and explicit:
        return _Cache("prompt_cache_breakpoint", *limits)
    if kind.startswith("amazon_bedrock") and "messages" in policy.get("targets", ()):
        converse = "converse" in kind or getattr(model, "beta_use_converse_api", False)
        return _Cache("cachePoint" if converse else "cache_control", *limits)
    return None


def _with_playbook_marked(
    cache: _Cache, request: Sequence[BaseMessage], automatic: Block | None
) -> BaseMessage:
    """The system message. `automatic` is a mark that the client or the provider adds to the request."""
    system = request[0]
    if not system.response_metadata.get(ENDS_WITH_PLAYBOOK):
        return system
    *start, playbook = blocks(system.content)
    others = _marks_in(_blocks_of(request))
    if automatic:
        others += [automatic, automatic]  # Caching middleware also marks the last tool.
    if _marks_in([playbook]) or len(others) >= cache.max_marks:
        return system
    # Anthropic refuses a mark that lives longer than one before it.
    later = [*_marks_in(_blocks_of(request[1:])), automatic or {}]
    lifetime = "1h" if any(mark.get("ttl") == "1h" for mark in later) else None
    return system.model_copy(update={"content": [*start, *cache.marked(playbook, lifetime)]})


def _with_task_marked(cache: _Cache, request: list[BaseMessage]) -> list[BaseMessage]:
    at = next((at for at, each in enumerate(request) if VARYING in each.response_metadata), None)
    if at is None or (skip_cache_write.get() and at == len(request) - 1):
        return request
    earlier, task, later = request[:at], request[at], request[at + 1 :]
    shared, own = _split(blocks(task.content), task.response_metadata[VARYING])
    start = [*_blocks_of(earlier), *shared]
    last = max((place for place, block in enumerate(shared) if cache.can_mark(block)), default=None)
    if last is None or not cache.is_long_enough(start) or len(_marks_in(start)) >= cache.max_marks:
        return request
    if _marks_in([*shared[last:], *own, *_blocks_of(later)]):  # The user's own mark covers the task.
        return request
    content = [*shared[:last], *cache.marked(shared[last]), *shared[last + 1 :], *own]
    return [*earlier, task.model_copy(update={"content": content}), *later]


def _blocks_of(messages: Sequence[BaseMessage]) -> list[Block]:
    return [block for message in messages for block in blocks(message.content)]


def _marks_in(content: Sequence[Block]) -> list[Block]:
    """LangChain's standard blocks keep a provider's keys under `extras`."""
    places = [place for block in content for place in (block, block.get("extras", {}))]
    return [place[key] for place in places for key in _MARK_KEYS if place.get(key)]


def _split(content: list[Block], varying: int) -> tuple[list[Block], list[Block]]:
    """The blocks before the last `varying` characters, and the rest."""
    shared = list(content)
    own: list[Block] = []
    while varying > 0 and shared and shared[-1].get("type") == "text":
        block = shared.pop()
        # The blank line goes with what follows it, as a request may have nothing there.
        head = block["text"][:-varying].removesuffix("\n\n")
        own.insert(0, {**block, "text": block["text"][len(head) :]})
        if head:
            shared.append({"type": "text", "text": head})
        varying -= len(block["text"])
    return shared, own
