"""Every experiment takes a graph that the user wired, and a graph with keys of its own."""

from string import ascii_uppercase
from typing import Annotated

import pytest
from benching import quick as quick
from benching import records, solved
from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt
from langchain_core.messages import AnyMessage
from langgraph.graph import END, START, StateGraph, add_messages
from langgraph.prebuilt import ToolNode
from langgraph.store.memory import InMemoryStore
from typing_extensions import TypedDict

from my_agent.graph import build
from reflexion_graph import (
    Evaluation,
    Reflexion,
    ReflexionMiddleware,
    as_chat,
    audit_evaluator,
    compare_agents,
    create_reflexion_agent,
    get_advice,
    learn_playbook,
    model_of,
    run_benchmark,
)
from reflexion_graph.testing import ScriptedModel

ROWS = [
    {"question": f"Which colour is thing {letter}?", "answer": "green"} for letter in ascii_uppercase[:24]
]
KEYS = {"task_key": "question", "answer_key": "answer"}


def painter(request):
    if "playbook: short rules" in request or "You study" in request:
        return "Think of grass."
    return "green" if "grass" in request else "red"


def not_red(submission):
    return Evaluation(submission.answer != "red", feedback="Think of grass.")


class Chat(TypedDict):
    messages: Annotated[list[AnyMessage], add_messages]


class Question(TypedDict):
    question: str
    advice: str
    answer: str


def wire(loop, first, state=None, **schemas):
    """None of its nodes has one of our names."""
    builder = StateGraph(state or loop.State, **schemas)
    builder.add_sequence([("first", first), ("a", loop.start), ("b", loop.actor), ("c", loop.evaluator)])
    builder.add_node("d", loop.reflector).add_node("e", loop.finish)
    builder.add_conditional_edges("c", loop.route, {"actor": "b", "reflector": "d", "finish": "e"})
    return builder.add_edge(START, "first").add_edge("d", "b").add_edge("e", END)


def wired(model, first=lambda state: {}, **arguments):
    return wire(Reflexion(model, evaluator=not_red, **arguments), first).compile()


def wired_chat(model):
    def listen(state):
        return {"task": state["messages"][-1].text}

    loop = Reflexion(model, evaluator=not_red, state_schema=Chat)
    return wire(loop, listen, input_schema=Chat, output_schema=Chat).compile()


def keyed(model, advice=get_advice):
    def reply(state):
        return {"answer": model.invoke(f"{state['question']} {state.get('advice', '')} {advice()}").text}

    return StateGraph(Question).add_node(reply).add_edge(START, "reply").compile()


def keyed_loop(model):
    return create_reflexion_agent(model, actor=keyed(model), evaluator=not_red, **KEYS)


SHAPES = {
    "wired": lambda model: {"agent": wired(model)},
    "wired over messages": lambda model: {"agent": wired_chat(model)},
    "wired as a chat": lambda model: {"agent": as_chat(wired(model))},
    "wired with keys": lambda model: {"agent": wired(model, actor=keyed(model), **KEYS)},
    "loop with keys": lambda model: {"agent": keyed_loop(model)},
    "graph with keys": lambda model: {
        "agent": keyed(model),
        "evaluator": not_red,
        "reflector_model": model,
        **KEYS,
    },
    "actor with keys": lambda model: {"actor": keyed(model), "evaluator": not_red, "model": model, **KEYS},
}


@pytest.fixture
def playbook(tmp_path):
    (path := tmp_path / "playbook.md").write_text("- Think of grass.\n- Be brief.")
    return path


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_is_benchmarked_and_compared(tmp_path, playbook, shape):
    model = ScriptedModel(painter)
    given = SHAPES[shape](model)
    summary = run_benchmark(ROWS[:1], out=tmp_path / "a", strategies="single,reflexion", **given)
    assert solved(summary) == {"single": 0, "reflexion": 1}
    assert summary["strategies"]["reflexion"]["usage"]["calls"] == 3
    summary = compare_agents(ROWS[:1], out=tmp_path / "b", playbook=playbook, max_trials=1, **given)
    assert summary["comparisons"][0]["solved"] == [1, 0]


@pytest.mark.parametrize(
    ("shape", "where"), [("wired", "Reflexion(...)"), ("graph with keys", "get_advice()")]
)
def test_a_playbook_is_learnt_and_its_place_is_named(tmp_path, shape, where):
    rows = [
        {**row, "split": "train" if at < 5 else "validation" if at < 10 else "test"}
        for at, row in enumerate(ROWS)
    ]
    given = SHAPES[shape](ScriptedModel(painter))
    summary = learn_playbook(rows, out=tmp_path, methods="rules", max_trials=1, **given)
    assert summary["adopted"]
    assert where in summary["paste_where"]


@pytest.mark.parametrize("shape", ["wired", "loop with keys"])
def test_its_evaluator_is_audited(tmp_path, shape):
    labels = [
        {"prompt": "Which?", "answer": answer, "label": answer == "green"}
        for answer in ("red", "green", "blue")
    ]
    summary = audit_evaluator(labels, out=tmp_path, **SHAPES[shape](ScriptedModel([])))
    assert summary["false_passes"]["count"] == 1


def test_the_users_own_nodes_run_and_their_calls_count(tmp_path):
    model = ScriptedModel(painter)

    def rewrite(state):
        assert "reference" not in state["task"]
        model.invoke("Is this safe?")
        return {"task": state["task"]["prompt"] + " Think of grass."}

    summary = run_benchmark(ROWS[:2], out=tmp_path, agent=wired(model, rewrite), strategies="single")
    assert solved(summary) == {"single": 2}
    assert summary["strategies"]["single"]["usage"]["calls"] == len(model.requests) == 4


def test_the_template_is_benchmarked(tmp_path):
    agent = build(ScriptedModel(lambda request: "green")).compile()
    assert solved(run_benchmark(ROWS[:1], out=tmp_path, agent=agent, strategies="single")) == {"single": 1}


def test_a_wired_graphs_stored_lessons_are_left_alone(tmp_path):
    store, loop = InMemoryStore(), Reflexion(ScriptedModel(painter), evaluator=not_red, lessons=True)
    agent = wire(loop, lambda state: {}).compile(store=store)
    assert solved(run_benchmark(ROWS[:1], out=tmp_path, agent=agent, strategies="feedback")) == {
        "feedback": 1
    }
    assert not store.list_namespaces()


@pytest.mark.parametrize(("strategy", "message"), [("lats", "you wired"), ("lessons", "lessons=True")])
def test_a_strategy_that_the_wiring_has_no_place_for_is_refused(tmp_path, strategy, message):
    learn = {"learn": 1} if strategy == "lessons" else {}
    with pytest.raises(ValueError, match=message):
        run_benchmark(ROWS, out=tmp_path, agent=wired(ScriptedModel([])), strategies=strategy, **learn)


def test_a_graph_with_keys_is_searched_and_gets_the_columns_of_its_other_keys(tmp_path):
    rows = [{**ROWS[0], "advice": "Like grass."}, {**ROWS[1], "advice": "None."}]
    given = SHAPES["graph with keys"](ScriptedModel(painter)) | {"evaluator": None}
    run_benchmark(rows, out=tmp_path / "a", strategies="single", **given)
    assert sorted(each["answer"] for each in records(tmp_path / "a")) == ["green", "red"]
    given = SHAPES["loop with keys"](ScriptedModel(painter))
    assert solved(run_benchmark(ROWS[:1], out=tmp_path / "b", strategies="beam", **given)) == {"beam": 1}


@pytest.mark.parametrize("argument", ["agent", "actor"])
def test_a_graph_with_other_keys_is_refused_with_the_flags_that_name_them(tmp_path, argument):
    graph = keyed(ScriptedModel([]))
    with pytest.raises(ValueError, match=r"question, advice, answer.*--task-key and --answer-key"):
        run_benchmark(ROWS, out=tmp_path, **{argument: graph})
    with pytest.raises(ValueError, match=r"question, advice, answer.*--task-key and --answer-key"):
        create_reflexion_agent(actor=graph, evaluator=not_red)


def test_the_tools_of_any_tool_node_are_named_before_the_first_call(tmp_path):
    def pay(order: str) -> str:
        """Pay an order back."""

    inner = StateGraph(Chat).add_node("any name", ToolNode([pay])).add_edge(START, "any name").compile()
    builder = wire(Reflexion(ScriptedModel(painter), evaluator=not_red), lambda state: {})
    with pytest.raises(ValueError, match=r"side effects \(pay\)"):
        run_benchmark(
            ROWS[:1], out=tmp_path, agent=builder.add_node("unused", inner).compile(), strategies="single"
        )


def test_the_model_of_an_agent_is_found_without_a_call():
    @dynamic_prompt
    def needs_a_context(request):
        return request.runtime.context.name

    model, ours = ScriptedModel([]), ReflexionMiddleware(not_red, lessons=True)
    agents = [create_agent(model, middleware=each) for each in ([], [ours], [needs_a_context, ours])]
    assert all(model_of(agent) is model for agent in [*agents, wired(model), keyed_loop(model)])
    assert not model.requests
    with pytest.raises(ValueError, match="Name it yourself"):
        model_of(keyed(model))
