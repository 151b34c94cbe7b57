"""A side effect happens once, unless its owner says otherwise."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated
from uuid import uuid4

import pytest
from deepagents import create_deep_agent
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolRetryMiddleware
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command

from reflexion_graph import (
    Reflexion,
    ReflexionMiddleware,
    agent_actor,
    create_reflexion_agent,
    create_search_agent,
    react,
    run_benchmark,
)
from reflexion_graph.testing import ScriptedModel, tool_call

THREAD = {"configurable": {"thread_id": "1"}}
TOLD = "was not run again"
SETTINGS = {"schedule": ["revise"], "patience": None}


def refunds(name="refund", **metadata):
    paid = []

    @tool(name)
    def refund(amount: int) -> str:
        """Pay a refund."""
        paid.append(amount)
        time.sleep(0.01)  # So that the branches of a search overlap.
        return f"Receipt {len(paid)}"

    refund.metadata = metadata
    return refund, paid


def never(submission):
    return False


def paying(trials=3, name="refund", amount=500):
    """A model that calls the tool again in each trial."""
    return ScriptedModel([each for _ in range(trials) for each in (tool_call(name, amount=amount), "Done.")])


def with_middleware(model, tools, middleware=(), checkpointer=None, evaluator=never, **arguments):
    ours = ReflexionMiddleware(evaluator, **SETTINGS, **arguments)
    agent = create_agent(model, tools, middleware=[*middleware, ours], checkpointer=checkpointer)
    return agent, {"messages": "Refund me."}


def with_middleware_first(model, tools, middleware=(), checkpointer=None, evaluator=never, **arguments):
    ours = ReflexionMiddleware(evaluator, **SETTINGS, **arguments)
    agent = create_agent(model, tools, middleware=[ours, *middleware], checkpointer=checkpointer)
    return agent, {"messages": "Refund me."}


def as_the_actor(model, tools, middleware=(), evaluator=never, **arguments):
    actor = create_agent(model, tools, middleware=middleware)
    return create_reflexion_agent(actor=actor, evaluator=evaluator, **SETTINGS, **arguments), {
        "task": "Refund me."
    }


def in_a_function(model, tools, middleware=(), evaluator=never, **arguments):
    actor = agent_actor(create_agent(model, tools, middleware=middleware))
    loop = create_reflexion_agent(
        actor=lambda brief: actor(brief), evaluator=evaluator, **SETTINGS, **arguments
    )
    return loop, {"task": "Refund me."}


def with_task_key(model, tools, evaluator=never, **arguments):
    keys = {"task_key": "messages", "answer_key": "messages"}
    loop, _ = as_the_actor(model, tools, evaluator=evaluator, **keys, **arguments)
    return loop, {"messages": [("user", "Refund me.")]}


def wired(model, tools, evaluator=never, checkpointer=None, **arguments):
    loop = Reflexion(actor=create_agent(model, tools), evaluator=evaluator, **SETTINGS, **arguments)
    builder = StateGraph(loop.State, loop.Context)
    builder.add_sequence([("start", loop.start), ("actor", loop.actor), ("evaluator", loop.evaluator)])
    builder.add_node("finish", loop.finish).add_edge(START, "start").add_edge("finish", END)
    builder.add_conditional_edges("evaluator", loop.route, ["actor", "finish"])
    return builder.compile(checkpointer=checkpointer), {"task": "Refund me."}


SHAPES = [with_middleware, as_the_actor, in_a_function, with_task_key, wired]


def trials_of(result):
    return result.get("reflexion", result)["trials"]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_refund_is_paid_once_in_each_run_and_the_model_is_told(shape, invoke):
    (refund, paid), model = refunds(), paying(6)
    agent, given = shape(model, [refund], checkpointer=InMemorySaver())
    assert len(trials_of(invoke(agent, given, THREAD))) == 3
    assert paid == [500]
    assert TOLD not in model.requests[1]
    assert TOLD in model.requests[3]
    assert "Receipt 1" in model.requests[3].partition(TOLD)[2]
    invoke(agent, given, THREAD)
    assert paid == [500, 500]


@pytest.mark.parametrize("shape", [with_middleware, as_the_actor])
@pytest.mark.parametrize(("run_once", "payments"), [([], 3), (["other"], 3), (["refund"], 1)])
def test_a_list_narrows_it_and_an_empty_one_turns_it_off(shape, run_once, payments):
    refund, paid = refunds()
    agent, given = shape(paying(), [refund, refunds("other")[0]], run_once=run_once)
    agent.invoke(given)
    assert len(paid) == payments


def test_a_misspelt_name_is_refused_when_the_loop_is_built():
    with pytest.raises(ValueError, match="'refunds', and the agent has no such tool"):
        as_the_actor(paying(), [refunds()[0]], run_once=["refunds"])


@pytest.mark.parametrize(
    ("metadata", "runs"),
    [
        ({"readOnlyHint": True, "idempotentHint": None}, 3),
        ({"idempotentHint": True}, 3),
        ({"mcp": {"tool": {"annotations": {"read_only_hint": True}}}}, 3),
        ({"mcp": {"tool": {"annotations": {"idempotent_hint": True}}}}, 3),
        ({"mcp": {"server": {"name": "shop"}}}, 1),
        ({"readOnlyHint": False, "destructiveHint": False}, 1),
        ({"readOnlyHint": "false"}, 1),
    ],
)
def test_only_a_tool_that_declares_it_is_repeated_whatever_its_name(metadata, runs):
    execute, ran = refunds("execute", **metadata)
    agent, given = with_middleware(paying(name="execute"), [execute])
    agent.invoke(given)
    assert len(ran) == runs


def test_a_deep_agent_reads_a_file_again_after_editing_it():
    read = {"file_path": "/a.txt"}
    first = [tool_call("write_file", content="old", **read), tool_call("read_file", **read), "Done."]
    edit = tool_call("edit_file", old_string="old", new_string="new", **read)
    model = ScriptedModel([*first, edit, tool_call("read_file", **read), "Done."])
    agent = create_deep_agent(model, middleware=[ReflexionMiddleware(never, max_trials=2, **SETTINGS)])
    assert "new" in trials_of(agent.invoke({"messages": "Edit it."}))[-1]["steps"][-1]["observation"]


@pytest.mark.parametrize("pauses", [False, True])
def test_a_subagent_works_again_and_its_refund_is_paid_once(pauses, invoke):
    (refund, paid), (mail, sent) = refunds(), refunds("mail", readOnlyHint=True)
    replies = []
    for wording in ("Pay.", "Pay.", "Pay it."):
        task = tool_call("task", description=wording, subagent_type="general-purpose")
        replies += [task, tool_call("refund", amount=5), tool_call("mail", amount=1), "Paid.", "Done."]
    model = ScriptedModel(replies)
    agent = create_deep_agent(
        model,
        [refund, mail],
        middleware=[ReflexionMiddleware(never, **SETTINGS)],
        interrupt_on={"mail": pauses},
        checkpointer=InMemorySaver(),
    )
    result = invoke(agent, {"messages": "Refund me."}, THREAD)
    while "__interrupt__" in result:
        result = invoke(agent, Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert (paid, sent) == ([5], [1, 1, 1])
    assert "Receipt 1" in model.requests[-3].partition(TOLD)[2]
    assert "Receipt" not in str(result["messages"])


@pytest.mark.parametrize("shape", [with_middleware, as_the_actor])
def test_parallel_calls_all_run_in_the_first_trial_and_none_in_the_next(shape, invoke):
    def at_once(*amounts):
        calls = [{"name": "refund", "args": {"amount": each}, "id": uuid4().hex} for each in amounts]
        return AIMessage("", tool_calls=calls)

    refund, paid = refunds()
    model = ScriptedModel([at_once(1, 2, 2), "Done.", at_once(2, "1", 3), "Done."])
    invoke(*shape(model, [refund], max_trials=2))
    assert sorted(paid) == [1, 2, 2, 3]


@pytest.mark.parametrize("shape", [with_middleware, with_middleware_first, as_the_actor])
def test_a_call_that_raised_may_have_paid_so_only_its_own_trial_retries_it(shape):
    tries = []

    def refund(amount: int) -> str:
        """Pay a refund."""
        tries.append(amount)
        raise TimeoutError("The bank did not answer.")

    model = paying()
    agent, given = shape(model, [refund], [ToolRetryMiddleware(max_retries=1, initial_delay=0)])
    agent.invoke(given)
    assert len(tries) == 2
    assert "The bank did not answer" in model.requests[-1].partition(TOLD)[2]


@pytest.mark.parametrize("shape", [with_middleware, as_the_actor, in_a_function])
def test_a_crash_after_the_payment_and_a_resume_do_not_pay_again(shape, invoke):
    (refund, paid), saver = refunds(), InMemorySaver()

    def crash(_):
        raise RuntimeError("The server is down.")

    replies = iter([tool_call("refund", amount=500)])
    model = ScriptedModel(lambda request: next(replies, None) or crash(request))
    agent, given = shape(model, [refund], checkpointer=saver)
    with pytest.raises(RuntimeError, match="down"):
        invoke(agent, given, THREAD)
    model = ScriptedModel(["Done.", tool_call("refund", amount=500), "Done."])
    agent, _ = shape(model, [refund], checkpointer=saver, max_trials=2, evaluator=lambda s: bool(s.trials))
    assert len(trials_of(invoke(agent, None, THREAD))) == 2
    assert paid == [500]


def test_a_turn_that_an_earlier_version_paused_does_not_pay_again():
    refund, paid = refunds()
    agent, given = with_middleware(paying(), [refund], checkpointer=InMemorySaver(), run_once=[])
    agent.invoke(given, THREAD, interrupt_after=["ReflexionMiddleware.after_agent"])
    turn = agent.get_state(THREAD).values["_reflexion_turn"]
    as_it_was_stored = {key: value for key, value in turn.items() if key != "once_results"}
    agent, _ = with_middleware(paying(2), [refund], checkpointer=agent.checkpointer)
    result = agent.invoke(Command(update={"_reflexion_turn": as_it_was_stored}), THREAD)
    assert (len(trials_of(result)), paid) == (3, [500])


@pytest.mark.parametrize("concurrency", [1, 3])
def test_the_branches_of_a_search_pay_once_between_them(concurrency, invoke):
    refund, paid = refunds()
    model = ScriptedModel(
        lambda request: uuid4().hex if "Receipt" in request else tool_call("refund", amount=5)
    )
    search = create_search_agent(
        actor=create_agent(model, [refund]), evaluator=never, max_trials=6, reflector=lambda review: "Hm."
    )
    assert len(invoke(search, {"task": "Refund me."}, {"max_concurrency": concurrency})["trials"]) == 6
    assert paid == [5]


def test_react_pays_once_and_its_model_is_told(invoke):
    refund, paid = refunds()
    model = ScriptedModel(["Action: refund[5]", "Action: Finish[Done]"] * 3)
    agent = create_reflexion_agent(model, actor=react([refund]), evaluator=never, **SETTINGS)
    seen = [trial["steps"][0]["observation"] for trial in invoke(agent, {"task": "Refund me."})["trials"]]
    assert paid == [5]
    assert seen == ["Receipt 1"] * 3
    assert "Receipt 1" in model.requests[-1].partition(TOLD)[2]


@pytest.mark.parametrize("shape", [with_middleware, as_the_actor])
def test_an_evaluator_sees_a_repeated_result_as_the_tool_gave_it(shape):
    agent, given = shape(paying(), [refunds()[0]])
    trials = trials_of(agent.invoke(given))
    assert [trial["steps"][-1]["observation"] for trial in trials] == ["Receipt 1"] * 3


def test_code_that_calls_a_tool_in_a_thread_pool_gets_the_earlier_value_as_it_was():
    filed, got = [], []

    @tool
    def file_claim(order: str) -> list:
        """File a claim."""
        filed.append(order)
        return [Document(order)]

    def actor(brief):
        with ThreadPoolExecutor() as pool:
            got.append(pool.submit(file_claim.invoke, "A").result())
        return "Done."

    create_reflexion_agent(actor=actor, evaluator=never, **SETTINGS).invoke({"task": "File it."})
    assert (filed, got) == (["A"], [[Document("A")]] * 3)
    file_claim.invoke("A")
    assert filed == ["A", "A"]


def test_a_command_updates_the_state_of_each_trial_although_its_tool_runs_once():
    class State(AgentState):
        receipt: str

    paid = []

    def refund(amount: int, call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """Pay a refund."""
        paid.append(amount)
        return Command(update={"receipt": "R-1", "messages": [ToolMessage("Paid.", tool_call_id=call_id)]})

    actor = create_agent(paying(), [refund], state_schema=State)
    result = create_reflexion_agent(actor=actor, evaluator=never, **SETTINGS).invoke({"task": "Refund me."})
    assert (paid, [trial["state"]["receipt"] for trial in result["trials"]]) == ([500], ["R-1"] * 3)


@pytest.mark.parametrize("mode", [{}, {"interrupt_mode": "per_call"}])
@pytest.mark.parametrize("shape", [with_middleware, with_middleware_first, as_the_actor])
def test_an_edited_call_counts_as_what_really_ran(shape, mode):
    (refund, paid), log = refunds(), []
    calls = [tool_call("refund", amount=each) for each in (500, 50, 700, 500)]
    model = ScriptedModel([each for call in calls for each in (call, "Done.")])
    reviewer = HumanInTheLoopMiddleware({"refund": True}, **mode)
    agent, given = shape(
        model, [refund], [reviewer], checkpointer=InMemorySaver(), log=log.append, max_trials=4
    )
    agent.invoke(given, THREAD)
    edit = {"type": "edit", "edited_action": {"name": "refund", "args": {"amount": 50}}}
    for decision in (edit, {"type": "approve"}, edit, {"type": "approve"}):
        result = agent.invoke(Command(resume=decision if mode else {"decisions": [decision]}), THREAD)
    assert paid == [50, 500]
    for trials in (trials_of(result), log[0]["trials"]):
        assert [trial["steps"][-1]["args"]["amount"] for trial in trials] == [50, 50, 50, 500]
        assert trials[0]["steps"][0]["action"] == 'refund({"amount": 50})'


@pytest.mark.parametrize("shape", [with_middleware, as_the_actor, with_task_key])
def test_the_error_of_a_tool_with_return_direct_is_no_answer(shape):
    refund, _ = refunds()
    refund.return_direct = True
    model = ScriptedModel([tool_call("refund", amount=each) for each in ("a lot", 5, 5)])
    agent, given = shape(model, [refund], evaluator=lambda submission: len(submission.trials) != 1)
    first, *later = trials_of(agent.invoke(given))
    assert (first["passed"], first["answer"]) == (False, "")
    assert "valid integer" in first["feedback"]
    assert [trial["answer"] for trial in later] == ["Receipt 1", "Receipt 1"]


AGENT = '''
from pathlib import Path
from langchain.agents import create_agent
from reflexion_graph.testing import ScriptedModel, tool_call

def refund(amount: int) -> str:
    """Pay a refund."""
    Path("paid").touch()
    return "Receipt"

def reply(request):
    Path("called").touch()
    return "Done" if "Receipt" in request else tool_call("refund", amount=5)

graph = create_agent(ScriptedModel(reply), [refund])
'''


@pytest.mark.parametrize("command", [["bench"], ["learn"], ["compare", "--playbook", "rules.md"]])
def test_an_experiment_refuses_tools_with_side_effects_before_the_first_call(cli, tmp_path, command):
    (tmp_path / "shop.py").write_text(AGENT)
    (tmp_path / "rules.md").write_text("- Be brief.")
    rows = "".join(f"Refund {uuid4().hex} {uuid4().hex},Receipt {number}\n" for number in range(100))
    (tmp_path / "tasks.csv").write_text(f"question,answer\n{rows}")
    arguments = [command[0], "tasks.csv", *command[1:], "--agent", "shop.py:graph", "--out", "out"]
    refused = cli(*arguments)
    assert refused.status == 2
    assert all(each in refused.err for each in ("(refund)", "--setup", "--live-tools"))
    assert not (tmp_path / "called").exists()
    assert cli(*arguments, "--live-tools", "--dry-run").status == 0


@pytest.mark.parametrize("is_async", [False, True])
def test_an_experiment_stops_before_a_tool_inside_a_function_runs(tmp_path, is_async):
    (refund, paid), (look_up, looked_up) = refunds(), refunds("look_up", readOnlyHint=True)

    def actor(brief):
        look_up.invoke({"amount": 1})
        try:
            return refund.invoke({"amount": 5})
        except Exception:
            return "Sorry."

    async def async_actor(brief):
        return await asyncio.create_task(refund.ainvoke({"amount": 5}))

    def check(submission):
        return bool(refunds()[0].invoke({"amount": 0}))

    arguments = {"actor": async_actor if is_async else actor, "evaluator": check, "strategies": "single"}
    with pytest.raises(ValueError, match=r"side effects \(refund\).*live_tools=True"):
        run_benchmark(["Refund me."], out=tmp_path / "refused", **arguments)
    assert (paid, looked_up) == ([], [] if is_async else [1])
    run_benchmark(["Refund me."], out=tmp_path / "live", live_tools=True, **arguments)
    assert paid == [5]


def test_an_experiment_runs_safe_tools_and_those_of_its_evaluator(tmp_path):
    (look_up, looked_up), (verify, verified) = refunds(readOnlyHint=True), refunds()
    run_benchmark(
        ["Look it up."],
        out=tmp_path,
        agent=create_agent(paying(), [look_up]),
        evaluator=lambda submission: bool(verify.invoke({"amount": 1})),
        strategies="single",
    )
    assert (looked_up, set(verified)) == ([500], {1})
