import os
import subprocess
import sys

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tracers.langchain import LangChainTracer
from langsmith import Client, tracing_context
from langsmith.utils import get_env_var
from langsmith_server import LangSmith
from servers import wait_until

from reflexion_graph import create_reflexion_agent
from reflexion_graph.testing import ScriptedModel

RUN = """
import asyncio, sys
from reflexion_graph import create_reflexion_agent
from reflexion_graph.testing import ScriptedModel

model = ScriptedModel(["41", "I miscounted by one.", "42"])
agent = create_reflexion_agent(model, evaluator=lambda s: {"score": s.answer == "42", "comment": s.answer})
task = {"task": "Six times seven?"}
print((asyncio.run(agent.ainvoke(task)) if sys.argv[1] == "async" else agent.invoke(task))["status"])
"""


def traced(langsmith, way):
    environment = os.environ | langsmith.environment | {"LANGSMITH_TRACING": "true"}
    return subprocess.run(
        [sys.executable, "-c", RUN, way], env=environment, capture_output=True, text=True, timeout=120
    )


@pytest.mark.parametrize("way", ["sync", "async"])
def test_a_run_is_one_trace_with_named_roles_trial_numbers_and_feedback(way):
    with LangSmith() as langsmith:
        assert traced(langsmith, way).stdout == "passed\n"
    runs = sorted(langsmith.runs.values(), key=lambda run: run["dotted_order"])
    assert (len({run["trace_id"] for run in runs}), runs[0]["name"]) == (1, "reflexion")
    roles = [run for run in runs if run["name"] in ("actor", "evaluator", "reflector")]
    assert [(run["name"], run["extra"]["metadata"]["trial"]) for run in roles] == [
        ("actor", 1),
        ("evaluator", 1),
        ("reflector", 1),
        ("actor", 2),
        ("evaluator", 2),
    ]
    assert [(each["run_id"], each["score"], each["comment"]) for each in langsmith.feedback] == [
        (roles[1]["id"], 0, "41"),
        (roles[4]["id"], 1, "42"),
        (runs[0]["id"], 1, "42"),
    ]
    assert {each["session_id"] for each in langsmith.feedback} == {langsmith.project["id"]}


def test_a_tracing_outage_never_fails_a_run():
    with LangSmith() as langsmith:
        langsmith.refuse = lambda request: 503
        done = traced(langsmith, "sync")
    assert (done.returncode, done.stdout) == (0, "passed\n")


def run_here(langsmith, model=None):
    """Trace a run of two trials in this process."""
    client = Client(langsmith.address, api_key="fake-key")
    agent = create_reflexion_agent(
        model or ScriptedModel(["41", "42"]), evaluator=lambda s: s.answer == "42", schedule=["revise"]
    )
    agent.invoke({"task": "Six sevens?"}, {"callbacks": [LangChainTracer(client=client)]})
    client.flush()


def feedback_in(langsmith):
    """That on the two trials, and on the turn."""
    wait_until(lambda: len(langsmith.feedback) == 3, 20)
    return langsmith.feedback


@pytest.mark.parametrize(("asked", "extended"), [("", False), ("true", True)])
def test_feedback_extends_a_traces_retention_only_when_asked(langsmith, monkeypatch, asked, extended):
    monkeypatch.setenv("REFLEXION_EXTEND_RETENTION", asked)
    run_here(langsmith)
    assert [each["extend_trace_retention"] for each in feedback_in(langsmith)] == [extended] * 3


def test_feedback_goes_to_the_agent_that_the_environment_names(langsmith, monkeypatch):
    monkeypatch.setenv("LANGSMITH_AGENT_ID", "helper")
    monkeypatch.setenv("LANGSMITH_AGENT_ENVIRONMENT", "staging")
    get_env_var.cache_clear()
    try:
        run_here(langsmith)
    finally:
        monkeypatch.undo()
        get_env_var.cache_clear()
    for each in feedback_in(langsmith):
        assert "helper" in str(each["address"])
        assert each["run_id"] in langsmith.runs
        assert "session_id" not in each


def test_no_feedback_is_sent_while_tracing_is_turned_off(langsmith):
    with tracing_context(enabled=False):
        run_here(langsmith)
    run_here(langsmith)  # Feedback is sent in order, so any for the first run would come first.
    assert all(each["run_id"] in langsmith.runs for each in feedback_in(langsmith))


def test_each_replica_gets_feedback_under_its_own_ids(langsmith):
    with LangSmith() as other:
        elsewhere = {"project_name": "copy", "api_url": other.address, "auth": {"api_key": "other-key"}}
        with tracing_context(replicas=[{"project_name": "first"}, elsewhere]):
            run_here(langsmith)
        for server in (langsmith, other):
            names = [server.runs[each["run_id"]]["name"] for each in feedback_in(server)]
            assert names == ["evaluator", "evaluator", "reflexion"]


def test_a_trials_move_and_model_are_in_its_trace(langsmith):
    replies = [AIMessage(text, response_metadata={"model_name": "small"}) for text in ("41", "42")]
    run_here(langsmith, ScriptedModel(replies))
    runs = sorted(langsmith.runs.values(), key=lambda run: run["dotted_order"])
    labels = [run["extra"]["metadata"] for run in runs if run["name"] == "actor"]
    assert [(each.get("move"), each["model"]) for each in labels] == [(None, "small"), ("revise", "small")]
    assert feedback_in(langsmith)[1]["feedback_source"]["metadata"]["move"] == "revise"
