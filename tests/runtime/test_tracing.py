import os
import subprocess
import sys

import pytest
from servers import LangSmith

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
    ]
    assert {each["session_id"] for each in langsmith.feedback} == {langsmith.project["id"]}


def test_a_tracing_outage_never_fails_a_run():
    with LangSmith() as langsmith:
        langsmith.down = True
        done = traced(langsmith, "sync")
    assert (done.returncode, done.stdout) == (0, "passed\n")
