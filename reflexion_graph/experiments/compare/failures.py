"""Why the versions fail: each cause, counted for each version."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from reflexion_graph.experiments.bench.failures import why_it_failed
from reflexion_graph.experiments.compare.outcomes import Outcomes
from reflexion_graph.experiments.report.causes import Cause, group_by_cause
from reflexion_graph.experiments.report.formatting import counted, gist
from reflexion_graph.experiments.runner.records import Record

NO_REASON = "No reason was given."
CLEAR_RISE = 3  # In runs. A smaller rise is in the table, and gets no sentence.


def causes_of(outcomes: Outcomes) -> list[Cause[Record]]:
    """The causes of all the versions' failures. Those that rose most come first, and then the commonest."""
    failed = (run for runs in outcomes.counted.values() for run in runs if not run["solved"])
    causes = group_by_cause((run, _reason(run)) for run in failed)
    return sorted(causes, key=lambda cause: -_largest_rise(counts_in(cause.failures, outcomes.counted)))


def counts_in(runs: Iterable[Record], versions: Iterable[str]) -> dict[str, int]:
    counts = Counter(run["strategy"] for run in runs)
    return {name: counts[name] for name in versions}


def rise_in_words(failures: Sequence[Mapping[str, Any]], name: str) -> str | None:
    """The cause that grew most in a later version, which a better total can hide."""

    def rise(cause: Mapping[str, Any]) -> int:
        return int(cause["counts"][name] - next(iter(cause["counts"].values())))

    worst = max((cause for cause in failures if cause["feedback"]), key=rise, default=None)
    if worst is None or rise(worst) < CLEAR_RISE:
        return None
    first, before = next(iter(worst["counts"].items()))
    return (
        f"One cause rose from {counted(before, 'failure')} in {first} to {worst['counts'][name]:,} "
        f'in {name}: "{gist(worst["feedback"])}"'
    )


def _reason(run: Record) -> str:
    return "The scorer gave no verdict." if run["scorer_fault"] else why_it_failed(run, None)


def _largest_rise(counts: Mapping[str, int]) -> int:
    first, *later = counts.values()
    return max(0, *(count - first for count in later))
