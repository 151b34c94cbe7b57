import csv
import json
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware, PIIMiddleware
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, RetryPolicy, interrupt
from typing_extensions import TypedDict

import reflexion_graph as rg
from reflexion_graph.testing import ScriptedModel, tool_call

THREAD = {"configurable": {"thread_id": "7"}}
SHAPES = ("loop", "search", "wired", "wrapped", "middleware")


class Question(TypedDict):
    question: str
    reply: str


class Roles:
    """The first answer fails and the second passes. The role that is `broken` raises."""

    def __init__(self, broken=None):
        self.broken, self.has_failed = broken, False

    def work(self, role):
        if role == self.broken:
            raise ConnectionError(f"The {role} is down.")

    def actor(self, _):
        self.work("actor")
        return "42" if self.has_failed else "41"

    def evaluator(self, submission):
        self.work("evaluator")
        if self.broken == "pause":
            interrupt("Is it right?")
        self.has_failed = True
        return submission.answer == "42"

    def reflector(self, _):
        self.work("reflector")
        return "Count once more."


def build(shape, roles, log, checkpointer=None, **node_options):
    """An agent, and its input."""
    shared = {"evaluator": roles.evaluator, "reflector": roles.reflector, "log": log}
    if shape == "middleware":
        model, middleware = ScriptedModel(roles.actor), rg.ReflexionMiddleware(**shared)
        return create_agent(model, middleware=[middleware], checkpointer=checkpointer), {"messages": "6*7?"}
    if shape == "wrapped":
        inner = StateGraph(Question).add_node("reply", lambda state: {"reply": roles.actor(state)})
        shared |= {"actor": inner.add_edge(START, "reply").compile(), "checkpointer": checkpointer}
        return rg.create_reflexion_agent(**shared, task_key="question", answer_key="reply"), {
            "question": "6*7?"
        }
    shared["actor"] = roles.actor
    if shape == "wired":
        loop = rg.Reflexion(**shared)
        builder = StateGraph(loop.State, loop.Context, input_schema=loop.Input, output_schema=loop.Output)
        for name in ("start", "actor", "evaluator", "reflector", "finish"):
            builder.add_node(name, getattr(loop, name), **node_options)
        for edge in ((START, "start"), ("start", "actor"), ("actor", "evaluator"), ("reflector", "actor")):
            builder.add_edge(*edge)
        return builder.add_conditional_edges("evaluator", loop.route).compile(checkpointer), {"task": "6*7?"}
    factory = rg.create_search_agent if shape == "search" else rg.create_reflexion_agent
    return factory(**shared, checkpointer=checkpointer), {"task": "6*7?"}


@pytest.fixture
def log(tmp_path):
    return tmp_path / "runs.jsonl"


def statuses(log):
    return rg.report_runs(log)["statuses"]


@pytest.mark.parametrize("role", ["actor", "evaluator", "reflector"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_run_that_raises_is_counted_and_counts_once_when_it_is_resumed(invoke, log, shape, role):
    agent, given = build(shape, roles := Roles(role), log, InMemorySaver())
    for start in (given, None):
        with pytest.raises(ConnectionError):
            invoke(agent, start, THREAD)
        assert statuses(log) == {"error": 1}
    record = json.loads(log.read_text().splitlines()[0])
    assert (record["task"]["prompt"], record["answer"]) == ("6*7?", None)
    assert record["reason"] == f"The run raised ConnectionError: The {role} is down."

    roles.broken = None
    invoke(agent, None, THREAD)
    assert statuses(log) == {"passed": 1}


@pytest.mark.parametrize("threaded", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_later_run_does_not_hide_an_earlier_error(log, shape, threaded):
    agent, given = build(shape, roles := Roles("evaluator"), log, InMemorySaver() if threaded else None)
    for _ in range(2):
        with pytest.raises(ConnectionError):
            agent.invoke(given, THREAD if threaded else None)
    roles.broken = None
    agent.invoke(given, THREAD if threaded else None)
    assert statuses(log) == {"error": 2, "passed": 1}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_pause_is_no_error(log, shape):
    agent, given = build(shape, roles := Roles("pause"), log, InMemorySaver())
    assert agent.invoke(given, THREAD)["__interrupt__"] and not log.exists()
    roles.broken = None
    agent.invoke(Command(resume="yes"), THREAD)
    assert statuses(log) == {"passed": 1}


def test_a_node_that_is_retried_counts_once(log):
    def repair(error):
        roles.broken = None
        return True

    roles, policy = Roles("evaluator"), RetryPolicy(initial_interval=0, jitter=False, retry_on=repair)
    agent, given = build("wired", roles, log, retry_policy=policy)
    agent.invoke(given)
    assert statuses(log) == {"passed": 1}


def test_an_error_that_other_middleware_answers_counts_once(log):
    retry = ModelRetryMiddleware(max_retries=1, initial_delay=0, jitter=False)
    ours = rg.ReflexionMiddleware(lambda _: True, log=log)
    create_agent(ScriptedModel(Roles("actor").actor), middleware=[retry, ours]).invoke({"messages": "6*7?"})
    assert statuses(log) == {"unverified": 1}


def test_a_tools_error_is_logged_with_the_redacted_conversation(invoke, log):
    def look_up() -> str:
        """Look the order up."""
        raise ConnectionError("The shop is down.")

    middleware = [PIIMiddleware("email"), rg.ReflexionMiddleware(lambda _: True, log=log)]
    agent = create_agent(ScriptedModel([tool_call("look_up")]), [look_up], middleware=middleware)
    with pytest.raises(ConnectionError):
        invoke(agent, {"messages": [HumanMessage("Hello."), HumanMessage("I am ada@example.com")]})
    record = json.loads(log.read_text())
    assert record["status"] == "error" and "ada@" not in log.read_text()
    assert record["task"]["prompt"].startswith("I am") and len(record["task"]["history"]) == 1


def test_a_bad_task_is_not_logged_as_the_threads_previous_run(log):
    agent, given = build("loop", Roles(), log, InMemorySaver())
    agent.invoke(given, THREAD)
    with pytest.raises(ValueError):
        agent.invoke({"task": ""}, THREAD)
    record = json.loads(log.read_text().splitlines()[-1])
    assert (record["task"]["prompt"], record["trials"]) == ("", [])
    assert statuses(log) == {"passed": 1, "error": 1}


def test_the_report_counts_errors_and_a_sheet_has_no_answer_of_theirs(cli, log):
    agent, _ = build("loop", roles := Roles("reflector"), log, InMemorySaver())
    with pytest.raises(ConnectionError):
        agent.invoke({"task": "First?"}, THREAD)
    roles.broken = None
    agent.invoke({"task": "Second?"}, THREAD)

    printed = cli("runs", "report", log, "-o", "runs.html").out
    assert "1 of 2 runs" in printed and "1 raised an error" in printed
    assert "The reflector is down." in Path("runs.html").read_text()

    def exported(kind):
        assert cli("export", log, "--format", kind, "-o", f"{kind}.csv").status == 0
        rows = csv.DictReader(Path(f"{kind}.csv").read_text("utf-8-sig").splitlines())
        return {(row["prompt"], row["answer"], row["group"]) for row in rows}

    assert exported("labels") == {("Second?", "42", "7")}
    assert exported("tasks") == {("First?", "", "7"), ("Second?", "", "7")}
    assert cli("audit", log, "--out", "audit").status == 2
