"""The requests of the main built-in roles, word for word."""

import pytest
from formats.paused_runs import DOCUMENTS, Door
from golden.snapshots import RecordingModel, assert_matches_snapshot
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langgraph.store.memory import InMemoryStore
from pydantic import BaseModel

import reflexion_graph as rg

TASK = "What is six times seven?"
REFLECTION = "I counted one too few."
PASS, FAIL = "1. PASS: It is right.", "1. FAIL: It is one too few."
LESSON = "When multiplying, check the product by adding."
CONVERSATION = {
    "prompt": [
        {"type": "text", "text": "What is the product on this board?"},
        {"type": "image", "base64": "AAAA", "mime_type": "image/png"},
    ],
    "history": [SystemMessage("You teach sums."), HumanMessage("Hello."), AIMessage("Hello, ask away.")],
}


class Product(BaseModel):
    value: int


def is_42(submission):
    return rg.Evaluation("42" in submission.answer, feedback="That is not the product.")


def multiply(factors: str) -> str:
    """Multiply two numbers."""
    return "42"


def calls_multiply():
    return AIMessage("", tool_calls=[{"name": "multiply", "args": {"factors": "6, 7"}, "id": "call-1"}])


def case(replies, task=TASK, **arguments):
    return replies, task, {"evaluator": is_42, **arguments}


def code_case(replies, task="Write one(), which returns 1.", **options):
    return case(replies, task, actor=rg.write_code(), evaluator=rg.code_tests(unconfined=True, **options))


RIGHT_CODE, WRONG_CODE = "def one():\n    return 1", "def one():\n    return 2"
GAME = {"task": "Open the door.", "evaluator": rg.episode_heuristic()}

# By name: the replies, the task and the factory's arguments. Each run ends with its last reply.
LOOPS = {
    "reflect": case(["40", "I counted two too few.", "41", REFLECTION, "42"]),
    "conversation": case(["41", FAIL, REFLECTION, "42", PASS], CONVERSATION, evaluator=rg.judge()),
    "response_format": case(["It is 42.", "I wrote no JSON.", '{"value": 42}'], response_format=Product),
    "react_with_documents": case(
        [
            "Thought: I must look.\nAction: Search[bridge]",
            "Action: Lookup[tunnel]",
            "Action: Finish[1931]",
            "1. FAIL: The document says otherwise.",
            "I misread the year in the document.",
            "Action: Finish[1932]",
            PASS,
        ],
        "When did the bridge open?",
        actor=rg.react(documents=DOCUMENTS),
        evaluator=rg.judge(),
    ),
    "code_with_tests": code_case(
        [WRONG_CODE, "I returned the wrong number.", RIGHT_CODE],
        {"prompt": "Write one(), which returns 1.", "data": {"tests": "assert one() == 1"}},
        trace=True,
    ),
    "play": case(
        ["Thought: It is locked.\nAction: unlock", "Action: knock", "I never opened it.", "Action: open"],
        actor=rg.play(Door, max_actions=2),
        **GAME,
    ),
}


@pytest.mark.parametrize("name", LOOPS)
def test_the_requests_of_a_loop(name):
    replies, task, arguments = LOOPS[name]
    model = RecordingModel(replies)
    result = rg.create_reflexion_agent(model, **arguments).invoke({"task": task})
    assert_matches_snapshot(name, model.bodies)
    assert len(model.bodies) == len(replies)
    assert result["status"] == "passed"


def test_the_requests_that_write_pick_and_show_lessons():
    model = RecordingModel(["41", REFLECTION, "42", LESSON, "1", "42", "none"])
    lessons = rg.Lessons(retrieval="model", example=True, withhold=0)
    agent = rg.create_reflexion_agent(model, evaluator=is_42, lessons=lessons, store=InMemoryStore())
    agent.invoke({"task": TASK})
    agent.invoke({"task": "What is seven times six?"})
    assert_matches_snapshot("lessons", model.bodies)


def test_the_requests_of_a_search():
    model = RecordingModel(["40", "I counted two too few.", "41", REFLECTION, "42"])
    rg.create_search_agent(model, method="lats", width=1, evaluator=is_42).invoke({"task": TASK})
    assert_matches_snapshot("search_lats", model.bodies)


def test_the_requests_of_the_middleware():
    model = RecordingModel([calls_multiply(), "41", FAIL, REFLECTION, "42", PASS])
    middleware = rg.ReflexionMiddleware(rg.judge())
    agent = create_agent(model, [multiply], system_prompt="You teach sums.", middleware=[middleware])
    assert agent.invoke({"messages": TASK})["reflexion"]["status"] == "passed"
    assert_matches_snapshot("middleware_reflect", model.bodies)
