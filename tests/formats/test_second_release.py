"""The results, paused runs and playbook that release 0.2.0 left behind open, and go on where they stopped."""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from formats import second_release as release
from formats import unfinished_work as work

from reflexion_graph import create_reflexion_agent
from reflexion_graph.testing import ScriptedModel

FIGURES = {
    "bench": lambda summary: {name: each["solved"] for name, each in summary["strategies"].items()},
    "compare": lambda summary: [each["solved"] for each in summary["comparisons"]],
    "learn": lambda summary: (summary["adopted"], summary["difference"]),
    "audit": lambda summary: [
        # Its rows differ only in numbers, so the intervals are wider than they were.
        summary[rate][figure]
        for rate in ("false_passes", "false_failures")
        for figure in ("count", "of", "share")
    ],
}


@pytest.fixture(autouse=True)
def stored(tmp_path):
    with tarfile.open(Path(__file__).with_name("0.2.0.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    for name, text in release.FILES.items():
        (tmp_path / name).write_text(text)


@pytest.mark.parametrize("state", ["finished", "unfinished"])
@pytest.mark.parametrize("command", release.COMMANDS)
def test_a_folder_gives_the_same_figures_and_repeats_no_request(
    cli, provider, tmp_path, monkeypatch, command, state
):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    provider.replies = release.desk
    released = json.loads((tmp_path / f"{command}-finished/summary.json").read_text())
    left = json.loads((tmp_path / "requests.json").read_text())[command] - 2 if state == "unfinished" else 0
    arguments = release.arguments(command, f"{command}-{state}")

    assert "an earlier release" in cli(*arguments).err
    done = cli(*arguments, "--reuse")
    assert done.status == 0, done.err
    assert (FIGURES[command](done.json()), len(provider.requests)) == (FIGURES[command](released), left)


@pytest.mark.parametrize(("command", "examples"), [("compare", 3), ("learn", 12)])
def test_a_folder_exports(cli, command, examples):
    done = cli(
        "export", f"{command}-finished", "--format", "sft", "--holdout", 0, "-o", "sft.jsonl", "--json"
    )
    assert done.json()["train"] == examples


def test_a_learnt_playbook_reaches_the_actor(tmp_path):
    playbook = tmp_path / "learn-finished/playbook.md"
    agent = create_reflexion_agent(ScriptedModel(release.desk), evaluator=bool, playbook=playbook)
    assert agent.invoke({"task": "Route ticket 99."})["answer"] == "PAID-UP"


def test_a_paused_run_resumes_with_its_reflection(tmp_path):
    model = ScriptedModel(["42"])
    with closing(sqlite3.connect(tmp_path / "loop.sqlite", check_same_thread=False)) as connection:
        result = release.loop(model, connection).invoke(None, work.THREAD)
    assert ([trial["answer"] for trial in result["trials"]], result["usage"]["calls"]) == (["41", "42"], 3)
    assert "I counted one too few." in model.requests[0]


def test_a_paused_turn_of_the_middleware_resumes_and_repeats_no_tool_call(tmp_path):
    model, ledger = ScriptedModel([work.ANSWER, work.VERDICT]), []
    with closing(sqlite3.connect(tmp_path / "turn.sqlite", check_same_thread=False)) as connection:
        turn = work.refunding_agent(model, connection, ledger).invoke(None, work.THREAD)["reflexion"]
    assert [trial["answer"] for trial in turn["trials"]] == ["It is paid.", work.ANSWER]
    assert (turn["status"], turn["usage"]["calls"], ledger) == ("passed", 5, [])
    assert "I left the receipt out." in model.requests[0]
