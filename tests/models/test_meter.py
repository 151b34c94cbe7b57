"""Which model calls are counted, and where a budget stops them."""

import math

import pytest

from reflexion_graph import create_reflexion_agent
from reflexion_graph.models.meter import BudgetSpent, Meter, SharedSpending
from reflexion_graph.state import Budget
from reflexion_graph.testing import ScriptedModel


def test_a_meter_counts_outside_a_graph_also_a_call_with_its_own_callbacks():
    model, meter = ScriptedModel(["a", "b", "c"]), Meter("scorer")
    with meter.watching():
        model.invoke("x")
        model.invoke("x", {"callbacks": []})
    model.invoke("x")
    assert meter.usage["calls"] == 2


def test_a_meter_around_a_whole_run_agrees_with_the_runs_own_usage():
    agent = create_reflexion_agent(
        ScriptedModel(["41", "Count them again.", "42"]), evaluator=lambda s: s.answer == "42"
    )
    with Meter("agent") as meter:
        usage = agent.invoke({"task": "Six sevens?"})["usage"]
    assert usage["calls"] == 3
    assert meter.usage | {"seconds": 0} == usage | {"seconds": 0}


def test_meters_that_share_a_budget_stop_together_and_each_keeps_its_own_usage():
    model, shared = ScriptedModel(["a", "b"]), SharedSpending()
    first, second = (Meter("actor", 1, Budget(1, math.inf, math.inf), shared=shared) for _ in range(2))
    with first.watching():
        model.invoke("x")
    with pytest.raises(BudgetSpent), second.watching():
        model.invoke("x")
    assert (first.usage["calls"], second.usage["calls"]) == (1, 0)
