"""The factories' arguments: `on_error`, `before_reflector`, an actor with its own model, and `with_arguments`."""

import asyncio
import inspect

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

import reflexion_graph as rg
from reflexion_graph import stronger_models, with_arguments
from reflexion_graph.engine.settings.context import SETTINGS, check_settings
from reflexion_graph.testing import ScriptedModel

TASK, REFLECTION = {"task": "Six times seven?"}, "I miscounted by one."


class Named(ScriptedModel):
    model: str


def is_42(submission):
    return "42" in submission.answer


@pytest.mark.parametrize(
    ("replies", "expected", "reason"),
    [
        (["42"], ("42", "unverified"), "The evaluator failed in trial 1"),
        (["41", "1. FAIL: No."], ("41", "stalled"), "The reflector failed in trial 1"),
        (["41", "1. FAIL: No.", REFLECTION], ("41", "stalled"), "The actor failed in trial 2"),
    ],
)
def test_on_error_keep_ends_the_run_with_the_best_answer(invoke, monkeypatch, replies, expected, reason):
    monkeypatch.setenv("MY_API_KEY", "sk-12345678")
    model = ScriptedModel([*replies, TimeoutError("no reply for sk-12345678")])
    result = invoke(rg.create_reflexion_agent(model, evaluator=rg.judge(), on_error="keep"), TASK)
    assert (result["answer"], result["status"]) == expected
    assert result["reason"] == f"{reason} with TimeoutError: no reply for [MY_API_KEY]"
    assert (result["usage"]["calls"], len(model.requests)) == (len(replies), len(replies) + 1)


def test_an_error_in_the_first_attempt_is_raised_all_the_same():
    with pytest.raises(TimeoutError):
        rg.create_reflexion_agent(ScriptedModel([TimeoutError()]), evaluator=is_42, on_error="keep").invoke(
            TASK
        )


def test_an_on_error_that_cannot_take_effect_is_refused():
    with pytest.raises(ValueError, match='"raise" or "keep"'):
        rg.create_reflexion_agent(evaluator=is_42, on_error="ignore")
    with pytest.raises(ValueError, match="A search cannot"):
        rg.create_search_agent(evaluator=is_42, on_error="keep")


@pytest.mark.parametrize("form", ["nothing", "whole state", "command", "async"])
def test_a_model_call_in_before_reflector_is_counted_and_kept_within_the_budget(form):
    usage = {"input_tokens": 1000, "output_tokens": 0, "total_tokens": 1000}
    own = ScriptedModel(lambda _: AIMessage("A hint.", usage_metadata=usage))

    def look_up(state, config: RunnableConfig):
        own.invoke("Any hint?", config)
        return {"whole state": state, "command": Command(update={"notes": 1})}.get(form)

    async def look_up_async(state):
        await own.ainvoke("Any hint?")

    model, node = ScriptedModel(["40", REFLECTION, "41"]), look_up_async if form == "async" else look_up
    agent = rg.create_reflexion_agent(model, evaluator=is_42, before_reflector=node, token_budget=2000)
    result = asyncio.run(agent.ainvoke(TASK)) if form == "async" else agent.invoke(TASK)
    assert (result["status"], result["usage"]["calls"], len(own.requests)) == ("out_of_budget", 5, 2)
    assert result["trials"][0]["usage"]["before_reflector"]["input_tokens"] == 1000


OWN_MODEL = {"agent": create_agent, "runnable": lambda model: RunnableLambda(model.invoke)}


@pytest.mark.parametrize("kind", [*OWN_MODEL, "function"])
def test_a_trial_names_the_model_that_answered_and_the_factorys_serves_the_reflector(kind):
    own, given = Named(["41", "42"], model="own"), Named([REFLECTION], model="given")
    actor = OWN_MODEL[kind](own) if kind in OWN_MODEL else lambda brief: own.invoke(brief.messages)
    result = rg.create_reflexion_agent(given, actor=actor, evaluator=is_42).invoke(TASK)
    assert ([trial["model"] for trial in result["trials"]], result["reflections"]) == (
        ["own"] * 2,
        [REFLECTION],
    )


@pytest.mark.parametrize("kind", OWN_MODEL)
def test_escalate_is_refused_for_an_actor_with_a_model_of_its_own(kind):
    arguments = {
        "actor": OWN_MODEL[kind](ScriptedModel([])),
        "evaluator": is_42,
        "escalate_to": ScriptedModel([]),
    }
    with pytest.raises(ValueError, match="a model of its own"):
        rg.create_reflexion_agent(**arguments, schedule=["escalate"])
    with pytest.raises(ValueError, match="a model of its own"):
        rg.create_reflexion_agent(**arguments).invoke(TASK, context={"schedule": ["escalate"]})


def test_a_malformed_tool_call_of_an_agent_as_the_actor_is_no_answer():
    reply = AIMessage("It is 42.", invalid_tool_calls=[{"name": "multiply", "args": "{", "id": "1"}])
    agent = rg.create_reflexion_agent(
        actor=create_agent(ScriptedModel([reply])), evaluator=is_42, max_trials=1
    )
    assert "multiply was not made" in agent.invoke(TASK)["trials"][0]["error"]


@pytest.mark.parametrize("factory", [rg.create_reflexion_agent, rg.ReflexionMiddleware])
def test_the_signatures_have_the_declared_settings_with_their_defaults(factory):
    parameters = inspect.signature(factory).parameters
    defaults = {name: parameters[name].default for name in SETTINGS if name != "model"}
    assert check_settings(defaults | {"model": None}) == {
        name: each.default for name, each in SETTINGS.items()
    }


@pytest.mark.parametrize("factory", [rg.create_reflexion_agent, rg.create_search_agent])
def test_with_arguments_builds_a_graph_again_and_keeps_the_rest(factory):
    saver = InMemorySaver()
    agent = factory(actor=lambda brief: str(brief.trial), evaluator=is_42, checkpointer=saver, name="mine")
    changed = with_arguments(with_arguments(agent, max_trials=2), patience=None)
    assert len(changed.invoke(TASK, {"configurable": {"thread_id": "1"}})["trials"]) == 2
    assert (changed.checkpointer, changed.name) == (saver, "mine")


def test_with_arguments_keeps_a_chat_a_chat():
    model = ScriptedModel(["41"])
    chat = rg.as_chat(rg.create_reflexion_agent(model, evaluator=is_42), on_failure="Sorry.")
    assert with_arguments(chat, max_trials=1).invoke({"messages": "Hi."})["messages"][-1].text == "Sorry."


def test_with_arguments_adds_prompts_to_the_agents_own():
    model = ScriptedModel(["41", REFLECTION, "42"])
    agent = rg.create_reflexion_agent(model, evaluator=is_42, prompts={"actor": "Use digits."})
    with_arguments(agent, prompts={"reflector": "Be kind."}).invoke(TASK)
    assert [request.split("\n")[0] for request in model.requests] == [
        "Use digits.",
        "Be kind.",
        "Use digits.",
    ]


def test_with_arguments_puts_the_roles_of_a_search_in_the_loop():
    search = rg.create_search_agent(actor=lambda brief: str(brief.trial), evaluator=is_42, width=2)
    trials = with_arguments(search, method=None, schedule=["retry"], max_trials=2).invoke(TASK)["trials"]
    assert [trial["move"] for trial in trials] == [None, "retry"]


def test_with_arguments_puts_another_model_in_an_agent():
    strong = Named(["41", REFLECTION, "42"], model="strong")
    agent = create_agent(ScriptedModel([]), middleware=[rg.ReflexionMiddleware(is_42, escalate_to=strong)])
    changed = with_arguments(with_arguments(agent, model=stronger_models(agent)[-1]), max_trials=2)
    trials = changed.invoke({"messages": "Six times seven?"})["reflexion"]["trials"]
    assert [trial["model"] for trial in trials] == ["strong", "strong"]


def test_the_warning_about_a_kept_error_names_the_user_s_line(caplog):
    agent = rg.create_reflexion_agent(actor=lambda _: "42", evaluator=lambda _: 1 / 0, on_error="keep")
    assert "test_arguments.py" not in agent.invoke({"task": "Go."})["reason"]
    assert "test_arguments.py, line " in caplog.messages[0]
