"""The names and values of a row's fields."""

import ast
import json
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

MAX_LITERAL = 100_000  # Characters. Python's parser is slow on more.


def field_name(name: object) -> str:
    """A column's name as we match it: in lower case, with `_` for spaces, hyphens and dots."""
    trimmed = str("" if name is None else name).strip(" \t\n\xa0\ufeff\u200b")
    return re.sub(r"[\s.-]+", "_", trimmed).lower()


def is_filled(value: Any) -> bool:
    return value not in (None, [], {}) and bool(str(value).strip())


def structured(value: Any) -> Any:
    """A table's cell that spells a list or an object, in JSON or as pandas writes it, becomes one."""
    if not (isinstance(value, str) and re.match(r"\s*[\[{]", value)):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(value)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if len(value) <= MAX_LITERAL:
            return json.loads(json.dumps(ast.literal_eval(value.strip())))
    return value


def text_in(row: Mapping[str, Any], *names: str) -> str:
    """The first of these fields that is filled in, as text. A list becomes its lines."""
    for name in names:
        value = row.get(name)
        if isinstance(value, list):
            value = "\n".join(map(str, value))
        if isinstance(value, dict):
            raise ValueError(f'"{name}" must be text, not an object.')
        if is_filled(value):
            return str(value).replace("\r\n", "\n")
    return ""
