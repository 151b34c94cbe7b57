"""Multiple choice: find a row's choices, and which of them its answer names."""

import re
from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import Any, Literal, TypeAlias

from reflexion_graph.engine.tables.cells import is_filled, structured

Naming: TypeAlias = Literal["letter", "text", "index", "number"]  # An index is from 0, a number from 1.

_COLUMN = re.compile(r"(?:(?:option|choice|answer)_?)?([a-j])|(?:option|choice)_?(\d\d?)")


def take_choices(row: dict[str, Any]) -> dict[str, str]:
    """Remove the choices from the row, and return them by their labels."""
    if is_filled(row.get("choices")):
        return _in_one_cell(structured(row.pop("choices")))
    labels = {name: found[1] or found[2].zfill(2) for name in row if (found := _COLUMN.fullmatch(name))}
    columns = sorted(labels, key=lambda name: labels[name])
    if [labels[name] for name in columns[:2]] not in (["a", "b"], ["00", "01"], ["01", "02"]):
        return {}
    if len(columns) == 2 and columns[0] == "a":
        possible = ["a", "b", *(str(row[name]).strip().lower() for name in columns)]
        if str(row.get("answer")).strip().lower() not in possible:
            return {}  # Just two values that are called a and b.
    return {label: text for label, text in _lettered([row.pop(name) for name in columns]).items() if text}


def _in_one_cell(given: Any) -> dict[str, str]:
    if isinstance(given, str):
        separator = r"\n" if "\n" in given.strip() else r"[|;]"
        if re.match(r"\s*\(?A[.)]", given) and not re.search(separator, given):
            separator = r",?\s(?=\(?[B-J][.)])"  # As in `A.green, B.white`.
        given = [each for each in re.split(separator, given) if each.strip()]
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


def _lettered(choices: Sequence[Any]) -> dict[str, str]:
    """The choices by letter. If each starts with its own letter already, that is not part of its text."""
    texts = {
        letter: "" if choice is None else str(choice).strip()
        for letter, choice in zip(ascii_uppercase, choices, strict=False)
    }
    marker = r"(?i:\(?{0}(?:\) *|[.:] +))"
    # `A.5` is a marker too, unless there are only two choices such as `A.D. 100` and `B.C. 100`.
    marker = rf"(?:{marker}|{{0}}[.:]{'' if len(texts) > 2 else '(?![A-Z][.])'})"
    without_letters = {}
    for letter, text in texts.items():
        if not (found := re.match(rf"{marker.format(letter)}(.+)", text, re.DOTALL)):
            return texts
        without_letters[letter] = found[1]
    return without_letters


def label_of(answer: Any, choices: Mapping[str, str], naming: Naming) -> str | None:
    """The label of the choice that an answer names in this way, if it names one."""
    text, labels = str(answer).strip(), list(choices)
    if naming == "text":
        return next((label for label in labels if choices[label].casefold() == text.casefold()), None)
    if naming == "letter":
        found = re.fullmatch(r"\(?(\w)(?:[.):] *(.*))?", text, re.DOTALL)
        label = found[1].upper() if found else ""
        return label if found and label in choices and found[2] in (None, "", choices[label]) else None
    if not re.fullmatch(r"\d\d?(\.0)?", text):
        return None
    first = 1 if naming == "number" else 0
    return dict(enumerate(labels, first)).get(int(float(text)))


def one_answer(answer: Any, choices: Mapping[str, str]) -> Any:
    """The answer itself, also where the file wraps it in a list, as in `["B"]`."""
    listed = structured(answer)
    if not isinstance(listed, list) or label_of(answer, choices, "text"):
        return answer
    if len(listed) > 1:
        raise ValueError(
            f"the answer {answer!r:.80} names several choices, and could mean all of them or any one. "
            "Keep one, or put the choices in the prompt and bring your own evaluator."
        )
    return listed[0] if listed else None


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
