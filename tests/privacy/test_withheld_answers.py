from typing import TypedDict

import pytest
from langchain.agents import create_agent
from langgraph.graph import StateGraph

from reflexion_graph import ReflexionMiddleware, create_reflexion_agent, run_benchmark
from reflexion_graph.experiments.datasets.tasks import read_tasks
from reflexion_graph.testing import ScriptedModel

DEPOTS = ["eastgate", "westgate"]


def rows(column):
    return [
        {"prompt": f"Which depot serves town {n}?", column: each, "town": n} for n, each in enumerate(DEPOTS)
    ]


@pytest.mark.parametrize(
    "column",
    ["expectedOutput", "gold_label", "ground_truths", "correctAnswer", "Expected SQL", "sql", "intent"],
)
def test_a_column_that_likely_holds_the_answer_is_not_in_the_input(column):
    assert [task.input["data"] for task in read_tasks(rows(column), custom=True)] == [
        {"town": 0},
        {"town": 1},
    ]


@pytest.mark.parametrize("column", ["target_language", "order_reference", "zip_code", "sql"])
def test_an_ordinary_column_stays_in_the_input(column):
    (task,) = read_tasks([{"prompt": "Fix it.", "answer": "Fixed.", column: "x"}], custom=True)
    assert task.input["data"] == {column: "x"}


@pytest.mark.parametrize("shape", ["loop", "middleware"])
def test_the_evaluator_and_the_scorer_read_a_withheld_column_of_their_own_row(shape, tmp_path):
    read = {"actor": [], "evaluator": [], "scorer": []}

    def actor(brief):
        read["actor"].append(brief.task["data"])
        return "eastgate"

    def check(role):
        return lambda submission: read[role].append(submission.task["data"]["sql"]) or True

    if shape == "loop":
        agent = create_reflexion_agent(actor=actor, evaluator=check("evaluator"))
    else:
        middleware = ReflexionMiddleware(evaluator=check("evaluator"))
        agent = create_agent(ScriptedModel(lambda _: "eastgate"), middleware=[middleware])
    run_benchmark(rows("sql"), out=tmp_path, agent=agent, scorer=check("scorer"), strategies="single")
    assert sorted(read["evaluator"]) == sorted(read["scorer"]) == DEPOTS
    assert "gate" not in repr(read["actor"])


def test_a_withheld_column_does_not_fill_a_graphs_key_of_that_name(tmp_path):
    class State(TypedDict):
        question: str
        sql: str
        reply: str

    graph = StateGraph(State).add_node("write", lambda state: {"reply": state.get("sql", "nothing")})
    answers = []
    run_benchmark(
        rows("sql"),
        out=tmp_path,
        agent=graph.set_entry_point("write").compile(),
        task_key="question",
        answer_key="reply",
        scorer=lambda submission: answers.append(submission.answer) or True,
        strategies="single",
    )
    assert answers == ["nothing"] * 2


def test_the_command_lists_what_the_actor_can_read_and_what_it_cannot(cli, tmp_path):
    (tmp_path / "tasks.csv").write_text("prompt,sql,town\nWhich depot?,SELECT 1,Leeds\n")
    (tmp_path / "depots.py").write_text(
        "from reflexion_graph import create_reflexion_agent\n"
        "graph = create_reflexion_agent(actor=lambda brief: 'a', evaluator=lambda submission: True)"
    )
    done = cli("bench", "tasks.csv", "--agent", "depots.py:graph", "--strategies", "single", "--dry-run")
    said = " ".join(done.err.split())
    assert 'can read these columns in task["data"]: town.' in said
    assert "the actor does not get them: sql." in said


def test_an_export_keeps_a_withheld_column_for_the_evaluator_alone(cli, tmp_path):
    agent = create_reflexion_agent(actor=lambda _: "eastgate", evaluator=lambda _: True)
    run_benchmark(rows("sql"), out="results", agent=agent, strategies="single")
    for form in ("tasks", "labels"):
        assert cli("export", "results", "--format", form, "-o", f"{form}.csv").status == 0
    tasks = read_tasks("tasks.csv", custom=True)
    assert sorted(task.withheld["sql"] for task in tasks) == DEPOTS
    assert "gate" not in repr([task.input for task in tasks])
    assert "westgate" in (tmp_path / "labels.csv").read_text()
