"""What model calls have used: the tokens of one, wherever its server reports them, and the sum of several."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

from langchain_core.messages import BaseMessage

from reflexion_graph.roles import Usage

_NOTHING = Usage(calls=0, input_tokens=0, output_tokens=0, cached_tokens=0, cost=0.0, seconds=0.0)


@dataclass(frozen=True)
class Tokens:
    """`input` includes all the kinds of input, and `output` likewise. The names are those of genai-prices."""

    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0  # The part of `cache_write` that is kept for an hour.
    input_audio: int = 0
    output_reasoning: int = 0
    output_audio: int = 0


def tokens_in(usage: Mapping[str, Any], metadata: Mapping[str, Any], provider: str | None) -> Tokens:
    """Read a reply's `usage_metadata`, and add what only the server's own counts in `metadata` say."""
    raw = metadata.get("token_usage")
    raw = raw if isinstance(raw, Mapping) else {}
    raw_details = raw.get("prompt_tokens_details") or {}
    cache_read = (
        _detail(usage, "input", "cache_read")
        or raw_details.get("cached_tokens")
        or raw.get("prompt_cache_hit_tokens")  # DeepSeek
        or raw.get("cache_read_input_tokens")  # Claude through a proxy
        or raw.get("cached_tokens")  # Moonshot, Together
    )
    for_an_hour = _detail(usage, "input", "ephemeral_1h_input_tokens")
    cache_write = (
        _detail(usage, "input", "ephemeral_5m_input_tokens") + for_an_hour
        or _detail(usage, "input", "cache_creation")
        or raw_details.get("cache_write_tokens")
        or raw.get("cache_creation_input_tokens")  # Claude through a proxy
    )
    cache_read, cache_write = cache_read or 0, cache_write or 0
    read, written = usage["input_tokens"], usage["output_tokens"]
    if cache_read + cache_write > read:  # As Anthropic does, this server counts the cache beside the input.
        read += cache_read + cache_write

    # xAI, Gemini's compatible endpoint and others count reasoning beside the output, or in the total alone.
    reasoning = _detail(usage, "output", "reasoning") or raw.get("reasoning_tokens") or 0
    if reasoning > written:
        written += reasoning
    if not (provider or "").startswith(("google", "amazon")):  # What else their totals hold is input.
        written = max(written, usage.get("total_tokens", 0) - read)

    return Tokens(
        input=read,
        output=written,
        cache_read=cache_read,
        cache_write=cache_write,
        cache_write_1h=for_an_hour,
        input_audio=_detail(usage, "input", "audio"),
        output_reasoning=reasoning,
        output_audio=_detail(usage, "output", "audio"),
    )


def reported_tokens(reply: BaseMessage, provider: str | None) -> Tokens | None:
    """The reply's tokens, or `None` if its server reports none, or fills in zeros."""
    usage = getattr(reply, "usage_metadata", None) or {}
    if not usage.get("input_tokens") and not usage.get("output_tokens"):
        return None
    return tokens_in(usage, reply.response_metadata, provider)


def _detail(usage: Mapping[str, Any], side: str, kind: str) -> int:
    """langchain-openai puts the service tier before the kind, as in `flex_cache_read`."""
    details = usage.get(f"{side}_token_details") or {}
    return sum(count or 0 for key, count in details.items() if key.endswith(kind))


def total(*parts: Usage) -> Usage:
    """Add usages up. One unknown figure makes its sum unknown."""
    summed: Any = _NOTHING.copy()
    for part in parts:
        summed["seconds"] = round(summed["seconds"] + part["seconds"], 4)
        if not part["calls"]:
            continue
        for key in ("calls", "input_tokens", "output_tokens", "cached_tokens", "cost"):
            so_far, more = summed[key], part.get(key)  # Older records have no cost, which is then unknown.
            summed[key] = None if so_far is None or more is None else so_far + more
    return cast(Usage, summed)
