"""Every built-in role sends, word for word, the requests that release 0.1.0 sent."""

import json
import re
import sys

import httpx
import pytest
from formats.paused_runs import DOCUMENTS, Door
from formats.snapshots import RecordingModel, assert_matches_snapshot
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_openai import ChatOpenAI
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
    "rethink": case(["41", REFLECTION, "42"], schedule=["rethink"]),
    "revise": case(["41", "42"], schedule=["revise"]),
    "retry": case(["41", "42"], schedule=["retry"]),
    "repeated": case(["41", REFLECTION, "41", "I must add up the sevens.", "42"]),
    "no_feedback": case(["41", REFLECTION, "42"], evaluator=lambda submission: submission.answer == "42"),
    "empty_reply": case(["", "I gave no answer at all.", "42"]),
    "summarize": case(
        ["40", "I counted two too few.", "41", REFLECTION, "Count all of them.", "42"],
        summarize=True,
        max_reflections=1,
    ),
    "own_prompts": case(
        ["41", FAIL, REFLECTION, "42", PASS],
        evaluator=rg.judge(),
        prompts={"actor": "Be exact.", "judge": "Be fair.", "reflector": "Be kind."},
    ),
    "conversation": case(["41", FAIL, REFLECTION, "42", PASS], CONVERSATION, evaluator=rg.judge()),
    "response_format": case(["It is 42.", "I wrote no JSON.", '{"value": 42}'], response_format=Product),
    "judge": case(["41", "Hard to say.", FAIL, REFLECTION, "42", PASS], evaluator=rg.judge()),
    "rubric": case(
        ["42", PASS], evaluator=rg.rubric(["At most 5 words", "The product is written in digits."])
    ),
    "chain_of_thought": case(
        ["Six sevens.\nAnswer: 41", REFLECTION, "Answer: 42"],
        {"prompt": TASK, "reference": "42"},
        actor=rg.chain_of_thought(),
        evaluator=rg.exact_match(),
    ),
    "chain_of_thought_with_documents": case(
        ["Answer: In 1932.", PASS],
        "When did the bridge open?",
        actor=rg.chain_of_thought(DOCUMENTS, short=False),
        evaluator=rg.judge(),
    ),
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
    "react_with_tools": case(
        ["Action: Guess[7]", "Action: multiply[6, 7]", "Action: Finish[It is 42.]"],
        actor=rg.react([multiply], short=False),
    ),
    "critic": case(
        ["1932", "Action: Search[bridge]", "Action: Finish[Hm.]", "Finish[PASS: The document says so.]"],
        "When did the bridge open?",
        evaluator=rg.critic(documents=DOCUMENTS),
    ),
    "code_with_tests": code_case(
        [WRONG_CODE, "I returned the wrong number.", RIGHT_CODE],
        {"prompt": "Write one(), which returns 1.", "data": {"tests": "assert one() == 1"}},
        trace=True,
    ),
    "code_with_self_tests": code_case(
        [WRONG_CODE, "assert one() == 1", "I returned the wrong number.", RIGHT_CODE]
    ),
    "code_explained": code_case([RIGHT_CODE, "It returns 1.", PASS], self_tests=False, explain=True),
    "play": case(
        ["Thought: It is locked.\nAction: unlock", "Action: knock", "I never opened it.", "Action: open"],
        actor=rg.play(Door, max_actions=2),
        **GAME,
    ),
    "episode_judge": case(
        ["Action: unlock", "1. FAIL: It is still shut.", "I never opened it.", "Action: open"],
        "Open the door.",
        actor=rg.play(Door, max_actions=1),
        evaluator=rg.episode_judge(),
    ),
}


@pytest.mark.parametrize("name", LOOPS)
def test_the_requests_of_a_loop(name):
    replies, task, arguments = LOOPS[name]
    model = RecordingModel(replies)
    result = rg.create_reflexion_agent(model, **arguments).invoke({"task": task})
    assert_matches_snapshot(name, model.bodies)
    assert len(model.bodies) == len(replies)
    assert result["status"] == ("unverified" if name == "code_explained" else "passed")


def test_the_requests_to_a_stronger_model():
    cheap, strong = RecordingModel(["40", REFLECTION]), RecordingModel(["41", "42"])
    schedule = ["escalate", "reflect"]
    agent = rg.create_reflexion_agent(cheap, evaluator=is_42, schedule=schedule, escalate_to=strong)
    agent.invoke({"task": TASK})
    assert_matches_snapshot("escalate", cheap.bodies + strong.bodies)


def test_the_requests_of_an_agent_as_the_actor():
    model = RecordingModel([calls_multiply(), "41", REFLECTION, "42"])
    actor = rg.agent_actor(create_agent(model, [multiply], system_prompt="You teach sums."))
    rg.create_reflexion_agent(model, actor=actor, evaluator=is_42).invoke({"task": TASK})
    assert_matches_snapshot("agent_actor", model.bodies)


def test_the_requests_of_a_chat():
    model = RecordingModel(["41", REFLECTION, "42"])
    chat = rg.as_chat(rg.create_reflexion_agent(model, evaluator=is_42))
    chat.invoke({"messages": [HumanMessage("Hello."), AIMessage("Hello, ask away."), HumanMessage(TASK)]})
    assert_matches_snapshot("chat", model.bodies)


def test_the_requests_of_a_planner_which_then_recalls_its_plan():
    model = RecordingModel(["1. unlock => swings", "1. open => opens", "1. open => opens"])
    agent = rg.create_reflexion_agent(
        model, actor=rg.adaplanner(Door), evaluator=rg.episode_heuristic(), store=InMemoryStore()
    )
    for _ in range(2):
        agent.invoke({"task": "Open the door."})
    assert_matches_snapshot("adaplanner", model.bodies)


def test_the_requests_of_a_model_with_structured_output():
    replies = ['{"value": 42}', '{"1": {"reason": "It is right.", "verdict": "PASS"}}']
    bodies = []

    def answer(request):
        bodies.append(json.loads(request.content))
        message = {"role": "assistant", "content": replies.pop(0)}
        choice = {"index": 0, "finish_reason": "stop", "message": message}
        return httpx.Response(200, json={"id": "1", "model": "stand-in", "choices": [choice]})

    model = ChatOpenAI(
        model="stand-in",
        api_key="none",
        profile={"structured_output": True},
        http_client=httpx.Client(transport=httpx.MockTransport(answer)),
    )
    agent = rg.create_reflexion_agent(model, evaluator=rg.judge(), response_format=Product)
    assert agent.invoke({"task": TASK})["status"] == "passed"
    assert_matches_snapshot("structured_output", bodies)


def test_the_requests_that_write_pick_and_show_lessons():
    model = RecordingModel(["41", REFLECTION, "42", LESSON, "1", "42", "none"])
    lessons = rg.Lessons(retrieval="model", example=True, withhold=0)
    agent = rg.create_reflexion_agent(model, evaluator=is_42, lessons=lessons, store=InMemoryStore())
    agent.invoke({"task": TASK})
    agent.invoke({"task": "What is seven times six?"})
    assert_matches_snapshot("lessons", model.bodies)


@pytest.mark.parametrize("method", ["lats", "beam"])
def test_the_requests_of_a_search(method):
    model = RecordingModel(["40", "I counted two too few.", "41", REFLECTION, "42"])
    rg.create_search_agent(model, method=method, width=1, evaluator=is_42).invoke({"task": TASK})
    assert_matches_snapshot(f"search_{method}", model.bodies)


def test_the_requests_of_a_search_that_values_partial_attempts():
    model = RecordingModel(["Action: unlock", "Score: 7", "Action: open"])
    agent = rg.create_search_agent(model, width=1, actor=rg.play(Door), evaluator=rg.episode_heuristic())
    assert agent.invoke({"task": "Open the door."})["status"] == "passed"
    assert_matches_snapshot("search_value", model.bodies)


@pytest.mark.parametrize("move", ["reflect", "rethink", "revise", "retry"])
def test_the_requests_of_the_middleware(move):
    reflection = [REFLECTION] if move in ("reflect", "rethink") else []
    model = RecordingModel([calls_multiply(), "41", FAIL, *reflection, "42", PASS])
    middleware = rg.ReflexionMiddleware(rg.judge(), schedule=[move])
    agent = create_agent(model, [multiply], system_prompt="You teach sums.", middleware=[middleware])
    assert agent.invoke({"messages": TASK})["reflexion"]["status"] == "passed"
    assert_matches_snapshot(f"middleware_{move}", model.bodies)


def edit(new):
    return f"calc.py\n<<<<<<< SEARCH\n    return a - b\n=======\n    return {new}\n>>>>>>> REPLACE"


def test_the_requests_of_fix(cli, provider, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.delenv("CI", raising=False)  # There pytest words its report differently.
    (tmp_path / "calc.py").write_text("def add(a, b):\n    return a - b\n\n\ndef one():\n    return 1\n")
    (tmp_path / "test_calc.py").write_text(
        "from calc import add, one\n\n\ndef test_add():\n    assert add(1, 2) == 3\n\n\n"
        "def test_one():\n    assert one() == 1\n"
    )
    provider.replies = ["READ one", edit("a * b"), "I multiplied the numbers.", edit("a + b")]
    done = cli("fix", "--check", f"{sys.executable} -m pytest -q", "--unconfined", *provider.flags)
    assert done.status == 0, done.err
    sent = json.dumps(provider.bodies).replace(sys.executable, "python")
    assert_matches_snapshot("command_fix", json.loads(re.sub(r" in \d+\.\d+s", " in 0.01s", sent)))


# By name: the command's arguments, and the replies.
COMMANDS = {
    "ask": (["ask", TASK], ["Answer: 41", FAIL, REFLECTION, "Answer: 42", PASS]),
    "code": (["code", "Write one().", "--tests", "tests.py", "--unconfined"], [RIGHT_CODE]),
    "write": (["write", "A slogan.", "--rubric", "It names the bread."], ["Good bread.", PASS]),
}


@pytest.mark.parametrize("name", COMMANDS)
def test_the_requests_of_a_command(cli, provider, tmp_path, name):
    (tmp_path / "tests.py").write_text("assert one() == 1\n")
    arguments, replies = COMMANDS[name]
    provider.replies = list(replies)
    assert cli(*arguments, *provider.flags).status == 0
    assert_matches_snapshot(f"command_{name}", provider.bodies)


def test_the_request_that_consolidates_lessons(cli, provider):
    provider.replies = ["Answer: 41", REFLECTION, "Answer: 42", LESSON, "none"]
    cli("ask", TASK, "--expect", "42", "--lessons", *provider.flags)
    assert cli("lessons", "consolidate", *provider.flags).status == 0
    assert_matches_snapshot("consolidate", provider.bodies[4:])


def test_the_request_that_names_subgoals_and_the_examples_of_each_export(cli, provider, tmp_path):
    (tmp_path / "bridge.txt").write_text(DOCUMENTS["bridge"])
    provider.replies = [
        "Action: Finish[1931]",
        "I did not read the document.",
        "Thought: I must look.\nAction: Search[bridge]",
        "Action: Finish[1932]",
    ]
    question = ["ask", "When did the bridge open?", "--docs", "bridge.txt", "--expect", "1932"]
    assert cli(*question, *provider.flags).status == 0
    provider.bodies.clear()
    provider.replies = lambda request: "1-1: Find the year.\n2-2: Answer."
    examples = []
    for name in ("sft", "reflector", "trajectory", "planner", "grounder"):
        cli("export", "runs", "--format", name, "--holdout", 0, "-o", f"{name}.jsonl", *provider.flags)
        examples.append(json.loads((tmp_path / f"{name}.jsonl").read_text()))
    assert_matches_snapshot("export_subgoals", provider.bodies)
    assert_matches_snapshot("export_examples", examples)
