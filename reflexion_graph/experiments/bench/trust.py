"""Warnings about what may distort a benchmark's figures."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from reflexion_graph.experiments.bench.results import Results
from reflexion_graph.experiments.bench.strategies import strategy_named
from reflexion_graph.experiments.bench.verdicts import Verdict, harmful_trials, many_false_failures
from reflexion_graph.experiments.report.formatting import counted
from reflexion_graph.experiments.runner.evidence import note_on_related
from reflexion_graph.experiments.runner.records import Unit

MANY_UNFIT = 0.25  # Of all attempts.


def warnings(
    results: Results, units: Sequence[Unit], summary: Mapping[str, Any], verdicts: Sequence[Verdict]
) -> Iterator[str]:
    """What may distort the figures, besides an evaluator that passes what is wrong."""
    yield from _unscored(results, units)
    yield from note_on_related(results.related)
    if warning := many_false_failures(verdicts):
        yield warning
    for name, figures in summary["strategies"].items():
        if not strategy_named(name).search and (warning := harmful_trials(name, figures["passes_by_trial"])):
            yield warning

    runs = results.runs.values()
    attempts = sum(run.attempts for run in runs)
    unfit = attempts - sum(len(run.verdicts) for run in runs)
    if unfit > MANY_UNFIT * attempts:
        yield (
            f"{unfit / attempts:.0%} of the attempts were cut off, empty or otherwise unfit to evaluate, "
            "which can hide any difference. Their feedback says why."
        )
    if counts := [
        f"{name} {each['faults']}" for name, each in summary["strategies"].items() if each["faults"]
    ]:
        yield (
            f"Some runs ended early, because a request was refused or too long ({', '.join(counts)}). Each "
            "counts with its best attempt so far. A task that no strategy could attempt is left out for all."
        )
    if any(run.truth_by_model and run.truth_source == "evaluator" for run in runs):
        yield "Only a model's verdicts decided, so more trials can also fool it more often."
    if summary["recommendation"] and results.settings.get("escalate_to") and not results.priced:
        yield "Without prices (--price), the recommendation saves the stronger model's tokens first."
    if summary["recommendation"] and results.settings.get("worth") and not summary["recommendation"]["worth"]:
        yield "--worth could not be used, because the cost of some calls is unknown. Give it with --price."


def _unscored(results: Results, units: Sequence[Unit]) -> Iterator[str]:
    left_out = set(results.finished(units)) - set(results.counted(units))
    tasks = {task_id for task_id, _ in left_out}
    refused = {key.task_id for key, run in results.runs.items() if run.scorer_fault}
    ended_early = {key.task_id for key, run in results.runs.items() if run.fault}
    if refused:
        yield (
            f"The scorer's own request was refused or too long on {counted(len(refused), 'task')}. "
            "Those are unscored, and left out for every strategy."
        )
    if others := tasks - refused - ended_early:
        yield (
            f"Nothing gave a verdict of right or wrong on {counted(len(others), 'task')}. "
            "Those are unscored, and left out for every strategy."
        )
