import asyncio
import time

import pytest
from agents import ASK, REFLECTION, THREAD, Model, calls, is_42, mailer, reflecting, said
from langchain.agents import AgentState, create_agent
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command
from pydantic import BaseModel

from examples import side_effect
from reflexion_graph import Context, Lessons, ReflexionMiddleware, all_of, human, judge
from reflexion_graph.prompts import DEFAULTS

QUESTION = ("human", "Six times seven?")
MAILED = [QUESTION, ("ai", ""), ("tool", "Sent hi")]
PASS, FAIL = "1. PASS: it is right", "1. FAIL: it is wrong"
IMAGE = {"type": "image", "base64": "aGk=", "mime_type": "image/png"}


def saved():
    return {"checkpointer": InMemorySaver()}


def test_a_first_answer_that_passes_costs_no_further_call(invoke):
    result = invoke(reflecting(model := Model(["42"])), ASK)
    assert said(result["messages"]) == [QUESTION, ("ai", "42")]
    assert [said(request) for request in model.sent] == [[QUESTION]]
    assert set(result) == {"messages", "reflexion"}
    assert set(result["reflexion"]) == {"status", "trials", "reflections", "usage"}
    assert result["reflexion"]["status"] == "passed"


def test_the_conversation_ends_with_the_real_tool_calls_and_one_answer(invoke):
    send, sent = mailer()
    result = invoke(reflecting(Model([calls(text="hi"), "41", REFLECTION, "42"]), [send]), ASK)
    report = result["reflexion"]
    assert sent == ["hi"]
    assert said(result["messages"]) == [*MAILED, ("ai", "42")]
    assert [trial["answer"] for trial in report["trials"]] == ["41", "42"]
    assert report["trials"][1]["steps"][0]["observation"] == "Sent hi"
    assert report["reflections"] == [REFLECTION]
    assert report["usage"]["calls"] == 4
    assert [trial["usage"]["actor"]["calls"] for trial in report["trials"]] == [2, 1]


def test_the_example_pays_one_refund_in_two_trials():
    ledger, replies = [], [calls("refund", order="A17"), "Done.", "I left the receipt out.", "It is R-1001."]
    result = side_effect.build(Model(replies), ledger).invoke({"messages": "Refund A17."})
    assert ledger == ["A17"]
    assert [trial["passed"] for trial in result["reflexion"]["trials"]] == [False, True]


PREVIOUS = "Your previous attempt:\n41\n\nIt did not pass. Feedback:\nThat is not the product."
REFLECTED = f"Your reflections on what went wrong, oldest first:\n- {REFLECTION}"
AGAIN = f"{DEFAULTS['retry']}\n\n{DEFAULTS['tools_done']}"


@pytest.mark.parametrize(
    ("move", "note"),
    [
        ("reflect", f"{PREVIOUS}\n\n{REFLECTED}\n\n{AGAIN}"),
        ("rethink", f"{REFLECTED}\n\n{AGAIN}"),
        ("revise", f"{PREVIOUS}\n\n{AGAIN}"),
        ("retry", None),
        ("escalate", None),
    ],
    ids=lambda value: str(value)[:8],
)
def test_each_move_sends_exactly_this(move, note):
    send, sent = mailer()
    small, large = Model([calls(text="hi"), "41", "42"]), Model(["42"], model="large")
    agent = reflecting(
        small,
        [send],
        agent={"system_prompt": "Be brief."},
        schedule=[move],
        escalate_to=large,
        reflector_model=(reflector := Model([REFLECTION])),
    )
    last = agent.invoke(ASK)["reflexion"]["trials"][-1]
    actor = large if move == "escalate" else small
    assert said(actor.sent[-1]) == [("system", "Be brief."), *MAILED, *([("human", note)] if note else [])]
    assert len(reflector.sent) == (move in ("reflect", "rethink"))
    assert (last["move"], last["model"]) == (move, actor.model)
    assert sent == ["hi"]


def test_the_feedback_keeps_its_place_while_the_agent_calls_more_tools():
    model = Model(["41", calls(text="hi"), "42"])
    reflecting(model, [mailer()[0]], schedule=["revise"]).invoke(ASK)
    request = ("human", f"{QUESTION[1]}\n\n{PREVIOUS}\n\n{DEFAULTS['retry']}")
    assert said(model.sent[1]) == [request]
    assert said(model.sent[2]) == [request, *MAILED[1:]]


def test_an_escalation_lasts_and_the_reflector_stays_on_the_agents_model():
    small, large = Model(["40", REFLECTION]), Model(["41", "42"], model="large")
    result = reflecting(small, schedule=["escalate", "reflect"], escalate_to=large).invoke(ASK)
    assert [trial["model"] for trial in result["reflexion"]["trials"]] == ["small", "large", "large"]
    assert result["reflexion"]["reflections"] == [REFLECTION]


def test_the_best_answer_comes_after_every_tool_call(invoke):
    model = Model(["0.7", calls(text="hi"), "0.2"])
    agent = reflecting(model, [mailer()[0]], lambda s: float(s.answer), schedule=["retry"], max_trials=2)
    result = invoke(agent, ASK)
    assert said(result["messages"]) == [*MAILED, ("ai", "0.7")]
    assert result["reflexion"]["status"] == "out_of_trials"


@pytest.mark.parametrize(
    ("settings", "replies", "status"),
    [
        ({"pass_score": 0.5}, ["0.1", "0.6"], "passed"),
        ({"stop_after_no_gain": 1}, ["0.5", "0.4"], "stalled"),
        ({"patience": 1}, ["0.5", "0.5"], "stalled"),
    ],
)
def test_the_loops_rules_end_a_turn(settings, replies, status):
    agent = reflecting(Model(replies), evaluator=lambda s: float(s.answer), schedule=["revise"], **settings)
    report = agent.invoke(ASK)["reflexion"]
    assert (report["status"], len(report["trials"])) == (status, 2)


def test_each_turn_of_a_thread_is_a_run_of_its_own(invoke):
    model = Model(["41", REFLECTION, "42", "Still 42"])
    seen = []
    agent = reflecting(model, evaluator=lambda s: seen.append(s.task) or is_42(s), agent=saved())
    invoke(agent, ASK, THREAD)
    result = invoke(agent, {"messages": "Sure?"}, THREAD)
    assert said(model.sent[-1]) == [QUESTION, ("ai", "42"), ("human", "Sure?")]
    assert (len(result["reflexion"]["trials"]), result["reflexion"]["reflections"]) == (1, [])
    assert seen[-1]["prompt"] == "Sure?"
    assert [turn["content"] for turn in seen[-1]["history"]] == [QUESTION[1], "42"]


def test_a_new_message_ends_a_turn_that_an_error_left_open():
    model = Model(["41", REFLECTION, ConnectionError(), "42"])
    agent = reflecting(model, agent=saved())
    with pytest.raises(ConnectionError):
        agent.invoke(ASK, THREAD)
    result = agent.invoke({"messages": "And 40 + 2?"}, THREAD)
    assert said(model.sent[-1]) == [QUESTION, ("human", "And 40 + 2?")]
    assert len(result["reflexion"]["trials"]) == 1


def test_an_error_of_the_reflector_loses_no_paid_work(invoke):
    checked = []
    model = Model(["41", ConnectionError(), REFLECTION, "42"])
    agent = reflecting(model, evaluator=lambda s: checked.append(s.answer) or is_42(s), agent=saved())
    with pytest.raises(ConnectionError):
        invoke(agent, ASK, THREAD)
    result = invoke(agent, None, THREAD)
    assert checked == ["41", "42"]
    assert said(result["messages"]) == [QUESTION, ("ai", "42")]
    assert result["reflexion"]["reflections"] == [REFLECTION]


def test_an_error_of_the_evaluator_is_no_trial_and_the_answer_is_not_written_again():
    agent = reflecting(Model(["42", ConnectionError(), PASS]), evaluator=judge("It is right."), agent=saved())
    with pytest.raises(ConnectionError):
        agent.invoke(ASK, THREAD)
    result = agent.invoke(None, THREAD)
    assert said(result["messages"]) == [QUESTION, ("ai", "42")]
    assert [trial["passed"] for trial in result["reflexion"]["trials"]] == [True]


def test_a_person_can_be_the_evaluator_across_processes(invoke):
    model = Model(["41", PASS, REFLECTION, "42", PASS])
    agent = reflecting(model, evaluator=all_of(judge("It is right."), human()), agent=saved())
    assert invoke(agent, ASK, THREAD)["__interrupt__"][0].value["answer"] == "41"
    assert invoke(agent, Command(resume="Count again."), THREAD)["__interrupt__"][0].value["answer"] == "42"
    result = invoke(agent, Command(resume="yes"), THREAD)
    assert "Count again." in model.requests[3]
    assert said(result["messages"]) == [QUESTION, ("ai", "42")]
    assert result["reflexion"]["usage"]["calls"] == 5


@pytest.mark.parametrize("how", ["command", "update_state"])
def test_a_reflection_can_be_edited_during_a_pause(how):
    model, edit = Model(["41", REFLECTION, "42"]), {"reflexion": {"reflections": "Add one."}}
    agent = reflecting(model, agent=saved())
    paused = agent.invoke(ASK, THREAD, interrupt_after=["ReflexionMiddleware.after_agent"])["reflexion"]
    assert (paused["status"], paused["reflections"]) == (None, [REFLECTION])
    if how == "update_state":
        agent.update_state(THREAD, {**edit, "jump_to": "model"})
    result = agent.invoke(Command(update=edit) if how == "command" else None, THREAD)
    assert "- Add one." in model.requests[2]
    assert REFLECTION not in model.requests[2]
    assert result["reflexion"]["status"] == "passed"


def test_the_context_sets_a_turn_and_reaches_the_roles():
    model, seen, context = Model(["41"]), [], Context(max_trials=1, actor_prompt="Use digits.")
    agent = reflecting(
        model, evaluator=lambda s: bool(seen.append(s.context)), agent={"system_prompt": "Hi."}
    )
    assert agent.invoke(ASK, context=context)["reflexion"]["status"] == "out_of_trials"
    assert said(model.sent[0])[0] == ("system", "Hi.\n\nUse digits.")
    assert seen == [context]


def test_a_resume_can_lower_the_limit():
    agent = reflecting(Model(["41", REFLECTION]), agent=saved())
    agent.invoke(ASK, THREAD, interrupt_after=["ReflexionMiddleware.after_agent"])
    result = agent.invoke(None, THREAD, context=Context(max_trials=1))
    assert said(result["messages"]) == [QUESTION, ("ai", "41")]
    assert result["reflexion"]["status"] == "out_of_trials"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"schedule": ["ponder"]}, "unknown move"),
        ({"schedule": ["escalate"]}, "escalate_to"),
        ({"prices": {"small": 3}}, "prices must look like"),
        ({"cost_budget": 1}, "needs a price"),
        ({"lessons": True}, "need a store"),
    ],
)
def test_bad_input_is_refused_before_any_call(settings, message):
    model = Model([])
    with pytest.raises(ValueError, match=message):
        reflecting(model, **settings).invoke(ASK)
    assert model.sent == []


@pytest.mark.parametrize(
    "budget", [{"token_budget": 30}, {"cost_budget": 30, "prices": {"small": {"input": 1e6, "output": 1e6}}}]
)
def test_a_budget_stops_an_agent_that_calls_tools_for_ever(invoke, budget):
    model = Model(lambda request: calls(text="hi"))
    result = invoke(reflecting(model, [mailer()[0]], **budget), ASK)
    assert len(model.sent) == 2
    assert said(result["messages"]) == [
        *MAILED,
        *MAILED[1:],
        ("ai", "No answer was reached (out_of_budget)."),
    ]
    assert result["reflexion"]["usage"]["cost"] == (40 if "prices" in budget else None)


def test_a_budget_that_ends_in_a_later_trial_leaves_the_best_answer():
    model = Model(["41", calls(text="hi")])
    result = reflecting(model, [mailer()[0]], schedule=["retry"], token_budget=10).invoke(ASK)
    assert said(result["messages"]) == [*MAILED, ("ai", "41")]
    assert result["reflexion"]["status"] == "out_of_budget"


def test_an_answer_that_the_judge_had_no_budget_for_is_kept():
    result = reflecting(Model(["42"]), evaluator=judge(), token_budget=1).invoke(ASK)
    assert said(result["messages"]) == [QUESTION, ("ai", "42")]
    assert (result["reflexion"]["status"], result["reflexion"]["trials"]) == ("out_of_budget", [])


def test_a_tools_own_model_calls_are_counted_and_stopped(invoke):
    inner = Model(lambda request: "word " * 19)

    @tool
    def research() -> str:
        """Ask another model, often."""
        return "".join(inner.invoke("More.").text for _ in range(9))

    result = invoke(reflecting(Model([calls("research")]), [research], token_budget=60), ASK)
    assert (len(inner.sent), result["reflexion"]["usage"]["calls"]) == (2, 3)
    assert result["messages"][2].status == "error"
    assert result["reflexion"]["status"] == "out_of_budget"


def test_a_tools_time_counts():
    @tool
    def wait() -> str:
        """Wait."""
        time.sleep(0.3)
        return "Done"

    result = reflecting(Model([calls("wait")]), [wait], time_budget=0.3).invoke(ASK)
    assert result["reflexion"]["status"] == "out_of_budget"


REFUSAL = AIMessage("", response_metadata={"finish_reason": "content_filter"})


@pytest.mark.parametrize("late", [REFUSAL, ContextOverflowError("Too long")], ids=["refusal", "overflow"])
def test_a_late_refusal_ends_the_turn_with_the_best_answer(invoke, late):
    result = invoke(reflecting(Model(["41", REFLECTION, late])), ASK)
    assert said(result["messages"]) == [QUESTION, ("ai", "41")]
    assert result["reflexion"]["status"] == "stalled"
    assert "trial 2" in result["reflexion"]["reason"]


def test_an_empty_reply_is_a_failed_trial():
    trials = reflecting(Model(["", "42"]), schedule=["revise"]).invoke(ASK)["reflexion"]["trials"]
    assert [trial["error"] for trial in trials] == [DEFAULTS["reply_empty"], None]


def test_a_tool_that_returns_directly_gives_the_answer():
    send, _ = mailer()
    send.return_direct = True
    result = reflecting(Model([calls(text="41"), calls(text="42")]), [send], schedule=["revise"]).invoke(ASK)
    assert [trial["answer"] for trial in result["reflexion"]["trials"]] == ["Sent 41", "Sent 42"]
    assert [message.type for message in result["messages"]] == ["human", "ai", "tool", "ai", "tool"]


def test_an_image_reaches_the_agent_the_judge_and_the_reflector():
    model = Model(["41", FAIL, REFLECTION, "42", PASS])
    question = HumanMessage([{"type": "text", "text": "What does it show?"}, IMAGE])
    reflecting(model, evaluator=judge("It is right.")).invoke({"messages": [question]})
    assert [IMAGE in request[-1].content for request in model.sent] == [True] * 5


def test_an_image_from_a_tool_reaches_the_judge():
    @tool
    def look() -> list:
        """Take a screenshot."""
        return [IMAGE]

    reflecting(model := Model([calls("look"), "42", PASS]), [look], judge("It is right.")).invoke(ASK)
    assert IMAGE in model.sent[-1][-1].content


def test_the_evaluator_reads_the_agents_state():
    class Shop(AgentState):
        customer: str

    seen = []
    agent = reflecting(
        Model(["42"]), evaluator=lambda s: not seen.append(s.state), agent={"state_schema": Shop}
    )
    assert agent.invoke({**ASK, "customer": "Ada"})["customer"] == "Ada"
    assert seen[0]["customer"] == "Ada"
    assert said(seen[0]["messages"]) == [QUESTION, ("ai", "42")]


class Guess(BaseModel):
    score: float


@pytest.mark.parametrize("strategy", [ToolStrategy, ProviderStrategy])
def test_the_best_trials_structured_response_is_returned(invoke, strategy):
    replies = [
        calls("Guess", score=n) if strategy is ToolStrategy else f'{{"score":{n}}}' for n in (0.7, 0.2)
    ]
    options = {"response_format": strategy(Guess), **saved()}
    agent = reflecting(
        Model(replies), [], lambda s: s.output.score, options, schedule=["revise"], max_trials=2
    )
    result = invoke(agent, ASK, THREAD)
    assert result["structured_response"] == Guess(score=0.7)
    assert [trial["answer"] for trial in result["reflexion"]["trials"]] == ['{"score":0.7}', '{"score":0.2}']
    assert len(result["messages"]) == (3 if strategy is ToolStrategy else 2)
    assert "0.7" in result["messages"][-1].text


@pytest.mark.parametrize(
    ("strategy", "replies", "feedback"),
    [
        (ProviderStrategy, ['{"score": "high"}', '{"score": 1}'], "score"),
        (ToolStrategy, ["High.", calls("Guess", score=1)], "plain text"),
    ],
)
def test_a_reply_without_the_format_is_a_failed_trial(strategy, replies, feedback):
    options = {"response_format": strategy(Guess)}
    result = reflecting(Model(replies), [], lambda s: s.output.score, options, schedule=["revise"]).invoke(
        ASK
    )
    assert feedback in result["reflexion"]["trials"][0]["feedback"]
    assert result["structured_response"] == Guess(score=1)


def test_a_real_call_beside_a_rejected_structured_response_stays():
    send, sent = mailer()
    both = AIMessage("", tool_calls=calls(text="hi").tool_calls + calls("Guess", score=0).tool_calls)
    model, options = Model([both, calls("Guess", score=1)]), {"response_format": ToolStrategy(Guess)}
    result = reflecting(model, [send], lambda s: s.output.score, options, schedule=["retry"]).invoke(ASK)
    assert said(model.sent[1]) == MAILED
    assert [call["name"] for call in model.sent[1][1].tool_calls] == ["send"]
    assert (sent, result["structured_response"]) == (["hi"], Guess(score=1))


def test_a_budget_ends_an_agent_that_never_gets_the_format_right():
    model, options = (
        Model(lambda request: calls("Guess", score="x")),
        {"response_format": ToolStrategy(Guess)},
    )
    result = reflecting(model, agent=options, token_budget=30).invoke(ASK)
    assert (result["reflexion"]["status"], result["structured_response"]) == ("out_of_budget", None)


def test_the_loops_events_are_streamed():
    events = reflecting(Model([calls(text="hi"), "41", REFLECTION, "42"]), [mailer()[0]]).stream(
        ASK, stream_mode="custom"
    )
    expected = ["trial_started", "evaluated", "reflected", "trial_started", "evaluated", "finished"]
    assert [event["event"] for event in events] == expected


def test_only_the_agents_tokens_are_streamed():
    agent = reflecting(Model(["41", FAIL, REFLECTION, "42", PASS]), evaluator=judge("It is right."))
    chunks = [(chunk.text, about.get("trial")) for chunk, about in agent.stream(ASK, stream_mode="messages")]
    assert [chunk for chunk in chunks if chunk[0]] == [("41", 1), ("42", 2)]


def test_a_lesson_of_one_thread_reaches_the_next():
    lesson = "When multiplying, check the product by adding."
    model = Model(["41", REFLECTION, "42", lesson, "42", lesson])
    agent = reflecting(model, agent={"store": InMemoryStore()}, lessons=Lessons("sums", withhold=0))
    agent.invoke(ASK)
    result = agent.invoke(ASK)
    assert lesson in model.requests[4]
    assert said(result["messages"]) == [QUESTION, ("ai", "42")]
    assert [each["text"] for each in result["reflexion"]["lessons"]] == [lesson]


def test_one_middleware_serves_many_agents_at_once():
    async def slowly(submission):
        await asyncio.sleep(0.01)
        return is_42(submission)

    async def run_all():
        shared = ReflexionMiddleware(evaluator=slowly)
        models = [Model([f"no {n}", f"Agent {n} miscounted by one.", f"42 {n}"]) for n in range(8)]
        return await asyncio.gather(*(create_agent(m, middleware=[shared]).ainvoke(ASK) for m in models))

    for n, result in enumerate(asyncio.run(run_all())):
        assert result["messages"][-1].text == f"42 {n}"
        assert result["reflexion"]["reflections"] == [f"Agent {n} miscounted by one."]
        assert result["reflexion"]["usage"]["calls"] == 3
