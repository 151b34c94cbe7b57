import json
import random
import sys

import pytest
from langchain.agents import create_agent
from langchain_core.exceptions import ModelRefusalError
from pages import ATTACK, Page

from reflexion_graph import ReflexionMiddleware, compare_agents, create_reflexion_agent
from reflexion_graph.engine.models.usage import total
from reflexion_graph.experiments.compare.outcomes import Outcomes
from reflexion_graph.experiments.compare.summary import summarize
from reflexion_graph.experiments.datasets.tasks import read_tasks
from reflexion_graph.testing import ScriptedModel

ROWS = [
    {"id": f"t{n}", "question": f"Double {n}.", "answer": str(2 * n), "size": "big" if n > 5 else "small"}
    for n in range(1, 11)
]
PRICES = {"paid": {"input": 1, "output": 1}}


class Paid(ScriptedModel):
    model_name: str = "paid"


def doubler(knows, otherwise="0"):
    def reply(request):
        number = int(request.partition("Double ")[2].partition(".")[0])
        return str(2 * number) if knows(number, request) else otherwise

    return Paid(reply)


def agent(knows, otherwise="0"):
    return create_agent(doubler(knows, otherwise))


def test_it_gives_the_paired_difference_the_costs_and_the_tasks_that_were_fixed_and_broken(tmp_path):
    versions = {"old": agent(lambda n, _: n == 1), "new": agent(lambda n, _: n > 1, ATTACK)}
    summary = compare_agents(ROWS, agents=versions, out=tmp_path, prices=PRICES, by="size")
    (found,) = summary["comparisons"]
    assert (found["strategy"], found["baseline"], found["verdict"]) == ("new", "old", "helps")
    assert (found["difference"], found["solved"]) == (pytest.approx(0.8), [9, 1])
    assert (found["fixed"], found["broke"]) == ([f"t{n}" for n in range(2, 11)], ["t1"])
    assert summary["agents"]["old"]["cost"] == pytest.approx(3e-6)
    assert summary["agents"]["old"]["latency"]["median"] > 0
    assert summary["by"]["values"]["small"] == {"tasks": 5, "solved": {"old": 1, "new": 4}}
    assert summary == json.loads((tmp_path / "summary.json").read_text())

    page = Page(tmp_path / "report.html")
    page.check_counts()
    assert [row["Solved"] for row in page.rows("versions")] == ["1 of 10", "9 of 10"]
    assert ATTACK in page.opened("Broken by new")["t1"].text()
    assert not page.all("script, img")


def test_each_version_runs_with_its_own_settings(tmp_path):
    def version(trials):
        model = doubler(lambda n, request: "did not pass" in request)
        loop = ReflexionMiddleware(
            lambda submission: submission.answer != "0", schedule=["revise"], max_trials=trials
        )
        return create_agent(model, middleware=[loop])

    summary = compare_agents(ROWS[:2], agents={"one": version(1), "two": version(2)}, out=tmp_path)
    figures = [(each["solved"], each["usage"]["calls"]) for each in summary["agents"].values()]
    assert figures == [(0, 2), (2, 4)]
    assert "With 2 tasks no difference can be clear" in summary["warning"]


def test_a_version_does_not_gain_from_a_more_lenient_evaluator(tmp_path):
    def version(evaluator):
        return create_reflexion_agent(actor=lambda brief: "banana", evaluator=evaluator, max_trials=1)

    versions = {"old": version(lambda submission: submission.answer == "2"), "new": version(bool)}
    summary = compare_agents(["What is 1+1?"], agents=versions, out=tmp_path)
    assert summary["comparisons"][0]["solved"] == [0, 0]
    assert summary["verdict"].endswith("This counts what was passed by your evaluator.")


def test_a_version_does_not_gain_from_a_task_that_it_is_refused(tmp_path):
    versions = {"old": agent(lambda n, _: True), "new": agent(lambda n, _: n > 1, ModelRefusalError("no"))}
    summary = compare_agents(ROWS[:3], agents=versions, out=tmp_path)
    assert (summary["comparisons"][0]["solved"], summary["comparisons"][0]["broke"]) == ([2, 3], ["t1"])
    assert "ended early" in summary["warning"]


def test_one_agent_is_compared_without_and_with_a_playbook_and_resumes(tmp_path):
    (playbook := tmp_path / "playbook.md").write_text("Multiply by two.")
    model = doubler(lambda n, request: "Multiply" in request)
    given = {"agent": create_agent(model), "playbook": playbook, "out": tmp_path / "out", "repeats": 2}
    (found,) = compare_agents(ROWS[:2], **given)["comparisons"]
    assert (found["strategy"], found["solved"], found["tasks"]) == ("with playbook", [2, 0], 2)
    assert (compare_agents(ROWS[:2], **given, reuse=True)["reused"], len(model.requests)) == (8, 8)
    playbook.write_text("Add one.")
    with pytest.raises(ValueError, match="a change to the playbook"):
        compare_agents(ROWS[:2], **given)


def test_a_spent_budget_gives_no_verdict(tmp_path):
    versions = {"old": agent(lambda n, _: True), "new": agent(lambda n, _: False)}
    summary = compare_agents(
        ROWS, agents=versions, out=tmp_path, prices=PRICES, cost_budget=8e-6, concurrency=1
    )
    assert (summary["out_of_budget"], summary["comparisons"], summary["unfinished"]) == (True, [], 9)


def share_called_different(draws, versions=2, repeats=1):
    """Seeded comparisons of equal versions on 60 tasks, each of which has a difficulty of its own."""
    chance, tasks, different = random.Random(0), read_tasks([f"Task {n}." for n in range(60)], custom=True), 0
    usual = {"usage": total(), "trials": [], "truth_source": "scorer", "truth_by_model": False}
    usual |= {"status": None, "fault": None, "scorer_fault": None}
    for _ in range(draws):
        odds = {task.id: chance.uniform(0.2, 0.8) for task in tasks}
        records = {
            name: [
                usual
                | {"task_id": id, "repeat": repeat, "strategy": name, "solved": chance.random() < odds[id]}
                for repeat in range(repeats)
                for id in odds
            ]
            for name in "abcdef"[:versions]
        }
        comparisons = summarize(Outcomes(records, tasks, repeats), None, {}, 0.1)["comparisons"]
        different += any(each["verdict"] != "unclear" for each in comparisons)
    return different / draws


def test_equal_versions_are_called_different_in_at_most_one_run_of_twenty():
    assert 0 < share_called_different(300) <= 0.05


AGENT = """
import factor
from reflexion_graph import create_reflexion_agent

def actor(brief):
    return str(factor.BY * int(brief.task["prompt"].split()[1].strip(".")))

graph = create_reflexion_agent(actor=actor, evaluator=lambda submission: True, max_trials=1)
"""


@pytest.fixture
def command(cli, tmp_path, monkeypatch):
    """Two checkouts of one agent, which differ only in a module that it imports."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "tasks.jsonl").write_text("\n".join(map(json.dumps, ROWS[:6])))
    for folder, factor in (("good", 2), ("bad", 3)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "agent.py").write_text(AGENT)
        (tmp_path / folder / "factor.py").write_text(f"BY = {factor}")

    def run(folders, *flags):
        agents = [part for folder in folders for part in ("--agent", f"{folder}/agent.py:graph")]
        return cli("compare", "tasks.jsonl", *agents, "--out", "out", *flags)

    yield run
    sys.modules.pop("factor", None)


@pytest.mark.parametrize(
    ("folders", "status", "verdict"),
    [
        (
            ("good", "bad"),
            1,
            "bad/agent.py:graph is worse than good/agent.py:graph (-100.0 points on 6 tasks",
        ),
        (("bad", "good"), 0, "good/agent.py:graph is better"),
        (("good", "good"), 0, "It is unclear whether good/agent.py:graph (2) is better"),
    ],
)
def test_the_command_is_a_gate_that_fails_only_for_a_worse_version(command, folders, status, verdict):
    done = command(folders)
    assert done.status == status
    assert done.out.splitlines()[-1].startswith(verdict)


def test_a_dry_run_counts_the_calls_of_all_versions(command, tmp_path):
    assert command(("good", "bad"), "--dry-run").out.startswith("6 tasks: at most 24 model calls")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("folders", "flags", "message"),
    [
        (["good"], [], "at least two versions"),
        (["good", "bad"], ["--playbook", "tasks.jsonl"], "--playbook compares one agent"),
        (["good"], ["--playbook", "missing.md"], "playbook cannot be read"),
        (["good", "bad"], ["--by", "colour"], "no column 'colour'"),
    ],
)
def test_bad_input_is_refused_with_its_cause(command, folders, flags, message):
    done = command(folders, *flags)
    assert done.status == 2
    assert message in done.err


def refunds(out):
    """The new version pays 25 refunds that the old one missed, and ten more that were not due."""

    def version(misses, overpays):
        def actor(brief):
            number = int(brief.task["prompt"])
            return "missed" if number in misses else "overpaid" if number in overpays else "right"

        return create_reflexion_agent(actor=actor, evaluator=check, max_trials=1)

    def check(submission):
        why = {
            "missed": "A refund was due, but none was paid.",
            "overpaid": "No refund was due, but one was paid.",
        }
        return {"passed": submission.answer == "right", "feedback": why.get(submission.answer, "")}

    versions = {"old": version(range(30), range(30, 32)), "new": version((), range(25, 37))}
    return compare_agents([{"id": f"t{n}", "prompt": str(n)} for n in range(40)], agents=versions, out=out)


def test_each_cause_is_counted_for_each_version_and_a_rise_shows_through_a_better_total(tmp_path):
    summary, page = refunds(tmp_path), Page(tmp_path / "report.html")
    assert (summary["comparisons"][0]["verdict"], len(summary["comparisons"][0]["broke"])) == ("helps", 5)
    assert [each["counts"] for each in summary["failures"]] == [{"old": 2, "new": 12}, {"old": 30, "new": 0}]
    assert page.rows("causes") == [
        {"Cause": "No refund was due, but one was paid.", "old": "2", "new": "12"},
        {"Cause": "A refund was due, but none was paid.", "old": "30", "new": "0"},
    ]
    assert list(page.opened("Failures of old with cause 1")) == ["t30", "t31"]
    assert 'rose from 2 failures in old to 12 in new: "No refund was due' in page.text(".answer")
    assert page.text("#next") == "Next, read the failures of new whose cause rose, before you ship it."
    page.check_counts()


@pytest.mark.parametrize(
    ("old", "new", "step"),
    [(1, 10, "ship new."), (10, 5, "keep old, and read"), (5, 6, "compare them on more tasks.")],
)
def test_it_ends_in_a_next_step(tmp_path, old, new, step):
    versions = {"old": agent(lambda n, _: n <= old), "new": agent(lambda n, _: n <= new)}
    assert compare_agents(ROWS, agents=versions, out=tmp_path)["next_step"].startswith(f"Next, {step}")
