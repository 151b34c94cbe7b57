import asyncio

import pytest
from langchain.agents import create_agent

from reflexion_graph import ReflexionMiddleware, create_reflexion_agent
from reflexion_graph.experiments.runner.arguments import measured_agent
from reflexion_graph.experiments.runner.experiment import Execution, open_experiment
from reflexion_graph.memory.playbook import Playbook
from reflexion_graph.testing import ScriptedModel

ROWS = [{"question": f"Which colour is thing {number}?", "answer": "green"} for number in range(2)]


def is_one_word(submission):
    return len(submission.answer.split()) == 1


def look(thing: str) -> str:
    """Look at a thing."""
    return "It is there."


SHAPES = {
    "built-in": lambda model: {"model": model},
    "loop": lambda model: {"agent": create_reflexion_agent(model, evaluator=is_one_word)},
    "middleware": lambda model: {
        "agent": create_agent(model, [look], middleware=[ReflexionMiddleware(is_one_word)])
    },
    "graph": lambda model: {"agent": create_agent(model, [look], system_prompt="Be brief.")},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_of_agent_reads_a_playbook_and_is_scored_by_the_rows_answers(tmp_path, shape):
    model = ScriptedModel(lambda request: "green" if "All is {green}." in request else "red")

    async def measure():
        agent = measured_agent(**SHAPES[shape](model))
        tasks = agent.read_tasks(ROWS, None, print)
        arms = [agent.arm("bare", max_trials=1), agent.arm("told", playbook=Playbook("All is {green}."))]
        inputs = agent.inputs("test", tasks).with_tasks(ROWS, tasks)
        async with open_experiment(tmp_path, inputs, Execution(reuse=True)) as opened:
            return await opened.run(arms, tasks)

    records = asyncio.run(measure())
    assert {name: [each["solved"] for each in runs] for name, runs in records.items()} == {
        "bare": [False, False],
        "told": [True, True],
    }
    assert {(each["truth_source"], each["usage"]["calls"]) for each in records["told"]} == {("answer", 1)}
    assert asyncio.run(measure()) == records
    assert len(model.requests) == 4
