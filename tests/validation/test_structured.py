import json
import sqlite3
import subprocess
import sys
import typing
from dataclasses import dataclass

import pytest
from conftest import ROOT
from langgraph.checkpoint.sqlite import SqliteSaver

from examples import extraction
from examples.extraction import Invoice
from reflexion_graph import create_reflexion_agent
from reflexion_graph.testing import ScriptedModel

TASK, THREAD = {"task": "Extract it."}, {"configurable": {"thread_id": "1"}}
RIGHT = {"vendor": "Oak", "issued": "2026-05-03", "currency": "GBP", "net": 100, "tax": 20, "total": 120}


def test_an_invalid_reply_is_a_failed_trial_that_names_the_fields(invoke):
    wrong = json.dumps(RIGHT | {"issued": "May", "currency": "£"})
    model = ScriptedModel([wrong, "I left the date as a word.", f"Here:\n```json\n{json.dumps(RIGHT)}\n```"])
    result = invoke(extraction.build(model), extraction.task("Oak, £120"))
    assert "- issued: " in result["trials"][0]["feedback"]
    assert "- currency: " in result["trials"][0]["feedback"]
    assert result["structured_response"] == Invoice(**RIGHT)


@dataclass
class Point:
    x: int


class Inner(typing.TypedDict):
    x: int


class Outer(typing.TypedDict):
    points: list[Inner] | None


SCHEMA = {"type": "object", "properties": {"x": {"type": "integer"}}, "required": ["x"]}


@pytest.mark.parametrize(
    ("form", "reply", "value"),
    [
        (Point, '{"x": 1}', Point(1)),
        (SCHEMA, '{"x": 1}', {"x": 1}),
        (Outer, '{"points": [{"x": 1}]}', {"points": [{"x": 1}]}),
    ],
)
def test_each_kind_of_format_reaches_the_evaluator_and_the_output(form, reply, value):
    model = ScriptedModel(['{"x": "a"}', reply])
    result = create_reflexion_agent(
        model, response_format=form, evaluator=lambda s: s.output == value, schedule=["revise"]
    ).invoke(TASK)
    assert [trial["passed"] for trial in result["trials"]] == [False, True]
    assert (result["structured_response"], result["answer"]) == (value, reply)


def test_without_a_valid_attempt_there_is_no_object():
    result = create_reflexion_agent(actor=lambda _: "none", response_format=Point).invoke(TASK)
    assert result["structured_response"] is None


def test_an_actor_may_return_the_object_itself():
    assert create_reflexion_agent(actor=lambda _: Point(2), response_format=Point).invoke(TASK)[
        "structured_response"
    ] == Point(2)


@pytest.mark.parametrize("form", [7, {"type": "thing"}])
def test_a_format_that_is_none_is_refused(form):
    with pytest.raises(ValueError, match="response_format"):
        create_reflexion_agent(response_format=form)


def test_the_object_survives_a_resume_in_another_process(tmp_path):
    saver = SqliteSaver(sqlite3.connect(tmp_path / "runs", check_same_thread=False))
    model = ScriptedModel([json.dumps(RIGHT)])
    create_reflexion_agent(
        model, response_format=Invoice, checkpointer=saver, interrupt_after=["actor"]
    ).invoke(TASK, THREAD)
    code = f"""
from examples.extraction import Invoice, create_reflexion_agent
from langgraph.checkpoint.sqlite import SqliteSaver
with SqliteSaver.from_conn_string({str(tmp_path / "runs")!r}) as saver:
    agent = create_reflexion_agent(response_format=Invoice, checkpointer=saver)
    print(agent.invoke(None, {THREAD})["structured_response"].issued.month)
    print(type(agent.get_state({THREAD}).values["structured_response"]).__name__)
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("5\nInvoice\n", "")
