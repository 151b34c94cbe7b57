"""The judge is scripted: these test the machinery, and say nothing of whether a playbook helps a real one."""

import re
import sys

import pytest
from pages import Page

from benchmarks.real_models import judge_playbook
from reflexion_graph import all_of, audit_evaluator, judge
from reflexion_graph.testing import ScriptedModel

RULE = "If the reply is vague, answer FAIL."


def rows_of(*kinds):
    """30 prompts, with one answer of each kind to each."""
    return [
        {"prompt": f"Task t{n}t", "answer": f"{kind} a{n}a", "label": label, "reference": f"ref{n}ref"}
        for n in range(30)
        for kind, label in kinds
    ]


def judging(without, with_rule):
    """A judge that passes the kinds of answer in `without`, or those in `with_rule` once it has a rule."""

    def reply(request):
        kind = re.search(r"<answer>\s*(\w+)", request)[1]
        return "1. PASS: fine" if kind in (with_rule if RULE in request else without) else "1. FAIL: poor"

    return ScriptedModel(reply)


def improve(rows, out, model, **given):
    reflector = ScriptedModel(lambda request: RULE)
    given = {"evaluator": judge(), "methods": "rules", "rounds": 1} | given
    return audit_evaluator(
        rows, out=out, model=model, reflector_model=reflector, improve=True, **given
    ), reflector


def test_a_playbook_that_makes_fewer_errors_on_untouched_rows_is_adopted(tmp_path):
    rows, model = rows_of(("good", True), ("vague", False)), judging({"good", "vague"}, {"good"})
    given = {"evaluator": judge(show_reference=True), "methods": "rules,examples"}
    summary, reflector = improve(rows, tmp_path, model, **given)
    assert (summary["adopted"], summary["before"], summary["after"]) == (True, 0.5, 1)
    assert [summary["test"][side]["false_passes"]["count"] for side in ("before", "after")] == [15, 0]
    assert RULE in (tmp_path / "playbook.md").read_text()
    Page(tmp_path / "report.html").check_counts()

    numbers = {side: {(int(id) - 1) // 2 for id in ids} for side, ids in summary["split"].items()}
    assert sum(map(len, numbers.values())) == 30
    written = " ".join([*reflector.requests, *(each["text"] for each in summary["candidates"])])
    seen = {int(number) for number in re.findall(r"\b(?:t|a|ref)(\d+)(?:t|a|ref)\b", written)}
    assert (bool(seen), seen <= numbers["train"], "ref" in written) == (True, True, True)

    calls = len(model.requests)
    assert len(set(model.requests)) == calls
    assert improve(rows, tmp_path, model, **given)[0]["adopted"]
    assert len(model.requests) == calls
    with pytest.raises(ValueError, match="has run here with other rows or settings"):
        improve(rows, tmp_path, model, **given, seed=1)


def test_a_playbook_that_changes_nothing_is_only_a_candidate(tmp_path):
    model = judging({"good", "vague"}, {"good", "vague"})
    summary, _ = improve(rows_of(("good", True), ("vague", False)), tmp_path, model, methods="examples")
    assert (summary["adopted"], [path.name for path in tmp_path.glob("*.md")]) == (False, ["candidate.md"])
    assert "ref" not in (tmp_path / "candidate.md").read_text()  # This judge is not shown references.


def test_fewer_errors_with_more_false_passes_is_adopted_only_on_the_users_word(tmp_path):
    rows = rows_of(("terse", True), ("brief", True), ("short", True), ("curt", False), ("bad", False))
    model = judging(set(), {"terse", "brief", "short", "curt"})
    summary, _ = improve(rows, tmp_path, model)
    assert (summary["verdict"], summary["adopted"]) == ("helps", False)
    assert "passes more wrong answers" in summary["improvement"][-1]
    assert not improve(rows, tmp_path, model, max_false_passes=0.4)[0]["adopted"]
    summary, _ = improve(rows, tmp_path, model, max_false_passes=0.5)
    assert (summary["adopted"], "passes more wrong answers" in summary["improvement"][-1]) == (True, True)


def test_a_judges_own_model_writes_the_rules_and_a_plain_audits_verdicts_are_reused(tmp_path):
    def reply(request):
        if "<answer>" not in request:
            return RULE
        return "1. FAIL: poor" if RULE in request and "<answer>\nvague" in request else "1. PASS: fine"

    model = ScriptedModel(reply)
    audit = {"examples": rows_of(("good", True), ("vague", False)), "out": tmp_path}
    audit["evaluator"] = all_of(lambda submission: True, judge(model=model))
    audit_evaluator(**audit)
    summary = audit_evaluator(**audit, improve=True, methods="rules", rounds=1, reuse=True)
    assert (summary["adopted"], summary["reused"]) == (True, 60)


def test_a_judge_without_mistakes_gets_no_playbook(tmp_path):
    summary, reflector = improve(rows_of(("good", True), ("bad", False)), tmp_path, judging({"good"}, set()))
    assert (summary["adopted"], summary["method"], reflector.requests) == (False, None, [])


def test_too_few_rows_are_refused_before_any_call(tmp_path):
    with pytest.raises(ValueError, match="too few"):
        improve(rows_of(("good", True), ("bad", False))[:8], tmp_path, ScriptedModel([]))


def test_the_script_for_a_real_judge_sets_it_beside_the_recorded_verdicts(
    data, provider, monkeypatch, capsys, tmp_path
):
    provider.replies = lambda request: "1. PASS: it matches"
    sizes = ["--train", "8", "--validation", "2", "--test", "8"]
    given = [
        provider.url,
        "--model",
        "fake",
        "--file",
        data / "judged/nq301.jsonl",
        "--out",
        tmp_path,
        *sizes,
    ]
    monkeypatch.setattr(sys, "argv", ["judge_playbook", *map(str, given)])
    judge_playbook.main()
    assert re.search(r"GPT-4, as recorded: errors \d of 8", capsys.readouterr().out)
    assert len(provider.requests) == 8 + 2 * 2 + 2 * 8
