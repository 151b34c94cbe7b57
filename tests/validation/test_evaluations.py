"""What an evaluator may take and return. A verdict that could be missed never ends in a pass."""

import random
import re

import numpy
import pytest
from langsmith import traceable
from langsmith.evaluation import EvaluationResult, run_evaluator

from reflexion_graph import Evaluation, Submission, all_of, create_reflexion_agent, exact_match, judge


def verdict_on(result):
    return all_of(lambda submission: result)(Submission(task=None, model=None, answer="x", pass_score=0.7))


@pytest.mark.parametrize(
    ("result", "passed"),
    [
        ({"pass": False, "score": 0.75}, False),
        ({"pass": True, "score": 0.5}, True),
        ({"passed": False, "results": [True]}, False),
        ({"passed": True, "results": [False]}, False),
        ({"passed": True, "cached": False}, True),
        ({"score": 0.75, "success": True, "seconds": 0, "details": "No errors."}, True),
        ({"score": 0.5, "success": False}, False),
        (EvaluationResult(key="right", score=1, metadata={"cached": False}), True),
        (Evaluation(re.match("a", "a")), True),
        (Evaluation(numpy.False_), False),
    ],
)
def test_a_result_with_one_meaning_is_read(result, passed):
    assert verdict_on(result).passed is passed


@pytest.mark.parametrize(
    ("result", "named"),
    [
        ({"score": 0.75, "success": False}, "'success'"),
        ({"score": 0.75, "Passed": 0}, "'Passed'"),
        ({"score": 0.75, "hallucinated": True}, "'hallucinated'"),
        ({"score": 0.75, "verdict": "needs work"}, "'verdict'"),
        (EvaluationResult(key="right", score=1, value="INCORRECT"), "'value'"),
        ({"pass": "no", "score": 0.75}, '"pass"'),
        (Evaluation("FAIL"), "'FAIL'"),
        (Evaluation(0.2), "0.2"),
        (Evaluation((False, "Too long.")), "Too long"),
    ],
)
def test_a_verdict_that_we_would_miss_is_an_error_that_names_it(result, named):
    with pytest.raises(TypeError, match=named):
        verdict_on(result)


def test_several_metrics_are_by_a_model_if_one_is():
    assert verdict_on([True, {"passed": True, "by_model": True}]).by_model


def test_a_failure_never_passes_whatever_its_key_and_its_company():
    chance = random.Random(0)
    keys = ["passed", "pass", "PASS", "ok", "is_correct", "grade", "result", "accepted", "bestanden"]
    for _ in range(300):
        failure = {chance.choice(keys): chance.choice([False, numpy.False_, "FAIL", "no", "Incorrect."])}
        company = chance.sample([("score", 0.9), ("comment", "Fine."), ("results", [True]), ("key", "a")], 2)
        result = dict(company) | failure
        result = chance.choice([result, [True, result], {"results": [result, result]}])
        try:
            assert verdict_on(result).passed is False, result
        except TypeError as error:
            assert "evaluator" in str(error)


def right(run, example):
    return True


@pytest.mark.parametrize(
    "evaluator",
    [
        right,
        traceable(right),
        run_evaluator(right),
        lambda: True,
        lambda answer, reference: True,
        lambda outputs, attachments: True,
        lambda *, inputs, reference_outputs: True,
    ],
)
def test_a_function_that_we_could_not_call_is_refused_when_the_agent_is_built(evaluator):
    with pytest.raises(TypeError, match="must take one Submission"):
        create_reflexion_agent(evaluator=evaluator)


@pytest.mark.parametrize("factory", [judge, exact_match])
def test_a_factory_that_was_not_called_is_refused(factory):
    with pytest.raises(TypeError, match=f"call it: evaluator={factory.__name__}"):
        create_reflexion_agent(evaluator=factory)
