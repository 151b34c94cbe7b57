"""Rank lines by how much more the failing tests run them than the passing ones."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from reflexion_graph.tasks.fix.results import Case, varied
from reflexion_graph.tasks.fix.scope import is_test

Suspect: TypeAlias = tuple[str, int, float]  # A file, a line, and a score of at most 1.

MAX_FAILING, MAX_PASSING, MAX_SUSPECTS = 12, 400, 1_500
SLOW_SECONDS = 0.2


def tests_to_trace(cases: Sequence[Case]) -> dict[str, list[str]]:
    """Quick failing tests, and quick passing ones, those in the same files first."""
    failed = varied([case for case in cases if case.outcome == "failed" and not case.is_module])
    quick = [case for case in failed if case.seconds < SLOW_SECONDS]
    # Those that a request names come first. The others are spread over the suite.
    failing = quick[:2] + quick[2 :: max(len(quick) // MAX_FAILING, 1)]
    failing = failing[:MAX_FAILING] or sorted(failed, key=lambda case: case.seconds)[:1]
    files = {case.file for case in failing}
    passing = [case for case in cases if case.outcome == "passed" and case.seconds < SLOW_SECONDS]
    passing = varied(sorted(passing, key=lambda case: case.file not in files))[:MAX_PASSING]
    return {"failing": [case.name for case in failing], "passing": [case.name for case in passing]}


def rank_lines(traces: Iterable[Path]) -> list[Suspect]:
    """Score the traced lines by the Ochiai coefficient (Abreu et al. 2006), the best as 1."""
    failing: Counter[tuple[str, int]] = Counter()
    passing: Counter[tuple[str, int]] = Counter()
    for record in (line for trace in traces for line in trace.read_bytes().splitlines()):
        with suppress(ValueError):  # The last record is cut short if the run was stopped.
            test = json.loads(record)
            (failing if test["failing"] else passing).update((name, line) for name, line in test["lines"])
    scores = {
        place: count / math.sqrt(count + passing[place])
        for place, count in failing.items()
        if not is_test(place[0])
    }
    best = sorted(scores, key=lambda place: (-scores[place], place))[:MAX_SUSPECTS]
    return [(*place, round(scores[place] / scores[best[0]], 3)) for place in best]
