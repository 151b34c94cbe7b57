"""What decides that a task is solved."""

import copy
import json
from dataclasses import replace

import pytest
from benching import quick as quick
from benching import records, solved
from langchain_core.exceptions import ContextOverflowError, ModelRefusalError
from langchain_core.runnables import RunnableLambda

from reflexion_graph import all_of, compare_agents, create_reflexion_agent, exact_match, judge, run_benchmark
from reflexion_graph.testing import ScriptedModel

PRICES = [
    {"prompt": "The price of A?", "answer": "$227.70"},
    {"prompt": "The price of B?", "answer": "$22770"},
]
LENIENT = ScriptedModel(lambda request: "1. PASS: It looks right.")


def measure(out, rows=PRICES, **arguments):
    return run_benchmark(rows, out=out, actor=lambda brief: "$22770", strategies="single", **arguments)


@pytest.mark.parametrize(
    "evaluator",
    [
        judge(model=LENIENT),
        lambda submission: "$" in submission.answer,
        lambda submission: "$" in submission.answer or submission.reference == "",
        lambda submission: bool(repr(submission) and vars(submission) and copy.copy(submission)),
        lambda submission: bool(replace(submission, answer="other")),
        all_of(bool, bool),
        lambda outputs: True,
        lambda inputs, outputs, **others: True,
        RunnableLambda(lambda given: bool(given["answer"] and given.answer)),
    ],
)
def test_the_rows_answers_decide_where_the_evaluator_never_reads_them(tmp_path, evaluator):
    summary = measure(tmp_path, evaluator=evaluator)
    assert solved(summary) == {"single": 1}
    assert summary["warning"].startswith("The rows' answers disagree with your evaluator.")
    assert not summary["oracle_feedback"]


def test_the_word_reference_in_an_evaluators_code_decides_nothing(tmp_path):
    summary = run_benchmark(
        [{"prompt": f"Question {number}?", "answer": "42"} for number in range(4)],
        out=tmp_path,
        model=ScriptedModel(lambda request: "Your reference number is 7"),
        evaluator=lambda submission: "reference" in submission.answer,
        strategies="single",
    )
    assert solved(summary) == {"single": 0}


@pytest.mark.parametrize(
    "evaluator",
    [
        judge(model=LENIENT, show_reference=True),
        lambda submission: bool(LENIENT.invoke(f"Is {submission.answer} {submission.reference}?")),
    ],
)
def test_a_model_does_not_overrule_the_answers_although_it_reads_them(tmp_path, evaluator):
    summary = measure(tmp_path, evaluator=evaluator)
    assert (solved(summary), summary["truth"]["label"]) == ({"single": 1}, "solved")
    assert summary["oracle_feedback"]


def same_digits(submission):
    return submission.answer.replace(".", "") == submission.reference.replace(".", "")


def foreign(outputs, reference_outputs):
    return outputs.replace(".", "") == reference_outputs.replace(".", "")


@pytest.mark.parametrize(
    "evaluator",
    [
        same_digits,
        all_of(bool, same_digits),
        foreign,
        lambda submission: same_digits(replace(copy.copy(submission), notes=1)),
        lambda submission: all_of(same_digits)(
            replace(submission, reference=submission.reference[:0] + "$22770")
        ),
        RunnableLambda(same_digits),
        RunnableLambda(lambda given: foreign(given["answer"], given["reference"])),
    ],
)
def test_an_evaluator_that_reads_the_answers_decides_but_does_not_overrule_them_in_silence(
    tmp_path, evaluator
):
    summary = measure(tmp_path, evaluator=evaluator)
    assert solved(summary) == {"single": 2}
    assert summary["truth"]["label"] == "passed by your evaluator"
    assert summary["warning"].startswith("The rows' answers disagree with your evaluator.")


def test_what_the_evaluator_has_read_is_still_known_after_a_resume(tmp_path):
    outages = [RuntimeError("down")]

    def actor(brief):
        if brief.trial == 2 and outages:
            raise outages.pop()
        return "$22770"

    def rejects_what_it_reads(submission):
        return submission.reference is None

    given = {"out": tmp_path, "actor": actor, "evaluator": rejects_what_it_reads, "strategies": "retry"}
    with pytest.raises(RuntimeError, match="down"):
        run_benchmark(PRICES[1:], max_trials=2, **given)
    run_benchmark(PRICES[1:], max_trials=2, **given)
    assert [(each["truth"], each["truth_source"]) for each in records(tmp_path)] == [
        ([False] * 2, "evaluator")
    ]


def test_a_strategy_that_judges_itself_is_scored_as_the_others_are(tmp_path):
    given = {"actor": lambda brief: "$22770", "evaluator": same_digits, "model": LENIENT}
    summary = run_benchmark(PRICES, out=tmp_path, strategies="single,self-refine", **given)
    assert solved(summary) == {"single": 2, "self-refine": 2}


@pytest.mark.parametrize(
    ("first", "second", "count"), [(same_digits, bool, 2), (bool, same_digits, 1), ("judge", same_digits, 1)]
)
def test_versions_with_other_evaluators_are_scored_alike(tmp_path, first, second, count):
    model = ScriptedModel(lambda request: "1. PASS: It looks right.")
    evaluators = {
        "old": judge(model=model, show_reference=True) if first == "judge" else first,
        "new": second,
    }
    versions = {
        name: create_reflexion_agent(actor=lambda brief: "$22770", evaluator=evaluator, max_trials=1)
        for name, evaluator in evaluators.items()
    }
    assert compare_agents(PRICES, agents=versions, out=tmp_path)["comparisons"][0]["solved"] == [count] * 2
    assert len(model.requests) == (2 if first == "judge" else 0)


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
