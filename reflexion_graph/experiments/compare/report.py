"""A comparison's `report.html`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from reflexion_graph.experiments.compare.failures import NO_REASON, causes_of
from reflexion_graph.experiments.compare.outcomes import Outcomes
from reflexion_graph.experiments.report.cases import Case, Link, ShownRun
from reflexion_graph.experiments.report.causes import Cause, are_scattered
from reflexion_graph.experiments.report.formatting import counted
from reflexion_graph.experiments.report.page import write_page
from reflexion_graph.experiments.runner.records import Record, key_of

MOST_CAUSES = 10


def write_report(path: Path, outcomes: Outcomes, summary: Mapping[str, Any]) -> None:
    failed = {name: [run for run in runs if not run["solved"]] for name, runs in outcomes.counted.items()}
    causes = causes_of(outcomes)
    write_page(
        path,
        Path(__file__).with_name("report.html"),
        summary=summary,
        failed={name: [_link(run) for run in runs] for name, runs in failed.items()},
        changes=[_changes(outcomes, comparison) for comparison in summary["comparisons"]],
        causes=list(_rows_of_causes(causes)),
        causes_are_scattered=are_scattered(causes),
        cases=_cases(outcomes),
    )


def _changes(outcomes: Outcomes, comparison: Mapping[str, Any]) -> dict[str, Any]:
    """Each fixed or broken task links to a repeat in which the two versions differ that way."""
    pairs = zip(
        outcomes.counted[comparison["strategy"]], outcomes.counted[comparison["baseline"]], strict=True
    )
    differing = [new for new, old in pairs if bool(new["solved"]) != bool(old["solved"])]
    by_outcome = {(run["task_id"], bool(run["solved"])): run for run in reversed(differing)}
    return {
        "comparison": comparison,
        "fixed": [_link(by_outcome[task_id, True]) for task_id in comparison["fixed"]],
        "broke": [_link(by_outcome[task_id, False]) for task_id in comparison["broke"]],
    }


def _rows_of_causes(causes: Sequence[Cause[Record]]) -> Iterator[tuple[str, dict[str, list[Link]]]]:
    """Each cause with its failures by version. The last ones share a row."""
    rows = [(cause.feedback or NO_REASON, cause.failures) for cause in causes[:MOST_CAUSES]]
    if others := {key_of(run): run for cause in causes[MOST_CAUSES:] for run in cause.failures}:
        rows.append((counted(len(causes) - MOST_CAUSES, "other cause"), list(others.values())))
    for title, runs in rows:
        links = defaultdict(list)
        for run in runs:
            links[run["strategy"]].append(_link(run))
        yield title, links


def _name(run: Record) -> str:
    return f"{run['strategy']}, repeat {run['repeat'] + 1}" if run["repeat"] else run["strategy"]


def _link(run: Record) -> Link:
    return Link(run["task_id"], run["answer"] or run["fault"] or "", _name(run))


def _cases(outcomes: Outcomes) -> Iterator[Case]:
    by_task = defaultdict(list)
    for runs in outcomes.records.values():
        for run in runs:
            by_task[run["task_id"]].append(run)
    for task in outcomes.tasks:
        if task.id in by_task:
            yield Case(task.id, task.prompt, [_shown(run) for run in by_task[task.id]], task.answer)


def _shown(run: Record) -> ShownRun:
    is_truth = run["truth_source"] != "evaluator"
    words = {True: "solved", False: "not solved"} if is_truth else {True: "passed", False: "not passed"}
    pairs = zip(run["scores"], run["trials"], strict=True)
    return ShownRun(
        _name(run),
        "not scored" if run["solved"] is None else words[run["solved"]],
        run["solved"],
        run["trials"],
        truth=run["truth"] if is_truth else (),
        truth_feedback=[
            "" if score["feedback"] == trial["feedback"] else score["feedback"] for score, trial in pairs
        ],
        facts={"Ended early": run["fault"], "Not scored": run["scorer_fault"]},
    )
