"""Whether two groups of failures may be one cause under two names, going by their explanations."""

from collections.abc import Iterable, Sequence
from itertools import combinations, product
from statistics import fmean

from reflexion_graph.engine.text.words import overlap, terms
from reflexion_graph.experiments.diagnosis.replies import Diagnosis

FEWEST, MOST = 3, 30  # The explanations of a group that are compared.
ALIKE = 0.6  # With a real model, most halves of one cause were above it, and causes on other topics below.


def are_explained_alike(one: Sequence[Diagnosis], other: Sequence[Diagnosis]) -> bool:
    """Whether explanations share nearly as many words across the two groups as within them.

    They had no part in the grouping. Opposites can be alike in words too, so this never decides alone.
    """
    first, second = _explanations(one), _explanations(other)
    if min(len(first), len(second)) < FEWEST:
        return False
    within = max(_shared(combinations(first, 2)), _shared(combinations(second, 2)))
    return _shared(product(first, second)) > ALIKE * within


def _explanations(group: Sequence[Diagnosis]) -> list[set[str]]:
    return [words for each in group[:MOST] if (words := set(terms(each.why)))]


def _shared(pairs: Iterable[tuple[set[str], set[str]]]) -> float:
    return fmean(overlap(one, other) for one, other in pairs)
