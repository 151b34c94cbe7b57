"""`make bench`: ratios measured side by side, with an instant model on loopback."""

import argparse
import asyncio
import gc
import itertools
import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypedDict

import psutil
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph

from benchmarks.fake_models import servers
from benchmarks.performance.middleware import middleware_ratios
from reflexion_graph import Evaluation, create_reflexion_agent

TASK = {"task": "What is six times seven?"}


def serve(addresses: Any, slow_seconds: float) -> None:
    """In a process of its own, so that the server's work is in neither side's time."""
    serial = itertools.count()

    def reply(request: str) -> str:
        if "slowly" in request:
            time.sleep(slow_seconds)
        text = f"reply number {next(serial)}"
        if "<advice>" in request:  # dspy's two kinds of request.
            return f'<discussion>\n{text}\n</discussion>\n<advice>\n{{"self": "{text}"}}\n</advice>'
        return f"<answer>\n{text}\n</answer>" if "<answer>" in request else text

    with servers.Provider() as provider:
        provider.replies = reply
        addresses.put(provider.url)
        provider.closing.wait(3600)


def ratio(ours: Callable[[], object], theirs: Callable[[], object], rounds: int) -> float:
    """The ratio of the median times, taken in turns after a round to warm up."""
    seconds: tuple[list[float], list[float]] = [], []
    for _ in range(rounds + 1):
        for work, times in zip((ours, theirs), seconds, strict=True):
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
    return statistics.median(seconds[0][1:]) / statistics.median(seconds[1][1:])


class Bare(TypedDict):
    trial: int
    text: str


def bare_graph(model: ChatOpenAI, *, awaited: bool = False) -> Any:
    def actor(state: Bare) -> dict[str, Any]:
        return {"text": model.invoke([("system", "Answer."), ("human", state["text"])]).text}

    async def slow_actor(state: Bare) -> dict[str, Any]:
        return {"text": (await model.ainvoke("slowly")).text}

    call: Any = slow_actor if awaited else actor
    graph = StateGraph(Bare).add_node("actor", call).add_node("reflector", call)
    graph.add_node("evaluator", lambda state: {"trial": state["trial"] + 1})
    graph.add_edge(START, "actor").add_edge("actor", "evaluator").add_edge("reflector", "actor")
    return graph.add_conditional_edges(
        "evaluator", lambda state: END if state["trial"] == 3 else "reflector"
    ).compile()


def crowd_ratios(model: ChatOpenAI, runs: int, rounds: int) -> list[float]:
    """Ours, and then a bare LangGraph, against the calls alone."""

    async def failing(submission: object) -> bool:
        return False

    agent, bare = create_reflexion_agent(model, evaluator=failing), bare_graph(model, awaited=True)

    async def calls() -> None:
        for _ in range(5):
            await model.ainvoke("slowly")

    async def gathered(work: Callable[[], Any]) -> None:
        await asyncio.gather(*(work() for _ in range(runs)))

    with asyncio.Runner() as runner:

        def at_once(work: Callable[[], Any]) -> Callable[[], None]:
            return lambda: runner.run(gathered(work))

        graphs = partial(agent.ainvoke, {"task": "slowly"}), partial(bare.ainvoke, {"trial": 0, "text": "?"})
        return [ratio(at_once(graph), at_once(calls), rounds) for graph in graphs]


def no_reward(inputs: object, prediction: object) -> float:
    return 0.0


def dspy_ratio(agent: Any, url: str) -> float:
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # Or it fetches a price list.
    import dspy

    dspy.disable_logging()
    model = dspy.LM("openai/fake", model_type="chat", api_base=url, api_key="none", cache=False)
    dspy.configure(lm=model)
    refine = dspy.Refine(dspy.Predict("question -> answer"), N=3, reward_fn=no_reward, threshold=1)
    with dspy.track_usage() as tracker:
        refine(question="?")
    assert sum(map(len, tracker.usage_data.values())) == 5, "dspy must make the same five calls"
    return ratio(lambda: agent.invoke(TASK), lambda: refine(question="?"), 50)


def isolation_ratio() -> float:
    from human_eval.data import HUMAN_EVAL

    def seconds(side: str) -> float:
        command = [sys.executable, "-m", "benchmarks.performance.isolation", side, HUMAN_EVAL]
        return float(subprocess.check_output(command))

    return statistics.median(seconds("ours") / seconds("theirs") for _ in range(3))


def checkpoint_bytes(trials: int) -> int:
    with TemporaryDirectory() as folder, SqliteSaver.from_conn_string(f"{folder}/runs") as saver:
        create_reflexion_agent(
            actor=lambda brief: f"{brief.trial} " + "answer " * 150,
            evaluator=lambda _: Evaluation(False, feedback="feedback " * 30),
            reflector=lambda review: (
                f"Trial {review.trial['answer'][:3]} " + "went wrong in this one way or in that other " * 5
            ),
            max_trials=trials,
            checkpointer=saver,
        ).invoke(TASK, {"configurable": {"thread_id": "1"}})
        sums = (
            "sum(length(checkpoint) + length(metadata)) FROM checkpoints",
            "sum(length(value)) FROM writes",
        )
        return sum(saver.conn.execute(f"SELECT {each}").fetchone()[0] for each in sums)


def memory_growth(runs: int) -> float:
    """The memory after so many runs, against that after a tenth of them."""
    agent = create_reflexion_agent(actor=lambda brief: "42", evaluator=lambda _: True)
    sizes = []
    for more in (runs // 10, runs - runs // 10):
        for _ in range(more):
            agent.invoke(TASK)
        gc.collect()
        sizes.append(psutil.Process().memory_info().rss)
    return sizes[1] / sizes[0]


def help_ratio() -> float:
    ours = partial(subprocess.check_output, [Path(sys.executable).with_name("reflexion"), "--help"])
    return ratio(ours, partial(subprocess.check_output, [sys.executable, "-c", "import langgraph.graph"]), 5)


def row(ours: str, beside: str, value: float) -> None:
    print(f"| {ours} | {beside} | {value:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--quick", action="store_true", help="try the script: tiny sizes, no dspy or human-eval"
    )
    quick = parser.parse_args().quick

    def sized(full: int, tiny: int = 1) -> int:
        return tiny if quick else full

    addresses: Any = multiprocessing.Queue()
    slow_seconds = sized(1, 0)
    multiprocessing.Process(target=serve, args=(addresses, slow_seconds), daemon=True).start()
    url = addresses.get()
    model = ChatOpenAI(model="fake", base_url=url, api_key=lambda: "none")
    agent, bare = create_reflexion_agent(model, evaluator=lambda _: False), bare_graph(model)
    assert agent.invoke(TASK)["usage"]["calls"] == 5

    print("| Ours | Beside | Ratio |\n|---|---|---|")
    overhead = ratio(lambda: agent.invoke(TASK), lambda: bare.invoke({"trial": 0, "text": "?"}), sized(200))
    row("A run of 3 trials and 5 calls", "A bare LangGraph", overhead)
    # Before dspy's objects give the garbage collector more to walk.
    crowd, bare_crowd = crowd_ratios(model, sized(100), sized(3))
    row(f"{sized(100)} runs at once, {slow_seconds} s a call", "The calls alone", crowd)
    row("A bare LangGraph, as many at once", "The calls alone", bare_crowd)
    for case, value in middleware_ratios(ratio, sized(200)).items():
        row("An agent with the middleware", case if "Middleware" in case else f"Without it, {case}", value)
    if not quick:
        row("A run of 3 trials and 5 calls", "`dspy.Refine`", dspy_ratio(agent, url))
        row("164 HumanEval solutions, isolated", "human-eval, not isolated", isolation_ratio())
        row("`reflexion --help`", "`import langgraph.graph`", help_ratio())
    row("Checkpoint bytes, 30 trials", "3 trials", checkpoint_bytes(30) / checkpoint_bytes(3))
    runs = sized(10_000, 10)
    row(f"Memory after {runs:,} runs", f"After {runs // 10:,}", memory_growth(runs))


if __name__ == "__main__":
    main()
