"""Multiple choice: find a row's choices, and which of them its answer names."""

import re
from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import Any, Literal, TypeAlias

from reflexion_graph.experiments.datasets.cells import is_filled, structured

Naming: TypeAlias = Literal["letter", "text", "index", "number"]  # An index is from 0, a number from 1.

_COLUMN = re.compile(r"(?:(?:option|choice|answer)_?)?([a-j])|(?:option|choice)_?(\d\d?)")


def take_choices(row: dict[str, Any]) -> dict[str, str]:
    """Remove the choices from the row, and return them by their labels."""
    if is_filled(row.get("choices")):
        given = structured(row.pop("choices"))
        if isinstance(given, str):
            given = [
                each for each in re.split(r"\n" if "\n" in given.strip() else r"[|;]", given) if each.strip()
            ]
        if isinstance(given, list) and all(isinstance(each, dict) and "text" in each for each in given):
            given = {"text": [each["text"] for each in given], "label": [each.get("label") for each in given]}
        if isinstance(given, dict) and isinstance(given.get("text"), list):  # As in ARC.
            labels = given.get("label") or [None]
            given = dict(zip(labels, given["text"], strict=True)) if all(labels) else given["text"]
        if isinstance(given, dict):
            return {str(label).upper(): str(text).strip() for label, text in given.items()}
        if not isinstance(given, list) or not 2 <= len(given) <= len(ascii_uppercase):
            raise ValueError('"choices" must list 2 to 26 choices: as JSON, or on lines of their own.')
        return _lettered(given)
    columns = {name: found[1] or found[2].zfill(2) for name in row if (found := _COLUMN.fullmatch(name))}
    order = sorted(columns, key=lambda name: columns[name])
    if [columns[name] for name in order[:2]] not in (["a", "b"], ["00", "01"], ["01", "02"]):
        return {}
    if len(order) == 2 and order[0] == "a" and str(row.get("answer")).strip().lower() not in (
        "a", "b", *(str(row[name]).strip().lower() for name in order)
    ):  # fmt: skip
        return {}  # Just two values that are called a and b.
    return {label: text for label, text in _lettered([row.pop(name) for name in order]).items() if text}


def _lettered(choices: Sequence[Any]) -> dict[str, str]:
    texts = dict(
        zip(ascii_uppercase, ("" if each is None else str(each).strip() for each in choices), strict=False)
    )
    labelled = {
        label: re.match(rf"\(?{label}[.):] +(.+)", text, re.I | re.DOTALL) for label, text in texts.items()
    }
    return (
        {label: found[1] for label, found in labelled.items() if found} if all(labelled.values()) else texts
    )


def label_of(answer: Any, choices: Mapping[str, str], naming: Naming) -> str | None:
    text, labels = str(answer).strip(), list(choices)
    if naming == "text":
        return next((label for label in labels if choices[label].casefold() == text.casefold()), None)
    if naming == "letter":
        found = re.fullmatch(r"\(?(\w)(?:[.):] *(.*))?", text, re.DOTALL)
        label = found[1].upper() if found else ""
        return label if found and label in choices and found[2] in (None, "", choices[label]) else None
    at = int(float(text)) - (naming == "number") if re.fullmatch(r"\d\d?(\.0)?", text) else -1
    return labels[at] if 0 <= at < len(labels) else None


def naming_of(rows: Sequence[tuple[Any, Mapping[str, str]]], *, named: bool) -> tuple[Naming, ...]:
    """How a file's answers name their choices, in the order to try. `rows` are answers with their choices.

    With `named`, the user has said that the column holds answers and not positions.
    """
    namings: tuple[Naming, ...] = ("letter", "text", "index", "number")
    fitting = [each for each in namings if all(label_of(*row, each) for row in rows)]
    if not fitting or fitting[0] == "letter":
        return "letter", "text"
    if len(fitting) == 1 or (named and fitting[0] == "text"):
        return (fitting[0],)
    if fitting == ["index", "number"] and all(type(answer) is int for answer, _ in rows):
        return ("index",)  # As on Hugging Face.
    raise ValueError(
        "the answers are numbers, and it is unclear which choices they mean. Say so with --columns "
        "answer_index=NAME (the first choice is 0), answer_number=NAME (it is 1) or answer=NAME (its text)."
    )


def listed(choices: Mapping[str, str]) -> str:
    return "\n".join(f"{label}. {text}" for label, text in choices.items())
