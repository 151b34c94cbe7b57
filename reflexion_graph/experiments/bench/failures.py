"""What an option still fails at, grouped by cause."""

from collections.abc import Mapping, Sequence
from typing import Any

from reflexion_graph.experiments.bench.results import Results, Tally
from reflexion_graph.experiments.report.causes import Cause, group_by_cause
from reflexion_graph.experiments.report.formatting import ENDINGS
from reflexion_graph.experiments.runner.records import Key, Record, Unit


def run_of(results: Results, unit: Unit, option: Mapping[str, Any]) -> Tally:
    return results.within(Key(*unit, option["strategy"]), option["max_trials"])


def is_solved(results: Results, unit: Unit, option: Mapping[str, Any]) -> bool:
    """Whether the option's strategy solved the task within the option's limit on trials."""
    solved: bool = run_of(results, unit, option).solved[: option["max_trials"]][-1]
    return solved


def final_trial(record: Record, limit: int | None) -> int | None:
    """The number of the trial whose answer the run gives with this limit, if it has any trial."""
    trials = record["trials"][:limit]
    return trials[-1]["best"] if trials else None


def failures_of(results: Results, units: Sequence[Unit], option: Mapping[str, Any]) -> list[Cause[Unit]]:
    def reason(unit: Unit) -> str:
        record = results.record(run_of(results, unit, option))
        return why_it_failed(record, option["max_trials"])

    return group_by_cause((unit, reason(unit)) for unit in units if not is_solved(results, unit, option))


def why_it_failed(record: Record, limit: int | None) -> str:
    """The scorer's reason if it gave one, and else the evaluator's."""
    if (number := final_trial(record, limit)) is None:
        ending = ENDINGS.get(record["status"] or "", "ended")
        return record["fault"] or f"The run {ending} before its first answer was evaluated."
    trial, scores = record["trials"][number - 1], record["scores"]
    if scores[number - 1]["passed"] is False and scores[number - 1]["feedback"]:
        return scores[number - 1]["feedback"]
    if trial["passed"]:
        return "The evaluator passed a wrong answer."
    if trial["passed"] is None:
        return f"The evaluator gave no verdict. {trial['feedback']}"
    return trial["feedback"]
