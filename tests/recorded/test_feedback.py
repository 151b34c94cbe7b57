import gzip
import json
import multiprocessing
import os
import threading
import uuid
from typing import TypedDict

import pytest
from conftest import ROOT
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph

import reflexion_graph as rg
from reflexion_graph.experiments.recorded.reader import RecordedRuns
from reflexion_graph.testing import ScriptedModel, tool_call

THREAD = {"configurable": {"thread_id": "7"}}


def is_42(submission):
    return "42" in submission.answer


def loop(log, factory=rg.create_reflexion_agent, **arguments):
    arguments = {"actor": lambda brief: brief.task["prompt"], "max_trials": 1} | arguments
    return factory(evaluator=is_42, log=log, **arguments)


def run_with(log, answer):
    return loop(log).invoke({"task": answer})["id"]


@pytest.fixture
def log(tmp_path):
    return tmp_path / "runs.jsonl"


class Question(TypedDict):
    question: str
    reply: str
    id: str


def wrapped(log, **arguments):
    graph = StateGraph(Question).add_node("answer", lambda state: {"reply": "42"}).add_edge(START, "answer")
    return loop(log, actor=graph.compile(), task_key="question", answer_key="reply", **arguments)


def with_middleware(log, **arguments):
    middleware = rg.ReflexionMiddleware(is_42, log=log)
    return create_agent(ScriptedModel(["42", "42"]), middleware=[middleware], **arguments)


SHAPES = {
    "loop": (loop, {"task": "42"}),
    "search": (lambda log, **given: loop(log, rg.create_search_agent, **given), {"task": "42"}),
    "chat": (lambda log, **given: rg.as_chat(loop(log, **given)), {"messages": [("user", "42")]}),
    "wrapped": (wrapped, {"question": "?", "id": "the user's own"}),
    "middleware": (with_middleware, {"messages": [("user", "?")]}),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_turn_returns_the_id_of_its_record_and_feedback_outranks_the_evaluator(invoke, log, shape):
    build, given = SHAPES[shape]
    agent = build(log, checkpointer=InMemorySaver())
    results = [invoke(agent, given, THREAD) for _ in range(2)]
    ids = [result.get("reflexion", result)["id"] for result in results]
    rg.add_feedback(log, ids[1], score=0, comment="Rude.")
    seen = [(run.id, run.verdict, run.passed, run.note) for run in RecordedRuns(log)]
    assert seen == [(ids[0], True, True, ""), (ids[1], True, False, "Rude.")]
    assert shape != "wrapped" or results[1]["id"] == "the user's own"


@pytest.mark.parametrize("shape", ["loop", "chat"])
def test_a_paused_turn_does_not_show_the_id_of_the_turn_before_it(log, shape):
    build, given = SHAPES[shape]
    agent = build(log, checkpointer=InMemorySaver(), interrupt_before=["evaluator"])
    agent.invoke(given, THREAD)
    assert agent.invoke(None, THREAD)["id"]
    assert agent.invoke(given, THREAD)["id"] is None


def test_a_key_id_of_the_users_own_is_left_alone(log):
    class Ticket(TypedDict):
        id: int

    agent = loop(log, state_schema=Ticket, actor=lambda brief: str(brief.state["id"]))
    result = agent.invoke({"task": "?", "id": 42})
    assert (result["id"], result["status"]) == (42, "passed")

    nodes = rg.Reflexion(actor=lambda brief: str(brief.state["id"]), evaluator=is_42, log=log)
    steps = [(name, getattr(nodes, name)) for name in ("start", "actor", "evaluator", "finish")]
    wired = StateGraph(nodes.State).add_sequence(steps).add_edge(START, "start").compile()
    assert wired.invoke({"task": "?", "id": "42"})["id"] == "42"


@pytest.mark.parametrize(
    ("feedback", "passed", "right_answer"),
    [
        ([{"comment": "Hm."}], True, None),
        ([{"score": 0.5}], False, None),
        ([{"score": False}, {"score": 0.8}], True, None),
        ([{"score": 0}, {"comment": "Still waiting."}], False, None),
        ([{"score": 1}, {"correction": "48"}], False, "48"),
        ([{"correction": "48"}, {"score": 0}], False, "48"),
        ([{"correction": "48"}, {"correction": {"total": 49}}], False, {"total": 49}),
        ([{"correction": "48"}, {"score": 1}], True, None),
        ([{"correction": " 42"}], True, " 42"),
    ],
)
def test_the_latest_verdict_counts_and_a_correction_is_the_right_answer(log, feedback, passed, right_answer):
    id = run_with(log, "42")
    for each in feedback:
        rg.add_feedback(str(log), uuid.UUID(id), **each)
    [run] = RecordedRuns(log)
    assert (run.passed, run.right_answer) == (passed, right_answer)


@pytest.mark.parametrize(
    ("id", "feedback", "message"),
    [
        ("a", {}, "needs a score, a correction or a comment"),
        ("a", {"correction": " "}, "needs a score"),
        ("a", {"score": 5}, "from 0 for wrong to 1 for right, not 5"),
        ("a", {"score": float("nan")}, "from 0"),
        ("a", {"score": "down"}, "not 'down'"),
        ("a", {"comment": 3}, "must be text"),
        ("a", {"correction": object()}, "text or JSON"),
        (None, {"score": 1}, 'under "id", not None'),
    ],
)
def test_feedback_that_makes_no_sense_is_refused_and_not_written(log, id, feedback, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rg.add_feedback(log, id, **feedback)
    assert not log.exists()


def test_a_log_that_is_a_function_gets_the_feedback_without_keys(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "hunter2hunter2")
    records = []

    async def keep(record):
        records.append(record)

    rg.add_feedback(keep, run_with(keep, "42"), score=0, comment="It told me hunter2hunter2.")
    assert [rg.report_runs(records)[key] for key in ("runs", "passed")] == [1, 0]
    assert (records[1]["feedback_for"], records[1]["comment"]) == (
        records[0]["id"],
        "It told me [SHOP_API_KEY].",
    )


def test_feedback_finds_its_run_across_a_rotation_and_an_unknown_id_is_reported(log):
    old = run_with(log, "42")
    rg.add_feedback(log, old, score=1)
    (rotated := log.with_name("runs.jsonl.2.gz")).write_bytes(gzip.compress(log.read_bytes()))
    log.unlink()
    for id in (old, "thread-7", "thread-7"):
        rg.add_feedback(log, id, score=0)
    new = run_with(log, "42")

    def read(source):
        runs = RecordedRuns(source)
        return {run.id: run.passed for run in runs}, runs.unknown_feedback, " ".join(runs.warnings)

    assert read(rotated) == ({old: False}, [], "")
    assert read(f"{log}*")[:2] == ({old: False, new: True}, ["thread-7"])
    assert read(log)[:2] == ({new: True}, [old, "thread-7"])
    assert "2 unknown ids" in read(log)[2]


def test_a_log_can_come_through_a_pipe(log, tmp_path):
    rg.add_feedback(log, run_with(log, "42"), score=0)
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[log.read_bytes()], daemon=True).start()
    assert [run.passed for run in RecordedRuns(pipe)] == [False]


def give_feedback(log, ids):
    for id in ids:
        rg.add_feedback(log, id, score=0, comment="é" * 20_000)


def test_processes_add_feedback_while_runs_are_logged(log):
    ids = [run_with(log, "42") for _ in range(30)]
    forking = multiprocessing.get_context("fork")
    writers = [forking.Process(target=give_feedback, args=(log, ids[at::3])) for at in range(3)]
    for writer in writers:
        writer.start()
    later = [run_with(log, "42") for _ in range(5)]
    for writer in writers:
        writer.join()
    runs = RecordedRuns(log)
    assert {run.id: run.passed for run in runs} == dict.fromkeys(ids, False) | dict.fromkeys(later, True)
    assert runs.warnings == []


def test_a_record_holds_what_the_actor_saw_in_its_best_trial(log, tmp_path):
    def actor(brief):
        reply = brief.model.invoke([("system", f"You sell tea. {brief.playbook}"), ("user", "?")])
        return rg.Attempt(reply.text, details={"k": brief.trial}, evidence=f"page {brief.trial}")

    model, scores = ScriptedModel(["a", "b"]), {"a": 0.6, "b": 0.2}
    agent = rg.create_reflexion_agent(
        model,
        actor=actor,
        evaluator=lambda submission: scores[submission.answer],
        playbook=rg.Playbook("Be brief."),
        schedule=["retry"],
        max_trials=2,
        log=log,
    )
    result = agent.invoke({"task": {"prompt": "Tea?", "data": {"shop": 1}, "reference": "Yes"}})
    [run] = RecordedRuns(log)
    assert (run.instructions, run.attempt) == ("You sell tea.", rg.Attempt("a", [], {"k": 1}, None, "page 1"))
    assert (run.task, run.reference) == ({"prompt": "Tea?", "history": [], "data": {"shop": 1}}, "Yes")
    assert "You sell tea" not in str(result)


def test_a_turn_is_read_back_with_its_system_prompt_and_the_tool_calls_of_earlier_turns(log):
    def price(item: str) -> str:
        """The price."""
        return "42 cents"

    model = ScriptedModel([tool_call("price", item="tea"), "It is 42.", "No idea."])
    middleware = rg.ReflexionMiddleware(is_42, log=log, max_trials=1, on_failure="Let me ask.")
    agent = create_agent(
        model, [price], system_prompt="You sell tea.", middleware=[middleware], checkpointer=InMemorySaver()
    )
    for said in ("How much?", "And two?"):
        agent.invoke({"messages": [("user", said)]}, THREAD)
    first, second = RecordedRuns(log)
    texts = ["You sell tea.", "How much?", "", "42 cents", "It is 42.", "And two?", "No idea."]
    assert [each.text for each in second.messages] == texts
    assert [each.text for each in first.messages] == texts[:5]
    assert second.messages[2].tool_calls[0]["args"] == {"item": "tea"}
    assert (first.sent, second.sent, second.group) == (None, "Let me ask.", "7")


def test_the_reply_of_a_chat_in_place_of_a_failed_answer_is_logged(log):
    chat = rg.as_chat(loop(log), on_failure="Let me ask.")
    for said in ("41", "42"):
        chat.invoke({"messages": [("user", said)]})
    assert [run.sent for run in RecordedRuns(log)] == ["Let me ask.", None]


def test_the_configs_metadata_is_logged_without_credentials(log):
    metadata = {"plan": "pro", "apiKey": "abc", "headers": {"Authorization": "abc"}, "client": object()}
    loop(log).invoke({"task": "42"}, {**THREAD, "metadata": metadata})
    [run] = RecordedRuns(log)
    hidden = "[data left out]"
    assert run.metadata == {
        "plan": "pro",
        "apiKey": hidden,
        "headers": {"Authorization": hidden},
        "client": "<object>",
    }


def test_a_stored_log_with_feedback_opens():
    [run] = RecordedRuns(ROOT / "tests/formats/log-1-feedback.jsonl")
    assert (run.verdict, run.passed, run.right_answer, run.note) == (
        True,
        False,
        "48",
        "It was six times eight.",
    )


def test_feedback_of_a_later_release_is_refused(log):
    run_with(log, "42")
    with log.open("a") as file:
        file.write(json.dumps({"version": 2, "feedback_for": "a"}))
    with pytest.raises(ValueError, match="line 2: the feedback has version 2"):
        list(RecordedRuns(log))
