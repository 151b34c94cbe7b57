"""What each provider's client must be given, and must not be given, when we build it."""

import logging
import math
import os
import re
from typing import Any
from urllib.parse import urlsplit

from langchain_core.language_models import BaseChatModel

from reflexion_graph.engine.internals.langchain import (
    has_anthropic_credentials,
    has_aws_credentials,
    model_type,
)
from reflexion_graph.engine.models.prices import Called

logger = logging.getLogger(__name__)

REQUEST_SECONDS = 300

# These refuse a request that has both of the names for the limit on a reply.
_ONE_LIMIT_HOSTS = (".openai.com", ".azure.com", ".googleapis.com")

# The families in which some models refuse a temperature. A proxy or Bedrock puts a prefix before the name.
_OPENAI_MODEL = re.compile(r"(^|[/.:])(gpt-(?!oss)|o\d)", re.IGNORECASE)
_CLAUDE_MODEL = re.compile("claude", re.IGNORECASE)


def request_seconds() -> float:
    """How long a request may take before it times out."""
    try:
        seconds = float(os.environ.get("REFLEXION_REQUEST_TIMEOUT") or REQUEST_SECONDS)
    except ValueError:
        seconds = 0
    if not 0 < seconds < math.inf:
        raise ValueError("REFLEXION_REQUEST_TIMEOUT must be a number of seconds, above 0.")
    return seconds


def suited_options(
    model: BaseChatModel, given: dict[str, Any], default_temperature: float | None
) -> dict[str, Any]:
    """The options that `model` was built with, as its client and its server take them."""
    options = dict(given)
    if "temperature" in options:
        # langchain-openai drops the temperature of a GPT-5 model without a word.
        dropped = getattr(model, "temperature", options["temperature"]) is None
        if dropped or (model.profile or {}).get("temperature") is False:
            logger.warning("The model %s takes no temperature, so none is sent.", Called.of(model).name)
            del options["temperature"]
    elif default_temperature is not None and _surely_takes_a_temperature(model):
        options["temperature"] = default_temperature

    fields = {each for key, field in type(model).model_fields.items() for each in (key, field.alias)}
    if "num_predict" in fields:  # Ollama
        options["num_predict"] = options.pop("max_tokens", None)
        options["client_kwargs"] = {"timeout": request_seconds()}
    elif "timeout" in fields:
        options.setdefault("timeout", math.ceil(request_seconds()))  # Bedrock takes whole seconds.

    if "max_tokens" in options and _may_need_max_tokens(model, options.get("base_url")):
        options["extra_body"] = {"max_tokens": options["max_tokens"]}
    return options


def _surely_takes_a_temperature(model: BaseChatModel) -> bool:
    profile, called = model.profile or {}, Called.of(model)
    name = called.name or ""
    if called.provider == "azure" or _OPENAI_MODEL.search(name):
        # The profile allows one if the model takes it with reasoning turned off, which is not the default.
        return bool(profile.get("temperature")) and not profile.get("reasoning_output")
    if _CLAUDE_MODEL.search(name):
        return bool(profile.get("temperature"))
    return profile.get("temperature") is not False


def _may_need_max_tokens(model: BaseChatModel, base_url: str | None) -> bool:
    """`ChatOpenAI` sends `max_completion_tokens`, which Ollama's server and some others ignore."""
    address = base_url or os.environ.get("OPENAI_BASE_URL")
    if not address or model_type(model) != "openai-chat" or model.profile:
        return False
    return not (urlsplit(address).hostname or "").endswith(_ONE_LIMIT_HOSTS)


def missing_key(model: BaseChatModel) -> str | None:
    """The variable to set, for the clients that would miss their key only at the first request."""
    kind = model_type(model)
    if kind == "anthropic-chat" and not has_anthropic_credentials(model):
        return "ANTHROPIC_API_KEY"
    if kind.startswith("amazon_bedrock"):
        has_key = os.environ.get("AWS_BEARER_TOKEN_BEDROCK") or has_aws_credentials(model)
        if not has_key:
            return "AWS_PROFILE, AWS_ACCESS_KEY_ID or AWS_BEARER_TOKEN_BEDROCK"
    return None
