"""What a reviewer finds in a LangSmith trace, for each shape of agent."""

import asyncio
import json
import re
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelFallbackMiddleware, before_model
from langchain_core.exceptions import ContextOverflowError
from langchain_core.tools import tool
from langchain_core.tracers.langchain import LangChainTracer
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command
from langsmith import LS_MESSAGE_VIEW_EXCLUDE, Client, traceable, tracing_context

from reflexion_graph import (
    Evaluation,
    Reflexion,
    ReflexionMiddleware,
    as_chat,
    create_reflexion_agent,
    create_search_agent,
    human,
    judge,
)
from reflexion_graph.testing import ScriptedModel, tool_call

QUESTION, REFLECTION = "Six times seven?", "I miscounted by one, so I will count again."
TASK, CHAT = {"task": QUESTION}, {"messages": [("user", QUESTION)]}


def is_42(submission):
    return Evaluation(submission.answer == "42", feedback=f"It says {submission.answer}.")


def wired(model, **options):
    loop = Reflexion(model, **options)
    builder = StateGraph(loop.State)
    for name in ("start", "actor", "evaluator", "reflector", "finish"):
        builder.add_node(name, getattr(loop, name))
    for edge in ((START, "start"), ("start", "actor"), ("actor", "evaluator"), ("reflector", "actor")):
        builder.add_edge(*edge)
    return builder.add_conditional_edges("evaluator", loop.route).compile()


def with_middleware(model, *others, tools=(), checkpointer=None, store=None, **options):
    middleware = [*others, ReflexionMiddleware(**{"evaluator": is_42} | options)]
    return create_agent(model, tools, middleware=middleware, checkpointer=checkpointer, store=store)


SHAPES = {
    "loop": (create_reflexion_agent, TASK),
    "middleware": (with_middleware, CHAT),
    "search": (lambda model, **options: create_search_agent(model, width=1, **options), TASK),
    "wired": (wired, TASK),
    "chat": (lambda model, **options: as_chat(create_reflexion_agent(model, **options)), CHAT),
}


@pytest.fixture
def traced(langsmith):
    """Call a function with a config that traces. Returns the runs that arrive, in their order."""
    client = Client()

    def run(function):
        langsmith.runs.clear()
        try:
            function({"callbacks": [LangChainTracer(client=client)], "configurable": {"thread_id": "1"}})
        finally:
            client.flush()
        runs = [run | {"labels": run["extra"]["metadata"]} for run in langsmith.runs.values()]
        return sorted(runs, key=lambda run: run["dotted_order"])

    run.client = client
    return run


def ours(run):
    labels = run["labels"]
    return {key.removeprefix("reflexion_"): labels[key] for key in labels if key.startswith("reflexion_")}


def named(runs, name):
    return [run for run in runs if run["name"] == name]


def errors(runs):
    return [run["name"] for run in runs if run.get("error") and run.get("status") != "interrupted"]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_rescued_turn_shows_its_ending_playbook_verdicts_and_reflection(langsmith, traced, tmp_path, shape):
    (tmp_path / "examples.jsonl").write_text('{"id": "e1", "prompt": "Six times two?", "answer": "12"}')
    (playbook := tmp_path / "sums.md").write_text("---\nexamples: examples.jsonl\n---\n- Count twice.")
    create, given = SHAPES[shape]
    checker = ScriptedModel(["1. FAIL: it is one short.", "1. PASS: it is right."])
    evaluator = judge("It is right", model=checker)
    agent = create(ScriptedModel(["41", REFLECTION, "42"]), evaluator=evaluator, playbook=playbook)
    root, *runs = traced(lambda config: agent.invoke(given, config))

    expected = {"status": "passed", "trials": 2, "rescued": True, "playbook": "sums.md", "examples": ["e1"]}
    assert ours(root).items() >= expected.items()
    (ending,) = langsmith.feedback_under("reflexion", 1)
    assert (ending["run_id"], ending["score"], ending["value"]) == (root["id"], 1, "passed")

    evaluators, (reflector,) = named(runs, "evaluator"), named(runs, "reflector")
    labels = [[run["labels"][key] for key in ("role", "trial", "verdict")] for run in evaluators]
    assert labels == [["evaluator", 1, "failed"], ["evaluator", 2, "passed"]]
    verdicts = langsmith.feedback_under("evaluation", 2)
    assert [each["run_id"] for each in verdicts] == [run["id"] for run in evaluators]
    assert "one short" in verdicts[0]["comment"]
    assert reflector["outputs"]["trials"][0]["reflection"] == REFLECTION
    assert "Six times two?" in json.dumps(
        named(runs, "model" if shape == "middleware" else "start")[0]["outputs"]
    )

    calls = [run["labels"] for run in runs if run["run_type"] == "llm"]
    assert [each["role"] for each in calls] == ["actor", "evaluator", "reflector", "actor", "evaluator"]
    assert [LS_MESSAGE_VIEW_EXCLUDE in each for each in calls] == [each["role"] != "actor" for each in calls]
    assert errors(runs) == []


@pytest.mark.parametrize("shape", ["loop", "middleware"])
@pytest.mark.parametrize(
    ("passed", "status", "score"),
    [(False, "out_of_trials", 0), (None, "unverified", None), (True, "passed", 1)],
)
def test_the_root_says_how_the_turn_ended(langsmith, traced, invoke, shape, passed, status, score):
    create, given = SHAPES[shape]
    agent = create(ScriptedModel(["41"]), evaluator=lambda _: Evaluation(passed), max_trials=1)
    root, *_ = traced(lambda config: invoke(agent, given, config))
    assert ours(root).items() >= {"status": status, "rescued": False, "playbook": "none"}.items()
    (ending,) = langsmith.feedback_under("reflexion", 1)
    assert (ending["run_id"], ending.get("score"), ending["value"]) == (root["id"], score, status)


def matches(fields, clause):
    """The part of the syntax of LangSmith's search bar that the guide uses."""
    field, _, wanted = clause.removeprefix("-").partition(":")
    if (value := fields.get(field)) is None:
        found = False
    elif wanted.startswith("<"):
        found = value < float(wanted[1:])
    else:
        found = wanted in ("*", str(value).lower())
    return found != clause.startswith("-")


def test_the_guides_filters_find_the_turns_that_it_says(langsmith, traced, tmp_path):
    (candidate := tmp_path / "candidate.md").write_text("- Count twice.")
    turns = {
        "passed": ([True], None),
        "rescued": ([False, True], candidate),
        "failed": ([False, False], None),
        "failed candidate": ([False, False], candidate),
        "unverified": ([None], None),
    }
    roots = {}
    for name, (verdicts, playbook) in turns.items():
        agent = create_reflexion_agent(
            actor=lambda brief: str(brief.trial),
            evaluator=lambda s, verdicts=verdicts: Evaluation(verdicts[len(s.trials)]),
            schedule=["retry"],
            max_trials=2,
            playbook=playbook,
        )
        labels = traced(lambda config, agent=agent: agent.invoke(TASK, config))[0]["labels"]
        score = langsmith.feedback_under("reflexion", len(roots) + 1)[-1].get("score")
        roots[name] = {f"metadata.{key}": labels[key] for key in labels} | {"feedback.reflexion.score": score}

    guide = (Path(__file__).parents[2] / "docs/guides/langsmith.md").read_text()
    filters = [each.split(" AND ") for each in re.findall(r"\| `(\S+:.+)` \|", guide)]
    assert [
        [name for name in roots if all(matches(roots[name], each) for each in clauses)] for clauses in filters
    ] == [
        ["failed", "failed candidate"],
        ["failed", "failed candidate", "unverified"],
        ["rescued"],
        ["rescued", "failed candidate"],
        ["failed candidate"],
    ]


@pytest.mark.parametrize("ends_at_once", [False, True])
def test_the_root_has_the_playbook_that_its_turn_drew_and_the_id_of_its_record(
    traced, tmp_path, ends_at_once
):
    (candidate := tmp_path / "candidate.md").write_text("- Count twice.")
    guard = before_model(can_jump_to=["end"])(
        lambda state, runtime: {"jump_to": "end"} if ends_at_once else None
    )
    records = []
    shares = {None: 0.001, candidate: 0.999}
    agent = with_middleware(ScriptedModel(["42"]), guard, playbook=shares, log=records.append)
    labels = ours(traced(lambda config: agent.invoke(CHAT, config))[0])
    assert (labels["playbook"], labels["id"]) == ("candidate.md", records[0]["id"])


def test_a_turn_that_another_middleware_ends_at_once_is_unverified(langsmith, traced):
    guard = before_model(can_jump_to=["end"])(lambda state, runtime: {"jump_to": "end"})
    root, *_ = traced(lambda config: with_middleware(ScriptedModel([]), guard).invoke(CHAT, config))
    assert ours(root)["status"] == langsmith.feedback_under("reflexion", 1)[0]["value"] == "unverified"


def test_a_turn_that_raises_has_its_playbook_and_no_status(traced, tmp_path):
    (playbook := tmp_path / "sums.md").write_text("- Count twice.")
    agent = with_middleware(ScriptedModel([ValueError("down")]), playbook=playbook)

    def fail(config):
        with pytest.raises(ValueError, match="down"):
            agent.invoke(CHAT, config)

    labels = ours(traced(fail)[0])
    assert (labels["playbook"], "status" in labels) == ("sums.md", False)


def test_an_agent_that_passes_does_not_hide_one_that_failed_in_the_same_trace(langsmith, traced):
    builder = StateGraph(MessagesState).add_sequence(
        [(answer, with_middleware(ScriptedModel([answer]), max_trials=1)) for answer in ("41", "42")]
    )
    graph = builder.add_edge(START, "41").compile()
    root, *_ = traced(lambda config: graph.invoke(CHAT, config))
    assert ours(root)["status"] == "out_of_trials"
    endings = langsmith.feedback_under("reflexion", 2)
    assert [(each["run_id"], each["score"]) for each in endings] == [(root["id"], 0), (root["id"], 1)]


def test_an_agent_inside_a_tool_does_not_speak_for_the_turn(langsmith, traced):
    inner = create_reflexion_agent(actor=lambda _: "41", evaluator=is_42, max_trials=1, name="inner")

    @tool
    def ask() -> str:
        """Ask a colleague."""
        return inner.invoke(TASK)["answer"]

    agent = with_middleware(ScriptedModel([tool_call("ask"), "42"]), tools=[ask])
    root, *runs = traced(lambda config: agent.invoke(CHAT, config))
    (its_run,) = named(runs, "inner")
    assert (ours(root)["status"], ours(its_run)["status"]) == ("passed", "out_of_trials")
    assert [each["run_id"] for each in langsmith.feedback_under("reflexion", 2)] == [
        its_run["id"],
        root["id"],
    ]


@pytest.mark.parametrize("depth", [1, 2])
def test_the_feedback_reaches_a_root_that_is_a_function_of_the_users(langsmith, traced, depth):
    agent = create_reflexion_agent(actor=lambda _: "41", evaluator=is_42, max_trials=1)

    def handle(_):
        return agent.invoke(TASK)

    for _ in range(depth):
        handle = traceable(handle)
    with tracing_context(enabled=True, client=traced.client):
        root, *runs = traced(lambda _: handle(None))
    assert langsmith.feedback_under("reflexion", 1)[0]["run_id"] == root["id"]
    assert ours(root if depth == 1 else named(runs, "reflexion")[0])["status"] == "out_of_trials"


@pytest.mark.parametrize("shape", ["loop", "middleware"])
def test_an_evaluators_call_past_langchain_is_kept_out_of_the_conversation_too(traced, shape):
    create, given = SHAPES[shape]
    ask = traceable(lambda: True, run_type="llm", name="own client")
    agent = create(ScriptedModel(["42"]), evaluator=lambda _: ask())
    (call,) = named(traced(lambda config: agent.invoke(given, config)), "own client")
    assert LS_MESSAGE_VIEW_EXCLUDE in call["labels"]


def test_lessons_do_not_take_the_agents_own_calls_out_of_the_conversation(traced):
    model = ScriptedModel(lambda _: "42")
    agent = with_middleware(model, lessons=True, store=InMemoryStore())
    runs = traced(lambda config: agent.invoke(CHAT, config))
    (call,) = (run for run in runs if run["run_type"] == "llm" and run["labels"]["role"] == "actor")
    around = [run for run in runs if call["dotted_order"].startswith(run["dotted_order"])]
    assert [run["name"] for run in around if LS_MESSAGE_VIEW_EXCLUDE in run["labels"]] == []


@pytest.mark.parametrize("shape", ["loop", "middleware"])
def test_the_events_of_the_reflectors_call_are_marked(shape):
    create, given = SHAPES[shape]
    agent = create(ScriptedModel(["41", REFLECTION, "42"]), evaluator=is_42)

    async def replies():
        return [event async for event in agent.astream_events(given, include_types=["chat_model"])]

    ends = [event for event in asyncio.run(replies()) if event["event"] == "on_chat_model_end"]
    assert [
        (event["metadata"]["role"], LS_MESSAGE_VIEW_EXCLUDE in event["metadata"], "nostream" in event["tags"])
        for event in ends
    ] == [("actor", False, False), ("reflector", True, True), ("actor", False, False)]


def test_a_fallback_in_a_later_trial_shows_no_more_errors_than_one_in_the_first(traced, invoke):
    def errors_with(*replies):
        fallback = ModelFallbackMiddleware(ScriptedModel(["The spare says 42."]))
        model = ScriptedModel([*replies, ContextOverflowError("Too long")])
        agent = with_middleware(model, fallback, evaluator=lambda s: "42" in s.answer, schedule=["revise"])
        runs = traced(lambda config: invoke(agent, CHAT, config))
        assert ours(runs[0])["status"] == "passed"
        assert "spare says" not in json.dumps([run.get("error") for run in runs])  # Masking leaves these.
        return errors(runs)

    in_the_first = errors_with()
    assert len(in_the_first) == 2  # The call that failed, and our wrapper around it.
    assert sorted(errors_with("41")) == sorted(in_the_first)


def test_a_resumed_turn_has_its_ending_and_no_error(traced):
    agent = with_middleware(ScriptedModel(["42"]), evaluator=human(), checkpointer=InMemorySaver())
    paused = traced(lambda config: agent.invoke(CHAT, config))
    assert "status" not in ours(paused[0])
    resumed = traced(lambda config: agent.invoke(Command(resume=True), config))
    assert (ours(resumed[0])["status"], errors(resumed)) == ("passed", [])


def test_a_spent_budget_is_no_error(traced):
    @tool
    def look() -> str:
        """Look it up."""
        return "42"

    agent = create_reflexion_agent(
        actor=create_agent(ScriptedModel([tool_call("look"), "42"]), [look]), evaluator=is_42, token_budget=1
    )
    runs = traced(lambda config: agent.invoke(TASK, config))
    assert (ours(runs[0])["status"], errors(runs)) == ("out_of_budget", [])
