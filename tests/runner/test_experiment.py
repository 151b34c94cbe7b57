import asyncio
import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest
from conftest import ROOT
from langchain_core.exceptions import ModelRateLimitError, ModelRefusalError

from reflexion_graph import Evaluation, prompts
from reflexion_graph.experiments.datasets.tasks import read_tasks
from reflexion_graph.experiments.runner import pool
from reflexion_graph.experiments.runner.arm import Arm
from reflexion_graph.experiments.runner.budget import OutOfBudget
from reflexion_graph.experiments.runner.experiment import Execution, open_experiment
from reflexion_graph.experiments.runner.reuse import Inputs
from reflexion_graph.experiments.runner.scoring import Scoring
from reflexion_graph.experiments.statistics import compare
from reflexion_graph.testing import ScriptedModel

WORDS = ["apple", "berry", "cherry", "damson", "elder", "fig", "grape", "hazel"]
TASKS = read_tasks([{"prompt": word[::-1], "answer": word} for word in WORDS])
A_DOLLAR_A_WORD = {"paid": {"input": 1e6, "output": 0}}


class Paid(ScriptedModel):
    model_name: str = "paid"


def within(out, work, inputs=None, **execution):
    inputs = inputs or Inputs("test", {"prices": A_DOLLAR_A_WORD})

    async def run():
        async with open_experiment(out, inputs, Execution(concurrency=1, **execution)) as experiment:
            return await work(experiment)

    return asyncio.run(run())


def echo_and_reverse(folder, killed_at=None):
    """Runs two arms that are plain functions, which note each of their calls in a file."""
    calls = folder / "calls.txt"

    def noted(name, answer):
        def arm(task):
            with calls.open("a") as file:
                print(name, task.id, file=file)
            if len(calls.read_text().splitlines()) == killed_at:
                os.kill(os.getpid(), signal.SIGKILL)
            return answer(task.prompt)

        return Arm(name, arm, Scoring())

    arms = [noted("echo", str), noted("reverse", lambda text: text[::-1])]
    return within(folder / "out", lambda experiment: experiment.run(arms, TASKS))


def test_two_plain_functions_are_killed_resumed_and_compared(tmp_path):
    program = (
        f"from pathlib import Path; import test_experiment as t; t.echo_and_reverse(Path('{tmp_path}'), 7)"
    )
    path = os.pathsep.join(map(str, [ROOT, ROOT / "tests", ROOT / "tests/runner"]))
    killed = subprocess.run([sys.executable, "-c", program], env={**os.environ, "PYTHONPATH": path})
    assert killed.returncode == -signal.SIGKILL

    records = echo_and_reverse(tmp_path)
    calls = (tmp_path / "calls.txt").read_text().splitlines()
    assert (len(calls), len(set(calls)), calls.count(calls[6])) == (17, 16, 2)
    found = compare(*([run["solved"] for run in records[name]] for name in ("reverse", "echo")))
    assert (found["verdict"], found["difference"]) == ("helps", 1)


def test_an_arm_may_give_a_verdict_on_anything_with_an_id_and_is_metered(tmp_path):
    model = Paid(lambda request: "No.")

    async def doubt(row):
        return Evaluation(False, feedback=(await model.ainvoke(row.text)).text)

    rows = [SimpleNamespace(id="a", text="Is it so?")]
    (record,) = within(tmp_path, lambda experiment: experiment.run([Arm("judge", doubt)], rows))["judge"]
    assert (record["solved"], record["scores"][0]["feedback"], record["usage"]["cost"]) == (False, "No.", 3)


def test_one_budget_covers_the_arms_the_scorer_and_remembered_work_over_all_starts(tmp_path):
    model = Paid(lambda request: "yes")

    def scorer(submission):
        return Evaluation(True, feedback=model.invoke("two words").text)

    async def work(experiment):
        async def think():
            return [(await model.ainvoke("three whole words")).text]

        arm = Arm("ask", lambda task: model.invoke(task.prompt).text, Scoring(scorer=scorer))
        thought = await experiment.remember("thought", think)
        return thought, (await experiment.run([arm], TASKS[:4]))["ask"], experiment.budget.spent

    for _ in range(2):
        with pytest.raises(OutOfBudget):
            within(tmp_path, work, cost_budget=7)
        assert len(model.requests) == 1 + 2 * 2
    thought, records, spent = within(tmp_path, work, cost_budget=100)
    assert (thought, spent, len(model.requests)) == (["yes"], 3 + 4 * (1 + 2), 1 + 4 * 2)
    assert (records[0]["usage"]["cost"], records[0]["scoring_usage"]["cost"]) == (1, 2)
    assert records[0]["scores"][0]["feedback"] == "yes"


def test_runs_are_reused_only_for_the_same_version_of_an_arm(tmp_path):
    calls = []

    async def work(experiment):
        for version, count in (("first", 2), ("first", 3), ("second", 1)):
            arm = Arm("candidate", lambda task: calls.append(task.id) or "x", version=version)
            await experiment.run([arm], TASKS[:count])
        return experiment.reused

    assert within(tmp_path, work) == 0
    assert within(tmp_path, work) == 4
    assert calls == ["1", "2", "3", "1"]


def test_a_transient_error_is_waited_out_and_a_refusal_is_never_scored(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "PAUSES", (0,))
    model = Paid([ModelRateLimitError("later"), "apple", ModelRefusalError("no")])
    arm = Arm("ask", lambda task: model.invoke(task.prompt).text, Scoring())
    waited, refused = within(tmp_path, lambda experiment: experiment.run([arm], TASKS[:2]))["ask"]
    assert (waited["solved"], waited["fault"]) == (True, None)
    assert (refused["solved"], refused["fault"]) == (None, "ModelRefusalError: no")


def test_a_folder_takes_one_writer_and_one_kind_of_experiment(tmp_path):
    async def twice(experiment):
        await experiment.run([Arm("x", lambda task: "x")], TASKS[:1])
        async with open_experiment(tmp_path, Inputs("test")):
            pass

    with pytest.raises(RuntimeError, match="another process is writing"):
        within(tmp_path, twice)
    with pytest.raises(ValueError, match="experiment was 'test', and is now 'other'"):
        within(tmp_path, twice, Inputs("other"))


def run_one(experiment):
    return experiment.run([Arm("x", lambda task: "x")], TASKS[:1])


def test_a_folder_depends_only_on_the_prompts_that_it_uses(tmp_path, monkeypatch):
    inputs = Inputs("test", prompt_folders=["loop"])
    within(tmp_path, run_one, inputs)
    monkeypatch.setitem(prompts.DEFAULTS, "newly_added", "Hello.")
    monkeypatch.setitem(prompts.DEFAULTS, "fix", "Edited.")
    assert within(tmp_path, run_one, inputs)
    monkeypatch.setitem(prompts.DEFAULTS, "reflector", "Edited.")
    with pytest.raises(ValueError, match="a change to the built-in prompts"):
        within(tmp_path, run_one, inputs)
