"""The models that a command's flags name."""

import os
import signal
import sys
from argparse import Namespace
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from langchain_core.language_models import BaseChatModel

from reflexion_graph.cli.display import note
from reflexion_graph.cli.options import MODEL_FLAGS, picked
from reflexion_graph.models import is_local, load_model, served_model
from reflexion_graph.models.local import LocalModel


def model_name(model: str | None, base_url: str | None) -> str:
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
    return model or (name if name and not is_local(name) else served_model(base_url))


def load_models(options: Mapping[str, Any]) -> dict[str, BaseChatModel]:
    """The factory's `model` and `reflector_model`. Nothing is downloaded or called yet."""
    return {
        role: load_model(options[role], options["base_url"], options["temperature"], options["max_tokens"])
        for role in ("model", "reflector_model")
        if options[role]
    }


def flagged_models(arguments: Namespace) -> dict[str, BaseChatModel]:
    name = model_name(arguments.model, arguments.base_url)
    return load_models(picked(arguments, *MODEL_FLAGS) | {"model": name})


def warm_up(models: Mapping[str, BaseChatModel]) -> None:
    """Download and load embedded models in view of the user, outside the run's time budget."""
    for model in models.values():
        if isinstance(model, LocalModel):
            # Loading holds the interpreter, so Python would see a Ctrl-C only afterwards.
            handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
            try:
                note(f"Fetching {model.model}, unless it is here already")
                folder = model.download()
                note("Loading it into memory, which can take a minute")
                sys.stderr.flush()
                model.load(folder)
            finally:
                signal.signal(signal.SIGINT, handler)
