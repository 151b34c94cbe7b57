"""An audit's page."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from reflexion_graph.engine.messages.layout import trajectory
from reflexion_graph.experiments.audit.audit_text import cost_in_words, further_figures, rate_in_words
from reflexion_graph.experiments.audit.errors import Judged
from reflexion_graph.experiments.audit.improving import Improvement
from reflexion_graph.experiments.report.cases import Case, Link, ShownRun, natural_order
from reflexion_graph.experiments.report.page import write_page

_LABELS = {True: "right", False: "wrong", None: "not labelled"}
_VERDICTS = {True: "passed", False: "failed", None: "no verdict"}


def write_report(
    path: Path, summary: Mapping[str, Any], judged: Sequence[Judged], improvement: Improvement | None
) -> None:
    def links(wanted: Callable[[Judged], object]) -> list[Link]:
        return [Link(each.row.id, each.row.attempt.answer) for each in judged if wanted(each)]

    after = {each.row.id: each for each in improvement.after} if improvement else {}
    linked = {*summary.get("broke", ()), *(id for rule in summary.get("rules", ()) for id in rule["from"])}
    shown = [each for each in judged if each.agrees is False or each.passed is None or each.row.id in linked]
    shown.sort(key=lambda each: natural_order(each.row.id))
    write_page(
        path,
        Path(__file__).with_name("report.html"),
        summary=summary,
        playbook=improvement.playbook if improvement else "",
        further_figures=list(further_figures(summary)),
        false_passes=links(lambda each: each.is_false_pass),
        false_failures=links(lambda each: each.is_false_failure),
        unverified=links(lambda each: each.passed is None and not each.error),
        errors=links(lambda each: each.error),
        cases=[_case(each, after.get(each.row.id)) for each in shown],
        rate_in_words=rate_in_words,
        cost_in_words=cost_in_words,
    )


def _case(judged: Judged, with_playbook: Judged | None) -> Case:
    row = judged.row
    runs = [
        ShownRun("Label", _LABELS[row.label], facts={"The labeller's note": row.note}),
        _verdict("Evaluator", judged),
    ]
    if with_playbook:
        runs.append(_verdict("With the playbook", with_playbook))
    facts = {
        "The conversation before it": "\n".join(
            f"{turn['role']}: {turn['content']}" for turn in row.task["history"]
        ),
        "Evidence": row.attempt.evidence,
        "Steps": trajectory(row.attempt.steps),
        "Answer": row.attempt.answer or "(empty)",
    }
    return Case(row.id, row.prompt, runs, expected=row.reference, facts=facts)


def _verdict(name: str, judged: Judged) -> ShownRun:
    facts = {"Its reason": judged.reason, "Error": judged.error}
    return ShownRun(name, _VERDICTS[judged.passed], good=judged.agrees, facts=facts)
