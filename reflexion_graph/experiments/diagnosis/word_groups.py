"""Groups of failures by their words, and how well any groups fit the feedback on the failures.

A model's list of causes can join two causes or split one, and nothing in its replies shows that. The
feedback can, since it is worded more alike within a cause than across causes.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import combinations, pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from reflexion_graph.engine.text.words import words

Matrix: TypeAlias = NDArray[np.float64]
Group: TypeAlias = tuple[int, ...]  # The places of its runs.

# The runs of a group before any are joined. The feedback on smaller groups differs too often by chance.
SMALLEST, LARGEST = 4, 15
SHUFFLES = 200
LIKELY, CLEAR = 2, 3  # In standard deviations. The first is for one test, and the second for many.
# What small groups pay in the error. At 1, splitting a cause at random costs nothing, and at 2, joining
# two opposites would often gain.
SPLITTING = 1.3
BACKGROUND = 0.05  # Every pair gets this part of the mean likeness, so that odd runs do not decide a cut.


class Wordings:
    """How alike the feedback on each pair of runs is."""

    def __init__(self, feedback: Sequence[str]) -> None:
        self.likeness = _cosines(_incidence([_phrases(text) for text in feedback]))

    def difference(self, *groups: Group) -> float:
        """How much more alike the feedback is within these than after a shuffle, in standard deviations."""
        places = [at for group in groups for at in group]
        likeness = self.likeness[np.ix_(places, places)]
        sizes = [len(group) for group in groups]
        members = np.repeat(np.diag(np.power(sizes, -0.5)), sizes, axis=1)  # A row for each group.
        orders = np.random.default_rng(0).permuted(np.tile(range(len(places)), (SHUFFLES, 1)), axis=1)
        shuffled = members[:, orders]
        by_chance = (shuffled @ likeness * shuffled).sum(axis=(0, 2))
        return float(((members @ likeness * members).sum() - by_chance.mean()) / (by_chance.std() + 1e-9))

    def error(self, groups: Iterable[Group]) -> float:
        """How far each run's feedback is from its group's mean. A run without a group is measured in all."""
        errors = self._errors(tuple(range(len(self.likeness))))
        for group in groups:
            if len(group) > 1:
                errors[list(group)] = self._errors(group)
        return round(float(errors.sum()), 6)

    def _errors(self, group: Group) -> Matrix:
        likeness = self.likeness[np.ix_(group, group)]
        errors: Matrix = likeness.diagonal() - 2 * likeness.mean(axis=1) + likeness.mean()
        errors *= (len(group) / (len(group) - 1)) ** SPLITTING
        return errors


def word_groups(texts: Sequence[str], wordings: Wordings) -> list[Group]:
    """Small groups of alike texts, joined until their feedback clearly differs. The largest comes first."""
    groups = _small_groups(tuple(range(len(texts))), [_phrases(text) for text in texts])
    if wordings.difference(*groups) < LIKELY:  # Joining the nearest would leave some apart by chance.
        return [tuple(range(len(texts)))]
    difference = cache(wordings.difference)
    while len(groups) > 1:
        one, other = min(combinations(groups, 2), key=lambda pair: difference(*pair))
        if difference(one, other) >= CLEAR:
            break
        groups = [*(each for each in groups if each not in (one, other)), tuple(sorted(one + other))]
    return sorted(groups, key=len, reverse=True)


def _small_groups(group: Group, phrases: Sequence[set[str]]) -> list[Group]:
    if len(group) <= LARGEST:
        return [group]
    return [each for half in _halves(group, phrases) for each in _small_groups(half, phrases)]


def _halves(group: Group, phrases: Sequence[set[str]]) -> tuple[Group, Group]:
    """The normalised cut of Shi and Malik (2000). The fewer runs share a phrase, the more it counts."""
    has = _incidence([phrases[at] for at in group], fewest=2)
    likeness = _cosines(has * np.log(len(group) / has.sum(axis=0)))
    np.fill_diagonal(likeness, 0)
    likeness += BACKGROUND * (likeness.mean() or 1)
    degrees = likeness.sum(axis=1)
    _, vectors = np.linalg.eigh(likeness / np.sqrt(np.outer(degrees, degrees)))
    order = np.argsort(vectors[:, -2] / np.sqrt(degrees))

    def cost(size: int) -> float:
        one, other = order[:size], order[size:]
        return float(likeness[np.ix_(one, other)].sum() / (degrees[one].sum() * degrees[other].sum()))

    size = min(range(SMALLEST, len(group) - SMALLEST + 1), key=cost)
    return tuple(group[at] for at in sorted(order[:size])), tuple(group[at] for at in sorted(order[size:]))


def _phrases(text: str) -> set[str]:
    """Its words and pairs of words. Even "no" is kept, which tells opposites apart."""
    found = words(text)
    return {*found, *map(" ".join, pairwise(found))}


def _incidence(phrases: Sequence[set[str]], fewest: int = 1) -> Matrix:
    counts = Counter(phrase for own in phrases for phrase in own)
    kept = sorted(phrase for phrase, count in counts.items() if count >= fewest)
    return np.array([[phrase in own for phrase in kept] for own in phrases], dtype=float)


def _cosines(rows: Matrix) -> Matrix:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    units: Matrix = rows / np.where(lengths, lengths, 1)
    return units @ units.T
