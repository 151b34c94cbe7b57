from contextlib import suppress

import pytest
from langchain.agents import create_agent
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt
from typing_extensions import TypedDict

import reflexion_graph as rg
from reflexion_graph.testing import ScriptedModel

SHAPES = ("loop", "search", "wired", "wrapped", "middleware")
OLD, NEW = "Follow the old rule.", "Follow the new rule."


class Question(TypedDict):
    question: str
    reply: str


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "playbook.md").write_text(OLD)
    (tmp_path / "candidate.md").write_text(NEW)


def shares(candidate):
    return {"playbook.md": 1 - candidate, "candidate.md": candidate}


def echo(request):
    """The answer is the playbook that the model was sent."""
    start = request.partition("Hello.")[0]  # Earlier answers follow.
    return " ".join(text for text in (OLD, NEW, "An edited rule.") if text in start) or "none"


class Served:
    """An agent of one shape, with the records that it has logged."""

    def __init__(self, shape, playbook, checkpointer=None, reply=echo, **options):
        self.records, model = [], ScriptedModel(reply)
        given = {"evaluator": lambda _: True, "playbook": playbook, "log": self.records.append} | options
        self.input = {{"middleware": "messages", "wrapped": "question"}.get(shape, "task"): "Hello."}
        if shape == "middleware":
            middleware = [rg.ReflexionMiddleware(**given)]
            self.agent = create_agent(model, middleware=middleware, checkpointer=checkpointer)
        elif shape == "wrapped":
            inner = StateGraph(Question).add_node("reply", lambda _: {"reply": reply(rg.get_advice())})
            given |= {"actor": inner.add_edge(START, "reply").compile(), "checkpointer": checkpointer}
            self.agent = rg.create_reflexion_agent(model, task_key="question", answer_key="reply", **given)
        elif shape == "wired":
            loop = rg.Reflexion(model, **given)
            builder = StateGraph(loop.State, loop.Context, input_schema=loop.Input, output_schema=loop.Output)
            builder.add_sequence([(name, getattr(loop, name)) for name in ("start", "actor", "evaluator")])
            builder.add_node("finish", loop.finish).add_edge("evaluator", "finish")
            self.agent = builder.add_edge(START, "start").compile(checkpointer)
        else:
            factory = rg.create_search_agent if shape == "search" else rg.create_reflexion_agent
            self.agent = factory(model, checkpointer=checkpointer, **given)

    def ask(self, thread=None, given=None):
        self.agent.invoke(given or self.input, {"configurable": {"thread_id": thread} if thread else {}})
        return self.records[-1]["answer"]

    def answers(self, threads):
        return [self.ask(f"thread {number}") for number in range(threads)]


def chosen(record):
    return record["split"]["playbooks"][record["split"]["chosen"]]


@pytest.mark.parametrize("shape", SHAPES)
def test_each_thread_keeps_one_playbook_and_its_records_say_which(shape):
    served = Served(shape, shares(0.5))
    answers = served.answers(6)
    assert set(answers) == {OLD, NEW}
    assert served.answers(6) == answers == Served("loop", shares(0.5)).answers(6)
    for record in served.records:
        name = "candidate.md" if record["answer"] == NEW else "playbook.md"
        assert chosen(record) == {"name": name, "hash": rg.Playbook(record["answer"]).hash, "share": 0.5}
        assert (record["playbook_name"], record["playbook"]) == (name, chosen(record)["hash"])


def test_the_draw_is_the_same_in_every_process_and_release_whatever_the_order_and_the_folder(tmp_path):
    elsewhere = {tmp_path / "candidate.md": 0.5, tmp_path / "playbook.md": 0.5}
    for playbook in (shares(0.5), elsewhere):
        assert [n for n, answer in enumerate(Served("loop", playbook).answers(10)) if answer == NEW] == [4, 6]


def test_threads_are_split_by_the_shares_and_a_growing_share_loses_none():
    few, more = (Served("loop", {None: 1 - share, "candidate.md": share}).answers(40) for share in (0.1, 0.5))
    assert 1 <= few.count(NEW) <= 9 and 13 <= more.count(NEW) <= 27
    assert set(few) == {"none", NEW}
    assert (NEW, "none") not in zip(few, more, strict=True)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_thread_with_checkpoints_keeps_its_playbook_until_a_share_goes_to_zero(shape):
    saver = InMemorySaver()
    assert Served(shape, shares(0.999), saver).ask("thread") == NEW
    ramped = Served(shape, shares(0.001), saver)
    assert (ramped.ask("thread"), ramped.ask("another thread")) == (NEW, OLD)
    assert [chosen(record)["share"] for record in ramped.records] == [0.999, 0.999]
    assert Served(shape, shares(0), saver).ask("thread") == OLD


@pytest.mark.parametrize("shape", ["loop", "search", "middleware"])
def test_a_run_without_a_thread_is_drawn_alone_and_keeps_its_playbook_in_every_trial(shape):
    served = Served(shape, shares(0.5), evaluator=lambda _: False, schedule=["reflect"], max_trials=2)
    answers = set()
    while len(answers) < 2 and len(served.records) < 40:
        answers.add(served.ask())
    assert answers == {OLD, NEW}
    assert all(
        [trial["answer"] for trial in each["trials"]] == [each["answer"]] * 2 for each in served.records
    )
    assert len({each["split"]["draw"] for each in served.records}) == len(served.records)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_crash_is_logged_under_the_playbook_that_the_run_had(shape):
    def crash(request):
        raise ConnectionError(echo(request))

    served = Served(shape, shares(0.5), reply=crash)
    for thread in [None] * 3 + [f"thread {number}" for number in range(6)]:
        with pytest.raises(ConnectionError):
            served.ask(thread)
    names = {OLD: "playbook.md", NEW: "candidate.md"}
    assert [chosen(each)["name"] for each in served.records] == [
        names[each["reason"].partition(": ")[2]] for each in served.records
    ]
    assert {each["playbook_name"] for each in served.records} == set(names.values())


def test_a_crash_while_examples_are_retrieved_counts_against_their_playbook():
    broken = rg.Playbook(NEW, examples=RunnableLambda(lambda _: 1 / 0))
    served = Served("loop", {"playbook.md": 0.5, broken: 0.5})
    for number in range(8):
        with suppress(ZeroDivisionError):
            served.ask(f"thread {number}")
    assert {(each["status"], each["split"]["chosen"]) for each in served.records} == {
        ("passed", 0),
        ("error", 1),
    }


def test_only_the_threads_of_a_playbook_get_its_examples():
    with_examples = rg.Playbook(NEW, examples=[{"id": "hi", "prompt": "Hello.", "answer": "Hi."}])
    served = Served("loop", {"playbook.md": 0.5, with_examples: 0.5})
    results = [served.agent.invoke(served.input, {"configurable": {"thread_id": n}}) for n in range(8)]
    assert {(each["answer"], *each["examples"]) for each in results} == {(OLD,), (NEW, "hi")}
    assert not any("playbook_assignment" in each for each in results)


def test_a_run_that_is_resumed_after_an_edit_gets_the_new_text_of_its_own_file(tmp_path):
    saver, options = InMemorySaver(), {"evaluator": lambda _: interrupt("Right?"), "schedule": ["retry"]}
    paused = Served("loop", shares(0.999), saver, **options)
    paused.agent.invoke(paused.input, {"configurable": {"thread_id": "thread"}})
    (tmp_path / "candidate.md").write_text("An edited rule.")
    resumed = Served("loop", shares(0.001), saver, max_trials=2, **options)
    resumed.agent.invoke(Command(resume=False), {"configurable": {"thread_id": "thread"}})
    assert resumed.ask("thread", Command(resume=True)) == "An edited rule."


@pytest.mark.parametrize("shape", SHAPES)
def test_a_playbook_that_was_chosen_for_a_run_is_not_logged_as_drawn(shape):
    served = Served(shape, shares(0.001), InMemorySaver())
    served.ask("thread")
    served.agent = rg.with_arguments(served.agent, playbook="candidate.md")
    assert served.ask("thread") == NEW
    assert ["split" in record for record in served.records] == [True, False]


@pytest.mark.parametrize(
    ("playbook", "message"),
    [
        ({}, "add up to 0,"),
        ({"playbook.md": 0.9, "candidate.md": 0.2}, "add up to 1.1,"),
        ({"playbook.md": 90, "candidate.md": 10}, "from 0 to 1, not 90"),
        ({"playbook.md": 0.6, "candidate.md": 0.6, None: -0.2}, "not -0.2"),
        ({"playbook.md": "1"}, "not '1'"),
        ({"playbook.md": True}, "not True"),
        ({"playbook.md": float("nan")}, "not nan"),
        ({"playbook.md": 0.9, "missing.md": 0.1}, "missing.md"),
        ({"playbook.md": 0.9, 7: 0.1}, "not 7"),
    ],
)
def test_bad_shares_are_an_error_when_the_agent_is_built(playbook, message):
    for shape in ("loop", "middleware"):
        with pytest.raises(ValueError, match=message):
            Served(shape, playbook)


@pytest.mark.parametrize("shape", ["loop", "wired", "middleware"])
def test_an_experiment_measures_the_first_playbook_and_says_so(shape, caplog):
    served = Served(shape, shares(0.999), evaluator=lambda each: each.answer == OLD)
    tasks = [{"prompt": f"Task {number}."} for number in range(2)]
    summary = rg.compare_agents(tasks, agent=served.agent, playbook="candidate.md", out="out")
    assert [each["solved"] for each in summary["agents"].values()] == [2, 0]
    assert "its own is the first: playbook.md" in caplog.text
    assert not served.records


def test_shares_are_refused_where_no_live_traffic_is_split():
    with pytest.raises(ValueError, match="takes one path"):
        rg.judge("Is it right?", playbook=shares(0.1))
    with pytest.raises(ValueError, match="give compare a list"):
        rg.run_benchmark([{"prompt": "Hi.", "answer": "1"}], out="out", playbook=shares(0.1))
