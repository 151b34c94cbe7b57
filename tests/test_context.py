import operator
import subprocess
import sys
from typing import Annotated, NotRequired

import pytest
from conftest import ROOT
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import TypeAdapter
from typing_extensions import TypedDict

from examples import own_node
from reflexion_graph import Attempt, Context, create_reflexion_agent, create_search_agent
from reflexion_graph.testing import ScriptedModel

TASK, THREAD = {"task": "Go."}, {"configurable": {"thread_id": "1"}}


def failing(**arguments):
    return create_reflexion_agent(
        **{"actor": lambda brief: str(brief.trial), "evaluator": lambda _: False} | arguments
    )


def paused(**arguments):
    return failing(checkpointer=InMemorySaver(), interrupt_after=["reflector"], **arguments)


def test_keys_of_the_users_own_are_handed_to_the_roles_beside_our_settings():
    result = failing(actor=lambda brief: brief.context["user"]).invoke(
        TASK, context={"user": "u", "max_trials": 1}
    )
    assert [trial["answer"] for trial in result["trials"]] == ["u"]


@pytest.mark.parametrize("key", ["max_trails", "max_trial", "maxTrials"])
def test_a_misspelt_setting_is_not_taken_for_a_key_of_the_users_own(key):
    with pytest.raises(TypeError, match="max_trials"):
        failing().invoke(TASK, context={key: 1})


def test_studios_form_shows_the_factorys_schedule():
    schema = TypeAdapter(failing(schedule=["retry"]).context_schema).json_schema()
    assert schema["properties"]["schedule"]["default"] == ["retry"]


@pytest.mark.parametrize("context", [{"token_budget": 10**6}, Context(max_trials=1, actor_prompt="Outer.")])
def test_an_agent_inside_another_keeps_its_own_settings(invoke, context):
    inner = failing(
        actor=lambda brief: f"{brief.prompts['actor']}{brief.trial}",
        prompts={"actor": "Inner."},
        max_trials=4,
    )
    outer = failing(actor=lambda _: inner.invoke(TASK)["answer"], max_trials=1, prompts={"actor": "Outer."})
    assert invoke(outer, TASK, context=context)["answer"] == "Inner.4"


def test_a_resume_takes_an_edited_prompt_and_keeps_the_runs_other_settings():
    agent = paused(actor=lambda brief: f"{brief.prompts['actor']}{brief.trial}", patience=None)
    agent.invoke(TASK, THREAD, context={"max_trials": 4, "actor_prompt": "Old."})
    agent.invoke(None, THREAD, context={"actor_prompt": "New."})
    agent.invoke(None, THREAD)
    result = agent.invoke(None, THREAD, context={})
    assert [trial["answer"] for trial in result["trials"]] == ["Old.1", "New.2", "New.3", "New.4"]


@pytest.mark.parametrize("limit", [1, 5])
def test_a_fork_takes_an_edited_limit(limit):
    agent = failing(checkpointer=InMemorySaver())
    agent.invoke(TASK, THREAD)
    fork = [each for each in agent.get_state_history(THREAD) if each.next == ("reflector",)][-1]
    result = agent.invoke(None, fork.config, context=Context(max_trials=limit))
    assert (result["status"], len(result["trials"])) == ("out_of_trials", limit)


def test_reflections_that_are_typed_as_one_string_are_one_reflection():
    agent = paused(actor=lambda brief: repr(brief.reflections), max_trials=2)
    agent.invoke(TASK, THREAD)
    agent.update_state(THREAD, {"reflections": "Slow down."})
    assert agent.invoke(None, THREAD)["answer"] == "['Slow down.']"


class Own(TypedDict):
    user: str
    log: NotRequired[Annotated[list[str], operator.add]]


@pytest.mark.parametrize("create", [create_reflexion_agent, create_search_agent])
def test_state_keys_of_the_users_own_are_input_and_output_and_the_roles_read_them(create):
    agent = create(
        actor=lambda brief: Attempt(brief.state["user"], state={"log": [*brief.state["log"], "b"]}),
        evaluator=lambda submission: submission.state == {"user": "u", "log": ["a", "b"]},
        state_schema=Own,
    )
    result = agent.invoke({**TASK, "user": "u", "log": ["a"]})
    assert (result["status"], result["answer"], result["log"]) == ("passed", "u", ["a", "b"])


def test_a_state_key_that_the_loop_uses_is_refused():
    with pytest.raises(ValueError, match="'answer'"):
        failing(state_schema=TypedDict("Clashing", {"answer": int}))


def test_a_node_of_the_users_own_runs_between_the_evaluator_and_the_reflector(invoke):
    model = ScriptedModel(["80", "443"])
    result = invoke(own_node.build(model, lambda submission: submission.answer == "443"), TASK)
    assert result["hint"] == "The manual says that 80 is the old port."
    assert result["hint"] in model.requests[1]


def test_a_search_pauses_before_its_own_nodes():
    agent = create_search_agent(evaluator=bool, checkpointer=InMemorySaver(), interrupt_before=["select"])
    agent.invoke(TASK, THREAD)
    assert agent.get_state(THREAD).next == ("select",)


def test_a_plain_loop_imports_no_kind_of_task_and_nothing_heavy():
    code = """
import sys, reflexion_graph as rg
rg.create_reflexion_agent(actor=lambda _: "x", evaluator=lambda _: False).invoke({"task": "x"})
print([name for name in ("scipy", "numpy", "reflexion_graph.tasks", "reflexion_graph.search") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "[]\n"
