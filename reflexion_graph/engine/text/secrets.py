"""Keep API keys and passwords out of logs, checkpoints and child processes."""

import json
import os
import re
from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar
from urllib.parse import quote

T = TypeVar("T")

SHORTEST = 8  # Characters. A shorter value could be any word or number.

_SECRET_NAME = re.compile(r"KEYS?(?:_|$)|TOKEN(?:_|$)|SECRET|PASSW|CREDENTIAL|^REFLEXION_DATABASE$", re.I)
# Blanking out such a word wherever it is written would only damage the text, and give the value away.
_PLACEHOLDERS = {"password", "postgres", "reflexion", "anything", "placeholder", "disabled", "required"}
_URL_PASSWORD = re.compile(r"(://[^/:@\s]*:)([^/\s]+)@")
_KEY = re.compile(
    r"""(?<![A-Za-z0-9_-])(?:
        (?:sk-|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|lsv2_|hf_|gsk_|tvly-)
            (?=[\w-]{0,200}[A-Z0-9])(?=[\w-]{0,200}[A-Za-z0-9]{12})[\w-]{16,}
        | A[KS]IA[A-Z0-9]{16}\b | AIza[\w-]{35}
        | eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]*
        | (?<=[Bb]earer\ )(?=[\w.~+/-]{0,200}\d)[\w.~+/-]{16,}=*
    )
    | -----BEGIN\ [A-Z ]{0,20}PRIVATE\ KEY-----(?:[\w\s+/=\\:,]|-(?!----))*+(?:-----END\ [A-Z ]{1,40}-----)?
    """,
    re.VERBOSE | re.ASCII,
)


@cache
def is_secret(name: str) -> bool:
    """Whether an environment variable of this name is likely to hold a key."""
    return bool(_SECRET_NAME.search(name))


def without_secrets(value: T) -> T:
    """Blank out the environment's keys, keys of a well-known form, and passwords in URLs.

    `value` is a text, or plain JSON. Providers and tools repeat keys in their errors.
    """
    scrubbed: T = _scrubbed(value, _environment_secrets())
    return scrubbed


def secrets_in(text: str) -> list[str]:
    """The secrets that are known by the text around them, and so would be missed where they stand alone."""
    return [*_KEY.findall(text), *(password for _, password in _URL_PASSWORD.findall(text))]


def _environment_secrets() -> dict[str, str]:
    """The variable's name for each way to write its value, the longest first, since one may hold another."""
    secrets = {name: os.environ.get(name, "").strip() for name in list(os.environ) if is_secret(name)}
    names = {
        written: name
        for name, value in secrets.items()
        if len(value) >= SHORTEST and value not in _PLACEHOLDERS
        for written in (value, json.dumps(value)[1:-1], repr(value)[1:-1], quote(os.fsencode(value), safe=""))
    }
    return {written: names[written] for written in sorted(names, key=len, reverse=True)}


def _scrubbed(value: Any, secrets: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {_scrubbed(key, secrets): _scrubbed(each, secrets) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_scrubbed(each, secrets) for each in value]
    if not isinstance(value, str) or len(value) < SHORTEST:
        return value
    for secret, name in secrets.items():
        value = value.replace(secret, f"[{name}]")
    return _KEY.sub("[secret key]", _URL_PASSWORD.sub(r"\1[password]@", value))
