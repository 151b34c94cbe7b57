"""Rank lines by how much more the failing tests run them than the passing ones."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from reflexion_graph.tasks.fix.results import Case, varied
from reflexion_graph.tasks.fix.scope import is_test

Suspect: TypeAlias = tuple[str, int, float]  # A file, a line, and a score of at most 1.

MAX_FAILING, MAX_PASSING, MAX_SUSPECTS = 12, 400, 3_000
SLOW_SECONDS = 0.5
RUN_ONCE = 0.2  # The score of lines that only the first test ran. They may have set up what the others use.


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
    # What runs only once in a process would look suspect in a failing test, so a passing one goes first.
    # The failing ones follow, while the project's own caches are still nearly empty.
    plan = {"first": passing[:1], "failing": failing, "passing": passing[1:]}
    return {kind: [case.name for case in chosen] for kind, chosen in plan.items()}


def rank_lines(traces: Iterable[Path]) -> list[Suspect]:
    """Score the traced lines by the Ochiai coefficient (Abreu et al. 2006), the best as 1."""
    ran: dict[str, Counter[tuple[str, int]]] = defaultdict(Counter)
    for record in (line for trace in traces for line in trace.read_bytes().splitlines()):
        with suppress(ValueError):  # The last record is cut short if the run was stopped.
            test = json.loads(record)
            ran[test["kind"]].update((name, line) for name, line in test["lines"])
    passing = ran["passing"] + ran["first"]
    scores = {
        place: count / math.sqrt(count + passing[place])
        for place, count in ran["failing"].items()
        if not is_test(place[0])
    }
    most = max(scores.values(), default=1)
    once = ran["first"].keys() - ran["failing"].keys() - ran["passing"].keys()
    scores |= {place: RUN_ONCE * most for place in once if not is_test(place[0])}
    best = sorted(scores, key=lambda place: (-scores[place], place))[:MAX_SUSPECTS]
    return [(*place, round(scores[place] / most, 3)) for place in best]
