"""The recommendation's code runs as printed, and sends the requests that the benchmark measured."""

import json
import sys
from collections import Counter

import pytest
from pages import no_charts as no_charts
from pydantic import BaseModel

from reflexion_graph import run_benchmark
from reflexion_graph.testing import ScriptedModel

TASK = {"prompt": "What is the word?", "reference": "plum"}
AGENTS = """
from langchain.agents import create_agent
from langgraph.graph import START, StateGraph
from typing_extensions import TypedDict
from reflexion_graph import Reflexion, ReflexionMiddleware, as_chat, create_reflexion_agent, create_search_agent
from reflexion_graph import get_advice, load_model

def check(submission):
    return {"passed": "plum" in submission.answer, "feedback": "It is a fruit."}

def build(**options):
    return create_reflexion_agent("openai:cheap", evaluator=check, prompts={"actor": "Be brief."}, **options)

loop = build(schedule=["retry", "reflect"], max_trials=5, escalate_to=load_model("openai:dear"))
chat = as_chat(loop)
search = create_search_agent("openai:cheap", evaluator=check, width=4)
plain = create_agent(load_model("openai:cheap"), system_prompt="Be brief.")
wrapped = create_agent(
    load_model("openai:cheap"),
    system_prompt="Be brief.",
    middleware=[ReflexionMiddleware(check, max_trials=1, escalate_to="openai:dear")],
)

class Word(TypedDict):
    question: str
    word: str

def guess(state):
    return {"word": load_model("openai:cheap").invoke(f"{state['question']} {get_advice()}").text}

keyed = StateGraph(Word).add_node(guess).add_edge(START, "guess").compile(name="keyed")
keyed_loop = create_reflexion_agent("openai:cheap", actor=keyed, evaluator=check, task_key="question", answer_key="word")

own = Reflexion("openai:cheap", evaluator=check, max_trials=1, escalate_to="openai:dear")
builder = StateGraph(own.State, own.Context)
for name in ("start", "actor", "evaluator", "reflector", "finish"):
    builder.add_node(name, getattr(own, name))
builder.add_edge(START, "start").add_edge("start", "actor").add_edge("actor", "evaluator")
wired = builder.add_conditional_edges("evaluator", own.route).add_edge("reflector", "actor").compile(name="wired")
"""
SHAPES = {
    "built-in": ["--model", "openai:cheap", "--escalate-to", "openai:dear"],
    "loop": ["--agent", "our_agents.py:loop"],
    "middleware": ["--agent", "our_agents.py:wrapped"],
    "graph": ["--agent", "our_agents.py:plain", "--evaluator", "our_agents.py:check"],
}
# For each strategy: when the model knows the word, and how the recommendation then starts.
KINDS = {
    "single": (lambda body, text, times: True, "One attempt is enough."),
    "retry": (lambda body, text, times: times > 1, "Just retry, up to 2 trials."),
    "feedback": (lambda body, text, times: "pear" in text, "After a failure, revise"),
    "reflexion": (lambda body, text, times: "harder" in text, "After a failure, reflect, up to 2"),
    "revise+rethink": (
        lambda body, text, times: "harder" in text,
        "After a failure, revise from the feedback, then",
    ),
    "escalate": (lambda body, text, times: body["model"] == "dear", "Start on"),
    "strong": (lambda body, text, times: body["model"] == "dear", "One attempt on"),
    "lessons": (lambda body, text, times: "orchards" in text, "One attempt with lessons"),
}


@pytest.fixture
def measure(cli, provider, tmp_path, monkeypatch):
    """Runs a benchmark of one strategy, then its code in an empty namespace, and compares their requests."""
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    (tmp_path / "our_agents.py").write_text(AGENTS)
    times = Counter()

    def run(strategy, flags, row=None, task=TASK, reply=None):
        def scripted(text):
            times[text] += 1
            if "You study" in text:
                return "Think harder."
            if "You draw" in text:
                return "When a word is wanted, think of orchards."
            return "plum" if KINDS[strategy][0](provider.bodies[-1], text, times[text]) else "pear"

        provider.replies = reply or scripted
        rows = [row or {"question": TASK["prompt"], "answer": "plum"}]
        if strategy == "lessons":
            rows.insert(0, {"question": "Name the word.", "answer": "plum"})
        (tmp_path / "tasks.jsonl").write_text("\n".join(map(json.dumps, rows)))
        learn = ["--learn", 1] if strategy == "lessons" else []
        done = cli(
            "bench", "tasks.jsonl", "-o", "out", "--strategies", strategy, "--max-trials", 3, *learn, *flags
        )
        assert done.status == 0, done.err
        summary = json.loads((tmp_path / "out/summary.json").read_text())
        chosen = summary["recommendation"]
        assert chosen["code"] in done.out
        measured = provider.bodies[-summary["strategies"][strategy]["usage"]["calls"] :]

        provider.bodies, names = [], {}
        times.clear()
        exec(chosen["code"], names)
        agent = names["agent"]
        if agent.name.endswith(("chat", "LangGraph")):
            agent.invoke({"messages": [task["prompt"]]})
        else:
            agent.invoke({"question": task["prompt"]} if agent.name == "keyed" else {"task": task})
        assert provider.bodies == measured
        return chosen

    yield run
    sys.modules.pop("our_agents", None)


@pytest.mark.parametrize(
    ("shape", "strategy"),
    [
        (shape, strategy)
        for shape in SHAPES
        for strategy in KINDS
        if not (shape == "graph" and strategy in ("escalate", "strong"))  # It calls its own model.
    ],
)
def test_for_each_shape_of_agent_and_each_kind_of_recommendation(measure, shape, strategy):
    assert measure(strategy, SHAPES[shape])["text"].startswith(KINDS[strategy][1])


@pytest.mark.parametrize(
    "file", ["our_agents.py", "in a folder/our_agents.py", "our-agents.py", "our_agents"]
)
def test_flags_that_change_the_agent_are_in_the_code(measure, tmp_path, file):
    (path := tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / "our_agents.py").rename(path.with_suffix(".py"))
    (tmp_path / "prompts").mkdir()
    (tmp_path / "prompts/reflector.md").write_text("You study, in few words.")
    flags = ["--model", "openai:other", "--reflector-model", "openai:wise", "--temperature", 0.3]
    measure("reflexion", ["--agent", f"{file}:build", "--prompts", "prompts", *flags])


@pytest.mark.parametrize(
    ("row", "data", "reply", "flags"),
    [
        ({"tests": "assert one() == 1"}, {"tests": "assert one() == 1"}, "def one(): return 1", []),
        ({"rubric": "It is kind."}, {"rubric": ["It is kind."]}, "1. PASS", ["--hide-rubric"]),
        ({"answer": "PASS"}, {}, "1. PASS", ["--no-oracle", "--judge-model", "openai:judge"]),
    ],
    ids=["code", "writing", "judged"],
)
def test_the_built_in_roles_of_each_kind_of_task_are_in_the_code(measure, row, data, reply, flags):
    task = {"prompt": "Go.", "data": data}
    measure("single", ["--model", "openai:cheap", *flags], {"prompt": "Go.", **row}, task, lambda text: reply)


@pytest.mark.parametrize("name", [None, "loop", "chat", "search"])
def test_a_search_can_be_recommended(measure, name):
    flags = ["--agent", f"our_agents.py:{name}"] if name else ["--model", "openai:cheap"]
    chosen = measure("lats", flags, reply=lambda text: "plum" if "pear" in text else "pear")
    assert chosen["text"].startswith("Use the search lats. Solved: 1 of 1 task")


def test_a_search_that_cannot_have_a_wrapped_graph_s_keys_is_named_and_not_recommended(
    cli, measure, provider
):
    provider.replies = lambda text: "plum" if "pear" in text else "pear"
    options = {"agent": "our_agents.py:keyed_loop", "strategies": "single,lats", "out": "out"}
    chosen = run_benchmark([{"question": TASK["prompt"], "answer": "plum"}], **options)["recommendation"]
    assert "Only in a benchmark can this agent run lats, with 100%" in chosen["text"]
    assert (chosen["strategy"], "No option did better" in chosen["text"]) == ("single", False)


@pytest.mark.parametrize("shape", ["built-in", "middleware"])
def test_the_model_s_own_judgement_can_be_recommended(measure, shape):
    def reply(text):
        if "PASS" in text:
            return "1. PASS: good" if "plum" in text else "1. FAIL: not that fruit"
        return "plum" if "pear" in text else "pear"

    chosen = measure("self-refine", SHAPES[shape], reply=reply)
    assert chosen["text"].startswith("Let the model judge and revise its own answers, up to 2 trials.")


@pytest.mark.parametrize("name", ["chat", "search"])
def test_for_the_other_shapes_of_the_loop(measure, name):
    measure("feedback", ["--agent", f"our_agents.py:{name}"])


@pytest.mark.parametrize(
    ("name", "strategy"), [("wired", "reflexion"), ("wired", "strong"), ("keyed_loop", "reflexion")]
)
def test_for_a_wired_graph_and_a_loop_with_keys(measure, name, strategy):
    measure(strategy, ["--agent", f"our_agents.py:{name}"])


def test_for_a_graph_with_its_own_keys(measure):
    flags = ["--evaluator", "our_agents.py:check", "--reflector-model", "openai:wise"]
    keys = ["--task-key", "question", "--answer-key", "word"]
    measure("reflexion", ["--agent", "our_agents.py:keyed", *keys, *flags])


class Fruit(BaseModel):
    name: str


def test_what_was_given_as_an_object_is_a_variable_of_the_same_name(tmp_path):
    given = {
        "model": ScriptedModel(lambda text: json.dumps({"name": "plum" if "pear" in text else "pear"})),
        "evaluator": lambda submission: submission.output.name == "plum",
        "response_format": Fruit,
    }
    code = run_benchmark(["Go."], out=tmp_path, strategies="feedback", **given)["recommendation"]["code"]
    assert "# This uses your own model, evaluator and response_format" in code
    measured = list(given["model"].requests)
    exec(code, given)
    given["agent"].invoke({"task": "Go."})
    assert given["model"].requests == 2 * measured
