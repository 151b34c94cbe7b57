"""The nodes of a `Reflexion` in a graph that the user wires."""

import dataclasses
import inspect

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.store.memory import InMemoryStore

from reflexion_graph import Evaluation, Reflexion, as_chat, create_reflexion_agent, with_arguments
from reflexion_graph.testing import ScriptedModel

REPLIES = ["41", "I guessed the product.", "42"]


def check(submission):
    return Evaluation(submission.answer == "42", feedback="That is too low.")


def wired(loop, state=None, between=None, actor=None, **compiling):
    builder = StateGraph(state or loop.State, loop.Context)
    for name in ("start", "evaluator", "reflector", "finish"):
        builder.add_node(name, getattr(loop, name))
    builder.add_node("actor", actor or loop.actor)
    builder.add_node("between", between or (lambda state: {}))
    builder.add_edge(START, "start").add_edge("start", "actor").add_edge("actor", "between")
    builder.add_edge("between", "evaluator").add_conditional_edges("evaluator", loop.route)
    builder.add_edge("reflector", "actor").add_edge("finish", END)
    return builder.compile(**compiling)


def test_it_sends_the_same_requests_as_the_factorys_graph(invoke):
    ours, theirs = ScriptedModel(REPLIES), ScriptedModel(REPLIES)
    result = invoke(wired(Reflexion(theirs, evaluator=check)), {"task": "Six times seven?"})
    create_reflexion_agent(ours, evaluator=check).invoke({"task": "Six times seven?"})
    assert (result["status"], result["answer"], result["usage"]["calls"]) == ("passed", "42", 3)
    assert theirs.requests == ours.requests


def test_all_three_routes_are_drawn():
    edges = wired(Reflexion(evaluator=check)).get_graph().edges
    assert {edge.target for edge in edges if edge.source == "evaluator"} == {"actor", "reflector", "finish"}


def test_roles_read_the_keys_that_extend_the_state():
    seen = []
    loop = Reflexion(ScriptedModel(["41", "42"]), evaluator=lambda each: seen.append(each.state) or True)

    class State(loop.State):
        length: int

    graph = wired(loop, State, between=lambda state: {"length": len(state["attempt"]["answer"])})
    assert graph.invoke({"task": "Six times seven?"})["length"] == 2
    assert seen == [{"length": 2}]


def test_a_run_is_paused_edited_and_resumed_with_other_settings():
    model = ScriptedModel(["40", "I guessed the product.", "41"])
    loop, thread = Reflexion(model, evaluator=check), {"configurable": {"thread_id": "1"}}
    graph = wired(loop, checkpointer=InMemorySaver(), interrupt_after=["reflector"])
    graph.invoke({"task": "Six times seven?"}, thread)
    graph.update_state(thread, {"reflections": ["Add seven six times."]})
    assert graph.invoke(None, thread, context={"max_trials": 2})["status"] == "out_of_trials"
    assert "Add seven six times." in model.requests[-1]


def test_lessons_are_recalled_at_the_start_and_kept_at_the_finish():
    model = ScriptedModel([*REPLIES, "When multiplying numbers, add them up step by step.", "42", "None"])
    graph = wired(Reflexion(model, evaluator=check, lessons=True), store=InMemoryStore())
    first = graph.invoke({"task": "Multiplying numbers: six times seven?"})
    second = graph.invoke({"task": "Multiplying numbers: seven times six?"})
    assert (first["usage"]["calls"], len(first["trials"])) == (4, 2)
    assert ["step by step" in each["text"] for each in second["lessons"]] == [True]


def test_other_arguments_reach_a_node_that_the_user_has_wrapped(tmp_path):
    (tmp_path / "playbook.md").write_text("Reply in digits.")
    first, second, visits = ScriptedModel(["42"]), ScriptedModel(["41"]), []
    loop = Reflexion(first, evaluator=check)
    graph = wired(loop, between=lambda state: visits.append(1), actor=lambda state: loop.actor(state))
    changed = with_arguments(
        with_arguments(graph, max_trials=1), model=second, playbook=tmp_path / "playbook.md"
    )
    assert changed.invoke({"task": "Six times seven?"})["status"] == "out_of_trials"
    assert graph.invoke({"task": "Six times seven?"})["status"] == "passed"
    assert ["Reply in digits." in each.requests[0] for each in (first, second)] == [False, True]
    assert visits == [1, 1]


def test_what_the_wiring_has_no_place_for_is_refused():
    with pytest.raises(ValueError, match="wired yourself: lessons"):
        with_arguments(wired(Reflexion(evaluator=check)), lessons=True)
    with pytest.raises(ValueError, match="add_node"):
        wired(Reflexion(evaluator=check, before_reflector=lambda state: {}))


def test_it_can_be_a_chat():
    chat = as_chat(wired(Reflexion(ScriptedModel(REPLIES), evaluator=check)))
    assert chat.invoke({"messages": "Six times seven?"})["messages"][-1].text == "42"


def test_it_is_frozen_and_takes_the_factorys_arguments_but_those_of_compile():
    with pytest.raises(dataclasses.FrozenInstanceError):
        Reflexion(evaluator=check).max_trials = 5
    own, factory = (
        {name: each.default for name, each in inspect.signature(make).parameters.items()}
        for make in (Reflexion, create_reflexion_agent)
    )
    assert own.items() <= factory.items()
    assert factory.keys() - own.keys() == {
        "checkpointer",
        "store",
        "interrupt_before",
        "interrupt_after",
        "name",
    }
