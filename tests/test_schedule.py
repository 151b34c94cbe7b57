import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

from benchmarks.real_models.prefix import repeated_fraction
from benchmarks.replays import schedules as replay_schedules
from reflexion_graph import Context, Evaluation, create_reflexion_agent, create_search_agent, judge
from reflexion_graph.testing import ScriptedModel

TASK, THREAD = {"task": "Six times seven?"}, {"configurable": {"thread_id": "1"}}
PROMPTS = {"actor": "Answer in digits.", "retry": "Try once more."}
FIRST = f"{PROMPTS['actor']}\n\nSix times seven?"
ATTEMPT = "Your previous attempt:\n41\n\nIt did not pass. Feedback:\nToo low."
REFLECTION = "Your reflections on what went wrong, oldest first:\n- Count again."
FEEDBACK = "An earlier attempt did not pass. Feedback on it:\nToo low."
PRICES = {"cheap": {"input": 1, "output": 2}, "strong": {"input": 10, "output": 20, "cached": 1}}


def is_42(submission):
    return Evaluation(submission.answer == "42", feedback="Too low.")


def priced(name, *texts, cached=0):
    usage = {
        "input_tokens": 1000,
        "output_tokens": 100,
        "total_tokens": 1100,
        "input_token_details": {"cache_read": cached},
    }
    return ScriptedModel(
        [AIMessage(text, usage_metadata=usage, response_metadata={"model_name": name}) for text in texts]
    )


@pytest.mark.parametrize(
    ("move", "reflections", "shown"),
    [
        ("reflect", ["Count again."], [ATTEMPT, REFLECTION, PROMPTS["retry"]]),
        ("rethink", ["Count again."], [REFLECTION, PROMPTS["retry"]]),
        ("rethink", ["N/A"], [FEEDBACK, PROMPTS["retry"]]),
        ("revise", [], [ATTEMPT, PROMPTS["retry"]]),
        ("retry", [], []),
    ],
)
def test_each_move_sends_exactly_this(invoke, move, reflections, shown):
    model = ScriptedModel(["41", *reflections, "42"])
    result = invoke(create_reflexion_agent(model, evaluator=is_42, schedule=[move], prompts=PROMPTS), TASK)
    assert model.requests[-1] == "\n\n".join([FIRST, *shown])
    assert [trial["move"] for trial in result["trials"]] == [None, move]


def test_escalate_sends_the_first_request_to_each_next_model_and_stays_with_the_last():
    cheap, middle, strong = priced("cheap", "1"), priced("middle", "2"), priced("strong", "3", "42")
    agent = create_reflexion_agent(
        cheap,
        evaluator=is_42,
        schedule=["escalate"],
        escalate_to=[middle, strong],
        max_trials=4,
        prompts=PROMPTS,
    )
    assert [trial["model"] for trial in agent.invoke(TASK)["trials"]] == [
        "cheap",
        "middle",
        "strong",
        "strong",
    ]
    assert strong.requests == [FIRST, FIRST]


def test_a_run_that_is_resumed_after_an_escalation_keeps_its_model_and_its_cost():
    saver, settings = (
        InMemorySaver(),
        {"evaluator": is_42, "schedule": ["escalate", "revise"], "prices": PRICES},
    )
    first = create_reflexion_agent(
        priced("cheap", "1"), escalate_to=priced("strong", "2"), checkpointer=saver, **settings
    )
    with pytest.raises(AssertionError, match="script"):
        first.invoke(TASK, THREAD)
    second = create_reflexion_agent(
        priced("cheap"), escalate_to=priced("strong", "42"), checkpointer=saver, **settings
    )
    assert second.invoke(None, THREAD)["usage"]["cost"] == pytest.approx(0.0012 + 0.012 + 0.012)


@pytest.mark.parametrize(
    ("move", "is_told"), [("reflect", True), ("revise", True), ("rethink", False), ("retry", False)]
)
def test_the_actor_is_told_the_short_answers_that_failed_before_its_last(move, is_told):
    model = ScriptedModel(["Oslo", "A long answer. " * 6, "Two\nlines", "Bergen", "Bodo"])
    create_reflexion_agent(
        model, evaluator=lambda _: False, reflector=lambda _: "Go north.", schedule=[move], max_trials=5
    ).invoke({"task": "Which town?"})
    assert ("did not pass either:\n- Oslo\n\n" in model.requests[-1]) == is_told
    assert ("Oslo" in model.requests[-1]) == is_told
    assert "either" not in model.requests[1]


def test_a_branch_of_a_search_is_told_the_answers_that_failed_on_the_others():
    model = ScriptedModel(["Oslo", "Bergen", "Bodo"])
    create_search_agent(
        model, evaluator=lambda _: False, reflector=lambda _: None, width=2, max_trials=3
    ).invoke({"task": "Which town?"})
    assert all(town in model.requests[-1] for town in ("Oslo", "Bergen"))


def test_blind_repeats_do_not_stall_a_run():
    agent = create_reflexion_agent(actor=lambda _: "41", evaluator=is_42, schedule=["retry"], max_trials=5)
    assert agent.invoke(TASK)["status"] == "out_of_trials"


def test_repeats_do_not_keep_a_run_from_its_stronger_model():
    schedule = ["revise", "revise", "escalate"]
    agent = create_reflexion_agent(
        ScriptedModel(["41"] * 3),
        evaluator=is_42,
        schedule=schedule,
        escalate_to=ScriptedModel(["42"]),
        max_trials=4,
    )
    assert agent.invoke(TASK)["status"] == "passed"


def test_the_picture_shows_both_ways_back_to_the_actor():
    edges = {(edge.source, edge.target) for edge in create_reflexion_agent(evaluator=is_42).get_graph().edges}
    assert {("evaluator", "actor"), ("evaluator", "reflector"), ("reflector", "actor")} <= edges


def test_cached_tokens_have_their_own_price():
    result = create_reflexion_agent(
        priced("strong", "42", cached=800), evaluator=is_42, prices=PRICES
    ).invoke(TASK)
    assert result["usage"]["cached_tokens"] == 800
    assert result["trials"][0]["usage"]["actor"]["cost"] == pytest.approx((200 * 10 + 800 + 100 * 20) / 1e6)


def test_an_unknown_price_is_none():
    assert (
        create_reflexion_agent(priced("other", "42"), evaluator=is_42).invoke(TASK)["usage"]["cost"] is None
    )


def test_no_call_starts_once_the_dollars_are_spent():
    model = priced("cheap", "1", "2")
    agent = create_reflexion_agent(
        model, evaluator=is_42, schedule=["retry"], prices=PRICES, cost_budget=0.002
    )
    result = agent.invoke(TASK)
    assert (result["status"], result["answer"]) == ("out_of_budget", "2")


@pytest.mark.parametrize(
    ("verdict", "status"),
    [
        (0.8, "passed"),
        ({"score": 0.8}, "passed"),
        (0.79, "out_of_trials"),
        (Evaluation(False, 0.9), "out_of_trials"),
        ({"passed": False, "score": 0.9}, "out_of_trials"),
    ],
)
def test_a_bare_score_passes_from_the_pass_score_and_a_verdict_stands(verdict, status):
    agent = create_reflexion_agent(
        actor=lambda _: "x", evaluator=lambda _: verdict, pass_score=0.8, max_trials=1
    )
    assert agent.invoke(TASK)["status"] == status


def test_a_run_stalls_after_trials_without_a_better_score():
    scores = [0.2, 0.1, 0.5, 0.5, 0.4, 0.9]
    agent = create_reflexion_agent(
        actor=lambda brief: str(brief.trial),
        evaluator=lambda s: scores[len(s.trials)],
        max_trials=6,
        stop_after_no_gain=2,
    )
    result = agent.invoke(TASK)
    assert (result["status"], len(result["trials"]), result["answer"]) == ("stalled", 5, "4")


BAD = [
    ({"schedule": ["ponder"]}, "unknown move 'ponder'"),
    ({"schedule": []}, "at least one"),
    ({"schedule": ["escalate"]}, "escalate_to"),
    ({"prices": {"m": {"input": 1}}}, "price of 'm'"),
    ({"prices": {"m": {"input": -1, "output": float("nan")}}}, "price of 'm'"),
    ({"cost_budget": 1}, "needs a price"),
    ({"cost_budget": 0}, "cost_budget"),
    ({"pass_score": 80}, "pass_score"),
    ({"stop_after_no_gain": 0}, "stop_after_no_gain"),
]


@pytest.mark.parametrize(("settings", "cause"), BAD)
@pytest.mark.parametrize("place", ["factory", "context"])
def test_a_bad_setting_is_refused_before_any_call(settings, cause, place):
    model, (own, context) = (
        ScriptedModel([]),
        (settings, None) if place == "factory" else ({}, Context(**settings)),
    )
    with pytest.raises(ValueError, match=cause):
        create_reflexion_agent(model, evaluator=is_42, **own).invoke(TASK, context=context)
    assert not model.requests


def test_a_run_can_escalate_only_to_a_listed_model(monkeypatch):
    monkeypatch.setenv("REFLEXION_MODELS", "openai:allowed")
    agent = create_reflexion_agent(ScriptedModel([]), evaluator=is_42)
    with pytest.raises(ValueError, match="not listed"):
        agent.invoke(TASK, context={"schedule": ["escalate"], "escalate_to": ["openai:expensive"]})


def test_a_search_takes_no_schedule():
    with pytest.raises(ValueError, match="schedule"):
        create_search_agent(evaluator=is_42, schedule=["retry"])


def test_every_role_starts_with_the_text_of_an_earlier_request():
    model = ScriptedModel(lambda request: f"1. FAIL: Reason number {len(model.requests)}.")
    create_reflexion_agent(model, evaluator=judge()).invoke({"task": "A long text. " * 1540})
    assert len(model.requests) == 8
    assert repeated_fraction(model.requests) > 0.9


def test_the_replay_of_two_models_gives_the_published_result(data):
    rows = replay_schedules.read(data / "recorded/humaneval-two-models.jsonl.gz")
    solved, dollars = replay_schedules.column(rows, 1, 5)
    assert solved == pytest.approx(0.928, abs=0.002)
    assert dollars == pytest.approx(0.80, abs=0.02)
