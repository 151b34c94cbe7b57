import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from examples import as_tool, support_chat, text_to_sql
from reflexion_graph import agent_actor, as_chat, create_reflexion_agent
from reflexion_graph.testing import ScriptedModel

THREAD = {"configurable": {"thread_id": "1"}}


def calling(name, **arguments):
    return AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": "call"}])


def test_an_agent_uses_the_loop_as_a_tool():
    request = calling("write_tested_code", specification="Write one().", tests="assert one() == 1")
    model = ScriptedModel(
        [request, "def one(): return 2", "Return one, not two.", "def one(): return 1", "Done."]
    )
    messages = as_tool.build(model).invoke({"messages": ["Get me one()."]})["messages"]
    assert messages[2].text == "Status: passed\ndef one(): return 1"


def test_a_chat_app_answers_three_turns_and_hands_the_failed_one_over(invoke):
    good, bad = "1. PASS\n2. PASS", "1. PASS\n2. FAIL: a refund"
    model = ScriptedModel(
        ["At nine.", good, "A refund!", bad, "Promise no refund.", "Money back!", bad, "Bye.", good]
    )
    app = support_chat.build(model)
    invoke(app, {"messages": ["When do you open?"]}, THREAD)
    paused = invoke(app, {"messages": ["It broke."]}, THREAD)
    assert paused["__interrupt__"][0].value == {"question": "It broke.", "draft": "Money back!"}
    invoke(app, Command(resume="We will repair it."), THREAD)
    messages = invoke(app, {"messages": ["Thanks."]}, THREAD)["messages"]
    assert [each.text for each in messages] == [
        "When do you open?",
        "At nine.",
        "It broke.",
        "We will repair it.",
        "Thanks.",
        "Bye.",
    ]
    assert messages[-1].response_metadata["status"] == "passed"
    assert ("At nine." in model.requests[7], "Promise no refund." in model.requests[7]) == (True, False)


def test_a_chat_keeps_its_history_with_the_agents_checkpointer():
    agent = create_reflexion_agent(
        actor=lambda brief: str(len(brief.task["history"])),
        evaluator=lambda s: True,
        checkpointer=InMemorySaver(),
    )
    chat = as_chat(agent)
    assert [chat.invoke({"messages": ["Hi"]}, THREAD)["messages"][-1].text for _ in range(3)] == [
        "0",
        "2",
        "4",
    ]


def test_an_agents_tool_calls_are_the_trajectory_and_its_interrupts_are_forwarded(invoke):
    @tool
    def ask_boss(question: str) -> str:
        """Ask."""
        return interrupt(question)

    model = ScriptedModel(
        [calling("ask_boss", question="Six times seven?"), "41", "Listen to the boss.", "42"]
    )
    actor = agent_actor(create_agent(model, [ask_boss]))
    agent = create_reflexion_agent(
        model, actor=actor, evaluator=lambda s: s.answer == "42", checkpointer=InMemorySaver()
    )
    assert invoke(agent, {"task": "Find out."}, THREAD)["__interrupt__"][0].value == "Six times seven?"
    result = invoke(agent, Command(resume="42"), THREAD)
    step = {"thought": "", "action": 'ask_boss({"question": "Six times seven?"})', "observation": "42"}
    step |= {"tool": "ask_boss", "args": {"question": "Six times seven?"}}
    assert (result["trials"][0]["steps"], result["status"], result["usage"]["calls"]) == ([step], "passed", 4)
    assert "Listen to the boss." in model.requests[3]


def test_an_agents_structured_response_travels_in_details():
    class Sum(BaseModel):
        value: int

    actor = agent_actor(create_agent(ScriptedModel([calling("Sum", value=42)]), response_format=Sum))
    result = create_reflexion_agent(actor=actor, evaluator=lambda s: True).invoke({"task": "x"})
    assert (result["details"], result["answer"]) == ({"structured_response": {"value": 42}}, '{"value": 42}')


def shop(item):
    database = sqlite3.connect(":memory:", check_same_thread=False)
    database.executescript(f"CREATE TABLE orders (item); INSERT INTO orders VALUES ('{item}');")
    return text_to_sql.User(database=database)


def test_a_bad_query_is_feedback_and_each_trial_is_rolled_back(invoke):
    tools = [calling("run_sql", query=query) for query in ("DELETE FROM orders", "COMMIT")]
    model = ScriptedModel(
        [*tools, "SELECT name FROM orders", "The column is item.", "SELECT item FROM orders"]
    )
    result = invoke(text_to_sql.build(model), {"task": "What was ordered?"}, context=shop("tea"))
    assert "no such column: name" in result["trials"][0]["feedback"]
    assert (result["status"], result["trials"][1]["feedback"]) == ("passed", "The query returns [('tea',)].")


def test_a_lost_connection_is_an_error():
    user = shop("tea")
    model = ScriptedModel(lambda request: user.database.close() or calling("run_sql", query="SELECT 1"))
    with pytest.raises(sqlite3.ProgrammingError, match="closed"):
        text_to_sql.build(model).invoke({"task": "x"}, context=user)
    assert len(model.requests) == 1


def test_two_users_at_once_each_get_their_own_database():
    both, query = threading.Barrier(2, timeout=30), "SELECT item FROM orders"

    def reply(request):
        both.wait()
        return query if "[(" in request else calling("run_sql", query=query)

    agent = text_to_sql.build(ScriptedModel(reply))
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(lambda item: agent.invoke({"task": "x"}, context=shop(item)), ["tea", "jam"])
    assert [result["trials"][0]["steps"][0]["observation"] for result in results] == [
        "[('tea',)]",
        "[('jam',)]",
    ]
