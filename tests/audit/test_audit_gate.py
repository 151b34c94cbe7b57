"""`--max-false-passes` passes only on evidence. The judge is scripted."""

import json
from contextlib import suppress
from dataclasses import replace

import pytest
from langchain.agents import create_agent
from langchain_core.exceptions import ContextOverflowError
from langchain_core.runnables import RunnableLambda
from pages import Page

from reflexion_graph import Evaluation, ReflexionMiddleware, all_of, audit_evaluator, judge
from reflexion_graph.testing import ScriptedModel


def answers(count, **columns):
    """So many wrong answers, and as many right ones."""
    return [
        {"prompt": f"Task {n}", "answer": f"{kind} {n}", "label": kind == "right", **columns}
        for n in range(count)
        for kind in ("wrong", "right")
    ]


def is_right(submission):
    return submission.answer.startswith("right")


def test_three_labellers_on_each_answer_give_the_evidence_of_one(tmp_path):
    rows = [row for person in ("Ann", "Bo", "Cy") for row in answers(13, annotator=person)]
    once, thrice = (
        audit_evaluator(each, out=tmp_path / str(len(each)), evaluator=is_right)
        for each in (answers(13), rows)
    )
    for figure in ("false_passes", "false_failures", "right_passes", "true_share"):
        assert thrice[figure]["interval"] == pytest.approx(once[figure]["interval"])
    assert "of 39, which count as 13" in Page(tmp_path / "78/report.html").text("#errors")


@pytest.mark.parametrize(
    "related",
    [
        lambda n: {"prompt": "Where is my order?", "answer": "wrong"},
        lambda n: {"prompt": f"Where is order A-{n}?", "answer": "wrong"},
        lambda n: {"prompt": f"Task {n}", "answer": f"wrong {n}", "group": "one thread"},
    ],
)
def test_related_rows_neither_fill_the_gate_nor_lower_or_hide_a_rate(related, tmp_path):
    def gate(rows, passes):
        recorded = [{**row, "verdict": row["label"] or passes(row)} for row in rows]
        return audit_evaluator(recorded, out=tmp_path, max_false_passes=0.1)["gate"]

    many = [{**related(n), "label": False, "many": True} for n in range(100, 200)]
    alone = gate([*many, *answers(1)], lambda row: False)
    assert (alone["passed"], alone["wrong_answers"], alone["wrong_answers_needed"]) == (False, 2, 10)
    rows = [*many, *answers(12)]
    assert gate(rows, lambda row: False)["passed"]
    assert not gate(rows, lambda row: row["answer"] in ("wrong 0", "wrong 1", "wrong 2"))["passed"]
    assert not gate(rows, lambda row: "many" in row)["passed"]


def test_one_answer_to_different_data_is_not_a_copy(tmp_path):
    rows = [
        {"prompt": "Sort it.", "data": {"ticket": word}, "answer": "spam", "label": label, "verdict": label}
        for word, label in [("Hello", False), ("Help", False), ("Win", True)]
    ]
    assert audit_evaluator(rows, out=tmp_path)["false_passes"]["groups"] == 2


def overflow():
    raise ContextOverflowError("too long")


@pytest.mark.parametrize("no_verdict", [lambda: Evaluation(None), overflow])
def test_a_wrong_answer_without_a_verdict_counts_against_the_gate(no_verdict, tmp_path):
    def evaluator(submission):
        return is_right(submission) or (submission.answer != "wrong 0" and no_verdict())

    summary = audit_evaluator(answers(30), out=tmp_path, evaluator=evaluator, max_false_passes=0.1)
    assert (summary["gate"]["passed"], summary["gate"]["false_passes"]) == (False, pytest.approx(29 / 30))
    assert summary["conclusion"].startswith("29 of 60 labelled answers got no verdict")
    assert "clearly passes or gives no verdict on more than 10%" in summary["advice"][0]


def test_the_command_says_why_the_gate_has_too_little_to_go_by(cli, tmp_path):
    rows = [{**row, "verdict": row["label"]} for row in answers(3)]
    (tmp_path / "labels.jsonl").write_text("\n".join(map(json.dumps, rows)))
    done = cli("audit", "labels.jsonl", "--max-false-passes", 0.1, "--out", "out")
    assert (done.status, "It takes 10 wrong answers" in done.err) == (1, True)


FROM_THE_RUN = {
    "evidence": "A passage.",
    "state": {"cart": 1},
    "instructions": "Be brief.",
    "steps": [{"action": "search"}],
    "details": {"won": True},
    "reference": "An answer.",
}


@pytest.mark.parametrize("field", FROM_THE_RUN)
def test_an_evaluator_gets_each_field_that_it_reads_or_the_audit_refuses(field, tmp_path):
    def audit(name, **columns):
        evaluator = lambda submission: bool(getattr(submission, field))  # noqa: E731
        return audit_evaluator(answers(2, **columns), out=tmp_path / name, evaluator=evaluator)

    with pytest.raises(ValueError, match=f'reads `submission.{field}`, and the rows have no "{field}"'):
        audit("lacking")
    assert audit("given", **{field: FROM_THE_RUN[field]})["false_passes"]["count"] == 2
    assert audit("empty", **{field: ""})["false_passes"]["count"] == 0


def catches_everything(submission):
    with suppress(Exception):
        return submission.state["cart"]
    return False


@pytest.mark.parametrize(
    "evaluator",
    [
        catches_everything,
        lambda submission: submission.state["cart"],
        lambda submission: bool(replace(submission, evidence="Other.").state),
        all_of(lambda submission: True, lambda submission: bool(submission.evidence)),
        lambda outputs, context: outputs in context,
        RunnableLambda(lambda given: bool(given.get("context"))),
    ],
)
def test_the_read_is_seen_however_the_evaluator_is_written(evaluator, tmp_path):
    with pytest.raises(ValueError, match="the rows have no"):
        audit_evaluator(answers(2), out=tmp_path, evaluator=evaluator)


def test_a_column_named_state_that_means_something_else_stays_data(tmp_path):
    rows = answers(2, state="Texas")
    summary = audit_evaluator(
        rows, out=tmp_path / "a", evaluator=lambda s: s.task["data"]["state"] == "Texas"
    )
    assert summary["false_passes"]["count"] == 2
    with pytest.raises(ValueError, match="the rows have no"):
        audit_evaluator(rows, out=tmp_path / "b", evaluator=lambda s: bool(s.state))


def test_a_judge_that_is_shown_the_system_prompt_needs_it_in_the_rows(tmp_path):
    model = ScriptedModel(lambda request: "1. PASS: fine")
    agent = create_agent(model, middleware=[ReflexionMiddleware(judge(), share_instructions=True)])
    with pytest.raises(ValueError, match='the rows have no "instructions"'):
        audit_evaluator(answers(1), out=tmp_path, agent=agent)
    audit_evaluator(answers(1, instructions="Never refund."), out=tmp_path, agent=agent)
    assert ["Never refund." in request for request in model.requests] == [True, True]
