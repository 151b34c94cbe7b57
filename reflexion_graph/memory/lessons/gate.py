"""Which lessons may be kept, decided without a model."""

import re
import unicodedata
from collections.abc import Iterable

from reflexion_graph.engine.defaults.gate import admit
from reflexion_graph.engine.text.words import words

LESSON_LIMIT = 400
COPIED_RUN = 7  # So many words in a row are a quotation.

_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019“”", "''\"\"")
# A quoted text, a number or an address, and a full name.
_DATA = re.compile(
    r"""["“`]([^"”`\n]{4,80})["”`]|(?<!\w)'([^'\n]{4,80})'|(?<![\w.])([\w.@-]*(?:\d[\w.,-]*\d|@)[\w@-]*)"""
    r"|\b([A-Z][a-z]+(?: [A-Z][a-z]+)+)\b"
)


def cleaned(text: str) -> str | None:
    """The lesson on one line, or `None` if it is junk or too long."""
    line = " ".join((admit(text, []) or "").split())
    line = re.sub(r"\A\W*lesson\W*:\W*", "", line, flags=re.I)
    return line if 0 < len(line) <= LESSON_LIMIT else None


def copies(lesson: str, *, data: Iterable[str], answers: Iterable[str]) -> bool:
    """Whether it holds an answer, or a passage, quoted text, number or full name from a task's data."""
    ours, answers = words(lesson), list(answers)
    telling = [each for each in map(words, answers) if each not in (["yes"], ["no"], ["a"])]
    if _holds_any(ours, telling):
        return True
    runs = [ours[at : at + COPIED_RUN] for at in range(len(ours) - COPIED_RUN + 1)]
    items = [words("".join(groups).removeprefix("When ")) for groups in _DATA.findall(lesson)]
    return _holds_any(words(" ".join([*data, *answers])), [*runs, *items])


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


def _holds_any(text: list[str], phrases: list[list[str]]) -> bool:
    """Whether the words of one of the phrases stand in a row in the text."""
    joined = f" {' '.join(text)} "
    return any(f" {' '.join(phrase)} " in joined for phrase in phrases if phrase)
