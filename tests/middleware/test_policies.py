"""`run_once`, `share_instructions`, and what an evaluator is shown of the tool calls."""

import pytest
from agents import ASK, REFLECTION, THREAD, Model, is_42, reflecting
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, PIIMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from reflexion_graph import ReflexionMiddleware, all_of, judge
from reflexion_graph.testing import tool_call

ONCE = {"run_once": ["refund"], "schedule": ["revise"]}


def refunds():
    paid = []

    def refund(order: str, amount: float = 20) -> str:
        """Pay a refund."""
        paid.append(order)
        return f"R-{len(paid)} for ada@example.com"

    return refund, paid


def results(result):
    return [
        message.text.splitlines()[-1].split()[0] for message in result["messages"] if message.type == "tool"
    ]


def test_a_later_trial_gets_the_earlier_result_of_the_same_call(invoke):
    refund, paid = refunds()
    same, other = tool_call("refund", amount="20.0", order="A"), tool_call("refund", order="B")
    model = Model([tool_call("refund", order="A"), "40", same, other, "41", same, other, "42", same, "42"])
    agent = reflecting(model, [refund], agent={"checkpointer": InMemorySaver()}, **ONCE)
    assert results(invoke(agent, ASK, THREAD)) == ["R-1", "R-1", "R-2", "R-1", "R-2"]
    assert paid == ["A", "B"]
    invoke(agent, {"messages": "Once more, please."}, THREAD)
    assert paid == ["A", "B", "A"]


def test_that_holds_in_a_new_process_and_the_result_stays_redacted():
    (refund, paid), saver, call = refunds(), InMemorySaver(), tool_call("refund", order="A")
    model, given = Model([call, "41", call, "42"]), ASK
    for _ in range(3):
        middleware = [PIIMiddleware("email", apply_to_tool_results=True), ReflexionMiddleware(is_42, **ONCE)]
        agent = create_agent(model, [refund], middleware=middleware, checkpointer=saver)
        result, given = agent.invoke(given, THREAD, interrupt_after=["tools"]), None
    assert (paid, results(result)) == (["A"], ["R-1", "R-1"])
    assert "@example" not in str(agent.get_state(THREAD).values)


def test_a_call_that_a_person_rejected_has_not_run_yet():
    (refund, paid), call = refunds(), tool_call("refund", order="A")
    middleware = [HumanInTheLoopMiddleware({"refund": True}), ReflexionMiddleware(is_42, **ONCE)]
    agent = create_agent(
        Model([call, "41", call, "42"]), [refund], middleware=middleware, checkpointer=InMemorySaver()
    )
    agent.invoke(ASK, THREAD)
    for decision in ("reject", "approve"):
        agent.invoke(Command(resume={"decisions": [{"type": decision}]}), THREAD)
    assert paid == ["A"]


def test_a_name_that_is_no_tool_is_refused_before_any_call():
    with pytest.raises(
        ValueError, match=r"'refunds', and the agent has no such tool\. Its tools are: refund"
    ):
        reflecting(Model([]), [refunds()[0]], run_once="refunds").invoke(ASK)


def test_a_step_has_the_tool_and_its_arguments():
    seen = []
    model = Model([tool_call("refund", order="A", amount=5), "42"])
    reflecting(model, [refunds()[0]], lambda s: not seen.extend(s.steps)).invoke(ASK)
    assert [(step["tool"], step["args"]) for step in seen] == [("refund", {"order": "A", "amount": 5})]


@pytest.mark.parametrize("shared", [False, True])
def test_the_evaluator_has_the_system_prompt_and_the_reviewers_only_if_it_is_shared(shared):
    model, seen = Model(["41", "1. FAIL: No.", REFLECTION, "42", "1. PASS: Yes."]), []
    evaluator = all_of(lambda s: not seen.append(s.instructions), judge())
    options = {"system_prompt": "Use {digits}.", "checkpointer": InMemorySaver()}
    agent = reflecting(model, [], evaluator, options, share_instructions=shared)
    agent.invoke(ASK, THREAD, interrupt_after=["model"])
    agent.invoke(None, THREAD)
    assert seen == ["Use {digits}."] * 2
    assert ["Use {digits}." in each for each in model.requests] == [True, shared, shared, True, shared]
    assert "Use {digits}." not in model.sent[1][0].text
