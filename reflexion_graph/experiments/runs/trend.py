"""A log over time: its figures for each period, and the moment at which its pass rate last changed."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from itertools import accumulate
from typing import NamedTuple

from reflexion_graph.experiments.report.formatting import SMALLEST_GAIN
from reflexion_graph.experiments.runs.log_figures import LoggedRun

MOST_PERIODS = 62
UNITS = {
    "1 minute": timedelta(minutes=1),
    "1 hour": timedelta(hours=1),
    "1 day": timedelta(days=1),
    "1 week": timedelta(weeks=1),
}
FEWEST_RUNS = 10  # On each side of a change.
# The likelihood-ratio statistic that a change needs. It is high because the best of all moments is taken.
EVIDENCE = 20


class Periods(NamedTuple):
    """Equal spans of time, from the first run to the last. Some may have no runs."""

    unit: str
    start: datetime
    length: timedelta
    runs: list[list[LoggedRun]]


class Change(NamedTuple):
    """The runs with an outcome since the latest change, and those between that and the one before."""

    before: list[LoggedRun]
    after: list[LoggedRun]


def periods_of(runs: Iterable[LoggedRun]) -> Periods | None:
    timed = [(datetime.fromisoformat(run.time), run) for run in runs if run.time]
    if not timed:
        return None
    first, last = min(time for time, _ in timed), max(time for time, _ in timed)
    weeks = (last - first) // (UNITS["1 week"] * (MOST_PERIODS - 2)) + 1
    units = UNITS | {f"{weeks} weeks": weeks * UNITS["1 week"]}
    unit, length = next(each for each in units.items() if (last - first) / each[1] < MOST_PERIODS - 1)
    midnight = first.replace(hour=0, minute=0, second=0, microsecond=0)
    start = midnight + (first - midnight) // length * length
    found: list[list[LoggedRun]] = [[] for _ in range((last - start) // length + 1)]
    for time, run in timed:
        found[(time - start) // length].append(run)
    return Periods(unit, start, length, found)


def latest_change(runs: Iterable[LoggedRun]) -> Change | None:
    """Cut the runs where two pass rates explain them best, and look for a later change after that cut."""
    by_time = defaultdict(list)
    for run in runs:
        if run.time and run.has_outcome:
            by_time[run.time].append(run)
    moments = [by_time[time] for time in sorted(by_time)]
    counts = [0, *accumulate(map(len, moments))]
    passes = [0, *accumulate(sum(run.passed for run in moment) for moment in moments)]

    def last_stretch(start: int, end: int) -> int:
        while cut := _best_cut(counts, passes, start, end):
            start = cut
        return start

    if not (cut := last_stretch(0, len(moments))):
        return None
    before, after = moments[last_stretch(0, cut) : cut], moments[cut:]
    return Change([run for each in before for run in each], [run for each in after for run in each])


def _best_cut(counts: Sequence[int], passes: Sequence[int], start: int, end: int) -> int | None:
    """`counts` and `passes` are running totals, and the cut is a place in them."""
    in_all, passed = counts[end] - counts[start], passes[end] - passes[start]
    best, most = None, _log_likelihood(passed, in_all) + EVIDENCE / 2
    for cut in range(start + 1, end):
        early, early_passes = counts[cut] - counts[start], passes[cut] - passes[start]
        late, late_passes = in_all - early, passed - early_passes
        if min(early, late) < FEWEST_RUNS or abs(early_passes / early - late_passes / late) < SMALLEST_GAIN:
            continue
        if (fit := _log_likelihood(early_passes, early) + _log_likelihood(late_passes, late)) > most:
            best, most = cut, fit
    return best


def _log_likelihood(passes: int, runs: int) -> float:
    return sum(count * math.log(count / runs) for count in (passes, runs - passes) if count)
