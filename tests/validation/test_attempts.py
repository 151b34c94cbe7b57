from datetime import date

from langgraph.checkpoint.memory import InMemorySaver

from reflexion_graph import Attempt, create_reflexion_agent


def test_a_step_keeps_its_tool_and_whatever_arguments_it_had():
    arguments = {"order": ["A1"], "cents": 10**30, "on": date(2026, 5, 3), "note": "\ud800"}
    attempt = Attempt(
        "Done.", [{"action": "refund", "tool": "refund", "args": arguments}, {"thought": "So."}]
    )
    agent = create_reflexion_agent(actor=lambda brief: attempt, evaluator=bool, checkpointer=InMemorySaver())
    call, thought = agent.invoke({"task": "x"}, {"configurable": {"thread_id": "1"}})["trials"][0]["steps"]
    assert call["tool"] == "refund"
    assert call["args"] == {"order": ["A1"], "cents": str(10**30), "on": "2026-05-03", "note": "\ufffd"}
    assert thought == {"thought": "So.", "action": "", "observation": ""}
