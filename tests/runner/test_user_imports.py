"""An agent that is named as FILE:NAME imports its own helpers, and the process is left as it was."""

import builtins
import importlib
import sys
from pathlib import Path

import pytest

from reflexion_graph import compare_agents, run_benchmark

TASKS = [{"prompt": f"Task {n}", "answer": "right"} for n in range(6)]
AGENT = """
from reflexion_graph import create_reflexion_agent
{at_the_top}

def actor(brief):
    {in_the_actor}
    return words.ANSWER

graph = create_reflexion_agent(actor=actor, evaluator=bool, max_trials=1)
"""
# The agent's file, its helper's file, whether they are in a package, and the import.
LAYOUTS = {
    "neighbour": ("ours.py", "words.py", False, "import words"),
    "plain folder": ("ours.py", "parts/words.py", False, "from parts import words"),
    "absolute": ("ours/graph.py", "ours/words.py", True, "from ours import words"),
    "relative": ("ours/graph.py", "ours/words.py", True, "from . import words"),
    "neighbour in a package": ("ours/graph.py", "ours/words.py", True, "import words"),
    "named as its package": ("ours/ours.py", "ours/words.py", True, "from ours import words"),
    "named as a standard module": ("json.py", "words.py", False, "import words"),
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Works in an empty folder, and checks that the test leaves the import system as it was."""
    monkeypatch.chdir(tmp_path)
    path, modules, importer = list(sys.path), dict(sys.modules), builtins.__import__
    yield
    assert (sys.path, builtins.__import__) == (path, importer)
    assert all(sys.modules[name] is module for name, module in modules.items())
    assert [
        name for name in sys.modules if {"ours", "words", "parts", "_reflexion_json"} & {name.split(".")[0]}
    ] == []


def write_agent(folder, layout, answer="right", lazily=True):
    agent, helper, is_package, statement = LAYOUTS[layout]
    top, inside = ("", statement) if lazily else (statement, "")
    Path(folder, helper).parent.mkdir(parents=True, exist_ok=True)
    Path(folder, helper).write_text(f"ANSWER = {answer!r}")
    Path(folder, agent).write_text(AGENT.format(at_the_top=top, in_the_actor=inside))
    if is_package:
        Path(folder, "ours/__init__.py").touch()
    return f"{Path(folder, agent)}:graph"


def solved(agent, out="out", **options):
    summary = run_benchmark(TASKS, agent=agent, strategies=["single"], out=out, **options)
    return summary["strategies"]["single"]["solved"]


@pytest.mark.parametrize("lazily", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_two_versions_each_get_their_own_helpers(layout, lazily):
    agents = {
        "old": write_agent("old", layout, "wrong", lazily),
        "new": write_agent(".", layout, "right", lazily),
    }
    versions = compare_agents(TASKS, agents=agents, out="out")["agents"]
    assert {name: each["solved"] for name, each in versions.items()} == {"old": 0, "new": 6}


@pytest.mark.parametrize("name", ["ours/graph.py:graph", "ours.graph:graph"])
def test_a_package_loads_by_its_file_and_by_its_name(cli, name):
    write_agent(".", "absolute")
    Path("tasks.csv").write_text("prompt,answer\nSay it.,right\n")
    done = cli("bench", "tasks.csv", "--agent", name, "--strategies", "single", "--out", "out", "--json")
    assert done.json()["strategies"]["single"]["solved"] == 1


def test_a_later_experiment_gets_an_edited_helper():
    assert solved(write_agent(".", "neighbour", "not right")) == 0
    assert solved(write_agent(".", "neighbour"), out="again") == 6


def test_a_scorer_shares_the_module_of_the_agent_that_it_imports():
    agent = write_agent(".", "neighbour")
    with Path("ours.py").open("a") as file:
        file.write("with open('runs.txt', 'a') as file: print('ran', file=file)")
    Path("parts.py").write_text("def scorer(submission):\n    import ours\n    return bool(ours.graph)")
    assert solved(agent, scorer="parts.py:scorer") == 6
    assert Path("runs.txt").read_text() == "ran\n"


def test_the_callers_module_of_the_same_name_is_not_used_and_is_put_back(tmp_path):
    write_agent("callers", "absolute", "wrong")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(tmp_path / "callers")
        callers = importlib.import_module("ours.words")
    try:
        assert solved(write_agent("other", "absolute")) == 6
        assert sys.modules["ours.words"] is callers
    finally:
        del sys.modules["ours"], sys.modules["ours.words"]


def test_an_agent_that_cannot_be_imported_leaves_nothing_behind():
    agent = write_agent(".", "neighbour")
    Path("ours.py").write_text("import words\n1 / 0")
    with pytest.raises(ValueError, match="ZeroDivisionError"):
        solved(agent)
