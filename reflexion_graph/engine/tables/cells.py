"""The names and values of a row's fields."""

import ast
import io
import json
import math
import re
import tokenize
import unicodedata
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

MAX_LITERAL = 100_000  # Characters. Python's parser is slow on more.


def field_name(name: object) -> str:
    """A column's name as we match it: in lower case, with `_` for spaces, hyphens and dots."""
    trimmed = str("" if name is None else name).strip(" \t\n\xa0\ufeff\u200b")
    return re.sub(r"[\s.-]+", "_", trimmed).lower()


def named_cells(cells: Iterable[tuple[object, Any]]) -> dict[str, Any]:
    """A row by the names that we match. pandas writes an empty cell as NaN, which becomes `None`."""
    row: dict[str, Any] = {}
    for key, value in cells:
        if name := field_name(key):
            if name in row and row[name] not in (None, "", value):
                raise ValueError(f'two fields are named "{name}". Rename one.')
            row[name] = None if isinstance(value, float) and math.isnan(value) else value
    return row


def is_filled(value: Any) -> bool:
    return value not in (None, [], {}) and bool(str(value).strip())


def plain_word(value: Any) -> str:
    """A cell as `RIGHT_OR_WRONG` spells it."""
    return unicodedata.normalize("NFKC", str(value)).strip(" \t\n\ufe0f\u200b").rstrip(".!").casefold()


def structured(value: Any) -> Any:
    """A table's cell that spells a list or an object, in JSON or as pandas writes it, becomes one."""
    if not (isinstance(value, str) and re.match(r"\s*[\[{]", value)):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(value)
    unreadable = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError, tokenize.TokenError)
    with suppress(*unreadable), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if len(value) <= MAX_LITERAL:
            return json.loads(json.dumps(ast.literal_eval(_with_commas(value.strip()))))
    return value


def _with_commas(literal: str) -> str:
    """NumPy prints a list as `['a' 'b']`, which Python would read as `['ab']`."""
    parts = []
    after_string = False
    for token in tokenize.generate_tokens(io.StringIO(literal).readline):
        if token.string.strip():
            is_string = token.type == tokenize.STRING
            parts.append(f", {token.string}" if is_string and after_string else token.string)
            after_string = is_string
    return " ".join(parts)


def texts_in(value: Any) -> list[str] | None:
    """The texts of a cell that spells a list of them, such as `["Pier 4", "the fourth pier"]`."""
    listed = structured(value)
    if isinstance(listed, str):  # A spreadsheet or an editor may have curled its quotes.
        listed = structured(re.sub("[\u201c\u201d]", '"', listed))
    is_texts = isinstance(listed, list) and listed and all(isinstance(each, str) for each in listed)
    return listed if is_texts else None


def text_in(row: Mapping[str, Any], *names: str) -> str:
    """The first of these fields that is filled in, as text. A list becomes its lines."""
    for name in names:
        value = row.get(name)
        if isinstance(value, list):
            value = "\n".join(map(str, value))
        if isinstance(value, dict):
            raise ValueError(f'"{name}" is an object. Name the text in it with --columns {name}=NAME.FIELD.')
        if is_filled(value):
            return str(value).replace("\r\n", "\n")
    return ""
