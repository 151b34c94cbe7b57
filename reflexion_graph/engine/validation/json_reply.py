"""Find the one JSON value that a reply gives as its answer.

The schema never chooses between two values, since an example may fit it where the answer does not.
"""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

# Where JSON starts, or something that was meant as JSON: `{'a': 1}`, `{a: 1}`, a value that was cut off.
_OPENER = re.compile(
    r"""\{\s*+(?:["'}]|//|\w++\s*+:|\Z)"""
    r"""|\[\s*+(?:[-\d"'\[\]{]|//|(?:true|false|null|none|nan|infinity)\s*+[,\]]|\w*+\Z)""",
    re.I,
)
_FLAT_BRACKETS = re.compile(r"\[[^\[\]{}\n]*+\]")  # Such as the citation [2-4].
_LIST_ITEM = re.compile(r"[ \t>]*+(?:[-*+]|\d++[.)]) ++")  # After this, `[ ]` is Markdown's check box.
_BRACKETS = {"object": "{", "array": "["}

# Values that ordinary prose holds too: "see [1]", "[] would mean none".
_FOOTNOTE_OR_EMPTY = re.compile(r"\[\d{0,3}\]|\{\}")
_NEARBY = 40  # Characters before and after a value that show what part it plays in its sentence.
_INTRODUCES = re.compile(r"(?:^|[:=]|\b(?:is|are)|```\w*|<\w+>)[\s*`]*\Z", re.I)
_CITES = re.compile(r"(?:\b(?:see|table|figure|section|source|note|reference)s?:? |[\w.,])\Z", re.I)
_GOES_ON = re.compile(r"`?(?::| (?!(?:is|as|because|since|which)\b)\w)")
_GIVES_EXAMPLE = re.compile(r"\b(?:like|such as|e\.g\.|for example)[\s:,`]*\Z", re.I)


class UnreadableReply(ValueError):
    """The reply does not hold exactly one JSON value. The message tells a model what to write."""


@dataclass(frozen=True)
class _Found:
    """A JSON value in a reply, with what is `before` and `after` it on its lines."""

    text: str
    before: str
    after: str

    @property
    def stands_alone(self) -> bool:
        return not (self.before + self.after).strip(" \t\r*`")

    @property
    def is_introduced(self) -> bool:
        return bool(_INTRODUCES.search(self.before))

    @property
    def may_be_answer(self) -> bool:
        if _FOOTNOTE_OR_EMPTY.fullmatch(self.text):
            return self.is_introduced
        return not _GIVES_EXAMPLE.search(self.before)


def whole_json(reply: str) -> str:
    """The text of a reply that is one JSON value and nothing else, with or without a code fence."""
    text = re.sub(r"\A```(?:json|\w*\n)?|```\Z", "", reply.strip()).strip()
    _decode(text)
    return text


def find_json(reply: str, kind: object = None) -> str:
    """The text of the reply's JSON value. Prose, a code fence, a footnote or a repetition does no harm.

    Args:
        reply: What the model wrote.
        kind: The `type` of the schema, so that a list in the prose is no rival of an object.
    """
    try:
        return whole_json(reply)
    except UnreadableReply:
        if kind in ("string", "number", "integer", "boolean"):
            raise
    found = list(_values_in(reply, _BRACKETS.get(str(kind), "")))
    if not found:
        raise UnreadableReply(f"Invalid JSON: {_why_not_json(reply)}")
    one_stands_alone = any(each.stands_alone for each in found)
    answers = [each for each in found if not _is_aside(each, one_stands_alone)]
    if not any(each.may_be_answer for each in answers):
        raise UnreadableReply("It gives no JSON as its answer. Write the JSON value alone.")
    are_alike = len({json.dumps(_decode(each.text), sort_keys=True) for each in answers}) == 1
    outranks_asides = len(answers) == len(found) or any(each.is_introduced for each in answers)
    if not (are_alike and outranks_asides):
        raise UnreadableReply("It holds several JSON values. Write only the one that is your answer.")
    return answers[0].text


def all_json(reply: str, kind: object = None) -> list[str]:
    """The text of each JSON value of this kind in the reply, up to the first that is broken."""
    texts = []
    with suppress(UnreadableReply):
        for found in _values_in(reply, _BRACKETS.get(str(kind), "")):
            texts.append(found.text)
    return texts


def _values_in(reply: str, bracket: str) -> Iterator[_Found]:
    """The outermost JSON values that hold `bracket`. Broken JSON raises, since it may be the answer."""
    at = 0
    while opener := _OPENER.search(reply, at):
        start = opener.start()
        if bracket == "{" and (flat := _FLAT_BRACKETS.match(reply, start)):
            at = flat.end()
            continue
        try:
            at = _DECODER.raw_decode(reply, start)[1]
        except (ValueError, RecursionError) as error:
            raise _invalid(error) from None
        before = reply[max(start - _NEARBY, 0) : start].rpartition("\n")[2]
        is_check_box = reply[start:at] == "[ ]" and _LIST_ITEM.fullmatch(before)
        if bracket in reply[start:at] and not is_check_box:
            yield _Found(reply[start:at], before, reply[at : at + _NEARBY].partition("\n")[0])


def _is_aside(found: _Found, another_stands_alone: bool) -> bool:
    """Whether this is a footnote's mark or an empty value that a sentence only mentions."""
    if not _FOOTNOTE_OR_EMPTY.fullmatch(found.text):
        return False
    if _CITES.search(found.before):
        return True
    if found.is_introduced and found.before.strip(" `"):
        return False
    return bool(_GOES_ON.match(found.after)) or (another_stands_alone and not found.is_introduced)


def _decode(text: str) -> Any:
    try:
        value = _DECODER.decode(text)
        from_json(text)  # It also refuses a value that is nested too deeply to be checked.
        return value
    except (ValueError, RecursionError) as error:
        raise _invalid(error) from None


def _why_not_json(reply: str) -> str:
    try:
        from_json(reply)
    except ValueError as error:
        return str(error)
    return "it is not of the type that the schema asks for"


def _invalid(error: Exception) -> UnreadableReply:
    return UnreadableReply(f"Invalid JSON: {error}. Write one whole JSON value, and nothing else.")


def _finite(number: str) -> float:
    if not math.isfinite(float(number)):
        raise ValueError(f"{number:.20} is not a finite number")
    return float(number)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if fields.setdefault(key, value) != value:
            raise ValueError(f'the key "{key:.50}" has two values')
    return fields


# Python's default takes `NaN`, which passes any bound, and the last value of a key that is given twice.
_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite, object_pairs_hook=_object)
