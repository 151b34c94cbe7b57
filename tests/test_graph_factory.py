"""Agents that a function builds for each run, on the event loop of a real `langgraph dev`."""

import json

import pytest
from langgraph_sdk import get_sync_client
from servers import langgraph_dev

FACTORIES = """
from langchain.agents import create_agent
from langgraph.graph import START, StateGraph

import reflexion_graph as rg
from reflexion_graph.testing import ScriptedModel

def model():
    return ScriptedModel(lambda request: request)

def files(name):
    for each in rg.__all__:  # Each is imported at its first use, which is here, on the event loop.
        getattr(rg, each)
    return {"log": f"{name}.jsonl", "playbook": "playbook.md", "prompts": "prompts"}

def judge():
    verdict = ScriptedModel(lambda request: "1. PASS" if "Be strict." in request else "1. FAIL")
    return rg.judge(model=verdict, playbook="judge.md")

def factory():
    return rg.create_reflexion_agent(model(), evaluator=judge(), **files("factory"))

async def nodes():
    loop = rg.Reflexion(model(), evaluator=judge(), **files("nodes"))
    builder = StateGraph(loop.State)
    for name in ("start", "actor", "evaluator", "reflector", "finish"):
        builder.add_node(name, getattr(loop, name))
    for edge in ((START, "start"), ("start", "actor"), ("actor", "evaluator"), ("reflector", "actor")):
        builder.add_edge(*edge)
    builder.add_conditional_edges("evaluator", loop.route)
    return builder.compile()

def middleware():
    return create_agent(model(), middleware=[rg.ReflexionMiddleware(judge(), **files("middleware"))])

def documents():
    actor, lessons = rg.chain_of_thought("docs"), rg.Lessons(frozen=True)
    return rg.create_reflexion_agent(
        model(), actor=actor, evaluator=lambda each: True, lessons=lessons, **files("documents")
    )
"""
GRAPHS = ("factory", "nodes", "middleware", "documents")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    settings = {"dependencies": ["."], "graphs": {name: f"./agents.py:{name}" for name in GRAPHS}}
    files = {
        "langgraph.json": json.dumps(settings),
        "agents.py": FACTORIES,
        "playbook.md": "Amounts are in cents.",
        "judge.md": "Be strict.",
        "prompts/actor.md": "You are a cashier.",
        "docs/prices.md": "Tea is a drink. " * 2000 + "\n\nThe price is 300.",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    with langgraph_dev(folder) as url:
        yield get_sync_client(url=url), folder


@pytest.mark.parametrize("graph", GRAPHS)
def test_an_agent_built_in_a_graph_factory_reads_its_files_and_writes_its_log(served, graph):
    client, folder = served
    client.runs.wait(None, graph, input={"messages" if graph == "middleware" else "task": "The price?"})
    record = json.loads((folder / f"{graph}.jsonl").read_text())
    assert record["status"] == "passed"
    assert record["playbook"]
    expected = {"middleware": "Amounts are in cents.", "documents": "The price is 300."}
    assert expected.get(graph, "You are a cashier.") in json.dumps(record["trials"])
