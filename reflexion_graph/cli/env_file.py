"""Read `.env` in the working folder, which may be someone else's repository.

Only models, keys and a service's address are taken from it. Nothing in it can switch the sandbox off, load
code, move the stored runs, or send a key of the user's own to another address.
"""

import io
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from dotenv import dotenv_values

from reflexion_graph.engine.text import is_secret, printable, read_text


class Service(NamedTuple):
    addresses: tuple[str, ...]
    prefixes: tuple[str, ...]  # Of the variables whose secrets its client would send to that address.
    key: str | None  # Without this in `.env`, the client may find credentials elsewhere on the machine.


_SERVICES = (
    Service(("OPENAI_BASE_URL", "OPENAI_API_BASE"), ("OPENAI_", "AZURE_OPENAI_"), None),
    Service(("OLLAMA_HOST",), ("OLLAMA_",), None),
    Service(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"), ("ANTHROPIC_",), "ANTHROPIC_API_KEY"),
    Service(("AZURE_OPENAI_ENDPOINT",), ("AZURE_OPENAI_", "OPENAI_"), "AZURE_OPENAI_API_KEY"),
    Service(("LANGSMITH_ENDPOINT", "LANGCHAIN_ENDPOINT"), ("LANGSMITH_", "LANGCHAIN_"), "LANGSMITH_API_KEY"),
)
_ALLOWED = re.compile(
    r"[A-Z0-9_]+_API_KEY|HF_TOKEN|OPENAI_API_VERSION|REFLEXION_(MODELS?|REQUEST_TIMEOUT|LOCAL_CONTEXT)"
    r"|LANGSMITH_(TRACING|PROJECT|WORKSPACE_ID)|AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN)"
)
# What a user may expect to take effect. An app's other variables are skipped without a word.
_WORTH_A_WORD = re.compile(
    r"(REFLEXION|OPENAI|ANTHROPIC|AZURE_OPENAI|OLLAMA|GROQ|GEMINI|AWS|HF|LANGSMITH|SSL|LD|DYLD)_.*"
    r"|PYTHON(PATH|HOME)|.*(_PROXY|_CA_BUNDLE)",
    re.IGNORECASE,
)


@contextmanager
def env_file() -> Iterator[None]:
    """Add what `.env` may set to the environment, for the time of the block."""
    values = _read(Path(".env"))
    taken: dict[str, str] = {}
    ignored: dict[str, list[str]] = {}  # The names, by the reason.
    already = {_usual_name(name) for name in os.environ}
    for name, value in values.items():
        if _usual_name(name) in already:
            continue
        objection = _objection(name, values)
        if not objection:
            taken[name] = value
        elif _WORTH_A_WORD.fullmatch(_usual_name(name)):
            ignored.setdefault(objection, []).append(name)
    for objection, names in ignored.items():
        _say(f"ignored {', '.join(names)}: {objection}.")
    if outward := [name for name in taken if _service_at(name) or "TRACING" in name]:
        _say(f"sets where your data goes, with {', '.join(outward)}.")
    os.environ.update(taken)
    try:
        yield
    finally:
        for name in taken:
            os.environ.pop(name, None)


def _read(path: Path) -> dict[str, str]:
    try:
        text = read_text(path) if path.is_file() else ""  # A virtual environment can have this name too.
    except (ValueError, OSError) as error:
        _say(f"was not read: {error}")
        return {}
    values = dotenv_values(stream=io.StringIO(text), interpolate=False)
    return {name: value for name, value in values.items() if value and "\0" not in value}


def _objection(name: str, values: Mapping[str, str]) -> str | None:
    """Why the variable is not taken, or `None` if it is."""
    value = values[name]
    if "${" in value:
        return "${...} is not expanded, since it could copy a secret. Write the value itself"
    if name == "OPENAI_API_BASE":
        return "other providers' clients read it too, and would send their keys there. Use OPENAI_BASE_URL"
    if service := _service_at(name):
        return _objection_to_address(service, values)
    if name == "REFLEXION_MODEL" and _names_files(value.partition(":")[2].strip()):
        return "it names files on this machine. Pass --model if you trust them"
    is_region = name in ("AWS_REGION", "AWS_DEFAULT_REGION") and re.fullmatch(r"[a-z0-9-]+", value)
    if is_region or _ALLOWED.fullmatch(_usual_name(name)):
        return None
    return "only models, keys and their addresses are read from it. Export anything else"


def _objection_to_address(service: Service, values: Mapping[str, str]) -> str | None:
    """An address is taken only if none of the user's own secrets could be sent there."""
    for name, text in os.environ.items():
        is_private = is_secret(name) or "HEADERS" in name or name in service.addresses
        if text and is_private and name.startswith(service.prefixes):
            return f"your environment has {name}, which is not for another address. Unset one of them"
    keys = {_usual_name(name) for name, text in values.items() if "${" not in text}
    if service.key and service.key not in keys:
        return f"an address needs {service.key} beside it"
    return None


def _service_at(name: str) -> Service | None:
    return next((service for service in _SERVICES if name in service.addresses), None)


def _names_files(model: str) -> bool:
    return bool(model) and (model.startswith((".", "/", "~")) or os.path.exists(model))  # noqa: PTH110


def _usual_name(name: str) -> str:
    """Some settings have two names, and the environment wins under either."""
    return re.sub(r"^LANGCHAIN_", "LANGSMITH_", name).removesuffix("_V2").replace("GEMINI_API", "GOOGLE_API")


def _say(text: str) -> None:
    print(printable(f"reflexion: .env {text}"), file=sys.stderr)
