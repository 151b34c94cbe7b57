import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import FrozenInstanceError, dataclass
from operator import add
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command, interrupt

from reflexion_graph import Attempt, Context, Evaluation, create_reflexion_agent, judge
from reflexion_graph.testing import ScriptedModel

TASK = {"task": "What is six times seven?"}
THREAD = {"configurable": {"thread_id": "1"}}
SECOND_TRY = ["41", "I miscounted by one.", "42"]


def is_42(submission):
    return submission.answer == "42"


def counting(**options):
    """An agent that never passes, never repeats itself and needs no model."""
    parts = {
        "actor": lambda brief: f"attempt {brief.trial}",
        "evaluator": lambda submission: False,
        "reflector": lambda review: f"lesson from {review.trial['answer']}",
    }
    return create_reflexion_agent(**parts | options)


def test_a_failed_trial_is_reflected_on_and_tried_again(invoke):
    model = ScriptedModel(SECOND_TRY)
    agent = create_reflexion_agent(model, evaluator=lambda s: Evaluation(is_42(s), feedback="Too low."))
    result = invoke(agent, TASK)
    assert type(agent) is CompiledStateGraph
    assert set(result) == {"answer", "details", "status", "reflections", "trials", "usage"}
    assert (result["answer"], result["status"]) == ("42", "passed")
    assert result["reflections"] == ["I miscounted by one."]
    assert "Too low." in model.requests[1]
    assert all(text in model.requests[2] for text in ("41", "Too low.", "I miscounted by one."))


def test_usage_covers_every_role_and_the_reflector_may_have_its_own_model(invoke):
    model, other = ScriptedModel(["41", "FAIL: low", "42", "PASS"]), ScriptedModel(["Add one more."])
    result = invoke(create_reflexion_agent(model, evaluator=judge(), reflector_model=other), TASK)
    calls = [{role: usage["calls"] for role, usage in trial["usage"].items()} for trial in result["trials"]]
    assert calls == [
        {"actor": 1, "evaluator": 1, "reflector": 1},
        {"actor": 1, "evaluator": 1, "reflector": 0},
    ]
    assert result["usage"]["input_tokens"] == len(" ".join(model.requests + other.requests).split())
    assert (result["usage"]["calls"], result["usage"]["output_tokens"]) == (5, 8)


def test_tokens_that_are_not_reported_are_unknown_and_still_end_a_budget():
    model = ScriptedModel(lambda request: AIMessage(f"wrong answer {len(model.requests)}"))
    result = create_reflexion_agent(model, evaluator=is_42, token_budget=10).invoke(TASK)
    assert (result["usage"]["input_tokens"], result["usage"]["calls"], result["status"]) == (
        None,
        1,
        "out_of_budget",
    )


@pytest.mark.parametrize(("scores", "best"), [([0.8, 0.3, 0.5], 1), ([0.5, 0.5, 0.1], 2), ([0.9, 0.2, 1], 3)])
def test_the_answer_is_the_best_attempt(scores, best):
    result = counting(evaluator=lambda s: scores[len(s.trials)]).invoke(TASK)
    assert (result["answer"], result["trials"][-1]["best"]) == (f"attempt {best}", best)


def test_later_evidence_reranks_earlier_trials_and_notes_come_back():
    def evaluator(s):
        return Evaluation(
            False, 0.5, rescored=[0.9, 0.1][: len(s.trials)], notes=[*(s.notes or []), s.answer]
        )

    agent = counting(evaluator=evaluator, checkpointer=InMemorySaver())
    assert [trial["best"] for trial in agent.invoke(TASK, THREAD)["trials"]] == [1, 1, 1]
    assert agent.get_state(THREAD).values["notes"] == ["attempt 1", "attempt 2", "attempt 3"]


def test_no_reflection_follows_the_last_trial():
    result = counting().invoke(TASK)
    assert result["status"] == "out_of_trials"
    assert [bool(trial["reflection"]) for trial in result["trials"]] == [True, True, False]


def test_the_actor_reads_the_last_three_reflections():
    briefs = []
    counting(actor=lambda brief: briefs.append(brief) or str(brief.trial), max_trials=6).invoke(TASK)
    assert briefs[-1].reflections == ["lesson from 3", "lesson from 4", "lesson from 5"]
    with pytest.raises(FrozenInstanceError):
        briefs[0].trial = 7


def test_older_reflections_are_summarised_on_request(invoke):
    model = ScriptedModel(["The first two, merged."])
    result = invoke(counting(model=model, max_trials=4, max_reflections=2, summarize=True), TASK)
    assert result["reflections"] == ["The first two, merged.", "lesson from attempt 3"]
    assert "lesson from attempt 1\n- lesson from attempt 2" in model.requests[0]


@pytest.mark.parametrize(
    "junk",
    ["925", "", "...", "N/A", "1 2 3", "I WAS off  by one", "no " * 50 + "way", "<think>hm, well", None],
)
def test_junk_and_copies_stay_out_of_memory_and_the_feedback_serves(junk):
    model, reflections = ScriptedModel(["1", "2", "3"]), iter(["I was off by one.", junk])
    agent = create_reflexion_agent(
        model,
        evaluator=lambda s: {"score": 0, "comment": f"{s.answer} is low"},
        reflector=lambda r: next(reflections),
    )
    assert agent.invoke(TASK)["reflections"] == ["I was off by one."]
    assert "2 is low" in model.requests[2]


def test_a_reflection_in_a_script_without_spaces_is_kept():
    assert counting(reflector=lambda review: "計算を間違えた").invoke(TASK)["reflections"] == [
        "計算を間違えた"
    ]


@pytest.mark.parametrize(
    ("patience", "trials", "status"), [(2, 3, "stalled"), (1, 2, "stalled"), (None, 5, "out_of_trials")]
)
def test_repeats_stall_the_run(patience, trials, status):
    result = counting(actor=lambda brief: "same" + " " * brief.trial, patience=patience, max_trials=5).invoke(
        TASK
    )
    assert (len(result["trials"]), result["status"]) == (trials, status)


def test_a_repeat_is_told_to_try_differently():
    model = ScriptedModel(["41", "41", "40", "42"])
    create_reflexion_agent(model, evaluator=is_42, max_reflections=0, max_trials=4).invoke(TASK)
    assert ["different approach" in request for request in model.requests] == [False, False, True, False]


def test_the_same_answer_by_other_actions_is_no_repeat():
    agent = counting(actor=lambda brief: Attempt("same", [{"action": f"look {brief.trial}"}]))
    assert agent.invoke(TASK)["status"] == "out_of_trials"


def test_an_evaluator_with_nothing_to_check_ends_the_run_unverified():
    result = counting(evaluator=lambda s: Evaluation(None)).invoke(TASK)
    assert (result["status"], result["answer"]) == ("unverified", "attempt 1")


def test_a_budget_that_cuts_the_first_trial_short_leaves_no_answer(invoke):
    def actor(brief):
        return [brief.model.invoke("think").text for _ in range(3)][-1]

    model = ScriptedModel(["a"] * 3)
    result = invoke(counting(model=model, actor=actor, token_budget=4), TASK)
    assert (result["status"], result["answer"], result["usage"]["calls"]) == ("out_of_budget", None, 2)


def test_a_budget_acts_between_the_calls_of_a_judge(invoke):
    result = invoke(create_reflexion_agent(ScriptedModel(["41"]), evaluator=judge(), token_budget=1), TASK)
    assert (result["status"], result["usage"]["calls"]) == ("out_of_budget", 1)


def test_working_time_counts_and_paused_time_does_not(monkeypatch):
    skipped, clock = [0], time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: clock() + skipped[0])

    def slow(submission):
        skipped[0] += 60
        return False

    agent = counting(
        evaluator=slow, time_budget=100, checkpointer=InMemorySaver(), interrupt_after=["reflector"]
    )
    agent.invoke(TASK, THREAD)
    skipped[0] += 1000
    result = agent.invoke(None, THREAD)
    assert (result["status"], len(result["trials"])) == ("out_of_budget", 2)


def test_nothing_carries_over_between_runs():
    model = ScriptedModel(
        lambda r: "I miscounted it." if "You study" in r else "42" if "miscounted" in r else "41"
    )
    agent = create_reflexion_agent(model, evaluator=is_42, checkpointer=InMemorySaver())
    results = [agent.invoke(TASK, THREAD), agent.invoke(TASK, THREAD)]
    with ThreadPoolExecutor(8) as pool:
        results += pool.map(lambda n: agent.invoke(TASK, {"configurable": {"thread_id": f"t{n}"}}), range(8))
    assert {(len(r["trials"]), len(r["reflections"]), r["usage"]["calls"]) for r in results} == {(2, 1, 3)}


@pytest.mark.parametrize(
    "setting",
    [
        {"max_trials": 0},
        {"max_trials": 2.5},
        {"token_budget": -1},
        {"time_budget": -1},
        {"patience": 0},
        {"max_reflections": -1},
    ],
)
def test_a_senseless_setting_is_refused_at_the_factory_and_in_a_context(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        counting(**setting)
    with pytest.raises(ValueError, match=next(iter(setting))):
        counting().invoke(TASK, context=Context(**setting))


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        ("", "is empty"),
        (" \n", "is empty"),
        (None, 'needs a "task"'),
        ({}, "is empty"),
        ({"question": "x"}, "unknown key 'question'"),
        ({"prompt": 7}, "must be text"),
        ({"prompt": "x", "data": {"a": object()}}, "plain JSON"),
        ({"prompt": "x", "history": [1]}, '"history" must be a list'),
        ("x" * 1_000_001, "limit is 1,000,000"),
    ],
    ids=range(9),
)
def test_a_bad_task_is_refused_before_any_model_call(task, cause):
    model = ScriptedModel([])
    with pytest.raises(ValueError, match=cause):
        create_reflexion_agent(model, evaluator=is_42).invoke({"task": task})
    assert not model.requests


@pytest.mark.parametrize("verdict", [None, "yes", {"comment": "x"}])
def test_a_result_that_is_no_verdict_is_an_error(verdict):
    with pytest.raises(TypeError, match="An evaluator must return"):
        counting(evaluator=lambda s: verdict).invoke(TASK)


@pytest.mark.parametrize("score", [7, -0.1, float("nan")])
def test_a_score_out_of_range_is_an_error(score):
    with pytest.raises(ValueError, match="must be from 0 to 1"):
        counting(evaluator=lambda s: score).invoke(TASK)


def test_a_part_that_needs_a_model_says_so():
    with pytest.raises(ValueError, match="needs a model"):
        create_reflexion_agent(evaluator=is_42).invoke(TASK)


def test_an_error_is_raised_and_resuming_repeats_no_finished_call(invoke):
    model = ScriptedModel(["42", "Hmm.", ConnectionError("provider down"), "PASS"])
    agent = create_reflexion_agent(model, evaluator=judge(), checkpointer=InMemorySaver())
    with pytest.raises(ConnectionError, match="provider down"):
        invoke(agent, TASK, THREAD)
    result = invoke(agent, None, THREAD)
    assert (result["status"], result["usage"]["calls"], len(model.requests)) == ("passed", 3, 4)


def test_async_parts_work_either_way(invoke):
    async def actor(brief):
        await asyncio.sleep(0)
        return await brief.model.ainvoke(brief.task["prompt"])

    async def evaluator(submission):
        return is_42(submission)

    result = invoke(
        counting(model=ScriptedModel(["41", "42"]), actor=actor, evaluator=lambda s: evaluator(s)), TASK
    )
    assert (result["status"], result["usage"]["calls"]) == ("passed", 2)


def test_a_built_in_part_can_be_called_from_a_function(invoke):
    agent = create_reflexion_agent(ScriptedModel(["42", "PASS"]), evaluator=lambda s: judge("Right")(s))
    assert invoke(agent, TASK)["usage"]["calls"] == 2


def test_many_trials_hit_no_recursion_limit_wherever_the_graph_is_called():
    agent = counting(max_trials=15)

    @tool
    def solve(task: str) -> dict:
        """Solve it."""
        return agent.invoke({"task": task})

    results = [
        solve.invoke("x"),
        RunnableLambda(lambda given, config: agent.invoke(given, config)).invoke(TASK),
        (RunnableLambda(lambda given: given) | agent).invoke(TASK),
        *agent.with_config(tags=["a copy"]).batch([TASK, TASK]),
        *asyncio.run(agent.abatch([TASK, TASK])),
    ]
    assert {len(result["trials"]) for result in results} == {15}


def test_a_parent_with_the_same_list_keys_gets_no_duplicates_and_keeps_its_context():
    class Parent(TypedDict):
        task: str
        reflections: Annotated[list, add]
        trials: Annotated[list, add]

    @dataclass
    class App:
        model: str = "the parent's own"

    app, seen = App(), []
    agent = counting(evaluator=lambda s: bool(seen.append(s.context)), max_trials=2)
    parent = StateGraph(Parent, App).add_node("agent", agent).add_edge(START, "agent").compile()
    result = parent.invoke({**TASK, "reflections": ["mine"]}, context=app)
    assert (result["reflections"], len(result["trials"])) == (["mine", "lesson from attempt 1"], 2)
    assert seen[0] is app


def test_settings_from_a_context_survive_a_pause_and_a_reflection_can_be_edited():
    model = ScriptedModel(["41", "I miscounted it.", "40"])
    agent = create_reflexion_agent(
        model, evaluator=is_42, checkpointer=InMemorySaver(), interrupt_after=["reflector"]
    )
    agent.invoke(TASK, THREAD, context=Context(max_trials=2, actor_prompt="Be brief about {task} {x.y}"))
    agent.update_state(THREAD, {"reflections": ["Use a table."]})
    assert agent.invoke(None, THREAD)["status"] == "out_of_trials"
    assert model.requests[2].startswith("Be brief about What is six times seven? {x.y}")
    assert "Use a table." in model.requests[2]
    assert "miscounted" not in model.requests[2]


def test_a_context_cannot_name_a_folder_as_its_model():
    with pytest.raises(ValueError, match="REFLEXION_MODELS"):
        counting().invoke(TASK, context=Context(model="local:/some/folder"))


def test_an_interrupt_in_a_part_pauses_the_run(invoke):
    agent = counting(evaluator=lambda s: interrupt(s.answer) == "yes", checkpointer=InMemorySaver())
    assert invoke(agent, TASK, THREAD)["__interrupt__"][0].value == "attempt 1"
    assert invoke(agent, Command(resume="yes"), THREAD)["status"] == "passed"


def test_the_reference_reaches_the_evaluator_alone():
    seen = []
    agent = counting(
        actor=lambda brief: seen.append(repr(brief)) or "no",
        reflector=lambda review: seen.append(repr(review)),
        evaluator=lambda s: s.reference == "s3cret" and len(s.trials) == 1,
    )
    assert agent.invoke({"task": {"prompt": "Guess.", "reference": "s3cret"}})["status"] == "passed"
    assert "s3cret" not in "".join(seen)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_streams_carry_the_actors_tokens_and_the_named_events(asynchronous):
    model = ScriptedModel(["it is 41", "FAIL", "Count it again.", "it is 42", "PASS"])
    agent, modes = create_reflexion_agent(model, evaluator=judge()), ["messages", "custom"]

    async def collect():
        return [item async for item in agent.astream(TASK, stream_mode=modes)]

    items = asyncio.run(collect()) if asynchronous else list(agent.stream(TASK, stream_mode=modes))
    tokens = [(item[1]["trial"], item[0].text) for mode, item in items if mode == "messages" and item[0].text]
    assert tokens == [(1, "it "), (1, "is "), (1, "41"), (2, "it "), (2, "is "), (2, "42")]
    events = [item["event"] for mode, item in items if mode == "custom"]
    assert events == ["trial_started", "evaluated", "reflected", "trial_started", "evaluated", "finished"]


def test_prompts_are_replaced_by_files_and_checked(tmp_path):
    (tmp_path / "Reflector.MD").write_bytes("Réfléchis.".encode("utf-16"))
    model = ScriptedModel(SECOND_TRY)
    create_reflexion_agent(model, evaluator=is_42, prompts=tmp_path).invoke(TASK)
    assert model.requests[1].startswith("Réfléchis.")
    with pytest.raises(ValueError, match="no prompt named 'acter'"):
        counting(prompts={"acter": "x"})
    with pytest.raises(ValueError, match=r"must hold \{feedback\}"):
        counting(prompts={"previous": "{attempt}"})
