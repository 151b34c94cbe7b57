"""From a log's runs to the summary that `runs report --json` prints."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from typing import Any

from reflexion_graph.experiments.report.causes import Cause, are_scattered, failures_in
from reflexion_graph.experiments.report.formatting import counted
from reflexion_graph.experiments.report.latency import latency
from reflexion_graph.experiments.runs.diagnosed import Diagnosed
from reflexion_graph.experiments.runs.log_figures import TROUBLES, Log, LoggedRun
from reflexion_graph.experiments.runs.summary_text import next_steps, overview
from reflexion_graph.experiments.runs.trend import latest_change, periods_of

MOST_CAUSES = 100  # Of each kind, in the summary.
EXAMPLES = 3
# A change comes with the playbook that this fraction of so many runs had, just before it and just after.
MOST_RUNS, NEAR_A_CHANGE = 0.75, 100


def summarize(log: Log, diagnosed: Diagnosed | None, source_in_commands: str) -> dict[str, Any]:
    runs = log.runs
    passes = Counter(run.trials for run in runs if run.passed and run.status == "passed")
    summary: dict[str, Any] = {
        **_totals(runs),
        "since": log.source.since,
        "statuses": dict(Counter(run.status for run in runs if run.status).most_common()),
        "endings": dict(Counter(run.ending for run in runs).most_common()),
        "passes_by_trial": [{"trial": trial, "passed": passes[trial]} for trial in sorted(passes)],
        "usage": log.usage,
        "first_trials_usage": log.first_trials_usage,
        "playbooks": [
            {"playbook": hashed, "name": log.playbook_names[hashed], **_totals(own)}
            for hashed, own in by_playbook(runs).items()
        ],
        "comparisons": log.comparisons,
        "change": _change(log),
        "trend": _trend(runs),
        **{kind: [_cause(cause) for cause in log.causes[kind][:MOST_CAUSES]] for kind in TROUBLES},
        "counts": {kind: failures_in(log.causes[kind]) for kind in TROUBLES},
        "scattered": are_scattered(log.causes["failures"]),
        "diagnosis": diagnosed and _diagnosis(diagnosed),
        "damaged_lines": log.source.damaged_lines,
        "unknown_feedback": len(log.source.unknown_feedback),
        "warnings": list(_warnings(log)),
    }
    if diagnosed and diagnosed.causes:
        summary["failures"] = [_models_cause(cause, diagnosed) for cause in diagnosed.causes]
    return {"text": list(overview(summary)), "next": list(next_steps(summary, source_in_commands)), **summary}


def by_playbook(runs: Iterable[LoggedRun]) -> dict[str | None, list[LoggedRun]]:
    found = defaultdict(list)
    for run in runs:
        found[run.playbook].append(run)
    return found


def spent(runs: Sequence[LoggedRun]) -> dict[str, Any]:
    """The sums over the runs that have such a figure, or `None` if none has."""
    costs = [run.cost for run in runs if run.cost is not None]
    tokens = [run.tokens for run in runs if run.tokens is not None]
    return {"cost": sum(costs) if costs else None, "tokens": sum(tokens) if tokens else None}


def _totals(runs: Sequence[LoggedRun]) -> dict[str, Any]:
    times = [run.time for run in runs if run.time]
    scores = [run.score for run in runs if run.score is not None]
    return {
        "runs": len(runs),
        "with_outcome": sum(run.has_outcome for run in runs),
        "passed": sum(run.passed for run in runs),
        "passed_at_once": sum(run.passed and run.trials <= 1 for run in runs),
        "feedback": {
            "runs": sum(run.label is not None for run in runs),
            "passed": sum(run.label is True for run in runs),
            "mean_score": fmean(scores) if scores else None,
            "false_passes": sum(run.label is False and run.verdict is True for run in runs),
        },
        **spent(runs),
        "latency": latency(run.seconds for run in runs if run.seconds is not None),
        "from": min(times, default=None),
        "to": max(times, default=None),
    }


def _trend(runs: Sequence[LoggedRun]) -> dict[str, Any] | None:
    if not (periods := periods_of(runs)):
        return None
    starts = ((periods.start + at * periods.length).isoformat() for at in range(len(periods.runs)))
    return {
        "unit": periods.unit,
        "periods": [
            {"start": start, **_totals(own)} for start, own in zip(starts, periods.runs, strict=True)
        ],
    }


def _change(log: Log) -> dict[str, Any] | None:
    if not (change := latest_change(log.runs)):
        return None

    def playbook_of(runs: Sequence[LoggedRun]) -> str | None:
        """The one that most of these runs had, if any."""
        hashed, count = Counter(run.playbook for run in runs).most_common(1)[0]
        return log.playbook_names[hashed] if count > MOST_RUNS * len(runs) else None

    since = {run.id for run in change.after}
    causes = [*log.causes["failures"], *log.causes["ended_early"]]
    counts = [(sum(run.id in since for run in cause.failures), cause.feedback) for cause in causes]
    count, feedback = max(counts, key=lambda each: each[0], default=(0, ""))
    before, after = _totals(change.before), _totals(change.after)
    return {
        "fell": after["passed"] / after["runs"] < before["passed"] / before["runs"],
        "before": before | {"playbook": playbook_of(change.before[-NEAR_A_CHANGE:])},
        "after": after | {"playbook": playbook_of(change.after[:NEAR_A_CHANGE])},
        "commonest_cause": {"feedback": feedback, "count": count} if count and feedback else None,
    }


def _cause(cause: Cause[LoggedRun]) -> dict[str, Any]:
    return {
        "feedback": cause.feedback,
        "count": cause.count,
        "wordings": [{"text": text, "count": count} for text, count in cause.wordings],
        "by_model": False,
        **spent(cause.failures),
        "examples": [run.id for run in sorted(cause.failures, key=lambda run: run.number)[-EXAMPLES:]],
    }


def _models_cause(cause: Cause[LoggedRun], diagnosed: Diagnosed) -> dict[str, Any]:
    """With a sample, the count and the cost are estimates for all the failed runs."""
    count, interval = diagnosed.in_all(cause.count)
    scaled = {name: each and each * count / cause.count for name, each in spent(cause.failures).items()}
    sampled = {"count": count, "interval": interval, "in_sample": cause.count, **scaled}
    return _cause(cause) | {"by_model": True} | (sampled if diagnosed.is_sampled else {})


def _diagnosis(diagnosed: Diagnosed) -> dict[str, Any]:
    found = diagnosed.found
    causes = {run.id: cause.feedback for cause in diagnosed.causes for run in cause.failures}
    return {
        "model": diagnosed.model,
        "failed": diagnosed.failed,
        "sampled": len(diagnosed.sample),
        "other": len(found.other) if found else 0,
        "unread": len(found.unread) if found else 0,
        "runs": [
            {"id": name, "step": each.step, "reason": each.reason, "cause": causes.get(name)}
            for name, each in (found.by_id.items() if found else ())
        ],
        "out_of_budget": found is None,
        "usage": diagnosed.usage,
        "folder": str(diagnosed.folder),
    }


def _warnings(log: Log) -> Iterator[str]:
    yield from log.source.warnings
    for figure, missing in {
        "cost": sum(run.cost is None for run in log.runs),
        "number of tokens": sum(run.tokens is None for run in log.runs),
    }.items():
        if 0 < missing < len(log.runs):
            yield f"The {figure} of {counted(missing, 'run')} is unknown, so the sums are too low."
