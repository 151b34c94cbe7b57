"""Group failures by their cause, going by the words of their feedback. No model is called.

Two texts have the same cause if they have mostly the same words, once the values that change from task to
task are left out: numbers, quotations and words that hardly any other failure has.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from reflexion_graph.engine.text import clip
from reflexion_graph.engine.text.words import terms

T = TypeVar("T")

FEEDBACK_LIMIT = 600  # Characters. A longer text counts by its start and its end.
SAME_CAUSE = 0.6  # The least fraction of their words that two texts have in common.
RARE = 0.01  # A word in a smaller fraction of the failures is taken for a value, such as a name.
USUAL = 0.2  # A quotation in this fraction of the failures with its wording is part of the cause.
MOST_CAUSES_TO_JOIN = 50  # Each wording is compared with so many, which keeps the time linear.

_QUOTATION = re.compile(r"""(?<!\w)(?:"[^"\n]*"|'[^'\n]*'|`[^`\n]*`|\u201c[^\u201d\n]*\u201d)(?!\w)""")
_WITH_A_DIGIT = re.compile(r"(?<![A-Za-z_-])[A-Za-z_-]*\d[A-Za-z\d_-]*")
_ANY_VALUE = "..."


@dataclass
class Cause(Generic[T]):
    """Failures that have one cause."""

    feedback: str  # The commonest text among them. It may be empty.
    failures: list[T]
    count: int  # How many there are, which stays true if a caller keeps only some `failures`.
    note: str = ""  # What a page says after the count.


class _Wording(NamedTuple):
    words: frozenset[str]
    quotations: frozenset[str]


def group_by_cause(failures: Iterable[tuple[T, str]]) -> list[Cause[T]]:
    """Put each `(failure, feedback)` in exactly one group. The largest group comes first."""
    by_text: dict[str, list[T]] = defaultdict(list)
    for failure, feedback in failures:
        by_text[clip(feedback.strip(), FEEDBACK_LIMIT)].append(failure)
    counts = {text: len(each) for text, each in by_text.items()}

    causes = []
    for texts in _joined(_wordings(counts)):
        members = [failure for text in texts for failure in by_text[text]]
        causes.append(Cause(max(texts, key=counts.__getitem__), members, len(members)))
    return sorted(causes, key=lambda cause: -cause.count)


def _wordings(counts: Mapping[str, int]) -> Iterator[tuple[str, _Wording]]:
    """Each text with what is left of it without its values. The commonest patterns come first."""
    by_pattern: dict[str, list[str]] = defaultdict(list)
    for text in counts:
        by_pattern[_WITH_A_DIGIT.sub("", _QUOTATION.sub("", text))].append(text)
    sizes = Counter({pattern: sum(counts[text] for text in texts) for pattern, texts in by_pattern.items()})
    common = _common_words(sizes)

    for pattern, size in sizes.most_common():
        words = _without_rare_words(frozenset(terms(pattern)), common)
        quoted = Counter[str]()
        for text in by_pattern[pattern]:
            quoted.update(dict.fromkeys(_QUOTATION.findall(text), counts[text]))
        usual = frozenset(each for each, count in quoted.items() if count >= max(2, USUAL * size))
        for text in by_pattern[pattern]:
            yield text, _Wording(words, usual.intersection(_QUOTATION.findall(text)))


def _common_words(sizes: Mapping[str, int]) -> set[str]:
    found = Counter[str]()
    for pattern, size in sizes.items():
        found.update(dict.fromkeys(terms(pattern), size))
    least = max(2, RARE * sum(sizes.values()))
    return {word for word, count in found.items() if count >= least}


def _without_rare_words(words: frozenset[str], common: set[str]) -> frozenset[str]:
    kept = words & common
    # Where half of the words are rare, it is the cause that is rare.
    if len(words) / 2 < len(kept) < len(words):
        return kept | {_ANY_VALUE}
    return words


def _joined(wordings: Iterable[tuple[str, _Wording]]) -> Iterable[list[str]]:
    """Each text joins the first group that started with a similar wording, or starts one."""
    groups: dict[int, list[str]] = defaultdict(list)  # By a hash, since wordings would fill the memory.
    firsts: list[_Wording] = []
    for text, wording in wordings:
        first = next((each for each in firsts if _similar(each, wording)), None)
        if first is None and len(firsts) < MOST_CAUSES_TO_JOIN:
            firsts.append(wording)
        groups[hash(first or wording)].append(text)
    return groups.values()


def _similar(one: _Wording, other: _Wording) -> bool:
    shared = len(one.words & other.words)
    in_all = len(one.words) + len(other.words) - shared
    return one.quotations == other.quotations and shared >= SAME_CAUSE * in_all
