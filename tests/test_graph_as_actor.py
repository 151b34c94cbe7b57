"""Any compiled graph as the actor, with `task_key` and `answer_key`."""

import operator
from dataclasses import dataclass
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt
from pydantic import BaseModel
from typing_extensions import TypedDict

from reflexion_graph import Evaluation, create_reflexion_agent, get_advice, with_arguments
from reflexion_graph.testing import ScriptedModel

KEYS = {"task_key": "question", "answer_key": "answer"}
THREAD = {"configurable": {"thread_id": "1"}}
REPLIES = ["41", "I guessed the product.", "42"]


class Question(TypedDict):
    question: str


class Answer(TypedDict):
    answer: str
    status: str  # Like `answer`, the name of one of the loop's keys.


class State(Question, Answer):
    notes: Annotated[list[str], operator.add]


def check(submission):
    return Evaluation(submission.answer == "42", feedback="That is too low.")


def graph_on(model, *more, compiling=None, **schemas):
    def look_up(state):
        return {"notes": ["the times table"]}

    def write(state):
        reply = model.invoke(f"{state['question']}\n{get_advice()}")
        return {"answer": reply.text, "status": f"{len(state['notes'])} notes"}

    builder = StateGraph(State, **schemas).add_sequence([look_up, write, *more]).add_edge(START, "look_up")
    return builder.compile(**compiling or {})


def wrapped(model, graph=None, **arguments):
    return create_reflexion_agent(model, actor=graph or graph_on(model), evaluator=check, **KEYS, **arguments)


def test_its_callers_get_the_same_keys_and_a_report(invoke):
    result = invoke(wrapped(ScriptedModel(REPLIES)), {"question": "Six times seven?", "notes": ["given"]})
    report = result.pop("reflexion")
    assert result == graph_on(ScriptedModel(["42"])).invoke(
        {"question": "Six times seven?", "notes": ["given"]}
    )
    assert (report["status"], len(report["trials"]), report["usage"]["calls"]) == ("passed", 2, 3)


def test_the_reflector_sees_each_nodes_writes_and_the_graph_gets_the_advice(invoke, tmp_path):
    (tmp_path / "playbook.md").write_text("Reply in digits.")
    model = ScriptedModel(REPLIES)
    result = invoke(wrapped(model, playbook=tmp_path / "playbook.md"), {"question": "Six times seven?"})
    first, reflection, second = model.requests
    assert [step["action"] for step in result["reflexion"]["trials"][0]["steps"]] == ["look_up", "write"]
    assert "the times table" in reflection
    assert "Reply in digits." in first
    assert all(each in second for each in ("Reply in digits.", "That is too low.", "I guessed the product."))
    assert get_advice() == ""


def test_studio_shows_its_nodes_and_its_own_forms():
    graph = graph_on(None, input_schema=Question, output_schema=Answer)
    agent = wrapped(None, graph)
    assert {"actor:look_up", "actor:write", "evaluator"} <= agent.get_graph(xray=True).nodes.keys()
    assert agent.get_input_jsonschema() == graph.get_input_jsonschema()
    assert agent.get_output_jsonschema()["properties"].keys() == {"answer", "status", "reflexion"}


def test_a_thread_keeps_the_keys_that_are_neither_input_nor_output():
    model = ScriptedModel([*REPLIES, "42"])
    graph = graph_on(
        model, compiling={"checkpointer": InMemorySaver()}, input_schema=Question, output_schema=Answer
    )
    agent = wrapped(model, graph)
    agent.invoke({"question": "Six times seven?"}, THREAD)
    second = agent.invoke({"question": "Seven times six?"}, THREAD)
    assert (second.keys(), second["status"]) == ({"answer", "status", "reflexion"}, "2 notes")
    assert (len(second["reflexion"]["trials"]), second["reflexion"]["reflections"]) == (1, [])


def test_a_reflection_is_edited_during_a_pause():
    model = ScriptedModel(REPLIES)
    agent = wrapped(model, checkpointer=InMemorySaver(), interrupt_after=["reflector"])
    assert agent.invoke({"question": "Six times seven?"}, THREAD)["reflexion"]["status"] is None
    agent.update_state(THREAD, {"reflexion": {"reflections": ["Add seven six times."]}})
    assert agent.invoke(None, THREAD)["answer"] == "42"
    assert "Add seven six times." in model.requests[-1]


def test_its_own_interrupt_loses_no_step_and_repeats_no_call(invoke):
    def approve(state):
        return {"status": interrupt("Send it?")}

    model = ScriptedModel(["42"])
    agent = wrapped(model, graph_on(model, approve), checkpointer=InMemorySaver())
    assert invoke(agent, {"question": "Six times seven?"}, THREAD)["__interrupt__"][0].value == "Send it?"
    result = invoke(agent, Command(resume="sent"), THREAD)
    assert (result["answer"], result["status"], result["reflexion"]["status"]) == ("42", "sent", "passed")
    assert [step["action"] for step in result["reflexion"]["trials"][0]["steps"]] == [
        "look_up",
        "write",
        "approve",
    ]


def test_an_earlier_turns_answer_does_not_pass_for_this_one():
    def write(state):
        return {"answer": "42"} if "seven" in state["question"] else {}

    graph = StateGraph(State).add_node(write).add_edge(START, "write").compile()
    agent = wrapped(None, graph, checkpointer=InMemorySaver(), max_trials=1)
    assert agent.invoke({"question": "Six times seven?"}, THREAD)["reflexion"]["status"] == "passed"
    assert agent.invoke({"question": "Six times six?"}, THREAD)["reflexion"]["status"] == "out_of_trials"


def test_a_pydantic_state_a_context_and_an_answer_that_is_no_text():
    class Order(BaseModel):
        question: dict
        factor: int = 6
        answer: list[int] = []

    @dataclass
    class Shop:
        price: int

    def multiply(state, runtime):
        return {"answer": [state.factor * runtime.context.price]}

    graph = StateGraph(Order, Shop).add_node(multiply).add_edge(START, "multiply").compile()
    agent = create_reflexion_agent(actor=graph, evaluator=lambda each: each.state["answer"] == [42], **KEYS)
    result = agent.invoke({"question": {"item": "tea"}}, context={"price": 7})
    assert (result["answer"], result["reflexion"]["trials"][0]["answer"]) == ([42], "[42]")


def test_a_conversation_gets_only_the_best_reply():
    model = ScriptedModel(REPLIES)

    def chat(state):
        return {"messages": [AIMessage(model.invoke([*state["messages"], get_advice()]).text)]}

    graph = StateGraph(MessagesState).add_node(chat).add_edge(START, "chat").compile()
    agent = create_reflexion_agent(
        model, actor=graph, evaluator=check, task_key="messages", answer_key="messages"
    )
    assert [each.text for each in agent.invoke({"messages": "Six times seven?"})["messages"]] == [
        "Six times seven?",
        "42",
    ]


def test_it_takes_lessons_and_other_arguments():
    model = ScriptedModel(["41", "When multiplying numbers, add them up step by step."])
    agent = with_arguments(wrapped(model), max_trials=1, lessons=True, store=InMemoryStore())
    report = agent.invoke({"question": "Six times seven?"})["reflexion"]
    assert (report["status"], report["lessons"], len(report["trials"])) == ("out_of_trials", [], 1)


def test_a_graph_that_never_reads_the_advice_is_pointed_out(caplog):
    graph = (
        StateGraph(State).add_node("write", lambda state: {"answer": "41"}).add_edge(START, "write").compile()
    )
    wrapped(None, graph).invoke({"question": "Six times seven?"})
    assert caplog.text.count("get_advice()") == 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "its keys: question, answer, status, notes.*task_key=.*--task-key and --answer-key"),
        ({"task_key": "question"}, "both"),
        ({"task_key": "query", "answer_key": "answer"}, "task_key is 'query', and must be one of: question"),
    ],
)
def test_missing_or_wrong_keys_are_refused_when_it_is_built(keys, message):
    with pytest.raises(ValueError, match=message):
        create_reflexion_agent(actor=graph_on(None), evaluator=check, **keys)
