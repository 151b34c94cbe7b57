"""The support agent's guide runs from top to bottom, with a scripted model."""

import json
import os
import re
import shlex
import shutil
import sys

import pytest
from conftest import ROOT
from support_model import HELP, SupportProvider
from test_docs import agrees, shown_output

from reflexion_graph import report_runs

GUIDE = (ROOT / "docs/guides/support-agent.md").read_text()
TO_SAVE_TIME = {"bench": ["--limit", 5], "compare": ["--limit", 6]}


@pytest.fixture
def shop(cli, tmp_path, monkeypatch):
    """The folder and the model that the guide's first commands set up."""
    shutil.copytree(ROOT / "examples/support_agent", tmp_path, dirs_exist_ok=True)
    monkeypatch.syspath_prepend(tmp_path)
    with SupportProvider() as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
        monkeypatch.setenv("REFLEXION_MODEL", "openai:stand-in")
        yield tmp_path
    sys.modules.pop("agent", None)


def test_the_guide_goes_round_twice_with_a_policy_that_changes_in_between(shop, cli, capfd):
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", GUIDE, re.DOTALL):
        if language == "python":
            capfd.readouterr()
            exec(code, {})
            printed = capfd.readouterr().out
            assert agrees(shown_output(code), printed), printed
        for command in re.findall(r"(?m)^reflexion (.+)$", code):
            name, *arguments = shlex.split(os.path.expandvars(command))
            done = cli(name, *arguments, *TO_SAVE_TIME.get(name, []))
            assert done.status == ("relearnt" in command), f"{command}\n{done.err}"

    def summary(folder):
        return json.loads((shop / folder / "summary.json").read_text())

    measured = summary("measured")["strategies"]
    assert (measured["single"]["solved"], measured["feedback"]["solved"]) == (0, 5)
    assert "Quote the receipt" in (shop / "production.html").read_text()

    passes, failures = summary("audited")["false_passes"], summary("audited")["false_failures"]
    assert (
        f"The check passes {passes['count']} of the {passes['of']} wrong replies, "
        f"and fails {failures['count']} of the {failures['of']} right ones."
    ) in " ".join(GUIDE.split())

    old, new = summary("compared")["agents"].values()
    assert (old["solved"], new["solved"]) == (6, 6)
    assert new["tokens"] < old["tokens"]

    first, second = ((shop / name).read_text() for name in ("learnt/playbook.md", "relearnt/candidate.md"))
    assert all(each in first for each in ("Quote the receipt.", HELP, "five days"))
    assert second == first.replace("five days", "two days")
    assert summary("learnt")["training"]["recorded"] and summary("relearnt")["unproven"]
    runs = [run for run in map(json.loads, (shop / "runs.jsonl").read_text().splitlines()) if "split" in run]
    assert {len(run["trials"]) for run in runs} == {1} and len(runs) == 20
    told = {
        (run["playbook_name"], days) for run in runs for days in re.findall(r"Allow (\w+)", run["answer"])
    }
    assert told <= {("playbook.md", "five"), ("candidate.md", "two")} and told
    assert report_runs("runs.jsonl")["comparisons"][0]["playbook"] == "candidate.md"
