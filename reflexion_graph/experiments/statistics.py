"""Paired comparisons, with the task as the unit."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import count
from typing import Literal

import numpy as np
from scipy import stats
from typing_extensions import TypedDict

from reflexion_graph.experiments.report.formatting import SMALLEST_GAIN

ALPHA = 0.05
POWER = 0.8


class Comparison(TypedDict):
    difference: float  # Between the shares solved.
    interval: list[float]  # Its 95% interval, which holds 0 exactly if the verdict is `unclear`.
    p_value: float
    verdict: Literal["helps", "hurts", "unclear"]
    tasks: int
    tasks_needed: int | None  # If unclear: how many would show a difference of this size four times in five.


def compare(strategy: Sequence[float], baseline: Sequence[float], comparisons: int = 1) -> Comparison:
    """Compare each task's share of solved repeats, as one of `comparisons` in a report (Bonferroni).

    A verdict needs both the exact sign test, which is McNemar's with one repeat, and the interval.
    """
    differences = np.subtract(strategy, baseline, dtype=float)
    if not len(differences):
        return Comparison(
            difference=0, interval=[-1, 1], p_value=1, verdict="unclear", tasks=0, tasks_needed=None
        )
    alpha = ALPHA / comparisons
    mean = float(differences.mean())
    wins, losses = int((differences > 0).sum()), int((differences < 0).sum())
    p_value = _sign_test(wins, losses)

    # One imagined win and one loss (Bonett and Price) keep the interval honest when few tasks differ.
    padded = np.append(differences, [1, -1])
    spread = float(padded.std(ddof=1))
    reach = spread / math.sqrt(len(padded)) * _t_quantile(alpha, len(padded) - 1)
    low = max(-1.0, min(mean, float(padded.mean()) - reach))
    high = min(1.0, max(mean, float(padded.mean()) + reach))

    found = Comparison(
        difference=mean,
        interval=[low, high],
        p_value=min(1, p_value * comparisons),
        verdict="unclear",
        tasks=len(differences),
        tasks_needed=None,
    )
    if p_value < alpha and wins > losses and low > 0:
        found["verdict"] = "helps"
    elif p_value < alpha and losses > wins and high < 0:
        found["verdict"] = "hurts"
    else:
        found["interval"] = [min(low, 0.0), max(high, 0.0)]
        z = stats.norm.isf(alpha / 2) + stats.norm.ppf(POWER)
        needed = math.ceil((z * spread / max(abs(mean), SMALLEST_GAIN)) ** 2)
        # The formula is too hopeful for a few tasks, and would call a large gap small.
        found["tasks_needed"] = max(needed, len(differences) + 1) if abs(mean) > SMALLEST_GAIN else needed
    return found


def fewest_tasks(comparisons: int = 1) -> int:
    """With fewer tasks than this, `compare` calls no gain clear, even if every one of them is fixed."""
    return next(n for n in count(1) if compare([1] * n, [0] * n, comparisons)["verdict"] == "helps")


def rate_interval(shares: Sequence[float]) -> list[float]:
    """Wilson's 95% interval of the share solved. With repeats it errs on the wide side."""
    if not shares:
        return [0, 1]
    return list(_wilson(round(sum(shares)), len(shares)))


# SciPy takes a millisecond for each of these, and a report or a simulation asks for the same ones often.


@lru_cache(4096)
def _sign_test(wins: int, losses: int) -> float:
    return float(stats.binomtest(wins, wins + losses).pvalue) if wins + losses else 1.0


@lru_cache(64)
def _t_quantile(alpha: float, degrees_of_freedom: int) -> float:
    return float(stats.t.isf(alpha / 2, degrees_of_freedom))


@lru_cache(1024)
def _wilson(solved: int, tasks: int) -> tuple[float, float]:
    interval = stats.binomtest(solved, tasks).proportion_ci(method="wilson")
    return float(interval.low), float(interval.high)
