"""An experiment stops at the first run which shows that a model or a playbook has no effect."""

import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from benching import quick as quick
from benching import solved
from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt
from test_shapes import KEYS, ROWS, keyed, not_red, painter
from test_shapes import playbook as playbook

from reflexion_graph import (
    ReflexionMiddleware,
    compare_agents,
    create_reflexion_agent,
    get_advice,
    learn_playbook,
    run_benchmark,
)
from reflexion_graph.testing import ScriptedModel


def loop(actor):
    return create_reflexion_agent(actor=actor, evaluator=not_red, max_trials=1)


def test_a_model_that_gets_no_call_stops_the_first_run_and_again_the_next_time(tmp_path):
    settings = SimpleNamespace(model=ScriptedModel(painter))
    agent = loop(lambda brief: settings.model.invoke(brief.messages))
    given = {"agent": agent, "model": ScriptedModel(painter), "out": tmp_path, "concurrency": 1}
    for calls in (1, 2):
        with pytest.raises(ValueError, match="never called the model of --model"):
            run_benchmark(ROWS, **given)
        assert len(settings.model.requests) == calls


def test_so_does_an_actor_that_calls_a_model_by_another_client(tmp_path):
    with pytest.raises(ValueError, match="never called the model of --model"):
        run_benchmark(ROWS, out=tmp_path, agent=loop(lambda brief: "red"), model=ScriptedModel(painter))


@pytest.mark.parametrize("strategy", ["escalate", "strong"])
def test_so_does_a_stronger_model(tmp_path, strategy):
    own = ScriptedModel(painter)
    given = {"escalate_to": ScriptedModel(painter), "strategies": strategy, "max_trials": 2}
    with pytest.raises(ValueError, match="never called the model of --escalate-to"):
        run_benchmark(ROWS[:1], out=tmp_path, agent=loop(lambda brief: own.invoke(brief.messages)), **given)


def test_a_model_may_be_called_in_any_way_and_beside_others(tmp_path):
    helper, model = ScriptedModel(painter), ScriptedModel(lambda request: "green")

    async def streams(brief):
        await helper.ainvoke("Is this safe?")
        return "".join([chunk.text async for chunk in brief.model.bind(stop=["."]).astream(brief.messages)])

    def in_a_thread(brief):
        with ThreadPoolExecutor() as pool:
            return pool.submit(brief.model.invoke, brief.messages).result()

    def with_own_callbacks(brief):
        return brief.model.invoke(brief.messages, {"callbacks": []})

    agents = [{"agent": loop(actor)} for actor in (streams, in_a_thread, with_own_callbacks)]
    for at, given in enumerate([*agents, {"agent": keyed(model), **KEYS}]):
        summary = run_benchmark(ROWS[:1], out=tmp_path / str(at), model=model, strategies="single", **given)
        assert solved(summary) == {"single": 1}


@dynamic_prompt
def replaces_the_prompt(request):
    return "Be kind."


IGNORING = {
    "function": lambda model: {"agent": loop(lambda brief: model.invoke(brief.task["prompt"]))},
    "reads and drops it": lambda model: {"agent": loop(lambda brief: model.invoke(f"{len(brief.playbook)}"))},
    "another client": lambda model: {"agent": loop(lambda brief: "red")},
    "graph": lambda model: {"agent": keyed(model, advice=str), **KEYS},
    "middleware": lambda model: {
        "agent": create_agent(model, middleware=[ReflexionMiddleware(not_red), replaces_the_prompt])
    },
}


@pytest.mark.parametrize("actor", IGNORING)
def test_a_playbook_that_reaches_no_model_stops_a_comparison(tmp_path, playbook, actor):
    model = ScriptedModel(painter)
    given = {"playbook": playbook, "max_trials": 1, "concurrency": 1, **IGNORING[actor](model)}
    with pytest.raises(ValueError, match="The playbook never reached a model"):
        compare_agents(ROWS, out=tmp_path / "out", **given)
    assert len(model.requests) <= 2


def test_it_stops_learning_too(tmp_path):
    model = ScriptedModel(painter)
    given = {"reflector_model": model, "methods": "rules", **IGNORING["function"](model)}
    with pytest.raises(ValueError, match="The playbook never reached a model"):
        learn_playbook(ROWS, out=tmp_path, **given)
    assert not (tmp_path / "candidate.md").exists()


@pytest.mark.parametrize(
    "actor",
    [
        lambda brief: painter(brief.playbook),
        lambda brief: painter(get_advice()),
        lambda brief: brief.model.invoke(json.dumps({"rules": brief.playbook})),
    ],
)
def test_a_playbook_may_be_reworded_or_sent_by_another_client(tmp_path, playbook, actor):
    agent = create_reflexion_agent(ScriptedModel(painter), actor=actor, evaluator=not_red, max_trials=1)
    summary = compare_agents(ROWS[:1], out=tmp_path / "out", agent=agent, playbook=playbook)
    assert summary["comparisons"][0]["solved"] == [1, 0]
