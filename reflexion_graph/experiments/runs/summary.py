"""From a log's runs to the summary that `runs report --json` prints."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from reflexion_graph.engine.text import dollars
from reflexion_graph.experiments.report.causes import Cause, failures_in
from reflexion_graph.experiments.report.formatting import ENDINGS, counted, duration, listed, percent
from reflexion_graph.experiments.report.latency import latency
from reflexion_graph.experiments.runs.log_figures import TROUBLES, Log, LoggedRun, tokens_in

MOST_CAUSES = 100  # Of each kind, in the summary.
EXAMPLES = 3


def summarize(log: Log) -> dict[str, Any]:
    runs = log.runs
    passes = Counter(run.trials for run in runs if run.status == "passed")
    summary: dict[str, Any] = {
        **_totals(runs),
        "from": min((run.time for run in runs), default=None),
        "to": max((run.time for run in runs), default=None),
        "statuses": dict(Counter(run.status for run in runs).most_common()),
        "passes_by_trial": [{"trial": trial, "passed": passes[trial]} for trial in sorted(passes)],
        "usage": log.usage,
        "first_trials_usage": log.first_trials_usage,
        "playbooks": [{"playbook": name, **_totals(own)} for name, own in by_playbook(runs).items()],
        **{kind: [_cause(cause) for cause in log.causes[kind][:MOST_CAUSES]] for kind in TROUBLES},
        "counts": {kind: failures_in(log.causes[kind]) for kind in TROUBLES},
        "damaged_lines": log.damaged_lines,
        "warnings": list(_warnings(log)),
    }
    return {"text": list(_overview(summary)), **summary}


def by_playbook(runs: Iterable[LoggedRun]) -> dict[str | None, list[LoggedRun]]:
    found = defaultdict(list)
    for run in runs:
        found[run.playbook].append(run)
    return found


def spending(figures: dict[str, Any], runs: int = 1) -> str:
    """In dollars or, where there are none to tell, in tokens. It is divided by `runs`."""
    if figures["cost"]:
        return dollars(figures["cost"] / runs)
    if figures["tokens"] is None:
        return "unknown"
    return counted(round(figures["tokens"] / runs), "token")


def spent(runs: Sequence[LoggedRun]) -> dict[str, Any]:
    """The sums over the runs that have such a figure, or `None` if none has."""
    costs = [run.cost for run in runs if run.cost is not None]
    tokens = [run.tokens for run in runs if run.tokens is not None]
    return {"cost": sum(costs) if costs else None, "tokens": sum(tokens) if tokens else None}


def _totals(runs: Sequence[LoggedRun]) -> dict[str, Any]:
    return {
        "runs": len(runs),
        "passed": sum(run.status == "passed" for run in runs),
        "passed_at_once": sum(run.status == "passed" and run.trials == 1 for run in runs),
        **spent(runs),
        "latency": latency(run.seconds for run in runs),
    }


def _cause(cause: Cause[LoggedRun]) -> dict[str, Any]:
    return {
        "feedback": cause.feedback,
        "count": cause.count,
        **spent(cause.failures),
        "examples": [run.id for run in sorted(cause.failures)[-EXAMPLES:]],
    }


def _warnings(log: Log) -> Iterator[str]:
    if damaged := log.damaged_lines:
        yield (
            f"Left out {counted(len(damaged), 'line')} that a crash had cut short, or that was still "
            f"being written. The first is line {damaged[0]}."
        )
    for figure, missing in {
        "cost": sum(run.cost is None for run in log.runs),
        "number of tokens": sum(run.tokens is None for run in log.runs),
    }.items():
        if 0 < missing < len(log.runs):
            yield f"The {figure} of {counted(missing, 'run')} is unknown, so the sums are too low."


def _overview(summary: dict[str, Any]) -> Iterator[str]:
    """The totals, in a few sentences."""
    runs, passed, usage = summary["runs"], summary["passed"], summary["usage"]
    if not runs:
        yield "The log has no runs yet."
        return
    yield (
        f"Passed by your evaluator: {passed:,} of {counted(runs, 'run')} ({percent(passed / runs)}), "
        f"{summary['passed_at_once']:,} of them at the first trial."
    )
    endings = [
        f"{count:,} {ENDINGS.get(status, status)}"
        for status, count in summary["statuses"].items()
        if status != "passed"
    ]
    if endings:
        yield f"Of the others, {listed(endings)}."

    calls = counted(usage["calls"], "model call")
    if summary["cost"] or summary["tokens"]:
        yield f"In all they took {calls} and {spending(summary)}, which is {spending(summary, runs)} a run."
    else:
        yield f"In all they took {calls}."
    if fraction := _fraction_of_later_trials(summary):
        yield f"Later trials and reflections made up {percent(fraction)} of that."
    if summary["cost"] is None:
        yield "The cost in dollars is unknown. Give the agent its model's price with prices=."
    median, p95 = duration(summary["latency"]["median"]), duration(summary["latency"]["p95"])
    yield f"Half of the runs took at most {median}, and 95% at most {p95}."


def _fraction_of_later_trials(summary: dict[str, Any]) -> float | None:
    usage, first = summary["usage"], summary["first_trials_usage"]
    if summary["cost"]:
        in_all, at_first = usage["cost"], first["cost"]
    else:
        in_all, at_first = tokens_in(usage), tokens_in(first)
    if not in_all or at_first is None:
        return None
    return float(round(1 - at_first / in_all, 6))
