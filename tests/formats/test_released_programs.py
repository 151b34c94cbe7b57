"""The examples and the template of release 0.1.0 run as they were published, whatever today's have become."""

import json
import runpy
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage

from reflexion_graph.testing import ScriptedModel

INVOICE = {"vendor": "Oak", "issued": "2026-05-03", "currency": "GBP", "net": 100, "tax": 20, "total": 120}
DESIGN = {"hypothesis": "It helps.", "groups": ["music", "silence"], "measure": "recall"}
REFLECTION = "I overlooked a part of the task."


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """Gives the names that one of the release's files defines."""
    folder = tmp_path_factory.mktemp("programs")
    with tarfile.open(Path(__file__).parent / "1/programs.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return lambda name: runpy.run_path(str(folder / name))


def calls(name, **arguments):
    return AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": "call-1"}])


# By file: replies whose first attempt fails, and whose second passes.
LOOPS = {
    "my_agent.py": ["one two three four five six seven", REFLECTION, "Good bread"],
    "examples/story.py": ["Suddenly it was dark.", REFLECTION, "The lamp went out.", "1. PASS\n2. PASS"],
    "examples/experiment_design.py": ["{}", json.dumps(DESIGN), "1. PASS\n2. PASS\n3. PASS"],
    "examples/extraction.py": [json.dumps(INVOICE | {"tax": 0}), REFLECTION, json.dumps(INVOICE)],
}


@pytest.mark.parametrize("name", LOOPS)
def test_a_released_loop_passes_at_its_second_trial(program, name):
    result = program(name)["build"](ScriptedModel(LOOPS[name])).invoke({"task": "Do it."})
    assert [trial["passed"] for trial in result["trials"]] == [False, True]


def test_the_released_node_hands_its_hint_to_the_reflector(program):
    build = program("examples/own_node.py")["build"]
    agent = build(ScriptedModel(["80", "443"]), lambda submission: submission.answer == "443")
    result = agent.invoke({"task": "Which port?"})
    assert result["reflections"] == ["The manual says that 80 is the old port. Use the new one."]


def test_the_released_middleware_agent_pays_once(program):
    model, ledger = ScriptedModel([calls("refund", order="A17"), "Paid.", REFLECTION, "Paid: R-1001."]), []
    result = program("examples/side_effect.py")["build"](model, ledger).invoke({"messages": ["Refund A17."]})
    assert (result["messages"][-1].text, ledger) == ("Paid: R-1001.", ["A17"])


def test_the_released_tool_returns_tested_code(program):
    call = calls("write_tested_code", specification="Write one().", tests="assert one() == 1")
    model = ScriptedModel([call, "def one(): return 1", "Here it is."])
    result = program("examples/as_tool.py")["build"](model).invoke({"messages": ["Get me one()."]})
    assert result["messages"][-2].text.startswith("Status: passed\ndef one()")


def test_the_released_chat_hands_over_to_a_person(program):
    verdict = "1. PASS\n2. FAIL: It promises one."
    model = ScriptedModel(["Have a refund.", verdict, REFLECTION, "Have two refunds.", verdict])
    app = program("examples/support_chat.py")["build"](model)
    state = app.invoke({"messages": ["Where is it?"]}, {"configurable": {"thread_id": "1"}})
    assert state["__interrupt__"][0].value == {"question": "Where is it?", "draft": "Have two refunds."}


def test_the_released_sql_agent_corrects_its_query(program):
    names = program("examples/text_to_sql.py")
    model = ScriptedModel(["SELECT name FROM orders", REFLECTION, "SELECT item FROM orders"])
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as database:
        database.executescript("CREATE TABLE orders (item); INSERT INTO orders VALUES ('tea');")
        result = names["build"](model).invoke({"task": "What?"}, context=names["User"](database=database))
    assert [trial["passed"] for trial in result["trials"]] == [False, True]


def test_the_released_search_solves_a_game_of_24(program):
    def reply(request):
        return "4 * 5 = 20\n10 - 6 = 4\n20 + 4 = 24" if "next steps" in request else "sure"

    result = program("examples/game24.py")["build"](ScriptedModel(reply), beam=1).invoke({"task": "4 5 6 10"})
    assert result["status"] == "passed"


def test_the_released_demo_reflects(program, provider, capfd):
    provider.replies = ["Closed on Monday.", "Give the address next time.", "Closed. Ask help@example.com."]
    assert program("examples/demo/run.py")["demo"](["--writing", "--json", *provider.flags]) == 0
    assert [trial["passed"] for trial in json.loads(capfd.readouterr().out)["trials"]] == [False, True]


@pytest.mark.parametrize("name", ["retriever.py", "webshop.py", "shop_api/agent.py"])
def test_the_other_released_examples_find_the_names_that_they_import(program, name):
    assert program(f"examples/{name}").keys() & {"build", "graph"}
