"""A judge with a playbook, and one that is shown the reference."""

import json
from dataclasses import replace

import pytest
from formats.snapshots import RecordingModel, assert_matches_snapshot

from reflexion_graph import Submission, all_of, create_reflexion_agent, judge, rubric, rules
from reflexion_graph.evaluators.guidance import playbook_of, with_playbook, with_reasons
from reflexion_graph.testing import ScriptedModel

ADVICE = "# Judging\n\nA year alone is no {answer}."
TASK = {"prompt": "Which port is Korea's largest?", "reference": ["Busan", "Pusan"]}
TELLING = "1. FAIL: It is Busan, in the south-east."


@pytest.fixture
def playbook(tmp_path):
    (tmp_path / "playbook.md").write_text(ADVICE)
    return tmp_path / "playbook.md"


def submission(model, **fields):
    task = {"prompt": TASK["prompt"], "history": [], "data": {}}
    return Submission(task=task, model=model, answer="Incheon", **fields)


@pytest.mark.parametrize(
    "make", [judge, rubric, lambda **given: rubric("Under 9 words\nIt is right.", **given)]
)
def test_the_playbook_is_ahead_of_the_task_for_the_judge_alone(make, playbook, invoke):
    model = RecordingModel(["Busan", "Who knows?", "1. PASS"])
    agent = create_reflexion_agent(model, evaluator=make(playbook=playbook))
    playbook.unlink()
    assert invoke(agent, {"task": TASK})["status"] == "passed"
    system_messages = [body["messages"][0]["content"] for body in model.bodies]
    assert [text.endswith(ADVICE) for text in system_messages] == [False, True, True]
    assert "Pusan" not in "".join(model.requests)


def test_a_playbook_that_is_missing_or_that_nobody_would_read_is_refused(playbook):
    with pytest.raises(ValueError, match=r"nowhere\.md"):
        judge(playbook="nowhere.md")
    with pytest.raises(ValueError, match="no judge would read"):
        rubric("At most 5 words", playbook=playbook)


def test_an_existing_judge_can_be_given_another_playbook(playbook):
    model = ScriptedModel(lambda request: "1. PASS")
    old = all_of(rules(max_words=5), rubric("It is right.", model=model, playbook=playbook))
    new = with_playbook(old, "Be strict.")
    for evaluator in (new, with_playbook(new, ""), old):
        evaluator(submission(None))
    assert [(ADVICE in each, "Be strict." in each) for each in model.requests] == [
        (False, True),
        (False, False),
        (True, False),
    ]
    assert [playbook_of(each) for each in (old, new, judge())] == [ADVICE, "Be strict.", ""]


@pytest.mark.parametrize("evaluator", [bool, rubric("At most 5 words"), all_of(bool, rules(max_words=5))])
def test_an_evaluator_without_a_judge_takes_no_playbook(evaluator):
    assert (playbook_of(evaluator), with_reasons(evaluator)) == (None, evaluator)
    with pytest.raises(ValueError, match="take a playbook"):
        with_playbook(evaluator, "Be strict.")


def test_nothing_that_a_judge_says_of_the_reference_reaches_the_actor_or_the_reflector(playbook):
    model = RecordingModel(["Incheon", TELLING, "I named the wrong port.", "Ulsan", "1. PASS: It is Busan."])
    agent = create_reflexion_agent(model, evaluator=judge(playbook=playbook, show_reference=True))
    result = agent.invoke({"task": TASK})
    assert ["Busan" in request for request in model.requests] == [False, True, False, False, True]
    assert "Busan" not in json.dumps(result["trials"])
    assert_matches_snapshot("judge_with_playbook_and_reference", model.bodies)


def test_the_reasons_can_be_kept_where_no_actor_reads_them():
    evaluator = with_reasons(all_of(rubric("It is right.", show_reference=True)))
    verdict = evaluator(submission(ScriptedModel([TELLING]), reference="Busan"))
    assert verdict.feedback == "FAIL: It is right. (It is Busan, in the south-east)"


@pytest.mark.parametrize(
    ("reference", "output", "shown"),
    [(0, None, "- 0\n"), ({"port": "부산"}, None, '- {"port": "부산"}\n'), ([1, 2], [1], "- [1, 2]\n")],
)
def test_a_reference_need_not_be_text(reference, output, shown):
    model = ScriptedModel(["FAIL"])
    judge(show_reference=True)(submission(model, reference=reference, output=output))
    assert shown in model.requests[0]


@pytest.mark.parametrize("reference", [None, " ", []])
def test_without_a_reference_to_show_nothing_is_verified(reference):
    given = replace(submission(ScriptedModel([])), reference=reference)
    assert judge(show_reference=True)(given).passed is None
