"""The difference between two sides of a split, with an interval that can be looked at every day.

The interval is an asymptotic confidence sequence: Robbins's normal mixture (Waudby-Smith et al. 2024,
"Time-uniform central limit theory"). It needs no SciPy, like the rest of a log's summary.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

ALPHA = 0.05
LIKELY_DIFFERENCE = 0.15  # The interval is valid for any, and narrowest for those of about this size.


@dataclass(slots=True)
class Sample:
    """Values from 0 to 1, as their sums."""

    count: int = 0
    total: float = 0
    squares: float = 0

    def add(self, value: float) -> None:
        self.count += 1
        self.total += value
        self.squares += value * value

    @property
    def mean(self) -> float:
        return self.total / self.count


class Difference(NamedTuple):
    rates: tuple[float, float]  # Of the baseline and of the candidate.
    interval: list[float]  # Of the second less the first.

    @property
    def difference(self) -> float:
        return self.rates[1] - self.rates[0]

    @property
    def verdict(self) -> Literal["helps", "hurts", "unclear"]:
        low, high = self.interval
        return "helps" if low > 0 else "hurts" if high < 0 else "unclear"


def difference_of(strata: Iterable[tuple[Sample, Sample]], comparisons: int = 1) -> Difference | None:
    """Compare a baseline and a candidate within each stratum, as one of `comparisons` (Bonferroni).

    Both sides get the same weight for a stratum (Cochran, Mantel and Haenszel), so one that was hard for
    both favours neither. Returns `None` until some stratum has both sides.
    """
    pairs = [pair for pair in strata if pair[0].count and pair[1].count]
    if not pairs:
        return None
    sizes = [1 / (1 / baseline.count + 1 / candidate.count) for baseline, candidate in pairs]
    in_all = sum(sizes)
    before = after = own_variance = pooled_variance = 0.0
    for (baseline, candidate), size in zip(pairs, sizes, strict=True):
        weight = size / in_all
        before += weight * baseline.mean
        after += weight * candidate.mean
        own_variance += weight**2 * sum(_variance_of_mean(each, weight) for each in (baseline, candidate))
        pooled_variance += weight**2 * _pooled_variance(baseline, candidate) / size

    # A small side may show no spread by chance, and may have more than the large one. The larger is safe.
    variance = max(own_variance, pooled_variance)
    ratio = LIKELY_DIFFERENCE**2 / variance
    reach = math.sqrt(variance * (1 + 1 / ratio) * math.log((1 + ratio) * (comparisons / ALPHA) ** 2))
    return Difference((before, after), [max(-1.0, after - before - reach), min(1.0, after - before + reach)])


def _variance_of_mean(sample: Sample, imagined: float) -> float:
    """With `imagined` successes and as many failures (Agresti and Caffo), so that it is never 0."""
    count = sample.count + 2 * imagined
    mean = (sample.total + imagined) / count
    return ((sample.squares + imagined) / count - mean**2) / sample.count


def _pooled_variance(first: Sample, second: Sample) -> float:
    count, total = first.count + second.count, first.total + second.total
    return (first.squares + second.squares - total**2 / count) / (count - 1)
