"""Each version runs the code of its own checkout, or is refused."""

import importlib
import json
import os
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from reflexion_graph import compare_agents, run_benchmark

ROWS = [{"prompt": f"Name {thing}.", "answer": "right"} for thing in ("a cat", "a dog", "an owl")]
AGENT = """
import importlib, os
from reflexion_graph import create_reflexion_agent
{top}

def actor(brief):
    {body}

def evaluator(submission):
    from shop.logic import ANSWER
    return submission.answer == ANSWER

graph = create_reflexion_agent(actor=actor, evaluator=evaluator, max_trials=1)
"""
WAYS = {
    "at the top": ("import shop.logic", "return shop.logic.ANSWER"),
    "in a function": ("", "from shop import logic; return logic.ANSWER"),
    "importlib": ("", "return importlib.import_module('shop.logic').ANSWER"),
    "relative path": ("", "return open('answer.txt').read()"),
    "environment": (
        "os.environ.setdefault('SHOP_ANSWER', open('answer.txt').read())",
        "return os.environ['SHOP_ANSWER']",
    ),
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    assert not [name for name in sys.modules if name.partition(".")[0] == "shop"]
    assert "SHOP_ANSWER" not in os.environ


def checkout(folder, answer, way="importlib", agent="shop/agent.py", package="shop", init=True):
    files = {
        agent: AGENT.format(top=WAYS[way][0], body=WAYS[way][1]),
        f"{package}/logic.py": f"ANSWER = {answer!r}",
        "answer.txt": answer,
    }
    for name, text in (files | ({f"{package}/__init__.py": ""} if init else {})).items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)
    return f"{Path(folder, agent)}:graph"


def solved(old, new, rows=ROWS, **given):
    summary = compare_agents(rows, agents={"old": old, "new": new}, out="out", **given)
    return [each["solved"] for each in summary["agents"].values()]


@pytest.mark.parametrize("init", [True, False])
@pytest.mark.parametrize("new", ["new", "."])
@pytest.mark.parametrize("way", WAYS)
def test_each_version_runs_its_own_code(way, new, init, tmp_path):
    versions = checkout("old", "right", way, init=init), checkout(new, "wrong", way, init=init)
    assert solved(*versions) == [3, 0]
    assert Path.cwd() == tmp_path


@pytest.mark.parametrize("place", ["src", "libs"])
def test_an_editable_install_that_is_already_imported_serves_no_other_version(place, monkeypatch):
    layout = {"agent": "agent.py", "package": f"{place}/shop"}
    versions = checkout("old", "right", **layout), checkout("new", "wrong", **layout)
    monkeypatch.syspath_prepend(Path("new", place).absolute())
    callers = importlib.import_module("shop.logic")
    try:
        assert solved(*versions) == [3, 0]
        assert sys.modules["shop.logic"] is callers
    finally:
        del sys.modules["shop"], sys.modules["shop.logic"]


@pytest.mark.parametrize("way", ["at the top", "importlib"])
def test_a_version_that_imports_another_copy_of_its_package_is_refused(way, monkeypatch):
    layout = {"way": way, "agent": "agent.py", "package": "libs/shop"}
    old, new, _ = (checkout(folder, "right", **layout) for folder in ("old", "new", "installed"))
    monkeypatch.syspath_prepend(Path("installed/libs").absolute())
    with pytest.raises(ValueError, match=r"imported shop from .*installed.* would not run its own code"):
        solved(old, new)
    assert not Path("out/results.jsonl").exists()


def test_the_first_versions_evaluator_scores_all_with_its_own_imports():
    assert solved(checkout("old", "right"), checkout("new", "wrong"), [row["prompt"] for row in ROWS]) == [
        3,
        0,
    ]


def test_one_scorer_scores_all_and_each_version_sets_up_its_own_code():
    versions = checkout("old", "right"), checkout(".", "wrong")
    Path("scoring.py").write_text(
        "def scorer(submission):\n"
        "    from shop.logic import ANSWER\n"
        "    return submission.answer == submission.context == ANSWER == open('answer.txt').read()\n"
    )

    @contextmanager
    def setup(task):
        yield importlib.import_module("shop.logic").ANSWER

    assert solved(*versions, scorer="scoring.py:scorer", setup=setup) == [0, 3]


def test_a_benchmarks_agent_keeps_its_imports_after_the_scorer_is_loaded():
    agent, _ = checkout("old", "right"), checkout(".", "wrong")
    Path("scoring.py").write_text("def scorer(submission):\n    return submission.answer == 'right'\n")
    summary = run_benchmark(ROWS, agent=agent, scorer="scoring.py:scorer", strategies="single", out="out")
    assert summary["strategies"]["single"]["solved"] == 3


def test_checkouts_resume_unless_the_code_of_one_has_changed(cli):
    old, new = (checkout(folder, "right", "in a function", init=False) for folder in ("old", "new"))
    Path("tasks.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    Path("new/shop/logic.py").write_text("ANSWER = open('answer.txt').read()")
    Path("new/answer.txt").unlink()
    command = "compare", "tasks.jsonl", "--agent", old, "--agent", new, "--out", "out", "--json"
    assert cli(*command).status == 3
    Path("new/answer.txt").write_text("right")
    Path("old/shop/logic.py").write_text("ANSWER = 'other'")
    assert "--reuse" in cli(*command).err
    Path("old/shop/logic.py").write_text("ANSWER = 'right'")
    done = cli(*command)
    assert (done.status, done.json()["reused"] > 0) == (0, True)
