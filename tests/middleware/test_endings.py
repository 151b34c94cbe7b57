"""How a turn ends when a provider, another middleware, the user or an error gets in its way."""

from contextlib import suppress

import pytest
from agents import ASK, REFLECTION, THREAD, Model, is_42, mailer, reflecting, said
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import (
    ModelFallbackMiddleware,
    ModelRetryMiddleware,
    ToolRetryMiddleware,
    after_model,
    dynamic_prompt,
    wrap_model_call,
)
from langchain.agents.structured_output import ToolStrategy
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph
from pydantic import BaseModel

from reflexion_graph import ReflexionMiddleware, human, judge
from reflexion_graph.testing import tool_call

QUESTION = ("human", "Six times seven?")
REFUSAL = AIMessage("", response_metadata={"finish_reason": "content_filter"})
LATE = pytest.mark.parametrize(
    "late", [REFUSAL, ContextOverflowError("Too long")], ids=["refusal", "overflow"]
)


def ending(result):
    last = result["messages"][-1]
    assert last.response_metadata["status"] == result["reflexion"]["status"]
    return last.text, last.response_metadata["status"]


def inside(other, model, tools=(), **settings):
    ours = ReflexionMiddleware(is_42, **{"schedule": ["revise"]} | settings)
    return create_agent(model, tools, middleware=[other, ours], checkpointer=InMemorySaver())


@dynamic_prompt
def handles_no_error(request):
    return "Be brief."


@LATE
def test_a_fallback_around_us_gets_its_chance_in_a_later_trial(invoke, late):
    model, spare = Model(["41", late]), Model(["42"], model="spare")
    agent = inside(ModelFallbackMiddleware(spare), model)
    result = invoke(agent, ASK, THREAD)
    assert (said(result["messages"]), ending(result)) == ([QUESTION, ("ai", "42")], ("42", "passed"))
    assert [trial["model"] for trial in result["reflexion"]["trials"]] == ["small", "spare"]
    assert result["reflexion"]["usage"]["calls"] == (3 if late is REFUSAL else 2)
    assert agent.get_state(THREAD).values["reflexion"] == result["reflexion"]


def test_so_does_a_middleware_that_shortens_the_request(invoke):
    @wrap_model_call
    def shorten(request, handler):
        try:
            return handler(request)
        except ContextOverflowError:
            return handler(request.override(messages=request.messages[-1:]))

    model = Model(["41", ContextOverflowError("Too long"), "42"])
    given = {"messages": [("user", "Hello."), ("ai", "Hello."), QUESTION]}
    assert ending(inside(shorten, model).invoke(given, THREAD)) == ("42", "passed")
    assert [len(request) for request in model.sent] == [3, 3, 1]


@pytest.mark.parametrize(("reply", "expected"), [("42", ("42", "passed")), (REFUSAL, ("41", "stalled"))])
@pytest.mark.parametrize("as_subgraph", [False, True])
def test_a_fallback_that_catches_every_exception_is_called_once(reply, expected, as_subgraph):
    spare = Model([reply])

    @wrap_model_call
    def fall_back(request, handler):
        for model in (request.model, spare):
            with suppress(Exception):
                return handler(request.override(model=model))
        return AIMessage("No model answers.")

    agent = inside(fall_back, Model(["41", REFUSAL]))
    if as_subgraph:
        agent = StateGraph(MessagesState).add_node("agent", agent).set_entry_point("agent").compile()
    last = agent.invoke(ASK, THREAD)["messages"][-1]
    assert ((last.text, last.response_metadata["status"]), len(spare.sent)) == (expected, 1)


def test_a_deep_agents_summary_gets_its_chance_too(invoke):
    def reply(request):
        if "previous attempt" not in request:
            return "41" if len(model.sent) == 1 else "We chatted."
        return "42" if "We chatted." in request else ContextOverflowError("Too long")

    model = Model(reply)
    agent = create_deep_agent(model, middleware=[ReflexionMiddleware(is_42, schedule=["revise"])])
    chat = [message for _ in range(6) for message in (HumanMessage("Hello. " * 200), AIMessage("Hello."))]
    assert ending(invoke(agent, {"messages": [*chat, HumanMessage(QUESTION[1])]})) == ("42", "passed")


@LATE
@pytest.mark.parametrize("other", ["fails too", "handles no error"])
def test_if_nothing_around_us_can_help_the_best_answer_stands(invoke, late, other):
    around = ModelFallbackMiddleware(Model([late])) if other == "fails too" else handles_no_error
    result = invoke(inside(around, Model(["41", late])), ASK, THREAD)
    assert ending(result) == ("41", "stalled")
    assert "trial 2" in result["reflexion"]["reason"]


@pytest.mark.parametrize("ours_first", [False, True])
@pytest.mark.parametrize("blocked", [["A secret 42"], ["41", "A secret 42"], ["41", tool_call("secret")]])
def test_a_guards_ending_stands(ours_first, blocked):
    @after_model(can_jump_to=["end"])
    def guard(state, runtime):
        if "secret" in str(state["messages"][-1]):
            return {"messages": [AIMessage("I cannot say.")], "jump_to": "end"}

    both = [guard, ReflexionMiddleware(is_42, schedule=["revise"], on_failure="Sorry.")]
    result = create_agent(Model(blocked), middleware=both[::-1] if ours_first else both).invoke(ASK)
    assert ending(result) == ("I cannot say.", "stalled" if blocked[0] == "41" else "unverified")
    assert [trial["answer"] for trial in result["reflexion"]["trials"]] == blocked[:-1]
    assert "I cannot say." in result["reflexion"]["reason"]


MALFORMED = AIMessage(
    "Let me look up 42.", invalid_tool_calls=[{"name": "send", "args": "{text:", "id": "1"}]
)


def test_text_beside_a_malformed_tool_call_is_no_answer():
    result = reflecting(model := Model([MALFORMED, "42"]), [mailer()[0]], schedule=["revise"]).invoke(ASK)
    assert [trial["passed"] for trial in result["reflexion"]["trials"]] == [False, True]
    assert "send was not made" in model.requests[1]
    result = reflecting(Model([MALFORMED]), [mailer()[0]], max_trials=1).invoke(ASK)
    assert said(result["messages"]) == [QUESTION, ("ai", "No answer was reached (out_of_trials).")]


class Guess(BaseModel):
    score: float


def test_nor_is_an_invalid_structured_call_beside_a_real_one():
    send, sent = mailer()
    both = AIMessage(
        "", tool_calls=tool_call("send", text="hi").tool_calls + tool_call("Guess", score="x").tool_calls
    )
    model, options = Model([both, tool_call("Guess", score=1)]), {"response_format": ToolStrategy(Guess)}
    result = reflecting(model, [send], lambda s: s.output.score, options, schedule=["revise"]).invoke(ASK)
    assert "required format" in result["reflexion"]["trials"][0]["error"]
    assert (sent, result["structured_response"], ending(result)[1]) == (["hi"], Guess(score=1), "passed")


@pytest.mark.parametrize("how", ["input", "update_state"])
@pytest.mark.parametrize("pause", ["model", "ReflexionMiddleware.after_agent"])
def test_a_question_that_is_edited_during_a_pause_starts_a_new_run(how, pause):
    model, tasks = Model(["41", "42"]), []
    agent = reflecting(
        model,
        [],
        lambda s: tasks.append(s.task["prompt"]) or is_42(s),
        {"checkpointer": InMemorySaver()},
        schedule=["revise"],
    )
    agent.invoke({"messages": [HumanMessage("Forty plus one?", id="q")]}, THREAD, interrupt_after=[pause])
    edit = {"messages": [HumanMessage(QUESTION[1], id="q")]}
    if how == "update_state":
        agent.update_state(THREAD, edit if pause == "model" else {**edit, "jump_to": "model"})
    result = agent.invoke(edit if how == "input" else None, THREAD)
    assert said(model.sent[-1]) == [QUESTION]
    assert said(result["messages"]) == [QUESTION, ("ai", "42")]
    assert (len(result["reflexion"]["trials"]), tasks[-1]) == (1, QUESTION[1])


@pytest.mark.parametrize(
    ("replies", "expected", "role"),
    [
        (["42", TimeoutError()], ("42", "unverified"), "evaluator"),
        (["41", "1. FAIL: No.", TimeoutError()], ("41", "stalled"), "reflector"),
        (["41", "1. FAIL: No.", REFLECTION, TimeoutError()], ("41", "stalled"), "actor"),
        (["41", "1. FAIL: No.", REFLECTION, tool_call("crash")], ("41", "stalled"), "tool crash"),
    ],
)
def test_on_error_keep_ends_the_turn_with_the_best_answer(invoke, replies, expected, role):
    def crash() -> str:
        """Time out."""
        raise TimeoutError

    ours = ReflexionMiddleware(judge(), on_error="keep")
    result = invoke(create_agent(Model(replies), [crash], middleware=[ours]), ASK)
    assert ending(result) == expected
    assert result["reflexion"]["reason"].startswith(f"The {role} failed in trial")
    assert "TimeoutError" in result["reflexion"]["reason"]


def test_on_error_keep_raises_where_there_is_no_answer_and_lets_a_person_be_asked():
    with pytest.raises(TimeoutError):
        reflecting(Model([TimeoutError()]), on_error="keep").invoke(ASK)
    agent = reflecting(
        Model(["42"]), evaluator=human(), agent={"checkpointer": InMemorySaver()}, on_error="keep"
    )
    assert "__interrupt__" in agent.invoke(ASK, THREAD)


def test_on_error_keep_leaves_an_error_to_the_retries_around_us_first(invoke):
    tries = []

    def flaky() -> str:
        """Fail once."""
        tries.append(1)
        if len(tries) == 1:
            raise ConnectionError
        return "Found."

    model = Model(["41", ConnectionError(), tool_call("flaky"), "42"])
    retries = [ModelRetryMiddleware(initial_delay=0), ToolRetryMiddleware(initial_delay=0)]
    ours = ReflexionMiddleware(is_42, schedule=["revise"], on_error="keep")
    result = invoke(create_agent(model, [flaky], middleware=[*retries, ours]), ASK)
    assert said(result["messages"]) == [QUESTION, ("ai", ""), ("tool", "Found."), ("ai", "42")]
    assert (ending(result)[1], len(tries)) == ("passed", 2)


@pytest.mark.parametrize(
    ("reply", "expected"), [("41", ("Sorry.", "out_of_trials")), ("42", ("42", "passed"))]
)
def test_on_failure_takes_the_place_of_an_answer_that_did_not_pass(reply, expected):
    result = reflecting(Model([reply]), max_trials=1, on_failure="Sorry.").invoke(ASK)
    assert (ending(result), len(result["messages"])) == (expected, 2)
    assert result["reflexion"]["trials"][0]["answer"] == reply


def test_on_failure_also_withholds_a_structured_response():
    options = {"response_format": ToolStrategy(Guess)}
    agent = reflecting(Model([tool_call("Guess", score=0)]), agent=options, max_trials=1, on_failure="Sorry.")
    result = agent.invoke(ASK)
    assert (said(result["messages"]), result["structured_response"]) == ([QUESTION, ("ai", "Sorry.")], None)
