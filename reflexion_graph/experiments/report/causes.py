"""Group failures by their cause, going by the words of their feedback. No model is called.

Two texts have the same cause if they have mostly the same words, once the values that change from task to
task are left out: numbers, quotations and words that hardly any other failure has.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from reflexion_graph.text import clip
from reflexion_graph.text.ranking import terms

T = TypeVar("T")

FEEDBACK_LIMIT = 600  # Characters. A longer text counts by its start and its end.
SAME_CAUSE = 0.6  # The least share of their words that two texts have in common.
RARE = 0.01  # A word in a smaller share of the failures is taken for a value, such as a name.
USUAL = 0.2  # A quotation in this share of the failures with its wording is part of the cause.
MOST_CAUSES_TO_JOIN = 50  # Each wording is compared with so many, which keeps the time linear.

_QUOTATION = re.compile(r"""(?<!\w)(?:"[^"\n]*"|'[^'\n]*'|`[^`\n]*`|\u201c[^\u201d\n]*\u201d)(?!\w)""")
_WITH_A_DIGIT = re.compile(r"(?<![A-Za-z_-])[A-Za-z_-]*\d[A-Za-z\d_-]*")
_ANY_VALUE = "..."


@dataclass
class Cause(Generic[T]):
    """Failures that have one cause. `feedback` is the commonest text among them, and may be empty."""

    feedback: str
    failures: list[T]


class _Wording(NamedTuple):
    words: frozenset[str]
    quotations: frozenset[str]


def group_by_cause(failures: Iterable[tuple[T, str]]) -> list[Cause[T]]:
    """Put each `(failure, feedback)` in exactly one group. The largest group comes first."""
    by_text: dict[str, list[T]] = defaultdict(list)
    for failure, feedback in failures:
        by_text[clip(feedback.strip(), FEEDBACK_LIMIT)].append(failure)
    counts = Counter({text: len(each) for text, each in by_text.items()})

    causes = []
    for texts in _joined(_by_wording(counts), counts):
        commonest = max(texts, key=counts.__getitem__)
        causes.append(Cause(commonest, [failure for text in texts for failure in by_text[text]]))
    return sorted(causes, key=lambda cause: -len(cause.failures))


def _by_wording(counts: Counter[str]) -> dict[_Wording, list[str]]:
    """The texts that are the same but for their values."""
    by_pattern: dict[str, list[str]] = defaultdict(list)
    for text in counts:
        by_pattern[_WITH_A_DIGIT.sub("", _QUOTATION.sub("", text))].append(text)
    sizes = {pattern: sum(counts[text] for text in texts) for pattern, texts in by_pattern.items()}
    common = _common_words(sizes)

    wordings: dict[_Wording, list[str]] = defaultdict(list)
    for pattern, texts in by_pattern.items():
        words = _without_rare_words(frozenset(terms(pattern)), common)
        quoted = Counter[str]()
        for text in texts:
            quoted.update(dict.fromkeys(_QUOTATION.findall(text), counts[text]))
        usual = frozenset(each for each, count in quoted.items() if count >= max(2, USUAL * sizes[pattern]))
        for text in texts:
            wordings[_Wording(words, usual.intersection(_QUOTATION.findall(text)))].append(text)
    return wordings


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


def _joined(wordings: Mapping[_Wording, list[str]], counts: Counter[str]) -> list[list[str]]:
    """From the commonest wording down, each joins the first group that started with a similar one."""
    groups: list[tuple[_Wording, list[str]]] = []
    for wording in sorted(wordings, key=lambda each: -sum(counts[text] for text in wordings[each])):
        for first, texts in groups[:MOST_CAUSES_TO_JOIN]:
            if _similar(first, wording):
                texts += wordings[wording]
                break
        else:
            groups.append((wording, list(wordings[wording])))
    return [texts for _, texts in groups]


def _similar(one: _Wording, other: _Wording) -> bool:
    shared = len(one.words & other.words)
    in_all = len(one.words) + len(other.words) - shared
    return one.quotations == other.quotations and shared >= SAME_CAUSE * in_all
