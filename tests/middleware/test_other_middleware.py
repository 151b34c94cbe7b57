"""Beside LangChain's own middleware, in either order, and in a deep agent."""

import pytest
from agents import ASK, REFLECTION, THREAD, Model, calls, is_42, mailer, said
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    ModelFallbackMiddleware,
    ModelRetryMiddleware,
    PIIMiddleware,
    SummarizationMiddleware,
    before_agent,
    before_model,
)
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from reflexion_graph import ReflexionMiddleware, judge

QUESTION = ("human", "Six times seven?")


@pytest.fixture(params=["ours first", "ours last"])
def beside(request):
    def build(other, model, tools=(), evaluator=is_42, **settings):
        both = [ReflexionMiddleware(evaluator=evaluator, **settings), other]
        ordered = both if request.param == "ours first" else both[::-1]
        return create_agent(model, tools, middleware=ordered, checkpointer=InMemorySaver())

    return build


def retry(times=1):
    return ModelRetryMiddleware(max_retries=times, initial_delay=0, retry_on=(Exception,))


def test_a_summary_hides_neither_the_task_nor_a_tool_call(beside, invoke):
    send, sent = mailer()
    seen, model = [], Model([*(calls(text=text) for text in "abcd"), "41", REFLECTION, calls(text="e"), "42"])
    summary = SummarizationMiddleware(
        Model(lambda _: "Mails went out."), trigger=("messages", 4), keep=("messages", 1)
    )
    result = invoke(beside(summary, model, [send], lambda s: seen.append(s) or is_42(s)), ASK, THREAD)
    assert "Mails went out." in result["messages"][0].text
    assert [step["observation"] for step in seen[1].steps] == [f"Sent {text}" for text in "abcde"]
    assert seen[1].task["prompt"] == QUESTION[1]
    assert REFLECTION in model.requests[-1]
    assert result["reflexion"]["usage"]["calls"] == 8
    assert (sent, result["messages"][-1].text) == (list("abcde"), "42")


def test_what_was_redacted_stays_so(beside, invoke):
    @tool
    def look_up() -> str:
        """Find the customer."""
        return "It is bob@example.com"

    pii = PIIMiddleware("email", apply_to_output=True, apply_to_tool_results=True)
    replies = [
        calls("look_up"),
        "Ask eve@example.com",
        "1. FAIL: no",
        REFLECTION,
        "Or joe@example.com",
        "1. FAIL: no",
    ]
    agent = beside(pii, model := Model(replies), [look_up], judge("It is right."), max_trials=2)
    history = [("user", "I am ada@example.com"), ("ai", "Hello"), ("user", "Write to kim@example.com")]
    result = invoke(agent, {"messages": history}, THREAD)
    assert model.requests[3].count("[REDACTED_EMAIL]") == 4
    assert "@example" not in str([model.requests, result])
    states = [state.values for state in agent.get_state_history(THREAD)]
    assert "@example" not in str([[state[key] for key in state if "reflexion" in key] for state in states])


def test_a_retried_call_is_one_trial(beside, invoke):
    model = Model([ConnectionError(), "41", REFLECTION, ConnectionError(), "42"])
    result = invoke(beside(retry(), model), ASK, THREAD)
    assert [trial["answer"] for trial in result["reflexion"]["trials"]] == ["41", "42"]
    assert model.requests[3] == model.requests[4]


def test_a_retry_that_gives_up_is_never_scored(beside):
    result = beside(retry(0), Model([ConnectionError("down")]), evaluator=lambda s: True).invoke(ASK, THREAD)
    assert (result["reflexion"]["status"], result["reflexion"]["trials"]) == ("unverified", [])
    assert "down" in result["reflexion"]["reason"]
    assert "Model call failed" in result["messages"][-1].text


def test_a_retry_that_gives_up_later_leaves_the_best_answer(beside):
    result = beside(retry(0), Model(["41", REFLECTION, ConnectionError("down")])).invoke(ASK, THREAD)
    assert said(result["messages"]) == [QUESTION, ("ai", "41")]
    assert result["reflexion"]["status"] == "stalled"


def test_a_retry_does_not_get_past_the_budget(beside):
    agent = beside(retry(), Model([calls(text="hi")]), [mailer()[0]], token_budget=5)
    assert agent.invoke(ASK, THREAD)["reflexion"]["status"] == "out_of_budget"


def test_the_reflector_uses_the_fallback_that_answered(beside, invoke):
    down, spare = Model(lambda _: ConnectionError()), Model(["41", REFLECTION, "42"], model="spare")
    report = invoke(beside(ModelFallbackMiddleware(spare), down), ASK, THREAD)["reflexion"]
    assert [trial["model"] for trial in report["trials"]] == ["spare", "spare"]
    assert report["reflections"] == [REFLECTION]


def test_a_fallback_also_stands_in_for_the_stronger_model(beside):
    down, spare = Model(lambda _: ConnectionError()), Model(["42"], model="spare")
    agent = beside(ModelFallbackMiddleware(spare), Model(["41"]), schedule=["escalate"], escalate_to=down)
    assert [trial["model"] for trial in agent.invoke(ASK, THREAD)["reflexion"]["trials"]] == [
        "small",
        "spare",
    ]
    assert len(down.sent) == 1


def test_a_person_approves_each_tool_call_once(beside, invoke):
    send, sent = mailer()
    model = Model([calls(text="a"), "41", REFLECTION, calls(text="b"), "42"])
    agent = beside(HumanInTheLoopMiddleware({"send": True}), model, [send])
    edit = {"type": "edit", "edited_action": {"name": "send", "args": {"text": "c"}}}
    assert "__interrupt__" in invoke(agent, ASK, THREAD)
    assert "__interrupt__" in invoke(agent, Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    report = invoke(agent, Command(resume={"decisions": [edit]}), THREAD)["reflexion"]
    assert sent == ["a", "c"]
    assert (report["status"], len(report["trials"]), report["usage"]["calls"]) == ("passed", 2, 5)
    assert REFLECTION in model.requests[-1]


def test_the_notice_of_a_call_limit_is_no_answer(beside):
    result = beside(ModelCallLimitMiddleware(run_limit=1), Model(["41", REFLECTION])).invoke(ASK, THREAD)
    assert said(result["messages"]) == [QUESTION, ("ai", "41")]
    assert "limit" in result["reflexion"]["reason"]


def test_a_turn_that_a_guardrail_blocks_does_not_inherit_the_last_status(beside):
    @before_agent(can_jump_to=["end"])
    def guard(state, runtime):
        if "rude" in state["messages"][-1].text:
            return {"messages": [AIMessage("No.")], "jump_to": "end"}

    agent = beside(guard, Model(["42"]))
    agent.invoke(ASK, THREAD)
    result = agent.invoke({"messages": "Be rude."}, THREAD)
    assert (result["messages"][-1].text, result["reflexion"]["status"]) == ("No.", "unverified")


def test_a_message_that_another_middleware_adds_starts_no_new_turn(beside):
    @before_model
    def remind(state, runtime):
        return {"messages": [HumanMessage("Be brief.")]}

    result = beside(remind, Model(["1", "2", "3"]), schedule=["retry"]).invoke(ASK, THREAD)
    assert result["reflexion"]["status"] == "out_of_trials"


def test_a_deep_agents_files_are_kept_and_its_subagents_are_counted(invoke):
    write = calls("write_file", file_path="/answer.txt", content="42")
    delegate = calls("task", description="Multiply.", subagent_type="general-purpose")
    model = Model([delegate, "It is 42.", "Done.", REFLECTION, write, "Written."])
    middleware = ReflexionMiddleware(evaluator=lambda s: "/answer.txt" in s.state.get("files", {}))
    agent = create_deep_agent(model, middleware=[middleware], checkpointer=InMemorySaver())
    result = invoke(agent, ASK, THREAD)
    assert (result["reflexion"]["status"], result["reflexion"]["usage"]["calls"]) == ("passed", 6)
    assert list(result["files"]) == ["/answer.txt"]
    assert [each.text for each in result["messages"] if each.type == "ai" and each.text] == ["Written."]


def test_a_deep_agents_thread_is_stored_with_the_best_answer():
    middleware = ReflexionMiddleware(evaluator=lambda s: float(s.answer), schedule=["retry"], max_trials=2)
    agent = create_deep_agent(
        Model(["0.7", "0.2", "1"]), middleware=[middleware], checkpointer=InMemorySaver()
    )
    agent.invoke(ASK, THREAD)
    agent.invoke({"messages": "Again."}, THREAD)
    stored = agent.get_state(THREAD).values["messages"]
    assert said(stored) == [QUESTION, ("ai", "0.7"), ("human", "Again."), ("ai", "1")]


def test_a_subagent_with_the_middleware_keeps_its_trials_apart():
    worker = {"name": "worker", "description": "Works.", "system_prompt": "Work.", "tools": []}
    worker |= {
        "model": Model(["1", "2", "42"]),
        "middleware": [ReflexionMiddleware(is_42, schedule=["retry"])],
    }
    model = Model(["41", REFLECTION, calls("task", description="Multiply.", subagent_type="worker"), "42!"])
    report = create_deep_agent(model, subagents=[worker], middleware=[ReflexionMiddleware(is_42)]).invoke(ASK)
    assert [trial["answer"] for trial in report["reflexion"]["trials"]] == ["41", "42!"]
    assert report["reflexion"]["reflections"] == [REFLECTION]
    assert report["reflexion"]["usage"]["calls"] == 7
