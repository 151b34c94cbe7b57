"""The support agent's guide runs from top to bottom, with a scripted model and the example's first tasks."""

import json
import re
import shlex
import shutil
import sys

import pytest
from conftest import ROOT
from support_model import RULES, SupportProvider
from test_docs import agrees, shown_output

GUIDE = (ROOT / "docs/guides/support-agent.md").read_text()
TASKS = 32  # A rule may give the help address only once three training tasks have taught it.
TO_SAVE_TIME = {"bench": ["--limit", 5], "learn": ["--methods", "rules"], "compare": ["--limit", 8]}


@pytest.fixture
def shop(cli, tmp_path, monkeypatch):
    """The folder and the model that the guide's first commands set up."""
    shutil.copytree(ROOT / "examples/support_agent", tmp_path, dirs_exist_ok=True)
    rows = (tmp_path / "tasks.csv").read_text().splitlines(keepends=True)
    (tmp_path / "tasks.csv").write_text("".join(rows[: 1 + TASKS]))
    monkeypatch.syspath_prepend(tmp_path)
    with SupportProvider() as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
        monkeypatch.setenv("REFLEXION_MODEL", "openai:stand-in")
        yield tmp_path
    sys.modules.pop("agent", None)


def test_the_guide_leads_from_a_first_check_to_a_cheaper_agent(shop, cli, capfd):
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", GUIDE, re.DOTALL):
        if language == "python":
            capfd.readouterr()
            exec(code, {})
            printed = capfd.readouterr().out
            assert agrees(shown_output(code), printed), printed
        for command in re.findall(r"(?m)^reflexion (.+)$", code):
            name, *arguments = shlex.split(command)
            done = cli(name, *arguments, *TO_SAVE_TIME.get(name, []))
            assert done.status == 0, f"{command}\n{done.err}"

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

    assert RULES in (shop / "learnt/playbook.md").read_text()
    old, new = summary("compared")["agents"].values()
    assert (old["solved"], new["solved"]) == (8, 8)
    assert new["tokens"] < old["tokens"]
