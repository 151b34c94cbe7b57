"""What a model call costs, in dollars."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from langchain_core.language_models import BaseChatModel

Prices: TypeAlias = Mapping[str, Mapping[str, float]]


@dataclass(frozen=True)
class Called:
    """The model of one call: its provider, its name as it was given, and as its reply reports it."""

    provider: str | None = None
    name: str | None = None
    reported: str | None = None

    @classmethod
    def of(cls, model: BaseChatModel) -> "Called":
        return cls.from_callback(
            {"metadata": model._get_ls_params(), "invocation_params": {"_type": model._llm_type}}
        )

    @classmethod
    def from_callback(cls, arguments: Mapping[str, Any]) -> "Called":
        """From the keyword arguments of `on_chat_model_start`."""
        metadata = arguments.get("metadata") or {}
        local = (arguments.get("invocation_params") or {}).get("_type") == "local"
        return cls("local" if local else metadata.get("ls_provider"), metadata.get("ls_model_name"))


def cost_of(usage: Mapping[str, Any], called: Called, prices: Prices) -> float | None:
    """The dollars for LangChain's `usage_metadata`, or `None` if the price is unknown."""
    names = (f"{called.provider}:{called.name}", called.name, called.reported)
    if price := next((prices[name] for name in names if name and name in prices), None):
        cached = (usage.get("input_token_details") or {}).get("cache_read") or 0
        read = (usage["input_tokens"] - cached) * price["input"] + cached * price.get(
            "cached", price["input"]
        )
        return float(read + usage["output_tokens"] * price["output"]) / 1e6
    return 0.0 if called.provider == "local" else None


def require_price(called: Called, prices: Prices) -> None:
    """Raise unless `cost_budget` can count this model's calls."""
    if cost_of({"input_tokens": 1, "output_tokens": 1}, called, prices) is None and not (
        called.reported is None and any(name.startswith(called.name or "") for name in prices)
    ):
        name = called.name or called.reported or "NAME"
        raise ValueError(
            f"cost_budget needs a price, and none is known for the model {name!r}. "
            f'Pass prices={{"{name}": {{"input": ..., "output": ...}}}}, or --price {name}=INPUT,OUTPUT.'
        )


def cached_tokens(usage: Mapping[str, Any]) -> int:
    return (usage.get("input_token_details") or {}).get("cache_read") or 0
