"""`report.html` of `learn`: the verdict, the playbook with the reason for each line, and every test task."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from reflexion_graph.engine.text import clip
from reflexion_graph.experiments.learn import learn_text
from reflexion_graph.experiments.learn.agent_runs import AgentRuns
from reflexion_graph.experiments.learn.candidates import Candidate
from reflexion_graph.experiments.learn.changes import diff
from reflexion_graph.experiments.learn.learning import Learnt
from reflexion_graph.experiments.learn.proof import FIRST_SOLVED, SOLVED, Measure, Proof
from reflexion_graph.experiments.learn.task_runs import TaskRun, by_id
from reflexion_graph.experiments.report.cases import Case, Link, ShownRun, natural_order
from reflexion_graph.experiments.report.causes import group_by_cause
from reflexion_graph.experiments.report.page import TEXT_LIMIT, write_page
from reflexion_graph.experiments.report.transcripts import transcript
from reflexion_graph.experiments.runner.records import Record
from reflexion_graph.memory.playbook import Playbook


def write_report(
    path: Path,
    summary: Mapping[str, Any],
    learnt: Learnt,
    runs: AgentRuns,
    start: Candidate,
    tested: tuple[Playbook, Playbook],
) -> None:
    """`start` is the playbook that the round started from, and `tested` has those before and after."""
    proof, chosen = learnt.proof, learnt.chosen
    # Related tasks count once, so one of them stands for all.
    worst = (min((new for _, new in group), key=lambda run: bool(run.solved)) for group in proof.groups)
    still_failing = [each for each in worst if not each.solved]
    write_page(
        path,
        Path(__file__).with_name("report.html"),
        summary=summary,
        headline=learn_text.headline(summary),
        figures=learn_text.figures(summary),
        chosen=chosen,
        lines=list(diff(start, chosen)) if chosen else [],
        conversation=lambda entries: transcript(entries, TEXT_LIMIT),
        sides={
            side: {
                "solved": _count(proof, at, side, SOLVED),
                "first": _count(proof, at, side, FIRST_SOLVED),
            }
            for at, side in enumerate(("before", "after"))
        },
        fixed=[_link(new, "after") for _, new in proof.changed(for_the_better=True)],
        broke=[_link(new, "after") for _, new in proof.changed(for_the_better=False)],
        causes=group_by_cause(
            (_link(each, "after")._replace(trial=each.final_trial), each.final_feedback)
            for each in still_failing
        ),
        cases=_cases(learnt, runs, tested, summary["solved_means"]),
    )


def _count(proof: Proof, at: int, side: str, measure: Measure) -> tuple[list[Link], int]:
    """The tasks of which every row is right, and how many more have some right rows."""
    rights = [[bool(measure(pair[at])) for pair in group] for group in proof.groups]
    whole = [
        _link(group[0][at], side) for group, right in zip(proof.groups, rights, strict=True) if all(right)
    ]
    return whole, sum(map(any, rights)) - len(whole)


def _link(outcome: TaskRun, side: str) -> Link:
    return Link(outcome.id, outcome.task, side)


def _cases(
    learnt: Learnt, runs: AgentRuns, tested: tuple[Playbook, Playbook], solved_means: str
) -> Iterator[Case]:
    if not learnt.chosen:
        return
    playbooks = dict(zip(("before", "after"), tested, strict=True))
    outcomes = {"before": by_id(learnt.proof.before), "after": by_id(learnt.proof.after)}
    for task_id in sorted(outcomes["before"], key=natural_order):
        shown = [
            _shown(side, outcomes[side][task_id], runs.record(playbook, task_id), solved_means)
            for side, playbook in playbooks.items()
        ]
        yield Case(task_id, outcomes["before"][task_id].task, shown, runs.tasks[task_id].answer)


def _shown(side: str, outcome: TaskRun, record: Record, solved_means: str) -> ShownRun:
    words = {True: solved_means, False: "failed", None: "not scored"}
    is_independent = record["truth_source"] != "evaluator"
    return ShownRun(
        side,
        words[outcome.solved],
        outcome.solved,
        record["trials"],
        truth=record["truth"] if is_independent else (),
        truth_feedback=[score["feedback"] for score in record["scores"]] if is_independent else (),
        facts={"Error": record["fault"] or record["scorer_fault"], "Examples retrieved": _retrieved(record)},
    )


def _retrieved(record: Record) -> str:
    examples = record["state"].get("retrieved_examples", [])
    return "\n".join(
        f"{each['id']}: {clip(each['prompt'], 200)} \u2192 {clip(each['answer'], 200)}" for each in examples
    )
