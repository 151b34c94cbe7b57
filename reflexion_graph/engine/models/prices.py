"""What a model call costs, in dollars."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from langchain_core.language_models import BaseChatModel

from reflexion_graph.engine.internals.langchain import call_metadata, model_type
from reflexion_graph.engine.models.price_list import Listed, listed
from reflexion_graph.engine.models.usage import Tokens, tokens_in

Prices: TypeAlias = Mapping[str, Mapping[str, float]]

_ADDRESS_FIELDS = ("openai_api_base", "anthropic_api_url", "base_url")

# What a write to the cache costs, as a multiple of the price of input: for the usual time and for an hour.
_WRITE_FACTOR, _HOUR_WRITE_FACTOR = 1.25, 2.0

# The settings that change a model's rates, each with the values that mean the standard ones.
_STANDARD_TIERS = {
    "service_tier": {"default", "standard", "standard_only", "auto", "on_demand", "unspecified"},
    "speed": {"standard"},
    "inference_geo": {"global", "not_available"},
}


@dataclass(frozen=True)
class Called:
    """The model of one call.

    Args:
        provider: LangChain's `ls_provider`.
        name: The name that was asked for.
        reported: The name in the reply. It is `None` until there is a reply, and empty if that has none.
        address: The server's URL, if it was given.
        tier: The service tier and the like, where they are not the standard ones.
    """

    provider: str | None = None
    name: str | None = None
    reported: str | None = None
    address: str | None = None
    tier: Mapping[str, str] = field(default_factory=dict, hash=False)

    @classmethod
    def of(cls, model: BaseChatModel) -> "Called":
        """What a call of this model would be, before one is made."""
        parameters = {
            "_type": model_type(model),
            **{key: getattr(model, key, None) for key in _STANDARD_TIERS},
        }
        arguments = {"metadata": call_metadata(model), "invocation_params": parameters}
        return cls.from_callback({"kwargs": vars(model)}, arguments)

    @classmethod
    def from_callback(cls, serialized: Mapping[str, Any] | None, arguments: Mapping[str, Any]) -> "Called":
        """From the arguments of `on_chat_model_start`."""
        metadata, parameters = arguments.get("metadata") or {}, arguments.get("invocation_params") or {}
        fields = (serialized or {}).get("kwargs") or {}
        return cls(
            provider="local" if parameters.get("_type") == "local" else metadata.get("ls_provider"),
            name=metadata.get("ls_model_name"),
            address=next((str(fields[key]) for key in _ADDRESS_FIELDS if fields.get(key)), None),
            tier=_tier(fields, parameters),
        )

    def answered(self, metadata: Mapping[str, Any]) -> "Called":
        """With what a reply's `response_metadata` says, which overrules what was asked for."""
        name = str(metadata.get("model_name") or metadata.get("model") or "")
        usage = metadata.get("usage")  # Anthropic reports its tier in there.
        bedrocks = {"service_tier": (metadata.get("serviceTier") or {}).get("type")}
        return replace(
            self,
            provider=self.provider or metadata.get("model_provider"),
            reported=_once(name),
            tier=_tier(self.tier, metadata, bedrocks, usage if isinstance(usage, Mapping) else {}),
        )

    def listed(self) -> Listed | None:
        """The name in the reply decides, since a server may answer to any name with a model of its own."""
        return listed(self.provider, self.reported or self.name, self.address)


def cost_of(tokens: Tokens | Mapping[str, Any], called: Called, prices: Prices) -> float | None:
    """The dollars for these tokens, or for this `usage_metadata`. `None` if the price is unknown."""
    if not isinstance(tokens, Tokens):
        tokens = tokens_in(tokens, {}, called.provider)
    if price := _own_price(called, prices):
        return _cost_at(price, tokens, called)
    if called.provider == "local":
        return 0.0
    model = called.listed()
    return model.cost(tokens, called.tier) if model else None


def charge_for(tokens: Tokens, called: Called, prices: Prices) -> float | None:
    """What a budget is charged for a call of unknown cost: the standard price of the model, if it has one.

    That is the model in the reply, or else the one that was asked for.
    """
    standard = replace(called, tier={})
    cost = cost_of(tokens, standard, prices)
    return cost_of(tokens, replace(standard, reported=""), prices) if cost is None else cost


def require_price(called: Called, prices: Prices) -> None:
    """Raise unless `cost_budget` can count this model's calls."""
    # A price may be under a longer name, which only the reply will report.
    may_follow = called.reported is None and any(name.startswith(called.name or "") for name in prices)
    if may_follow or called.provider == "local" or _own_price(called, prices) or called.listed():
        return
    name = called.name or called.reported or "NAME"
    raise ValueError(
        f"cost_budget needs a price, and none is known for the model {name!r}. "
        f'Pass prices={{"{name}": {{"input": ..., "output": ...}}}}, or --price {name}=INPUT,OUTPUT.'
    )


def _own_price(called: Called, prices: Prices) -> Mapping[str, float] | None:
    names = [f"{called.provider}:{called.name}", called.name, called.reported, f"models/{called.name}"]
    # LangChain's prefix for a provider is not always the name that its models report.
    names += [name for name in prices if name.partition(":")[2] == called.name]
    if called.provider == "local":
        names.append("local")
    return next((prices[name] for name in names if name and name in prices), None)


def _cost_at(price: Mapping[str, float], tokens: Tokens, called: Called) -> float:
    """The dollars at a user's own price, which is for a million tokens."""
    uncached = float(tokens.input - tokens.cache_read)
    if tokens.cache_write and _charges_for_cache_writes(called):
        usual = tokens.cache_write - tokens.cache_write_1h
        uncached += usual * (_WRITE_FACTOR - 1) + tokens.cache_write_1h * (_HOUR_WRITE_FACTOR - 1)
    cached = tokens.cache_read * price.get("cached", price["input"])
    return (uncached * price["input"] + cached + tokens.output * price["output"]) / 1e6


def _charges_for_cache_writes(called: Called) -> bool:
    """Claude does, and so do GPT-5.6 and later, the only OpenAI models that report any."""
    is_claude = "claude" in f"{called.name} {called.reported}"
    return is_claude or called.provider in ("anthropic", "openai", "azure")


def _tier(*sources: Mapping[str, Any]) -> dict[str, str]:
    """The settings that are not standard. Of those that name one, the last source decides."""
    found = {}
    for source in sources:
        for key in _STANDARD_TIERS:
            value = getattr(source.get(key), "value", source.get(key))  # Gemini's may be an enum.
            if value and isinstance(value, str):
                found[key] = _once(value.lower())
    return {key: value for key, value in found.items() if value not in _STANDARD_TIERS[key]}


def _once(text: str) -> str:
    """LangChain joins what several chunks of a stream each report, as in `gpt-4ogpt-4o`."""
    repeated = re.fullmatch(r"(.{2,200}?)\1+", text)
    return repeated[1] if repeated else text
