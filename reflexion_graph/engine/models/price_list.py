"""Look a model up in the prices that come with genai-prices. Nothing is downloaded."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from reflexion_graph.engine.event_loop import in_worker_thread
from reflexion_graph.engine.models.usage import Tokens

# LangChain's `ls_provider`, and the library's id. Ollama and other self-hosted models have no list price.
_PROVIDERS = {
    **{each: each for each in ("openai", "anthropic", "azure", "groq", "mistral", "deepseek", "cohere")},
    **{each: each for each in ("fireworks", "together", "openrouter", "perplexity", "cerebras")},
    **dict.fromkeys(("google_genai", "google_vertexai"), "google"),
    **dict.fromkeys(("amazon_bedrock", "anthropic-bedrock"), "aws"),
    "xai": "x-ai",
}

# Any server can speak these providers' protocols. Only their closed models are surely theirs, by proxy.
_CLOSED_MODELS = {
    "openai": re.compile(r"(openai/)?(ft:)?(gpt-(?!oss)|o\d|chat(gpt)?-|codex)"),
    "anthropic": re.compile("(anthropic/)?claude"),
    "google": re.compile("(models/|google/|gemini/)?gemini"),
}

# What a name may have around it and still be the same model: a path, a region, a date, a version.
_AROUND = re.compile(
    r"^(.*/)?([a-z-]+\.)*"
    r"|(-(latest|preview|\d{4}-\d\d-\d\d|\d\d-\d\d(\d\d)?|\d{3,8}|v\d+)|[:@]\d+){0,4}((?<!^ft):[\w-]*:.*)?$"
)


@dataclass(frozen=True)
class Listed:
    """One model's entry, as the library's objects."""

    provider: Any
    model: Any

    def cost(self, tokens: Tokens, tier: Mapping[str, str]) -> float | None:
        """The dollars, or `None` if the entry has no rates for this tier."""
        from genai_prices import Usage

        now = datetime.now(UTC)
        variants = [
            variant.when
            for variant in self.model.price_variants or ()
            if variant.constraint is None or variant.constraint.active(now)
        ]
        if not all({key: value} in variants for key, value in tier.items()):
            return None  # The library would fall back on the standard rates.
        usage = Usage(**{f"{kind}_tokens": count for kind, count in asdict(tokens).items() if count})
        try:
            return float(self.model.calc_price(usage, self.provider, price_context=tier).total_price)
        except ValueError:  # The counts contradict each other, or do not say enough.
            return None


@lru_cache(maxsize=256)
def listed(provider: str | None, name: str | None, address: str | None) -> Listed | None:
    """The entry for exactly this model. The library is slow to import, so most misses do without it."""
    owner = _PROVIDERS.get(provider or "")
    if not name or not owner:
        return None
    name = name.lower()
    if address and owner in _CLOSED_MODELS:
        owner = next((maker for maker, family in _CLOSED_MODELS.items() if family.match(name)), None)
    may_be_a_listed_host = (address or "").startswith("https://")
    if not owner and not may_be_a_listed_host:
        return None
    # Its import reads files, which `langgraph dev` refuses in the thread of the event loop.
    return in_worker_thread(lambda: _find(owner, name, address))


def _find(owner: str | None, name: str, address: str | None) -> Listed | None:
    from genai_prices.data_snapshot import get_snapshot

    snapshot = get_snapshot()
    hosts = (each.id for each in snapshot.providers if address and re.match(each.api_pattern, address))
    if host := next(hosts, None):
        owner = host
    elif owner is None:
        return None
    if owner in _CLOSED_MODELS and not host:
        name = re.sub(r"^(openai|anthropic|google|gemini)/", "", name)  # As a proxy names the maker.
    try:
        provider, model = snapshot.find_provider_model(name, None, owner, None)
    except LookupError:
        return None
    # The library also matches parts of names, which would price a new model as an older one.
    exact = _AROUND.sub("", name) in {_AROUND.sub("", each.lower()) for each in _names(model.match, model.id)}
    has_price = model.get_prices(datetime.now(UTC)).input_mtok is not None
    return Listed(provider, model) if exact and has_price else None


def _names(clause: Any, *more: str) -> Iterator[str]:
    """The names in one of the library's rules for matching a model."""
    yield from more
    for value in vars(clause).values():
        if isinstance(value, str):
            yield value
        else:
            for inner_clause in value:
                yield from _names(inner_clause)
