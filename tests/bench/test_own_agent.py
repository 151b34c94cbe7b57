import json
import sys
from dataclasses import dataclass

import pytest
from benching import bench as bench
from benching import quick as quick
from benching import solved
from conftest import ROOT, overridden
from pydantic import BaseModel

from examples.shop_api import agent as shop
from reflexion_graph import Context, Submission, create_reflexion_agent, run_benchmark
from reflexion_graph.experiments.datasets.tasks import read_tasks
from reflexion_graph.testing import ScriptedModel

AGENT = """
import helper
from reflexion_graph import create_reflexion_agent

WANTED = {"trial": 2}

def evaluator(submission):
    return helper.number(submission.answer) == WANTED["trial"]

graph = create_reflexion_agent(
    actor=lambda brief: str(brief.trial), evaluator=evaluator, schedule=["revise", "retry"], max_trials=2
)
"""


@pytest.fixture
def own(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "mine.py").write_text(AGENT)
    (tmp_path / "helper.py").write_text("def number(text):\n    return int(text)\n")
    (tmp_path / "tasks.csv").write_text("prompt\nCount.\n")

    def run(*flags):
        try:
            return cli(
                "bench",
                "tasks.csv",
                "--json",
                *overridden(["--agent", "mine.py:graph", "--out", "out"], flags),
            )
        finally:
            sys.modules.pop("helper", None)

    return run


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_an_agent_is_measured_with_its_own_schedule_and_limit(own):
    summary = own().json()
    assert solved(summary) == {"single": 0, "retry": 1, "feedback": 1, "reflexion": 1, "revise+retry": 1}
    assert summary["settings"]["max_trials"] == 2


@pytest.mark.parametrize(("trials", "status"), [(2, 0), (1, 1)])
def test_min_solved_is_a_gate_on_the_agents_own_schedule(own, trials, status):
    done = own("--min-solved", 0.9, "--max-trials", trials, "--strategies", "single,revise+retry")
    assert done.status == status
    assert f"revise+retry: {100 - 100 * status}.0% passed by your evaluator" in done.err


@pytest.mark.parametrize(
    ("file", "old", "new", "part"),
    [
        ("mine.py", '"trial": 2', '"trial": 1', "mine.py"),
        ("mine.py", "==", ">=", "mine.py"),
        ("helper.py", "int(text)", "int(text) + 1", "helper.py"),
    ],
)
def test_results_are_not_reused_after_the_agent_has_changed(own, tmp_path, file, old, new, part):
    own("--strategies", "single")
    edit(tmp_path / file, old, new)
    refused = own("--strategies", "single")
    assert refused.status == 2
    assert f"a change to {part}." in refused.err


def test_results_are_reused_on_request_and_that_is_said(own, tmp_path):
    own("--strategies", "single")
    assert "Reusing 1 finished run from out" in own("--strategies", "single", "--reuse").err
    edit(tmp_path / "mine.py", "==", ">=")
    assert "from before a change to mine.py" in own("--strategies", "single", "--reuse").err


@pytest.mark.parametrize(
    ("spelling", "message"),
    [
        ("mine.py", "FILE:NAME"),
        ("yours.py:graph", "no such file"),
        ("mine.py:agent", "its graphs: graph"),
        ("mine.py:WANTED", "a graph from create_reflexion_agent"),
    ],
)
def test_a_wrongly_named_agent_is_refused_with_the_next_step(own, spelling, message):
    assert message in own("--agent", spelling).err


def test_a_role_that_keeps_a_log_still_resumes_and_the_reuse_is_logged(tmp_path, caplog):
    seen = []
    arguments = {"out": tmp_path, "actor": lambda brief: "x", "strategies": "single", "reuse": True}
    for _ in range(2):
        summary = run_benchmark(["one"], evaluator=lambda submission: not seen.append(1), **arguments)
    assert summary["reused"] == len(seen) == 1
    assert "Reusing 1 finished run" in caplog.text


def test_the_users_evaluator_decides_although_there_is_an_answer_column(tmp_path):
    summary = run_benchmark(
        [{"question": "Which?", "answer": '{"a": 1, "b": 2}'}],
        out=tmp_path,
        model=ScriptedModel(['{"b": 2, "a": 1}']),
        evaluator=lambda submission: json.loads(submission.answer) == json.loads(submission.reference),
        strategies="single",
    )
    assert solved(summary) == {"single": 1}


def test_a_scorer_is_the_truth_and_audits_the_evaluator(tmp_path):
    summary = run_benchmark(
        ["one"], out=tmp_path, actor=lambda brief: "x", evaluator=bool, scorer=lambda submission: False
    )
    assert solved(summary)["reflexion"] == 0
    assert summary["strategies"]["reflexion"]["audit"]["false_passes"] == 1
    assert not summary["oracle_feedback"]


class Point(BaseModel):
    x: int
    y: int


def test_structured_output_is_validated_and_compared_as_an_object(tmp_path):
    agent = create_reflexion_agent(ScriptedModel(["{}", '{"y": 2, "x": 1}'] * 2), response_format=Point)
    tasks = [{"prompt": "Where?", "answer": {"x": 1, "y": y}} for y in (2, 3)]
    summary = run_benchmark(tasks, out=tmp_path, agent=agent, strategies="feedback", concurrency=1)
    assert solved(summary) == {"feedback": 1}


@dataclass(kw_only=True)
class Tenant(Context):
    wanted: str


@pytest.mark.parametrize("context", [Tenant(wanted="2", max_trials=2), {"wanted": "2", "max_trials": 2}])
def test_a_context_reaches_the_roles_and_does_not_override_a_strategys_limit(tmp_path, context):
    agent = create_reflexion_agent(
        actor=lambda brief: str(brief.trial),
        evaluator=lambda submission: submission.answer == submission.context.wanted,
        context_schema=Tenant,
    )
    summary = run_benchmark(["one"], out=tmp_path, agent=agent, context=context, strategies="single,feedback")
    assert solved(summary) == {"single": 0, "feedback": 1}
    assert summary["settings"]["max_trials"] == 2


def test_a_node_of_the_users_own_runs(tmp_path):
    agent = create_reflexion_agent(
        actor=lambda brief: "".join(brief.reflections) or "nothing",
        evaluator=lambda submission: submission.answer == "hint",
        before_reflector=lambda state: {"reflections": ["hint"]},
    )
    assert solved(run_benchmark(["one"], out=tmp_path, agent=agent, strategies="reflexion")) == {
        "reflexion": 1
    }


SHOP_TASKS = ROOT / "examples/shop_api/tasks.jsonl"


def test_the_example_api_accepts_every_reference_and_refuses_plain_values():
    def submission(task, body):
        return Submission(task=task.input, model=None, answer=json.dumps(body), reference=task.answer)

    def plain(name, value):
        forms = {
            "order": lambda: int(value[4:]),
            "amount": lambda: value / 100,
            "weight": lambda: value / 1000,
        }
        forms |= {"date": lambda: "-".join(value.split(".")[::-1]), "reason": lambda: "damaged"}
        return forms.get(name, lambda: value)()

    tasks = read_tasks(SHOP_TASKS, custom=True)
    guesses = [
        submission(task, {name: plain(name, value) for name, value in task.answer.items()}) for task in tasks
    ]
    assert sum(shop.scorer(submission(task, task.answer)) for task in tasks) == len(tasks) == 72
    assert {each.task["data"]["endpoint"] for each in guesses if shop.api(each).passed} == {"stock"}


def test_the_example_runs_from_the_command_line(cli, provider, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "tasks.jsonl").write_text(SHOP_TASKS.read_text().splitlines()[0])
    provider.replies = ['{"order": 696, "amount": 42.15}', '{"order": "ORD-696", "amount": 4215}']
    flags = "--agent", f"{shop.__file__}:graph", "--scorer", f"{shop.__file__}:scorer", *provider.flags
    done = cli("bench", "tasks.jsonl", "--out", "out", "--strategies", "single,feedback", "--json", *flags)
    assert solved(done.json()) == {"single": 0, "feedback": 1}
    assert provider.requests[0].startswith(shop.PROMPT)
    assert "4215" not in "".join(provider.requests)
