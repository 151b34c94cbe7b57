"""The models that a command's flags name."""

import os
import signal
from argparse import Namespace
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from langchain_core.language_models import BaseChatModel

from reflexion_graph.cli.display import note
from reflexion_graph.engine.models import is_local, load_model, served_model
from reflexion_graph.engine.models.local import LocalModel


def model_name(model: str | None, base_url: str | None) -> str:
    """The model that a command uses: the flag's, the environment's, the server's only one, or `local`."""
    name = model or os.environ.get("REFLEXION_MODEL")
    if base_url is None:
        return name or "local"
    address = urlsplit(base_url)
    if address.scheme not in ("http", "https") or not address.hostname:
        raise ValueError(f"--base-url must be a URL such as http://localhost:8080/v1, not {base_url!r}.")
    if address.password:
        raise ValueError(
            "--base-url is stored with the run, so it cannot hold a password. Use OPENAI_API_KEY."
        )
    if model:
        return model
    return name if name and not is_local(name) else served_model(base_url)


def _load(name: str, options: Mapping[str, Any]) -> BaseChatModel:
    # Not every command has these options, and nor have the runs that an earlier release stored.
    seed, default = options.get("seed"), options.get("default_temperature")
    return load_model(name, options["base_url"], options["temperature"], options["max_tokens"], seed, default)


def load_models(options: Mapping[str, Any]) -> dict[str, Any]:
    """The factory's `model`, `reflector_model` and `escalate_to`. Nothing is downloaded or called yet."""
    models: dict[str, Any] = {
        role: _load(options[role], options) for role in ("model", "reflector_model") if options.get(role)
    }
    if names := options.get("escalate_to"):
        models["escalate_to"] = [_load(name, options) for name in names]
    return models


def judge_model(options: Mapping[str, Any]) -> BaseChatModel | None:
    """The model that `--judge-model` names, if any."""
    name = options.get("judge_model")
    return _load(name, options) if name else None


def flagged_models(arguments: Namespace) -> dict[str, Any]:
    """The result of `load_models` for a command that stores no run."""
    return load_models(vars(arguments) | {"model": model_name(arguments.model, arguments.base_url)})


def warm_up(models: Mapping[str, Any]) -> None:
    """Download and load embedded models in view of the user, outside the run's time budget.

    Args:
        models: The result of `load_models`, plus any other model that the run calls, such as the judge's.
    """
    listed = [each for value in models.values() for each in (value if isinstance(value, list) else [value])]
    embedded = {each.model: each for each in listed if isinstance(each, LocalModel)}
    for model in embedded.values():
        # Loading blocks the event loop, which would act on a Ctrl-C only afterwards.
        handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
        try:
            model.load(note)
        finally:
            signal.signal(signal.SIGINT, handler)
