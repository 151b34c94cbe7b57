"""Read a model's replies in a diagnosis. Each reader returns `None` for a reply that is not in its form."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from reflexion_graph.experiments.report.formatting import gist

MOST_CAUSES = 8
SENTENCE_LIMIT = 300  # Characters.

_STEP = re.compile(r"^[\s#>-]*+step (\d{1,9})(?:, agent)? ?[:.\u2013\u2014-]\s*+(.+)", re.I | re.M)
_ITEM = re.compile(r"^(?:\d{1,3}[.)]|[-•]) +(.+)", re.M)
_CHOICE = re.compile(r"(?:(?:kind|number):? )?(\d{1,3})(?:[.):]?$|[.):]? ?[-:]? (?!or\b|and\b)\D)", re.I)
_WORD = re.compile(r"[^\W\d_]")
_NO_CAUSE = re.compile(r"(?:others?|none(?: of these)?|miscellaneous|(?:the agent )?<[^<>]*>)\W*", re.I)


class Diagnosis(NamedTuple):
    step: int  # The place, among all the run's entries and from 1, of the one that went wrong.
    reason: str


def read_diagnosis(reply: str, steps: Sequence[int]) -> Diagnosis | None:
    """`Step 3: the mistake`, where `steps` has the place of each of the agent's entries."""
    found = _STEP.search(_plain(reply))
    if found and 1 <= int(found[1]) <= len(steps) and _says_something(found[2]):
        return Diagnosis(steps[int(found[1]) - 1], gist(found[2], SENTENCE_LIMIT))
    return None


def read_causes(reply: str) -> list[str] | None:
    """The different items of a list."""
    items = [gist(item, SENTENCE_LIMIT) for item in _ITEM.findall(_plain(reply)) if _says_something(item)]
    return list({item.casefold().rstrip("."): item for item in items}.values())[:MOST_CAUSES] or None


def read_choice(reply: str, choices: int) -> int | None:
    """One number from 1 to `choices`, which the text of that choice may follow."""
    found = _CHOICE.match(_plain(reply).strip().partition("\n")[0].strip())
    return int(found[1]) if found and 1 <= int(found[1]) <= choices else None


def _plain(reply: str) -> str:
    return re.sub(r"(?m)^\* ", "- ", reply).replace("**", "")


def _says_something(text: str) -> bool:
    return bool(_WORD.search(text)) and not _NO_CAUSE.fullmatch(text.strip())
