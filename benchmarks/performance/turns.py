"""Turns of an agent with `ReflexionMiddleware`: their CPU time, thousands at once, and kills.

The model is scripted, so these figures say nothing about the quality of answers.
"""

import argparse
import asyncio
import multiprocessing
import random
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any
from uuid import uuid4

from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.sqlite import SqliteSaver

from reflexion_graph import ReflexionMiddleware, judge
from reflexion_graph.testing import ScriptedModel, tool_call

QUESTION = {"messages": "What is six times seven?"}
THREAD: Any = {"configurable": {"thread_id": "1"}}
CALLS = 7  # A tool call, the tool's own call, an answer, a verdict, a reflection, an answer, a verdict.


def reply(request: str) -> str | AIMessage:
    """It depends on nothing but the request, so that any process can go on with a turn."""
    if request == "Find out.":
        return "Found."
    if "You are its judge" in request:
        return "1. PASS: It is." if "<answer>\n42" in request else "1. FAIL: It is one too few."
    if "You study a failed attempt" in request:
        return "I counted one too few."
    if "Found." not in request:
        return tool_call("research")
    return "42" if "one too few" in request else "41"


def build(script: Callable[[str], str | AIMessage], **options: Any) -> Any:
    """An agent whose every turn has a tool with a model call of its own, a judge, and one retry."""
    model = ScriptedModel(script)

    def research() -> str:
        """Ask another model."""
        return model.invoke("Find out.").text

    return create_agent(model, [research], middleware=[ReflexionMiddleware(judge())], **options)


def counted(result: dict[str, Any]) -> tuple[Any, ...]:
    report = result["reflexion"]
    return report["status"], *(report["usage"][key] for key in ("calls", "input_tokens", "output_tokens"))


def cpu_per_turn(rounds: int) -> dict[str, float]:
    """Milliseconds of CPU for a turn with one tool call whose first answer passes, taken in alternation."""

    def research() -> str:
        """Look it up."""
        return "Found."

    def agent(*middleware: Any) -> Any:
        model = ScriptedModel(lambda request: "42" if "Found." in request else tool_call("research"))
        return create_agent(model, [research], middleware=middleware)

    agents = {"bare": agent(), "with the middleware": agent(ReflexionMiddleware(lambda s: s.answer == "42"))}
    spent = dict.fromkeys(agents, 0.0)
    for round_number in range(-3, rounds):  # The first three warm up.
        for name, each in agents.items():
            started = time.process_time()
            each.invoke(QUESTION)
            if round_number >= 0:
                spent[name] += time.process_time() - started
    return {name: 1000 * seconds / rounds for name, seconds in spent.items()}


async def exact_at_once(turns: int) -> int:
    """How many turns end as a lone one does. None gets past its tool until all have come that far."""
    model, everyone = ScriptedModel(reply), asyncio.Barrier(1)

    async def research() -> str:
        """Ask another model."""
        await everyone.wait()
        return (await model.ainvoke("Find out.")).text

    agent: Any = create_agent(model, [research], middleware=[ReflexionMiddleware(judge())])
    alone = counted(await agent.ainvoke(QUESTION))
    assert alone[:2] == ("passed", CALLS)
    everyone = asyncio.Barrier(turns)
    results = await asyncio.gather(*(agent.ainvoke(QUESTION) for _ in range(turns)))
    return sum(counted(each) == alone for each in results)


def run_or_resume(folder: Path, results: Any) -> None:
    """Each model call leaves a file behind, so that the calls of a killed process can be counted."""

    def slowly(request: str) -> str | AIMessage:
        (folder / f"{uuid4()}.call").touch()
        time.sleep(0.03)
        return reply(request)

    with SqliteSaver.from_conn_string(str(folder / "turn.sqlite")) as saver:
        agent = build(slowly, checkpointer=saver)
        given = None if agent.get_state(THREAD).values else QUESTION
        results.put(counted(agent.invoke(given, THREAD, durability="sync")))


def kills(count: int) -> Counter[str]:
    """Kill a turn some time after one of its model calls has begun, and resume it in a new process."""
    forking, chance, outcomes = multiprocessing.get_context("fork"), random.Random(0), Counter[str]()

    def start(folder: Path) -> tuple[Any, Any]:
        results = forking.SimpleQueue()
        process = forking.Process(target=run_or_resume, args=(folder, results))
        process.start()
        return process, results

    def finish(folder: Path) -> Any:
        process, results = start(folder)
        process.join()
        return None if results.empty() else results.get()

    def calls_in(folder: Path) -> int:
        return len(list(folder.glob("*.call")))

    with tempfile.TemporaryDirectory() as root:
        undisturbed = finish(Path(tempfile.mkdtemp(dir=root)))
        assert undisturbed[:2] == ("passed", CALLS)
        for _ in range(count):
            folder, after_call = Path(tempfile.mkdtemp(dir=root)), chance.randint(1, CALLS)
            process, _ = start(folder)
            while calls_in(folder) < after_call and process.is_alive():
                time.sleep(0.001)
            time.sleep(chance.uniform(0, 0.06))
            process.kill()
            process.join()
            usage = "the same" if finish(folder) == undisturbed else "ANOTHER"
            outcomes[f"{usage} usage, and {calls_in(folder) - CALLS} calls made twice"] += 1
    return outcomes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=300, help="turns over which the CPU time is taken")
    parser.add_argument("--turns", type=int, default=5000, help="turns that run at once")
    arguments = parser.parse_args()

    # First, while this process has no threads for a fork to lose.
    for outcome, number in sorted(kills(arguments.kills).items()):
        print(f"{number} of {arguments.kills} kills: {outcome}")
    cpu = cpu_per_turn(arguments.rounds)
    print(", ".join(f"{name}: {milliseconds:.1f} ms of CPU a turn" for name, milliseconds in cpu.items()))
    exact = asyncio.run(exact_at_once(arguments.turns))
    print(f"{exact} of {arguments.turns} turns at once finished with exact usage")
