import json

import pytest
from conftest import overridden
from ticket_desk import desk, sides

AGENT = """
from ticket_desk import in_capitals
"""


@pytest.fixture
def learn(cli, provider, tmp_path):
    provider.replies = desk
    (tmp_path / "desk.py").write_text(AGENT)
    (tmp_path / "tasks.jsonl").write_text("\n".join(map(json.dumps, sides(4, 2, 6))))
    flags = "--evaluator", "desk.py:in_capitals", "--max-trials", 1, "--concurrency", 1, *provider.flags
    return lambda *more: cli("learn", "tasks.jsonl", *overridden(["--out", "learnt", *flags], more))


@pytest.fixture
def price(provider):
    return "--price", f"{provider.flags[provider.flags.index('--model') + 1]}=1000,1000"


def test_it_ends_with_the_line_to_paste(learn, provider):
    result = learn()
    assert result.status == 0 and result.out.startswith("Adopted: with the playbook from rules")
    assert "Passed by your evaluator: 0% before and 100% after, on 6 unseen tasks" in result.out
    assert result.out.splitlines()[-1] == '  playbook="learnt/playbook.md"'
    assert "a gain is clear only if the playbook fixes at least 6 of those 6" in result.err
    calls = len(provider.requests)
    assert learn("--json", "--reuse").json()["adopted"] and len(provider.requests) == calls


def test_it_exits_with_1_without_a_gain(learn, provider):
    provider.replies = lambda request: "Be careful."
    result = learn()
    assert result.status == 1 and "learnt/candidate.md" in result.out


def test_a_dry_run_calls_nothing_and_bounds_the_real_run(learn, provider, price):
    found = learn("--dry-run", "--json", *price).json()
    assert provider.requests == []
    cost = learn("--json", *price).json()["usage"]["cost"]
    assert len(provider.requests) <= found["most_calls"] and found["cost"][0] <= cost <= found["cost"][1]


def test_a_spent_budget_stops_it_and_a_higher_one_goes_on(learn, provider, price, tmp_path):
    first = learn("--json", "--cost-budget", 0.001, *price)
    assert (first.status, first.json()["out_of_budget"], len(provider.requests)) == (1, True, 1)
    assert not list((tmp_path / "learnt").glob("*.md"))
    assert learn("--cost-budget", 100, *price).status == 0


def test_a_budget_that_ends_before_any_rule_is_tried_decides_nothing(learn, provider, price):
    whole = learn("--json", "--out", "whole", *price).json()["usage"]["cost"]
    provider.requests.clear()
    summary = learn("--json", "--cost-budget", whole / 3, *price).json()
    assert (summary["out_of_budget"], summary["adopted"]) == (True, False)
    assert learn("--cost-budget", 2 * whole, *price).status == 0
