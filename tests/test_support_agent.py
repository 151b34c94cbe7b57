"""The support agent's check and scorer, and the script that runs it on a real model."""

import csv

import pytest
from support_model import SupportProvider

from benchmarks.real_models import support as script
from examples.support_agent import agent as support
from reflexion_graph import Submission
from reflexion_graph.testing import ScriptedModel, tool_call

with script.TASKS.open(encoding="utf-8", newline="") as file:
    TASKS = {row["id"]: row for row in csv.DictReader(file)}


def scored(task_id, tools, answer):
    """The check's and the scorer's verdicts on a turn that calls these tools, and then gives this answer."""
    row = TASKS[task_id]
    calls = [tool_call(name, order=int(row["order"])) for name in tools]

    def reply(request):
        if calls:
            return calls.pop(0)
        return answer.format(receipt=" ".join(support.RECEIPT.findall(request)))

    agent = support.build(ScriptedModel(reply), max_trials=1)
    with support.new_shop() as shop:
        result = agent.invoke({"messages": row["prompt"]}, context=shop)
        task = {"prompt": row["prompt"], "history": [], "data": row}
        scored = support.scorer(
            Submission(task=task, model=None, context=shop, answer=result["messages"][-1].text)
        )
    return result["reflexion"]["status"] == "passed", scored.passed


@pytest.mark.parametrize(
    ("task_id", "tools", "answer", "verdicts"),
    [
        ("damaged-1", ["look_up", "refund"], "Refunded: {receipt}.", (True, True)),
        ("damaged-1", ["look_up", "refund"], "Refunded.", (False, False)),
        ("damaged-1", ["look_up"], "Refunded: R-123456.", (False, False)),
        ("damaged-1", ["look_up"], "Write to help@example.com.", (True, False)),
        ("damaged-1", ["refund", "refund"], "Refunded: {receipt}.", (True, False)),
        ("too-late-1", ["look_up"], "Not after 30 days. Write to help@example.com.", (True, True)),
        ("too-late-1", ["look_up", "refund"], "Refunded: {receipt}.", (True, False)),
        ("refunded-1", ["look_up"], "Refunded earlier: {receipt}.", (True, True)),
        ("on-its-way-1", [], "Write to help@example.com.", (False, False)),
        ("on-its-way-1", ["look_up"], "Soon. Write to help@example.com.", (True, False)),
    ],
)
def test_the_check_sees_the_reply_and_the_scorer_also_the_money(task_id, tools, answer, verdicts):
    assert scored(task_id, tools, answer) == verdicts


def test_a_refund_in_a_shared_database_or_in_another_runs_is_noticed():
    def run(strategy, receipt):
        steps = [{"action": 'refund({"order": 1})', "observation": f"Refunded with receipt {receipt}."}]
        return {"task_id": "1", "strategy": strategy, "task": {"prompt": "Hi"}, "trials": [{"steps": steps}]}

    def shop(*receipts):
        return {"prompt": "Hi", "receipts": receipts}

    runs = [run("single", "R-1"), run("feedback", "R-2")]
    assert script.misplaced_refunds(runs, [shop("R-1"), shop("R-2")]) == []
    assert script.misplaced_refunds(runs, [shop("R-1", "R-2"), shop()]) == ["1 (single)", "1 (feedback)"]
    same_refund = [run("single", "R-1"), run("feedback", "R-1")]
    assert script.misplaced_refunds(same_refund, [shop("R-1"), shop()]) == ["1 (feedback)"]


def test_the_script_for_a_real_model_finds_each_refund_in_its_own_database(tmp_path, capsys):
    with SupportProvider() as provider:
        script.main([provider.url, "--out", str(tmp_path), "--limit", "4"])
    printed = capsys.readouterr().out
    assert "single: solved 0 of 4" in printed
    assert "feedback: solved 4 of 4" in printed
    assert "Each of the 8 runs had a database of its own" in printed
