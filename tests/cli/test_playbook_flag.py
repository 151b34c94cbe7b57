"""`--playbook` reaches every request of each command's actor, also after a resume."""

import pytest
from formats.paused_runs import Door

from reflexion_graph import adaplanner, create_reflexion_agent, episode_heuristic, play
from reflexion_graph.testing import ScriptedModel

ADVICE = "Answer {briefly}."
EDIT = "a.txt\n<<<<<<< SEARCH\nold\n=======\nnew\n>>>>>>> REPLACE"


@pytest.fixture
def playbook(tmp_path):
    (tmp_path / "advice.md").write_text(ADVICE)
    return tmp_path / "advice.md"


def has_advice(provider):
    return [ADVICE in body["messages"][0]["content"] for body in provider.bodies]


@pytest.mark.parametrize(
    ("command", "replies"),
    [
        (["code", "Write one().", "--tests", "tests.py"], ["def one(): return 2", "def one(): return 1"]),
        (["fix", "a.txt", "--check", "grep -q new a.txt"], ["READ a.txt", "No idea.", "READ a.txt", EDIT]),
        (["ask", "Six sevens?", "--expect", "42"], ["41", "42"]),
        (["write", "A slogan.", "--rubric", "At most 2 words."], ["Very good bread.", "Good bread."]),
    ],
)
def test_a_run_keeps_its_playbook_when_the_file_is_gone(cli, provider, tmp_path, playbook, command, replies):
    (tmp_path / "tests.py").write_text("assert one() == 1")
    (tmp_path / "a.txt").write_text("old\n")
    provider.replies = list(replies)
    assert (
        cli(*command, "--playbook", playbook, "--schedule", "retry", "--pause", *provider.flags).status == 4
    )
    playbook.unlink()
    assert cli("runs", "resume", "last").status == 0
    assert has_advice(provider) == [True] * len(replies)


def test_a_resume_can_bring_a_playbook(cli, provider, playbook):
    provider.replies = ["41", "42"]
    cli("ask", "Six sevens?", "--expect", "42", "--schedule", "retry", "--pause", *provider.flags)
    assert cli("runs", "resume", "last", "--playbook", playbook).status == 0
    assert has_advice(provider) == [False, True]


def test_a_missing_playbook_is_bad_input(cli, provider):
    done = cli("ask", "Six sevens?", "--playbook", "none.md", *provider.flags)
    assert (done.status, provider.requests) == (2, [])
    assert "none.md: No such file" in done.err


@pytest.mark.parametrize(
    ("actor", "replies"), [(play, ["knock", "open"]), (adaplanner, ["1. knock => an echo", "1. open"])]
)
def test_every_request_of_a_player_has_the_playbook(playbook, actor, replies):
    model = ScriptedModel(replies)
    agent = create_reflexion_agent(model, actor=actor(Door), evaluator=episode_heuristic(), playbook=playbook)
    assert agent.invoke({"task": "Open it."})["status"] == "passed"
    assert [ADVICE in request for request in model.requests] == [True, True]
