"""When the results in a folder are used again, and when the folder is refused."""

import json
import subprocess
import sys
from dataclasses import dataclass
from functools import partial

import pytest
from langchain.agents import create_agent
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from servers import failure

from reflexion_graph import all_of, audit_evaluator, chain_of_thought, judge, run_benchmark
from reflexion_graph.experiments.bench import report
from reflexion_graph.testing import ScriptedModel

AGENT = """
from pathlib import Path

from reflexion_graph import create_reflexion_agent

CHECKED = []


def actor(brief):
    return Path("prompt.txt").read_text()


def evaluator(submission):
    from limits import WANTED

    CHECKED.append(submission)
    if len(CHECKED) > 2 and Path("outage").exists():
        raise RuntimeError("The server is gone.")
    return WANTED in submission.answer + Path("prompt.txt").read_text()


graph = create_reflexion_agent(actor=actor, evaluator=evaluator, max_trials=1)
other = create_reflexion_agent(actor=actor, evaluator=evaluator, max_trials=2)
"""
GRAPHS = """
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from wording import PROMPT


def graph():
    return create_agent(ChatOpenAI(model="fake", base_url="{url}", api_key="none"), system_prompt=PROMPT)


other = graph()
"""
SIDES = ["train"] * 4 + ["validation"] * 2 + ["test"] * 6
ROWS = [{"prompt": f"Task {n} {'i' * n}", "answer": "yes", "split": side} for n, side in enumerate(SIDES)]
LABELS = [{"prompt": f"Task {n}", "answer": "yes", "label": n < 2} for n in range(4)]
COMMANDS = {
    "bench": ["bench", "tasks.jsonl", "--agent", "mine.py:graph", "--strategies", "single"],
    "compare": ["compare", "tasks.jsonl", "--agent", "mine.py:graph", "--agent", "mine.py:other"],
    "learn": ["learn", "tasks.jsonl", "--agent", "mine.py:graph", "--methods", "examples"],
    "audit": ["audit", "labels.jsonl", "--evaluator", "mine.py:evaluator"],
}


@pytest.fixture(autouse=True)
def no_charts(monkeypatch):
    for chart in ("by_cost", "by_trials"):
        monkeypatch.setattr(report, chart, lambda summary: None)


@pytest.fixture(params=COMMANDS)
def command(request, cli, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mine.py").write_text(AGENT)
    (tmp_path / "limits.py").write_text("WANTED = 'yes'\n")
    (tmp_path / "prompt.txt").write_text("yes")
    (tmp_path / "tasks.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    (tmp_path / "labels.jsonl").write_text("\n".join(map(json.dumps, LABELS)))
    yield partial(cli, *COMMANDS[request.param], "--out", "out", "--json", "--concurrency", 1)
    sys.modules.pop("limits", None)


def test_finished_results_of_the_users_code_are_reused_only_on_request(command, tmp_path):
    assert command().json()["reused"] == 0
    (tmp_path / "prompt.txt").write_text("no")
    refused = command()
    assert (refused.status, refused.out) == (2, "")
    assert "finished results" in refused.err and "--reuse" in refused.err
    assert command("--reuse").json()["reused"] > 0
    assert command().status == 2


def test_an_unfinished_folder_resumes_unless_a_source_file_has_changed(command, tmp_path):
    (tmp_path / "outage").touch()
    assert command().status == 3
    (tmp_path / "outage").unlink()
    (tmp_path / "limits.py").write_text("WANTED = 'no'\n")
    assert "a change to limits.py" in command().err
    (tmp_path / "limits.py").write_text("WANTED = 'yes'\n")
    (tmp_path / "unrelated.py").write_text("x = 1\n")
    assert command().json()["reused"] > 0


@pytest.mark.parametrize("name", ["bench", "compare", "learn"])
def test_an_unfinished_folder_is_refused_after_an_edit_to_a_graphs_prompt(name, cli, provider, tmp_path):
    (tmp_path / "mine.py").write_text(GRAPHS.format(url=provider.url))
    (tmp_path / "wording.py").write_text("PROMPT = 'Say yes.'\n")
    (tmp_path / "tasks.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    provider.replies = lambda request: "yes" if len(provider.requests) < 3 else failure(401, "expired")
    run = partial(cli, *COMMANDS[name], "--out", "out", "--concurrency", 1)
    assert [run().status for _ in range(2)] == [3, 3]
    (tmp_path / "wording.py").write_text("PROMPT = 'Say nothing.'\n")
    assert "a change to wording.py" in run().err


def bench(out, tasks=ROWS[:3], **given):
    return run_benchmark(tasks, out=out, strategies="single", concurrency=1, **given)


class Paid(ScriptedModel):
    model_name: str = "paid"


def asks_the_model(brief):
    return brief.model.invoke("word")


def test_a_folder_that_the_budget_stopped_is_unfinished(tmp_path):
    model = Paid(lambda request: "yes")
    given = {"model": model, "actor": asks_the_model, "prices": {"paid": {"input": 1e6, "output": 0}}}
    assert bench(tmp_path, cost_budget=1, **given)["out_of_budget"]
    assert (bench(tmp_path, cost_budget=9, **given)["reused"], len(model.requests)) == (1, 3)
    with pytest.raises(ValueError, match="finished results"):
        bench(tmp_path, cost_budget=99, **given)


def test_finished_results_of_built_in_roles_are_reused_until_an_argument_or_a_playbook_changes(tmp_path):
    (playbook := tmp_path / "judge.md").write_text("Be strict.")
    model = ScriptedModel(lambda request: "1. PASS: It is.")

    def audit(rubric):
        evaluator = all_of(judge(rubric, playbook=playbook))
        return audit_evaluator(LABELS, evaluator=evaluator, model=model, out=tmp_path / "out")

    assert [audit("It is right.")["reused"] for _ in range(2)] == [0, 4]
    with pytest.raises(ValueError, match="a change to the evaluator"):
        audit("It is short.")
    playbook.write_text("Be kind.")
    with pytest.raises(ValueError, match="a change to the evaluator"):
        audit("It is right.")


def test_finished_results_of_a_built_in_role_that_reads_files_are_not_reused(tmp_path):
    (notes := tmp_path / "notes.txt").write_text("The task is easy.")
    given = {"model": ScriptedModel(lambda request: "Answer: yes"), "actor": chain_of_thought(str(notes))}
    bench(tmp_path / "out", **given)
    with pytest.raises(ValueError, match="the actor may read files"):
        bench(tmp_path / "out", **given)


def until_the_outage(answer, task):
    if "2" in task:
        raise RuntimeError("The server is gone.")
    return answer


def closure(answer):
    return lambda brief: until_the_outage(answer, brief.task["prompt"])


def says(answer, brief):
    return until_the_outage(answer, brief.task["prompt"])


@dataclass
class Says:
    answer: str

    def __call__(self, brief):
        return says(self.answer, brief)


class Holds:
    def __init__(self, answer):
        self.answer = answer

    def act(self, brief):
        return says(self.answer, brief)


def fails_on_the_third_task(prompt):
    return until_the_outage("yes", prompt.to_messages()[-1].text)


def chain(answer):
    prompt = ChatPromptTemplate([("system", answer), ("placeholder", "{messages}")])
    return RunnableLambda(as_variables) | prompt | fails_on_the_third_task


def as_variables(messages):
    return {"messages": messages}


LAMBDAS = {"yes": lambda brief: says("yes", brief), "no": lambda brief: says("no", brief)}
ACTORS = {
    "closure": closure,
    "lambda": LAMBDAS.get,
    "default": lambda answer: lambda brief, answer=answer: says(answer, brief),
    "partial": lambda answer: partial(says, answer),
    "dataclass": Says,
    "method": lambda answer: Holds(answer).act,
    "chain": chain,
}


@pytest.mark.parametrize("make", ACTORS.values(), ids=ACTORS)
def test_an_unfinished_folder_resumes_with_its_own_actor_and_with_no_other_of_that_name(make, tmp_path):
    actor = make("yes")
    for _ in range(2):
        with pytest.raises(RuntimeError, match="The server is gone"):
            bench(tmp_path, actor=actor)
    with pytest.raises(ValueError, match="--reuse"):
        bench(tmp_path, actor=make("no"))


def test_code_that_is_in_no_file_resumes_only_on_request(tmp_path):
    actor = eval("lambda brief: says('yes', brief)")
    for reuse in (False, True):
        with pytest.raises(RuntimeError, match="The server is gone"):
            bench(tmp_path, actor=actor, reuse=reuse)
    with pytest.raises(ValueError, match="the actor is in no file"):
        bench(tmp_path, actor=actor)


def test_finished_results_of_a_graph_are_not_those_of_another(tmp_path):
    model = ScriptedModel(lambda request: "yes")
    bench(tmp_path, agent=create_agent(model, system_prompt="Say yes."))
    with pytest.raises(ValueError, match="--reuse"):
        bench(tmp_path, agent=create_agent(model, system_prompt="Say no."))


def test_another_process_resumes_a_script_and_says_what_it_cannot_know(tmp_path):
    (tmp_path / "script.py").write_text(
        "import os\n"
        "from reflexion_graph import audit_evaluator\n"
        "def within(words):\n"
        "    def check(submission):\n"
        "        if submission.answer == 'b' and os.path.exists('outage'):\n"
        "            os._exit(9)\n"
        "        return submission.answer in words\n"
        "    return check\n"
        "rows = [{'prompt': 'Task', 'answer': answer, 'label': answer == 'a'} for answer in 'ab']\n"
        "print(audit_evaluator(rows, evaluator=within({'a', 'b'}), out='out', concurrency=1)['reused'])\n"
    )
    (tmp_path / "outage").touch()
    run = partial(subprocess.run, [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert run().returncode == 9
    (tmp_path / "outage").unlink()
    resumed = run()
    assert resumed.stdout == "1\n"
    assert "anything else that the evaluator reads or was built with" in resumed.stderr


def test_an_unfinished_folder_is_refused_after_other_arguments_or_variables(tmp_path, monkeypatch):
    (tmp_path / "script.py").write_text("import os, sys\nWORD = os.environ['WORD'] + os.environ['MY_KEY']\n")
    monkeypatch.setattr(sys.modules["__main__"], "__file__", str(tmp_path / "script.py"), raising=False)
    actor = closure("yes")

    def start(word="yes", argument="yes", key="first key"):
        monkeypatch.setenv("WORD", word)
        monkeypatch.setenv("MY_KEY", key)
        monkeypatch.setattr(sys, "argv", ["script.py", argument])
        with pytest.raises((RuntimeError, ValueError)) as raised:
            bench(tmp_path / "out", actor=actor)
        return str(raised.value)

    assert "The server is gone" in start()
    assert "a change to the environment variable WORD" in start(word="no")
    assert "a change to the script's arguments" in start(argument="no")
    assert "The server is gone" in start(key="second key")
