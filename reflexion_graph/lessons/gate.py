"""Which lessons may be kept, decided without a model."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher

from reflexion_graph.defaults.gate import admit

LESSON_LIMIT = 400
COPIED_RUN = 7  # So many words in a row are a quotation.

# Two lessons that differ in one of these say different things, however alike they look.
_POLAR = re.compile(
    r"\b(?:not|no|never|always|avoid|without|\w+n't|before|after|first|last|more|less|fewer|upper\w*|lower\w*|"
    r"ascending|descending|up|down|min\w*|max\w*|inclu\w+|exclu\w+|\w*\d\w*)\b"
)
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
    words, answers = _words(lesson), list(answers)
    flat = f" {' '.join(words)} "
    for answer in map(_words, answers):
        if answer and answer not in (["yes"], ["no"], ["a"]) and f" {' '.join(answer)} " in flat:
            return True
    source = f" {' '.join(_words(' '.join([*data, *answers])))} "
    runs = [words[at : at + COPIED_RUN] for at in range(len(words) - COPIED_RUN + 1)]
    items = [_words("".join(groups).removeprefix("When ")) for groups in _DATA.findall(lesson)]
    return any(f" {' '.join(each)} " in source for each in [*runs, *items] if each)


def says_the_same(one: str, other: str) -> bool:
    if sorted(_POLAR.findall(one.casefold())) != sorted(_POLAR.findall(other.casefold())):
        return False
    ours, theirs = _words(one), _words(other)
    # The same words in another order can be the opposite advice.
    reordered = ours != theirs and sorted(ours) == sorted(theirs)
    return not reordered and SequenceMatcher(None, ours, theirs, autojunk=False).ratio() >= 0.8


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
