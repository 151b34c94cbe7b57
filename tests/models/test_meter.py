"""Which model calls are counted, and where a budget stops them."""

import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from reflexion_graph import create_reflexion_agent
from reflexion_graph.engine.models.meter import BudgetSpent, Meter, SharedSpending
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


def test_calls_in_a_roles_own_thread_pool_count_for_the_run_that_submitted_them(invoke):
    model, own_model = ScriptedModel(lambda _: "42"), ScriptedModel(lambda _: "Right.")

    def evaluator(submission):
        assert submission.model is model
        prompts = ["Well?"] * int(submission.task["prompt"])
        return all([*pool.map(submission.model.invoke, prompts), *pool.map(own_model.invoke, prompts)])

    agent = create_reflexion_agent(model, evaluator=evaluator)
    with ThreadPoolExecutor(2) as pool, ThreadPoolExecutor(3) as runs:
        results = list(runs.map(lambda count: invoke(agent, {"task": count}), ["1", "5", "3"]))
    assert [result["usage"]["calls"] for result in results] == [3, 11, 7]


def test_a_budget_stops_a_roles_thread_pool_and_not_the_pools_later_work():
    model = ScriptedModel(lambda _: "42")
    with ThreadPoolExecutor(1) as pool:
        agent = create_reflexion_agent(
            model,
            actor=lambda brief: max(reply.text for reply in pool.map(brief.model.invoke, ["Well?"] * 20)),
            evaluator=bool,
            token_budget=6,
        )
        result = agent.invoke({"task": "x"})
        assert pool.submit(model.invoke, "Later?").result().text == "42"
    assert (result["status"], result["usage"]["calls"], len(model.requests)) == ("out_of_budget", 3, 4)


def test_an_outer_meter_also_sees_into_the_thread_pool_of_an_inner_one():
    outer, inner = Meter("agent"), Meter("scorer")
    with outer.watching(), inner.watching(), ThreadPoolExecutor(1) as pool:
        pool.submit(ScriptedModel(["42"]).invoke, "x").result()
    assert (outer.usage["calls"], inner.usage["calls"]) == (1, 1)
