"""Read a model's replies in a diagnosis. Each reader returns `None` for a reply that is not in its form."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from reflexion_graph.engine.text.words import words
from reflexion_graph.experiments.report.formatting import gist
from reflexion_graph.memory.copying import PASSAGE, found_in

MOST_CAUSES = 8
SENTENCE_LIMIT = 300  # Characters.
FEWEST_WORDS = 3  # So many stand for a longer name, if no other starts with them.

_STEP = re.compile(r"^[\s#>-]*+step (\d{1,9})(?:, agent)? ?[:.\u2013\u2014-]\s*+(.+)", re.I | re.M)
_WHY = re.compile(r"Why:(.*)")
_ITEM = re.compile(r"^(?:\d{1,3}[.)]|[-•]) +(.+)", re.M)
# A model may repeat the request, which ends in "Category:", before it answers.
_BEFORE_A_NAME = re.compile(r"(?:.*\bcategory:|\W*category\b)?\W*(?:\d{1,3}[.)] )?", re.I)
_WORD = re.compile(r"[^\W\d_]")
# What is no cause, and the placeholder of a prompt, which a model may copy.
_NO_CAUSE = re.compile(
    r"(?:others?|none|miscellaneous|(?:the agent (?:wrongly )?)?(?:<what [^<>]*>.*|<[^<>]*>(?::.*)?))\W*",
    re.I,
)


class Diagnosis(NamedTuple):
    step: int  # The place, among all the run's entries and from 1, of the one that went wrong.
    mistake: str  # What the agent did there. Runs are grouped by it.
    why: str = ""

    @property
    def reason(self) -> str:
        return f"{self.mistake} {self.why}".strip()


def read_diagnosis(reply: str, steps: Sequence[int]) -> Diagnosis | None:
    """`Step 3: the mistake`, and perhaps `Why: ...`. `steps` has the place of each of the agent's entries."""
    found = _STEP.search(_plain(reply))
    if not (found and 1 <= int(found[1]) <= len(steps)):
        return None
    mistake = read_sentence(found[2].partition("Why:")[0])
    why = _WHY.search(found.string, found.start(2))
    if mistake is None:
        return None
    return Diagnosis(steps[int(found[1]) - 1], mistake, (why and read_sentence(why[1])) or "")


def read_sentence(reply: str) -> str | None:
    line = _plain(reply).strip().partition("\n")[0]
    return gist(line, SENTENCE_LIMIT) if _says_something(line) else None


def is_echo(reason: str, shown: Sequence[str]) -> bool:
    """Whether it only repeats one of these texts, as a small model does that has found no mistake."""
    opening = " ".join(words(reason)[:PASSAGE])
    return any(found_in(text, [opening]) for text in shown)


def read_causes(reply: str) -> list[str] | None:
    """The items of a list, each `name: description` or only a name. No two have the same name."""
    causes: dict[tuple[str, ...], str] = {}
    for item in _ITEM.findall(_plain(reply)):
        if _says_something(item.partition(": ")[0]):
            causes.setdefault(_name_of(item), gist(item, SENTENCE_LIMIT))
    return list(causes.values())[:MOST_CAUSES] or None


def read_choice(reply: str, choices: Sequence[str]) -> int | None:
    """The number, from 1, of the choice whose name the reply gives. Its description may follow.
    The last choice stands for none of the others.

    A name is asked for because a small model chooses badly among numbers.
    """
    line, _, rest = _plain(reply).strip().partition("\n")
    names = [_name_of(choice) for choice in choices]
    if choices[-1] in rest:  # It has had second thoughts.
        return None
    for said in (_name_of(line), _name_of(_BEFORE_A_NAME.sub("", line, count=1))):
        if said in names:
            return names.index(said) + 1
        begun = [number for number, name in enumerate(names, 1) if name[: len(said)] == said]
        if len(said) >= FEWEST_WORDS and len(begun) == 1:
            return begun[0]
    return None


def _name_of(cause: str) -> tuple[str, ...]:
    return tuple(words(gist(cause, SENTENCE_LIMIT).partition(": ")[0]))


def _plain(reply: str) -> str:
    return re.sub(r"(?m)^\* ", "- ", reply).replace("**", "")


def _says_something(text: str) -> bool:
    return bool(_WORD.search(text)) and not _NO_CAUSE.fullmatch(text.strip())
