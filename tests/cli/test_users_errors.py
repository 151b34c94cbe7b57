"""An error in the user's own code is reported as theirs, with its file and line."""

from pathlib import Path

import pytest

AGENT = """\
import contextlib, json, sys
def fail(*_):
    return {failure}

from langchain.agents import create_agent
from langchain_core.tools import StructuredTool
from reflexion_graph import ReflexionMiddleware, create_reflexion_agent
from reflexion_graph.testing import ScriptedModel, tool_call

model = ScriptedModel(lambda request: "north")
good = create_agent(model)
def evaluator(): return create_reflexion_agent(model, evaluator=lambda submission: fail())
def actor(): return create_reflexion_agent(model, actor=lambda brief: fail(), evaluator=lambda submission: True)
def middleware(): return create_agent(model, middleware=[ReflexionMiddleware(evaluator=check)])
def tool():
    look = StructuredTool.from_function(lambda: fail(), name="look", description="Looks.")
    return create_agent(ScriptedModel(lambda request: tool_call("look")), [look])
def factory(): return fail()
def misconfigured(): return create_reflexion_agent(model, evaluator=check, max_trials=0)
def check(submission): return fail()
@contextlib.contextmanager
def setup(task): yield fail()
"""


def write(failure="json.loads('no JSON')"):
    Path("agent.py").write_text(AGENT.format(failure=failure))
    Path("tasks.csv").write_text(
        "prompt,answer\n" + "".join(f"Who has {'x' * n}?,north\n" for n in range(14))
    )
    Path("labels.csv").write_text("prompt,answer,label\nWhere?,north,yes\nWhere?,south,no\n")


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("bench tasks.csv --limit 1 --agent agent.py:factory", 2),
        ("bench tasks.csv --limit 1 --agent agent.py:middleware", 3),
        ("bench tasks.csv --limit 1 --agent agent.py:tool --live-tools", 3),
        ("bench tasks.csv --limit 1 --agent agent.py:good --setup agent.py:setup", 3),
        ("bench tasks.csv --limit 1 --agent agent.py:good --scorer agent.py:check", 3),
        ("compare tasks.csv --limit 1 --agent agent.py:good --agent agent.py:evaluator", 3),
        ("learn tasks.csv --agent agent.py:actor", 3),
        ("audit labels.csv --evaluator agent.py:check", 3),
    ],
)
def test_the_users_own_json_error_is_not_blamed_on_a_server(cli, command, status):
    write()
    result = cli(*command.split(), "--out", "out")
    assert "Your code raised JSONDecodeError in agent.py, line 3: Expecting" in " ".join(result.err.split())
    assert (result.status, "server" in result.err) == (status, False)
    assert status == 2 or "--reuse" in result.err


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import json\njson.loads('')", "JSONDecodeError in agent.py, line 2"),
        ("import helper", "KeyError in helper.py, line 2"),
        ("graph = 1\ndef (", "SyntaxError in agent.py, line 2"),
        ("raise SystemExit(0)", "SystemExit in agent.py, line 1"),
    ],
)
def test_a_file_that_cannot_be_imported_is_named_with_its_line(cli, code, message):
    write()
    Path("agent.py").write_text(code)
    Path("helper.py").write_text("import os\nos.environ['NO_SUCH_VARIABLE']")
    result = cli("bench", "tasks.csv", "--agent", "agent.py:graph", "--dry-run")
    assert (result.status, message in result.err) == (2, True)


@pytest.mark.parametrize("agent", ["factory", "evaluator"])
def test_code_that_exits_never_passes_a_gate(cli, agent):
    write("sys.exit(0)")
    result = cli("bench", "tasks.csv", "--out", "out", "--agent", f"agent.py:{agent}", "--min-solved", 1)
    assert (result.status, "SystemExit in agent.py, line 3" in result.err) == (3, True)


def test_a_wrong_argument_is_explained_with_the_line_that_gave_it(cli):
    write()
    result = cli("bench", "tasks.csv", "--agent", "agent.py:misconfigured", "--dry-run")
    assert result.status == 2
    assert "max_trials" in result.err
    assert "(called from agent.py, line 19)" in result.err
