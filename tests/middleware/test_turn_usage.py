"""Every call of a turn is counted once and kept within the budget, however the turn goes."""

import asyncio
import copy
import json
import sqlite3
from contextlib import closing

import pytest
from agents import ASK, REFLECTION, THREAD, Model, is_42, reflecting, said
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelFallbackMiddleware,
    ToolRetryMiddleware,
    after_agent,
    wrap_tool_call,
)
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command, interrupt

from reflexion_graph import ReflexionMiddleware, all_of, human, judge
from reflexion_graph.testing import tool_call

PRICES = {"small": {"input": 10_000, "output": 0}}  # A cent a token.


def costing(cents, text="", *called, **metadata):
    usage = {"input_tokens": cents, "output_tokens": 0, "total_tokens": cents}
    calls = [tool_call(name).tool_calls[0] for name in called]
    return AIMessage(text, tool_calls=calls, usage_metadata=usage, response_metadata=metadata)


def researcher(model):
    def research() -> str:
        """Ask a subagent."""
        return model.invoke("Find out.").text

    return research


def cost(result):
    return round(result["reflexion"]["usage"]["cost"], 2)


def test_many_turns_at_once_are_each_counted_exactly():
    turns, arrived = 30, asyncio.Event()
    waiting = []

    async def research() -> str:
        """Ask a subagent, once all the turns have come this far."""
        waiting.append(1)
        if len(waiting) == turns:
            arrived.set()
        await arrived.wait()
        return (await Model([costing(50, "Found.")]).ainvoke("Find out.")).text

    def reply(request):
        if "Found." not in request:
            return costing(1, "", "research")
        return costing(1, "42" if "previous attempt" in request else "41")

    async def run_all():
        agent = reflecting(Model(reply), [research], schedule=["revise"], prices=PRICES)
        return await asyncio.gather(*(agent.ainvoke(ASK) for _ in range(turns)))

    assert {(each["reflexion"]["status"], cost(each)) for each in asyncio.run(run_all())} == {
        ("passed", 0.53)
    }


def test_what_a_subagent_spent_outlasts_an_outage_and_a_new_process(invoke):
    saver = {"checkpointer": InMemorySaver()}
    tools = [researcher(Model([costing(50, "Found.")]))]
    before = Model([costing(1, "", "research"), ConnectionError()])
    with pytest.raises(ConnectionError):
        invoke(reflecting(before, tools, agent=saver, prices=PRICES), ASK, THREAD)
    assert (
        cost(invoke(reflecting(Model([costing(1, "42")]), tools, agent=saver, prices=PRICES), None, THREAD))
        == 0.52
    )


@pytest.mark.parametrize("stop", ["outage", "pause"])
def test_so_does_what_it_spent_before_it_failed_or_paused_itself(invoke, stop):
    def look_up() -> str:
        """Look it up."""
        return interrupt("May I?") if stop == "pause" else "Here."

    outage = [ConnectionError()] if stop == "outage" else []
    subagent = create_agent(Model([costing(30, "", "look_up"), *outage, costing(20, "Found.")]), [look_up])

    def research() -> str:
        """Ask a subagent."""
        return subagent.invoke({"messages": "Find out."})["messages"][-1].text

    model, saver = Model([costing(1, "", "research"), costing(1, "42")]), {"checkpointer": InMemorySaver()}
    try:
        assert "__interrupt__" in invoke(
            reflecting(model, [research], agent=saver, prices=PRICES), ASK, THREAD
        )
    except ConnectionError:
        assert stop == "outage"
    resume = Command(resume="Yes.") if stop == "pause" else None
    assert cost(invoke(reflecting(model, [research], agent=saver, prices=PRICES), resume, THREAD)) == 0.52


@pytest.mark.parametrize("approved", [False, True])
def test_the_tool_calls_of_one_reply_share_the_budget(approved):
    inner = Model(lambda _: costing(10, "Found."))
    middleware = [ReflexionMiddleware(is_42, cost_budget=0.10, prices=PRICES)]
    if approved:
        middleware.append(HumanInTheLoopMiddleware({"research": True}))
    model = Model([costing(1, "", *["research"] * 20)])
    agent = create_agent(model, [researcher(inner)], middleware=middleware, checkpointer=InMemorySaver())
    two_at_a_time = {**THREAD, "max_concurrency": 2}
    result = agent.invoke(ASK, two_at_a_time)
    if approved:
        result = agent.invoke(Command(resume={"decisions": [{"type": "approve"}] * 20}), two_at_a_time)
    assert len(inner.sent) in (1, 2)
    assert (result["reflexion"]["status"], cost(result)) == (
        "out_of_budget",
        round(0.01 + 0.1 * len(inner.sent), 2),
    )


@pytest.mark.parametrize(("budget", "spent"), [(0.10, 0.13), (None, 0.50)])
def test_the_tries_of_a_tool_that_is_retried_around_us_are_counted_and_stopped(invoke, budget, spent):
    def research() -> str:
        """Ask a subagent, and fail."""
        Model([costing(4, "Found.")]).invoke("Find out.")
        raise ConnectionError

    retry = ToolRetryMiddleware(max_retries=11, initial_delay=0, jitter=False)
    ours = ReflexionMiddleware(is_42, cost_budget=budget, prices=PRICES)
    model = Model([costing(1, "", "research"), costing(1, "42")])
    assert cost(invoke(create_agent(model, [research], middleware=[retry, ours]), ASK)) == spent


def test_middleware_around_ours_still_gets_a_tools_message_and_may_replace_it():
    @wrap_tool_call
    def shout(request, handler):
        return ToolMessage(handler(request).content.upper(), tool_call_id=request.tool_call["id"])

    model, tools = (
        Model([costing(1, "", "research"), costing(1, "42")]),
        [researcher(Model([costing(50, "a")]))],
    )
    result = create_agent(model, tools, middleware=[shout, ReflexionMiddleware(is_42, prices=PRICES)]).invoke(
        ASK
    )
    assert (result["messages"][2].text, cost(result)) == ("A", 0.52)


def test_a_refusal_that_was_paid_for_counts_beside_the_fallback_that_answered():
    model, spare = Model([costing(5, finish_reason="content_filter")]), Model([costing(1, "42")])
    middleware = [ModelFallbackMiddleware(spare), ReflexionMiddleware(is_42, prices=PRICES)]
    assert cost(create_agent(model, middleware=middleware).invoke(ASK)) == 0.06


@after_agent(can_jump_to=["model"])
def wants_politeness(state, runtime):
    if not any(message.text == "Be polite." for message in state["messages"]):
        return {"messages": [HumanMessage("Be polite.")], "jump_to": "model"}


@pytest.mark.parametrize("outage", [[], [ConnectionError()]], ids=["at once", "after a resume"])
def test_usage_covers_the_turn_when_another_hook_sends_the_agent_back(invoke, outage):
    model, records = Model([costing(5, "42"), *outage, costing(3, "Kindly, 42"), costing(1, "42")]), []
    ours = ReflexionMiddleware(is_42, prices=PRICES, log=records.append)
    agent = create_agent(model, middleware=[wants_politeness, ours], checkpointer=InMemorySaver())
    try:
        result = invoke(agent, ASK, THREAD)
    except ConnectionError:
        result = invoke(agent, None, THREAD)
    assert (result["messages"][-1].text, cost(result)) == ("Kindly, 42", 0.08)
    assert [(each["task"]["prompt"], round(each["usage"]["cost"], 2)) for each in records] == [
        (ASK["messages"], 0.05),
        *[(ASK["messages"], 0) for _ in outage],  # The record of the error.
        (ASK["messages"], 0.03),
    ]
    assert cost(invoke(agent, {"messages": "Sure?"}, THREAD)) == 0.01


def test_so_does_the_budget():
    ours = ReflexionMiddleware(is_42, prices=PRICES, cost_budget=0.05)
    result = create_agent(Model([costing(5, "42")]), middleware=[wants_politeness, ours]).invoke(ASK)
    assert (result["reflexion"]["status"], result["messages"][-1].text) == ("out_of_budget", "42")


def test_a_judge_after_a_person_gets_the_agents_model_in_a_new_process(invoke):
    model, saver = Model(["42", "1. PASS: It is."]), {"checkpointer": InMemorySaver()}
    invoke(reflecting(model, evaluator=all_of(human(), judge()), agent=saver), ASK, THREAD)
    again = reflecting(model, evaluator=all_of(human(), judge()), agent=saver)
    report = invoke(again, Command(resume="yes"), THREAD)["reflexion"]
    assert (report["status"], report["usage"]["calls"]) == ("passed", 2)


def test_a_turn_that_pauses_after_every_step_makes_the_calls_of_one_that_does_not():
    replies = [tool_call("research"), "41", "1. FAIL: No.", REFLECTION, "42", "1. PASS: Yes."]
    model, tools, saver = Model(replies), [researcher(Model(["Found."]))], {"checkpointer": InMemorySaver()}
    given = ASK
    for _ in range(8):
        agent = reflecting(model, tools, judge(), saver)
        result, given = agent.invoke(given, THREAD, interrupt_after="*"), None
    assert (result["reflexion"]["status"], result["reflexion"]["usage"]["calls"]) == ("passed", 7)
    assert said(result["messages"])[2:] == [("tool", "Found."), ("ai", "42")]


def test_the_state_holds_nothing_live_for_a_tool_that_hands_it_on_or_for_a_stream():
    subagent = reflecting(Model(["42"]))

    def delegate(runtime: ToolRuntime) -> str:
        """Hand the whole state to a subagent."""
        copy.deepcopy(runtime.state)
        return subagent.invoke({**runtime.state, **ASK})["messages"][-1].text

    agent = reflecting(
        Model([tool_call("delegate"), "42"]), [delegate], agent={"checkpointer": InMemorySaver()}
    )
    *_, last = agent.stream(ASK, THREAD, stream_mode="values")
    assert (last["reflexion"]["status"], last["reflexion"]["usage"]["calls"]) == ("passed", 3)
    json.dumps({**last, "messages": []})


def test_checkpoints_grow_in_proportion_to_the_trials():
    def stored_bytes(trials):
        with closing(sqlite3.connect(":memory:", check_same_thread=False)) as connection:
            model = Model(lambda request: f"{len(model.sent) + 100} " + "wrong " * 100)
            options = {"checkpointer": SqliteSaver(connection)}
            agent = reflecting(model, [], lambda _: False, options, schedule=["revise"], max_trials=trials)
            agent.invoke(ASK, THREAD)
            assert len(agent.get_state(THREAD).values["reflexion"]["trials"]) == trials
            sizes = "SELECT (SELECT sum(length(checkpoint)) FROM checkpoints), sum(length(value)) FROM writes"
            return sum(connection.execute(sizes).fetchone())

    assert stored_bytes(100) < 12 * stored_bytes(10)


def test_a_finished_turn_needs_no_earlier_checkpoint():
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as connection:
        agent = reflecting(Model(["41", REFLECTION, "42"]), agent={"checkpointer": SqliteSaver(connection)})
        report = agent.invoke(ASK, THREAD)["reflexion"]
        connection.execute("DELETE FROM writes")
        connection.execute(
            "DELETE FROM checkpoints WHERE checkpoint_id < (SELECT max(checkpoint_id) FROM checkpoints)"
        )
        assert agent.get_state(THREAD).values["reflexion"] == report
