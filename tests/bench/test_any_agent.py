"""Agents as people ship them: with our middleware, with tools that change things, or of another shape."""

import json
import re
import sqlite3
import sys
from contextlib import contextmanager
from dataclasses import dataclass, field

import pytest
from benching import PRICES, NamedModel, records, solved
from benching import quick as quick
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, before_model
from langchain.tools import ToolRuntime, tool
from langchain_core.exceptions import ModelRateLimitError
from langgraph.graph import START, MessagesState, StateGraph
from pydantic import BaseModel

from examples import text_to_sql
from reflexion_graph import (
    Context,
    Evaluation,
    ReflexionMiddleware,
    as_chat,
    create_reflexion_agent,
    run_benchmark,
)
from reflexion_graph.testing import ScriptedModel, tool_call

ORDERS = [{"prompt": f"Refund order A{number}.", "order": f"A{number}"} for number in (1, 2)]


@dataclass
class Shop:
    refunds: list = field(default_factory=list)


@tool
def refund(order: str, runtime: ToolRuntime[Shop]) -> str:
    """Pay an order back."""
    runtime.context.refunds.append(order)
    return "Receipt R-7"


def clerk(request):
    """Pays once in a conversation, and quotes the receipt only when told to."""
    if "You study" in request:
        return "I must quote the receipt."
    if "Receipt R-7" not in request:
        return tool_call("refund", order=re.search(r"order (A\d)", request)[1])
    return "Paid: R-7." if "the receipt" in request else "Paid."


def quotes_receipt(submission):
    return Evaluation("R-7" in submission.answer, feedback="Quote the receipt.")


def paid_once(submission):
    return submission.context.refunds == [submission.task["data"]["order"]] and "R-7" in submission.answer


def support(model, *others, **settings):
    middleware = [*others, ReflexionMiddleware(quotes_receipt, **settings)]
    return create_agent(model, [refund], system_prompt="Be kind.", context_schema=Shop, middleware=middleware)


def plain(model):
    return create_agent(model, [refund], system_prompt="Be kind.", context_schema=Shop)


@pytest.fixture
def shops():
    """A setup that keeps each fixture that it has made, in `made`."""

    @contextmanager
    def new_shop(task):
        new_shop.made.append(Shop())
        yield new_shop.made[-1]

    new_shop.made = []
    return new_shop


def test_an_agent_with_the_middleware_is_measured_as_it_runs_in_a_fresh_fixture_each_time(tmp_path, shops):
    model, log = ScriptedModel(clerk), tmp_path / "production.jsonl"
    agent = support(model, max_trials=2, log=log)
    summary = run_benchmark(ORDERS, out=tmp_path / "out", agent=agent, setup=shops, scorer=paid_once)
    assert solved(summary) == {"single": 0, "retry": 0, "feedback": 2, "reflexion": 2}
    assert sorted(shop.refunds for shop in shops.made) == [["A1"]] * 4 + [["A2"]] * 4
    calls = {name: each["usage"]["calls"] for name, each in summary["strategies"].items()}
    assert calls == {"single": 4, "retry": 6, "feedback": 6, "reflexion": 8}
    assert sum(calls.values()) == len(model.requests)
    assert all(request.startswith("Be kind.") for request in model.requests if "You study" not in request)
    assert {each["matched"] for each in summary["comparisons"]} == {"trials"}
    assert {record["request"]["system"] for record in records(tmp_path / "out")} == {"Be kind."}
    assert not log.exists() or not log.read_text()


def test_each_trial_is_scored_in_the_fixture_as_it_then_was(tmp_path, shops):
    """With `run_once=[]`, an agent as the actor pays again in each trial."""
    given = {"evaluator": quotes_receipt, "setup": shops, "strategies": "single,retry", "max_trials": 2}
    run_benchmark(
        ORDERS[:1],
        out=tmp_path,
        agent=create_reflexion_agent(
            actor=plain(ScriptedModel(clerk)), evaluator=quotes_receipt, run_once=[]
        ),
        scorer=lambda submission: len(submission.context.refunds) == 1,
        **given,
    )
    assert [shop.refunds for shop in shops.made] == [["A1"], ["A1", "A1"]]
    assert [(each["truth"], each["solved"]) for each in records(tmp_path)] == [
        ([True], True),
        ([True, False], False),
    ]


def test_a_run_that_was_cut_short_starts_again_in_a_new_fixture(tmp_path, shops):
    outages = [ModelRateLimitError("later")]
    model = ScriptedModel(lambda request: outages.pop() if outages and "R-7" in request else clerk(request))
    summary = run_benchmark(
        ORDERS[:1], out=tmp_path, agent=support(model), setup=shops, scorer=paid_once, strategies="feedback"
    )
    assert solved(summary) == {"feedback": 1}
    assert [shop.refunds for shop in shops.made] == [["A1"], ["A1"]]


def test_without_a_fixture_a_turn_resumes_after_an_error_and_repeats_no_call(tmp_path):
    shop = Shop()
    model = ScriptedModel([tool_call("refund", order="A1"), "Paid.", RuntimeError("down"), "Paid: R-7."])
    given = {"out": tmp_path, "agent": support(model), "context": shop, "strategies": "feedback"}
    given["live_tools"] = True
    with pytest.raises(RuntimeError, match="down"):
        run_benchmark(ORDERS[:1], **given)
    summary = run_benchmark(ORDERS[:1], **given)
    assert (solved(summary), shop.refunds) == ({"feedback": 1}, ["A1"])
    assert summary["strategies"]["feedback"]["usage"]["calls"] == 3


def test_a_turn_that_waits_for_an_approval_is_named_as_the_cause(tmp_path, shops):
    agent = support(ScriptedModel(clerk), HumanInTheLoopMiddleware({"refund": True}))
    with pytest.raises(ValueError, match="paused to wait for a person"):
        run_benchmark(ORDERS[:1], out=tmp_path, agent=agent, setup=shops)


def test_the_middleware_learns_lessons_on_some_tasks_and_uses_them_on_the_others(tmp_path, shops):
    lesson = "When refunding an order, quote the receipt."
    model = ScriptedModel(lambda request: lesson if "You draw" in request else clerk(request))
    given = {"setup": shops, "strategies": "single,lessons", "learn": 1, "max_trials": 2}
    run_benchmark(ORDERS, out=tmp_path, agent=support(model), **given)
    assert [each["trials"][0]["passed"] for each in records(tmp_path)] == [False, True]


@pytest.mark.parametrize(
    ("setup", "message"),
    [
        (lambda task: Shop(), "setup must return a context manager"),
        (lambda task: (yield Shop()), "it is a generator"),
        (contextmanager(lambda: (yield Shop())), "takes one argument"),
        (contextmanager(lambda task: (yield Context(max_trials=3))), "sets max_trials"),
    ],
)
def test_a_setup_that_cannot_serve_is_refused_before_any_call(tmp_path, setup, message):
    model = ScriptedModel([])
    with pytest.raises(ValueError, match=message):
        run_benchmark(ORDERS, out=tmp_path, agent=support(model), setup=setup)
    assert not model.requests


@pytest.mark.parametrize("build", [support, plain])
def test_without_a_setup_tools_run_only_if_they_may_and_then_once_in_each_run(tmp_path, build):
    shop, model = Shop(), ScriptedModel(clerk)
    given = {"agent": build(model), "evaluator": lambda _: False, "context": shop, "strategies": "retry"}
    with pytest.raises(ValueError, match=r"side effects \(refund\)"):
        run_benchmark(ORDERS[:1], out=tmp_path, **given)
    assert not model.requests
    run_benchmark(ORDERS[:1], out=tmp_path, live_tools=True, **given)
    assert shop.refunds == ["A1"]


FILES = {
    "world.py": "import contextlib\npaid = []\n"
    "@contextlib.contextmanager\ndef fresh(task):\n    paid.clear()\n    yield\n"
    "def scorer(submission):\n    return paid == ['A1']\n",
    "support.py": """
import world
from langchain.agents import create_agent
from reflexion_graph import ReflexionMiddleware

def refund(order: str) -> str:
    "Pay an order back."
    world.paid.append(order)
    return "Receipt R-7"

def build(model=None, **options):
    from reflexion_graph.testing import ScriptedModel, tool_call
    model = ScriptedModel(lambda request: "Paid." if "R-7" in request else tool_call("refund", order="A1"))
    return create_agent(model, [refund], middleware=[ReflexionMiddleware(bool, **options)])
""",
    "tasks.csv": "prompt\nRefund order A1.\n",
}


@pytest.fixture
def command(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    yield lambda *flags: cli("bench", "tasks.csv", "--agent", "support.py:build", *flags)
    sys.modules.pop("world", None)


def test_the_agent_its_setup_and_its_scorer_share_their_files_globals(command):
    flags = "--setup", "world.py:fresh", "--scorer", "world.py:scorer", "--strategies", "single,retry"
    done = command(*flags, "--out", "out", "--json")
    assert solved(done.json()) == {"single": 1, "retry": 1}
    assert "may run up to" not in done.err
    assert command(*flags, "--out", "out", "--json", "--reuse").json()["reused"] == 2


def test_a_dry_run_refuses_tools_and_gives_no_cost_that_it_cannot_know(command):
    assert "--live-tools" in command("--dry-run").err
    done = command("--dry-run", "--live-tools")
    assert "$" not in done.out
    assert "as many model calls in an attempt as it sees fit" in done.out
    assert command("--dry-run", "--live-tools", "--json").json()["cost"] is None


def test_the_calls_of_another_middleware_are_counted(tmp_path):
    model = ScriptedModel(lambda request: "Paid: R-7.")

    @before_model
    def screen(state, runtime):
        model.invoke("Is this safe?")

    summary = run_benchmark(
        ORDERS[:1], out=tmp_path, agent=support(model, screen), live_tools=True, strategies="single"
    )
    assert summary["strategies"]["single"]["usage"]["calls"] == len(model.requests) == 2


def test_the_middleware_calls_the_other_model_and_each_trial_names_the_one_that_answered(tmp_path):
    own, cheap, dear = (NamedModel(lambda request: "Paid.", model_name=name) for name in ("own", *PRICES))
    given = {"model": cheap, "escalate_to": dear, "max_trials": 2, "strategies": "escalate,strong"}
    run_benchmark(ORDERS[:1], out=tmp_path, agent=support(own), live_tools=True, **given)
    named = [[trial["model"] for trial in record["trials"]] for record in records(tmp_path)]
    assert named == [["cheap", "dear"], ["dear", "dear"]]
    assert [len(model.requests) for model in (own, cheap, dear)] == [0, 1, 3]


@pytest.mark.parametrize(
    "build", [plain, lambda model: create_reflexion_agent(actor=plain(model), evaluator=bool)]
)
@pytest.mark.parametrize("argument", ["model", "escalate_to"])
def test_another_model_for_an_agent_that_calls_its_own_is_refused_before_any_call(tmp_path, build, argument):
    with pytest.raises(ValueError, match="calls its own model"):
        run_benchmark(ORDERS, out=tmp_path, agent=build(ScriptedModel([])), **{argument: ScriptedModel([])})


def test_a_loop_that_is_hidden_inside_the_actor_is_pointed_out(tmp_path, caplog):
    actor = support(ScriptedModel(lambda request: "Paid: R-7."))
    run_benchmark(ORDERS[:1], out=tmp_path, actor=actor, evaluator=bool, live_tools=True, strategies="single")
    assert "loop of its own, whose trials are hidden" in caplog.text


def test_a_chat_is_measured_by_the_loop_inside_it(tmp_path):
    loop = create_reflexion_agent(actor=lambda brief: str(brief.trial), evaluator=lambda s: s.answer == "2")
    summary = run_benchmark(["Count."], out=tmp_path, agent=as_chat(loop), strategies="single,retry")
    assert solved(summary) == {"single": 0, "retry": 1}


def graph_of(state, node):
    return StateGraph(state).add_node("only", node).add_edge(START, "only").compile()


class Customer(MessagesState):
    tier: str


def test_any_graph_over_messages_is_checked_by_the_rows_answers_or_needs_an_evaluator(tmp_path):
    graph = graph_of(Customer, lambda state: {"messages": [("ai", state.get("tier", "none"))]})
    rows = [{"prompt": "Which tier?", "answer": "none"}]
    assert solved(run_benchmark(rows, out=tmp_path / "a", agent=graph, strategies="single")) == {"single": 1}
    with pytest.raises(ValueError, match="--reflector-model"):
        run_benchmark(rows, out=tmp_path / "b", agent=graph)

    rows = [{"prompt": "Which tier?", "tier": "gold"}]
    given = {"out": tmp_path / "c", "agent": graph, "scorer": lambda submission: submission.answer == "gold"}
    with pytest.raises(ValueError, match="--evaluator"):
        run_benchmark(rows, strategies="retry", **given)
    assert solved(run_benchmark(rows, strategies="single", **given)) == {"single": 1}


class Point(BaseModel):
    x: int


@pytest.mark.parametrize("middleware", [[], [ReflexionMiddleware(bool)]])
def test_an_agents_structured_response_is_compared_with_the_rows_answer(tmp_path, middleware):
    model = ScriptedModel(lambda request: tool_call("Point", x=1))
    agent = create_agent(model, response_format=Point, middleware=middleware)
    rows = [{"prompt": "Where?", "answer": json.dumps({"x": x})} for x in (1, 2)]
    assert solved(run_benchmark(rows, out=tmp_path, agent=agent, strategies="single")) == {"single": 1}


def test_an_error_of_the_users_own_database_is_not_blamed_on_ours(tmp_path):
    def evaluator(submission):
        raise sqlite3.OperationalError("no such table: orders")

    with pytest.raises(sqlite3.OperationalError, match="no such table: orders"):
        run_benchmark(["one"], out=tmp_path, actor=lambda brief: "x", evaluator=evaluator)


def test_the_text_to_sql_example_runs_on_one_shared_connection(tmp_path):
    shop = sqlite3.connect(":memory:", check_same_thread=False)
    shop.executescript("CREATE TABLE orders (item); INSERT INTO orders VALUES ('tea');")
    query = "SELECT item FROM orders"
    model = ScriptedModel(lambda request: query if "tea" in request else tool_call("run_sql", query=query))
    given = {
        "agent": text_to_sql.build(model),
        "context": text_to_sql.User(database=shop),
        "live_tools": True,
    }
    summary = run_benchmark(["What?", "Which?", "Who?"], out=tmp_path, strategies="single,reflexion", **given)
    assert solved(summary) == {"single": 3, "reflexion": 3}


@pytest.mark.parametrize("shape", ["loop", "middleware"])
def test_a_fixture_that_is_still_empty_reaches_the_run(shape, tmp_path):
    @contextmanager
    def empty(task):
        yield {}

    def check(submission):
        submission.context["checked"] = True
        return True

    model = ScriptedModel(lambda request: "Done.")
    agents = {
        "loop": create_reflexion_agent(model, evaluator=check),
        "middleware": create_agent(model, middleware=[ReflexionMiddleware(check)]),
    }
    summary = run_benchmark(
        ["Go."],
        out=tmp_path,
        agent=agents[shape],
        setup=empty,
        scorer=lambda submission: submission.context == {"checked": True},
        strategies="single",
    )
    assert summary["strategies"]["single"]["solved"] == 1
