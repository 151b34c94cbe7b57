import pytest
from ticket_desk import RULE, desk, router, sides

from reflexion_graph import learn_playbook

ROWS = sides(4, 2, 6)


def with_gepa(request):
    return f"```\n{RULE}\n```" if "new instruction" in request else desk(request)


class Outage:
    """Fails from one request on, until it is told not to."""

    def __init__(self, at):
        self.left = at

    def __call__(self, request):
        self.left -= 1
        return RuntimeError("The server is gone.") if self.left < 0 else with_gepa(request)


@pytest.mark.parametrize("at", [2, 4, 9, 10, 20])
def test_a_resume_repeats_no_call_and_finds_the_same(at, tmp_path):
    arguments = {"methods": "rules,gepa", "concurrency": 1, "rounds": 3}
    agent, undisturbed = router(with_gepa)
    expected = learn_playbook(ROWS, agent=agent, out=tmp_path / "whole", **arguments)

    agent, model = router(outage := Outage(at))
    with pytest.raises(RuntimeError, match="The server is gone"):
        learn_playbook(ROWS, agent=agent, out=tmp_path / "out", **arguments)
    outage.left = 1000
    summary = learn_playbook(ROWS, agent=agent, out=tmp_path / "out", **arguments)
    assert model.requests[:at] + model.requests[at + 1 :] == undisturbed.requests
    assert [summary[key] for key in ("candidates", "difference")] == [expected["candidates"], 1]


def test_gepa_can_win_within_the_runs_that_rules_may_make(tmp_path):
    summary = learn_playbook(ROWS, agent=router(with_gepa)[0], out=tmp_path, methods="gepa", rounds=3)
    assert (summary["adopted"], summary["method"]) == (True, "gepa")
    assert 0 < summary["candidates"][1]["runs"] <= 3 * 4 and summary["may_quote_tasks"]
    assert (tmp_path / "playbook.md").read_text() == f"{RULE}\n"


def test_the_limit_holds_for_gepa(tmp_path):
    agent, model = router(lambda request: f"{RULE} " * 10 if "new instruction" in request else desk(request))
    summary = learn_playbook(ROWS, agent=agent, out=tmp_path, methods="gepa", playbook_limit=100)
    assert summary["method"] is None and not [each for each in model.requests if RULE in each]


def test_the_test_tasks_cannot_be_used_for_a_second_playbook(tmp_path):
    learn_playbook(ROWS, agent=router()[0], out=tmp_path)
    for change in ({"methods": "examples"}, {"playbook": tmp_path / "playbook.md"}, {"seed": 1}):
        with pytest.raises(ValueError, match="--out"):
            learn_playbook(ROWS, agent=router()[0], out=tmp_path, reuse=True, **change)
