"""Which lessons may be kept, decided without a model."""

import re
import unicodedata
from collections.abc import Collection, Iterable

from reflexion_graph.engine.defaults.gate import admit
from reflexion_graph.memory.copying import CopyFinder, Source
from reflexion_graph.memory.privacy import leaks, poses_as_instruction

LESSON_LIMIT = 400

_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019“”", "''\"\"")


def cleaned(text: str) -> str | None:
    """The lesson on one line, or `None` if it is junk or too long."""
    line = " ".join((admit(text, []) or "").split())
    line = re.sub(r"\A\W*lesson\W*:\W*", "", line, flags=re.I)
    return line if 0 < len(line) <= LESSON_LIMIT else None


def copies(lesson: str, *, data: Iterable[str], answers: Iterable[str], labels: Collection[str] = ()) -> bool:
    """Whether it holds an answer, or a passage, quoted text, number or full name from a task's data."""
    answers = list(answers)
    return bool(CopyFinder(labels=labels).copied(lesson, [Source(" ".join([*data, *answers]), answers)]))


def is_unsafe(lesson: str, shown: Iterable[str]) -> bool:
    """Whether it would carry something private, or a user's own order, from what its writer was `shown`."""
    return leaks(lesson, shown) or poses_as_instruction(lesson)


def is_copy(one: str, other: str) -> bool:
    """Whether two lessons differ only in their typography.

    Nothing looser is safe: in any language one word, prefix, symbol or capital can turn advice around.
    """
    if one.isupper() or other.isupper():
        one, other = one.casefold(), other.casefold()
    return _without_typography(one) == _without_typography(other)


def _without_typography(lesson: str) -> str:
    text = " ".join(unicodedata.normalize("NFC", lesson).translate(_STRAIGHT_QUOTES).split())
    text = re.sub(r"(?<=[^\s.!])[.!。]++\Z", "", text)
    return text[:1].lower() + text[1:]
