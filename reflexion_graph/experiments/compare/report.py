"""A comparison's `report.html`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from reflexion_graph.experiments.compare.outcomes import Outcomes
from reflexion_graph.experiments.report.cases import Case, Link, ShownRun
from reflexion_graph.experiments.report.causes import group_by_cause
from reflexion_graph.experiments.report.page import write_page
from reflexion_graph.experiments.runner.records import Record


def write_report(path: Path, outcomes: Outcomes, summary: Mapping[str, Any]) -> None:
    failed = {name: [run for run in runs if not run["solved"]] for name, runs in outcomes.counted.items()}
    write_page(
        path,
        Path(__file__).with_name("report.html"),
        summary=summary,
        failed={name: [_link(run) for run in runs] for name, runs in failed.items()},
        changes=[_changes(outcomes, comparison) for comparison in summary["comparisons"]],
        cases=_cases(outcomes),
    )


def _changes(outcomes: Outcomes, comparison: Mapping[str, Any]) -> dict[str, Any]:
    """Each fixed task links to a run that solved it, and each broken one to a run that did not."""
    runs = outcomes.counted[comparison["strategy"]]
    by_outcome = {(run["task_id"], bool(run["solved"])): run for run in reversed(runs)}
    broken = [by_outcome[task_id, False] for task_id in comparison["broke"]]
    return {
        "comparison": comparison,
        "fixed": [_link(by_outcome[task_id, True]) for task_id in comparison["fixed"]],
        "broke": [_link(run) for run in broken],
        "causes": group_by_cause((_link(run), _cause(run)) for run in broken),
    }


def _cause(run: Record) -> str:
    if not run["trials"]:
        return run["fault"] or ""
    best = run["trials"][-1]["best"] - 1
    trial = run["trials"][best]
    if feedback := run["scores"][best]["feedback"]:
        return feedback
    return "The evaluator passed an answer that is wrong." if trial["passed"] else trial["feedback"]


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
