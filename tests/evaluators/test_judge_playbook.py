"""A judge with a playbook, and one that is shown the reference."""

import json
from dataclasses import replace

import pytest
from golden.snapshots import RecordingModel, assert_matches_snapshot

from reflexion_graph import Submission, all_of, audit_evaluator, create_reflexion_agent, judge, rubric, rules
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


def audit(evaluator, model, out, **options):
    row = {"prompt": TASK["prompt"], "reference": "Busan"}
    rows = [row | {"answer": "Incheon", "label": False}, row | {"answer": "Pusan", "label": True}]
    return audit_evaluator(rows, evaluator=evaluator, model=model, out=out, **options)


def test_an_audit_gives_a_nested_judge_another_playbook_and_leaves_the_original_alone(playbook, tmp_path):
    model = ScriptedModel(lambda request: "1. PASS")
    evaluator = all_of(rules(max_words=5), all_of(rubric("It is right.", model=model, playbook=playbook)))
    (tmp_path / "strict.md").write_text("Be strict.")
    audit(evaluator, None, tmp_path / "out", playbook=tmp_path / "strict.md")
    evaluator(submission(None))
    assert [(ADVICE in each, "Be strict." in each) for each in model.requests] == [
        (False, True),
        (False, True),
        (True, False),
    ]


def test_verdicts_are_not_reused_after_the_judges_playbook_was_edited(playbook, tmp_path):
    model = ScriptedModel(lambda request: "1. PASS")
    audit(judge(playbook=playbook), model, tmp_path / "out")
    playbook.write_text("Be strict.")
    with pytest.raises(ValueError, match="evaluator"):
        audit(judge(playbook=playbook), model, tmp_path / "out")


@pytest.mark.parametrize("evaluator", [bool, rubric("At most 5 words"), all_of(bool, rules(max_words=5))])
def test_an_evaluator_without_a_judge_takes_no_playbook(evaluator, playbook, tmp_path):
    with pytest.raises(ValueError, match="take a playbook"):
        audit(evaluator, None, tmp_path / "out", playbook=playbook)


def test_nothing_that_a_judge_says_of_the_reference_reaches_the_actor_or_the_reflector(playbook):
    model = RecordingModel(["Incheon", TELLING, "I named the wrong port.", "Ulsan", "1. PASS: It is Busan."])
    agent = create_reflexion_agent(model, evaluator=judge(playbook=playbook, show_reference=True))
    result = agent.invoke({"task": TASK})
    assert ["Busan" in request for request in model.requests] == [False, True, False, False, True]
    assert "Busan" not in json.dumps(result["trials"])
    assert_matches_snapshot("judge_with_playbook_and_reference", model.bodies)


def test_an_audit_keeps_the_reasons_of_a_judge_that_sees_the_reference(tmp_path):
    audit(all_of(rubric("It is right.", show_reference=True)), ScriptedModel([TELLING] * 2), tmp_path)
    records = "".join(path.read_text() for path in tmp_path.rglob("*.jsonl"))
    assert "FAIL: It is right. (It is Busan, in the south-east)" in records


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
