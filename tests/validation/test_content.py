import asyncio
import base64
import random
import sqlite3

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.exceptions import ContextOverflowError, ModelRefusalError
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.sqlite import SqliteSaver

from reflexion_graph import as_chat, create_reflexion_agent, create_search_agent, judge
from reflexion_graph.testing import ScriptedModel

DATA = base64.b64encode(random.Random(0).randbytes(75_000)).decode()
IMAGE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{DATA}"}}
PICTURE = [{"type": "text", "text": "What is this?", "cache_control": {"type": "ephemeral"}}, IMAGE]
TWO_TRIALS = ["A dog", "1. FAIL: It is not.", "I did not look closely.", "A cat", "1. PASS: It is."]
THREAD = {"configurable": {"thread_id": "1"}}
ON_A_SERVER = {"configurable": {"graph_id": "agent"}}  # A LangGraph server sets this for each run.


class Sent(BaseCallbackHandler):
    def __init__(self):
        self.requests = []

    def on_chat_model_start(self, serialized, messages, **_):
        self.requests += messages


def sent_by(graph, given):
    graph.invoke(given, {"callbacks": [sent := Sent()]})
    return sent.requests


@pytest.mark.parametrize("wrapped", [False, True])
def test_an_image_and_a_cache_mark_reach_the_actor_the_judge_and_the_reflector(wrapped):
    model = ScriptedModel(TWO_TRIALS)
    chat = as_chat(
        create_reflexion_agent(model, actor=create_agent(model) if wrapped else None, evaluator=judge())
    )
    assert [request[-1].content[:2] for request in sent_by(chat, {"messages": [HumanMessage(PICTURE)]})] == [
        PICTURE
    ] * 5


def test_the_prompt_stays_text_for_the_roles():
    agent = create_search_agent(
        actor=lambda brief: brief.task["prompt"], evaluator=lambda s: s.task["content"]["prompt"] == PICTURE
    )
    result = agent.invoke({"task": {"prompt": PICTURE}})
    assert (result["status"], result["answer"]) == ("passed", "What is this?")


def test_tool_results_reach_the_actor_and_the_roles_alternate():
    history = [
        SystemMessage("Be brief."),
        AIMessage("Welcome."),
        HumanMessage("Find my order."),
        AIMessage("", tool_calls=[{"name": "find", "args": {"id": 7}, "id": "1"}]),
        ToolMessage("It ships on Friday.", tool_call_id="1"),
        AIMessage("Found."),
        AIMessage("Anything else?"),
    ]
    agent = create_reflexion_agent(ScriptedModel(["Friday", "1. PASS"]), evaluator=judge())
    acted, judged = sent_by(agent, {"task": {"prompt": "When?", "history": history}})
    assert [each.type for each in acted] == ["system", *["human", "ai"] * 3, "human"]
    assert "It ships on Friday." in acted[5].text
    assert "Be brief." in acted[0].text
    assert "Be brief." not in judged[0].text
    assert "It ships on Friday." in judged[1].text


def test_a_model_that_takes_no_images_is_an_error_before_any_call():
    model, blind = ScriptedModel([]), ScriptedModel([], profile={"image_inputs": False})
    with pytest.raises(ValueError, match="image"):
        create_reflexion_agent(model, reflector_model=blind, evaluator=bool).invoke(
            {"task": {"prompt": PICTURE}}
        )
    assert not model.requests


def test_more_trials_do_not_store_the_image_again():
    def stored(trials):
        saver = SqliteSaver(database := sqlite3.connect(":memory:", check_same_thread=False))
        agent = create_reflexion_agent(
            actor=lambda b: str(b.trial), evaluator=lambda _: False, max_trials=trials, checkpointer=saver
        )
        agent.invoke({"task": {"prompt": PICTURE}}, THREAD)
        assert agent.get_state(THREAD).values["content"]["prompt"] == PICTURE
        return len(database.serialize())

    assert stored(4) - stored(1) < len(DATA)


def test_the_next_run_on_a_thread_does_not_inherit_the_image():
    saver = SqliteSaver(sqlite3.connect(":memory:", check_same_thread=False))
    agent = create_reflexion_agent(
        actor=lambda brief: str("content" in brief.task), evaluator=bool, checkpointer=saver
    )
    assert [agent.invoke({"task": {"prompt": each}}, THREAD)["answer"] for each in (PICTURE, "Text.")] == [
        "True",
        "False",
    ]


@pytest.mark.parametrize(
    "block",
    [
        {"type": "image_url", "image_url": {"url": "picture.png"}},
        {"type": "file", "url": "a.pdf"},
        {"type": "media", "file_uri": "a"},
    ],
)
def test_a_server_takes_no_address_of_an_image_or_a_file(block):
    model = ScriptedModel([])
    with pytest.raises(ValueError, match="base64"):
        create_reflexion_agent(model, evaluator=bool).invoke({"task": {"prompt": [block]}}, ON_A_SERVER)
    assert not model.requests


@pytest.mark.parametrize("block", [IMAGE, {"type": "image", "base64": "AAAA", "mime_type": "image/png"}])
def test_a_server_takes_an_image_as_data(block):
    agent = create_reflexion_agent(ScriptedModel(["A cat"]), evaluator=bool)
    assert agent.invoke({"task": {"prompt": [block]}}, ON_A_SERVER)["answer"] == "A cat"


@pytest.mark.parametrize("error", [ModelRefusalError("no"), ContextOverflowError("long")])
@pytest.mark.parametrize(
    ("call", "status", "answer"),
    [(1, "unverified", "A dog"), (2, "passed", "A cat"), (3, "stalled", "A dog")],
)
def test_a_late_refusal_loses_no_paid_attempt(invoke, error, call, status, answer):
    model = ScriptedModel([*TWO_TRIALS[:call], error, *TWO_TRIALS[call + 1 :]])
    result = invoke(create_reflexion_agent(model, evaluator=judge()), {"task": "What is this?"})
    assert (result["status"], result["answer"]) == (status, answer)
    assert ("reason" in result) == (status != "passed")


def accepted(replies, wrapped=False, **arguments):
    model = ScriptedModel(replies)
    agent = create_reflexion_agent(
        model, actor=create_agent(model) if wrapped else None, evaluator=judge(), max_trials=2
    )
    return as_chat(agent, stream="accepted", **arguments)


@pytest.mark.parametrize("wrapped", [False, True])
def test_an_appending_client_shows_the_accepted_answer_once(wrapped):
    stream = accepted(TWO_TRIALS, wrapped).stream(
        {"messages": ["What?"]}, stream_mode="messages", subgraphs=True
    )
    assert "".join(chunk.text for _, (chunk, _) in stream) == "A cat"


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_client_of_astream_events_shows_the_accepted_answer_once(wrapped):
    async def shown():
        events = accepted(TWO_TRIALS, wrapped).astream_events({"messages": ["What?"]}, version="v2")
        return [
            each["data"]["chunk"].text async for each in events if each["event"] == "on_chat_model_stream"
        ]

    assert "".join(asyncio.run(shown())) == "A cat"


def test_an_answer_that_did_not_pass_is_replaced():
    reply = accepted([*TWO_TRIALS[:4], "1. FAIL: No."], on_failure="Sorry.").invoke({"messages": ["What?"]})[
        "messages"
    ][-1]
    assert (reply.text, reply.response_metadata["status"]) == ("Sorry.", "out_of_trials")
