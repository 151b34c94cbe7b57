"""What a model call costs, in dollars."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from langchain_core.language_models import BaseChatModel

from reflexion_graph.models.price_list import Listed, listed

Prices: TypeAlias = Mapping[str, Mapping[str, float]]

_ADDRESS_FIELDS = ("openai_api_base", "anthropic_api_url", "base_url")

# What Claude's cache writes cost on top of the price of input, for five minutes and for an hour.
_WRITE_SURCHARGE, _HOUR_SURCHARGE = 0.25, 1.0


@dataclass(frozen=True)
class Called:
    """The model of one call: its provider, its name as given and as its reply reports it, and its server."""

    provider: str | None = None
    name: str | None = None
    reported: str | None = None
    address: str | None = None

    @classmethod
    def of(cls, model: BaseChatModel) -> "Called":
        arguments = {"metadata": model._get_ls_params(), "invocation_params": {"_type": model._llm_type}}
        return cls.from_callback({"kwargs": vars(model)}, arguments)

    @classmethod
    def from_callback(cls, serialized: Mapping[str, Any] | None, arguments: Mapping[str, Any]) -> "Called":
        """From the arguments of `on_chat_model_start`."""
        metadata, fields = arguments.get("metadata") or {}, (serialized or {}).get("kwargs") or {}
        local = (arguments.get("invocation_params") or {}).get("_type") == "local"
        address = next((str(fields[key]) for key in _ADDRESS_FIELDS if fields.get(key)), None)
        return cls(
            "local" if local else metadata.get("ls_provider"), metadata.get("ls_model_name"), None, address
        )

    def listed(self) -> Listed | None:
        """The name in the reply decides, since a server may answer to any name with a model of its own."""
        return listed(self.provider, self.reported or self.name, self.address)


def cost_of(
    usage: Mapping[str, Any], called: Called, prices: Prices, metadata: Mapping[str, Any] | None = None
) -> float | None:
    """The dollars for a reply's `usage_metadata` and `response_metadata`. `None` if the price is unknown."""
    if price := _own_price(called, prices):
        tokens = _billed(usage, called)
        cached, hour = tokens["cache_read_tokens"], tokens["cache_write_1h_tokens"]
        full = float(tokens["input_tokens"] - cached)
        if "claude" in f"{called.name} {called.reported}":
            full += (tokens["cache_write_tokens"] - hour) * _WRITE_SURCHARGE + hour * _HOUR_SURCHARGE
        read = full * price["input"] + cached * price.get("cached", price["input"])
        return (read + tokens["output_tokens"] * price["output"]) / 1e6
    if called.provider == "local":
        return 0.0
    model = called.listed()
    return model.cost(_billed(usage, called), _tier(metadata or {})) if model else None


def charge_for(usage: Mapping[str, Any], called: Called, prices: Prices) -> float | None:
    """What a budget is charged when the reply names an unknown model: the price of the one we asked for."""
    return cost_of(usage, replace(called, reported=""), prices)


def require_price(called: Called, prices: Prices) -> None:
    """Raise unless `cost_budget` can count this model's calls."""
    # A price may be under a longer name, which only the reply will report.
    may_follow = called.reported is None and any(name.startswith(called.name or "") for name in prices)
    if not (may_follow or called.provider == "local" or _own_price(called, prices) or called.listed()):
        name = called.name or called.reported or "NAME"
        raise ValueError(
            f"cost_budget needs a price, and none is known for the model {name!r}. "
            f'Pass prices={{"{name}": {{"input": ..., "output": ...}}}}, or --price {name}=INPUT,OUTPUT.'
        )


def cached_tokens(usage: Mapping[str, Any]) -> int:
    return _detail(usage, "input", "cache_read")


def _own_price(called: Called, prices: Prices) -> Mapping[str, float] | None:
    if not prices:
        return None
    names = [f"{called.provider}:{called.name}", called.name, called.reported, f"models/{called.name}"]
    # LangChain's prefix for a provider is not always the name that its models report.
    names += [name for name in prices if name.partition(":")[2] == called.name]
    names += ["local"] if called.provider == "local" else []
    return next((prices[name] for name in names if name and name in prices), None)


def _detail(usage: Mapping[str, Any], side: str, kind: str) -> int:
    """langchain-openai puts the service tier before the kind, as in `flex_cache_read`."""
    details = usage.get(f"{side}_token_details") or {}
    return sum(count or 0 for key, count in details.items() if key.endswith(kind))


def _billed(usage: Mapping[str, Any], called: Called) -> dict[str, int]:
    """The counts under genai-prices' names. Input includes the cache, and output includes reasoning."""
    hour, output = _detail(usage, "input", "ephemeral_1h_input_tokens"), usage["output_tokens"]
    by_lifetime = _detail(usage, "input", "ephemeral_5m_input_tokens") + hour
    if called.provider == "openai":  # Some compatible servers count reasoning in the total alone.
        output = max(output, usage.get("total_tokens", 0) - usage["input_tokens"])
    return {
        "input_tokens": usage["input_tokens"],
        "cache_read_tokens": min(cached_tokens(usage), usage["input_tokens"]),
        "cache_write_tokens": by_lifetime or _detail(usage, "input", "cache_creation"),
        "cache_write_1h_tokens": hour,
        "input_audio_tokens": _detail(usage, "input", "audio"),
        "output_tokens": output,
        "output_reasoning_tokens": min(_detail(usage, "output", "reasoning"), output),
        "output_audio_tokens": _detail(usage, "output", "audio"),
    }


def _tier(metadata: Mapping[str, Any]) -> dict[str, str]:
    """OpenAI reports its tier beside the usage, and Anthropic inside it."""
    found = {**metadata, **usage} if isinstance(usage := metadata.get("usage"), Mapping) else metadata
    return {key: found[key] for key in ("service_tier", "speed") if isinstance(found.get(key), str)}
