"""Paired comparisons, with the task as the unit."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

import numpy as np
from scipy import stats
from typing_extensions import TypedDict

ALPHA, POWER = 0.05, 0.8
SMALLEST_GAIN = 0.05  # A study is sized to find at least this, where the observed difference is smaller.


class Comparison(TypedDict):
    difference: float
    interval: list[float]
    p_value: float
    verdict: Literal["helps", "hurts", "unclear"]
    tasks: int
    tasks_needed: int | None


def compare(strategy: Sequence[float], baseline: Sequence[float], comparisons: int = 1) -> Comparison:
    """Compare each task's share of solved repeats, as one of `comparisons` in a report (Bonferroni).

    A verdict needs both the exact sign test, which is McNemar's with one repeat, and the interval.
    """
    differences = np.subtract(strategy, baseline)
    if not len(differences):
        return Comparison(
            difference=0, interval=[-1, 1], p_value=1, verdict="unclear", tasks=0, tasks_needed=None
        )
    alpha, mean = ALPHA / comparisons, float(differences.mean())
    wins, losses = int((differences > 0).sum()), int((differences < 0).sum())
    p_value = float(stats.binomtest(wins, wins + losses).pvalue) if wins + losses else 1.0
    # One imagined win and one loss (Bonett and Price) keep the interval honest when few tasks differ.
    padded = np.append(differences, [1, -1])
    reach = float(stats.sem(padded) * stats.t.isf(alpha / 2, len(padded) - 1))
    low, high = max(-1, min(mean, padded.mean() - reach)), min(1, max(mean, padded.mean() + reach))
    decided = p_value < alpha and (low > 0 if wins > losses else high < 0)
    z = stats.norm.isf(alpha / 2) + stats.norm.ppf(POWER)
    needed = math.ceil((z * padded.std(ddof=1) / max(abs(mean), SMALLEST_GAIN)) ** 2)
    return Comparison(
        difference=mean,
        interval=[float(low), float(high)] if decided else [float(min(low, 0)), float(max(high, 0))],
        p_value=min(1, p_value * comparisons),
        verdict="unclear" if not decided else "helps" if mean > 0 else "hurts",
        tasks=len(differences),
        tasks_needed=None if decided else needed,
    )


def rate_interval(shares: Sequence[float]) -> list[float]:
    """Wilson's 95% interval of the share solved. With repeats it errs on the wide side."""
    if not shares:
        return [0, 1]
    return list(_wilson(round(sum(shares)), len(shares)))


@lru_cache(1024)
def _wilson(solved: int, tasks: int) -> tuple[float, float]:
    interval = stats.binomtest(solved, tasks).proportion_ci(method="wilson")
    return float(interval.low), float(interval.high)
