"""What decides that a task is solved."""

import json

import pytest
from benching import quick as quick
from benching import records, solved
from langchain_core.exceptions import ContextOverflowError, ModelRefusalError

from reflexion_graph import all_of, exact_match, judge, run_benchmark
from reflexion_graph.testing import ScriptedModel

PRICES = [
    {"prompt": "The price of A?", "answer": "$227.70"},
    {"prompt": "The price of B?", "answer": "$22770"},
]
LENIENT = ScriptedModel(lambda request: "1. PASS: It looks right.")


def measure(out, rows=PRICES, **arguments):
    return run_benchmark(rows, out=out, actor=lambda brief: "$22770", strategies="single", **arguments)


@pytest.mark.parametrize("evaluator", [judge(model=LENIENT), lambda submission: "$" in submission.answer])
def test_the_rows_answers_decide_where_the_evaluator_never_reads_them(tmp_path, evaluator):
    summary = measure(tmp_path, evaluator=evaluator)
    assert solved(summary) == {"single": 1}
    assert summary["warning"].startswith("The rows' answers disagree with your evaluator.")
    assert not summary["oracle_feedback"]


def same_digits(submission):
    return submission.answer.replace(".", "") == submission.reference.replace(".", "")


def foreign(outputs, reference_outputs):
    return outputs.replace(".", "") == reference_outputs.replace(".", "")


@pytest.mark.parametrize(
    "evaluator", [same_digits, all_of(bool, same_digits), foreign, judge(model=LENIENT, show_reference=True)]
)
def test_an_evaluator_that_reads_the_answers_decides_but_does_not_overrule_them_in_silence(
    tmp_path, evaluator
):
    summary = measure(tmp_path, evaluator=evaluator)
    assert solved(summary) == {"single": 2}
    assert summary["truth"]["label"] == "passed by your evaluator"
    assert summary["warning"].startswith("The rows' answers disagree with your evaluator.")


def test_a_cell_may_list_several_right_answers(tmp_path):
    rows = [{"prompt": "The price?", "answer": json.dumps(["$22770", "a lot"])}]
    for name, evaluator in {"ours": exact_match(), "blind": bool}.items():
        assert solved(measure(tmp_path / name, rows, evaluator=evaluator)) == {"single": 1}


def test_without_any_truth_but_the_evaluator_nothing_is_audited(tmp_path):
    summary = measure(tmp_path, ["What is 1+1?"], evaluator=bool)
    assert [record["truth_source"] for record in records(tmp_path)] == ["evaluator"]
    assert summary["truth"]["text"].startswith("Not audited")
    assert summary["strategies"]["single"]["audit"]["false_passes"] is None


def test_an_evaluator_that_passes_many_wrong_attempts_is_the_first_thing_said(tmp_path):
    summary = measure(tmp_path, ["one", "two", "three"], evaluator=bool, scorer=lambda submission: False)
    assert summary["warning"].startswith(
        "Your evaluator is the problem: it passed 3 of 3 wrong first attempts"
    )


@pytest.mark.parametrize("error", [ModelRefusalError("no"), ContextOverflowError("too long")])
def test_a_task_on_which_the_scorers_request_fails_is_unscored_and_that_is_said(tmp_path, error):
    model = ScriptedModel(lambda request: error if "of A?" in request else "1. PASS: It is.")
    summary = measure(tmp_path, evaluator=bool, scorer=judge(model=model))
    assert [summary["strategies"]["single"][key] for key in ("solved", "tasks")] == [1, 1]
    assert "The scorer's own request was refused or too long on 1 task" in summary["warning"]
