"""`make bench`: ratios measured side by side, with an instant model on loopback."""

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

from benchmarks.performance.middleware import middleware_ratios
from benchmarks.replays import lessons
from benchmarks.stand_ins import servers
from reflexion_graph import Evaluation, create_reflexion_agent

TASK = {"task": "What is six times seven?"}


def serve(addresses: Any) -> None:
    """In a process of its own, so that the server's work is in neither side's time."""
    serial = itertools.count()

    def reply(request: str) -> str:
        time.sleep(1 if "slowly" in request else 0)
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


def crowd_ratios(model: ChatOpenAI) -> list[float]:
    """Ours, and then a bare LangGraph, against the calls alone."""

    async def failing(submission: object) -> bool:
        return False

    agent, bare = create_reflexion_agent(model, evaluator=failing), bare_graph(model, awaited=True)

    async def calls() -> None:
        for _ in range(5):
            await model.ainvoke("slowly")

    async def gathered(work: Callable[[], Any]) -> None:
        await asyncio.gather(*(work() for _ in range(100)))

    with asyncio.Runner() as runner:

        def hundred(work: Callable[[], Any]) -> Callable[[], None]:
            return lambda: runner.run(gathered(work))

        runs = partial(agent.ainvoke, {"task": "slowly"}), partial(bare.ainvoke, {"trial": 0, "text": "?"})
        return [ratio(hundred(run), hundred(calls), 3) for run in runs]


def no_reward(inputs: object, prediction: object) -> float:
    return 0.0


def dspy_ratio(agent: Any, url: str) -> float:
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # Or it fetches a price list.
    import dspy

    dspy.disable_logging()
    model = dspy.LM("openai/stand-in", model_type="chat", api_base=url, api_key="none", cache=False)
    dspy.configure(lm=model)
    refine = dspy.Refine(dspy.Predict("question -> answer"), N=3, reward_fn=no_reward, threshold=1)
    with dspy.track_usage() as tracker:
        refine(question="?")
    assert sum(map(len, tracker.usage_data.values())) == 5, "dspy must make the same five calls"
    return ratio(lambda: agent.invoke(TASK), lambda: refine(question="?"), 50)


def isolation_ratio() -> float:
    def seconds(side: str) -> float:
        return float(
            subprocess.check_output([sys.executable, "-m", "benchmarks.performance.isolation", side])
        )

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


def memory_growth() -> float:
    agent = create_reflexion_agent(actor=lambda brief: "42", evaluator=lambda _: True)
    sizes = []
    for runs in (1_000, 9_000):
        for _ in range(runs):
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
    addresses: Any = multiprocessing.Queue()
    multiprocessing.Process(target=serve, args=(addresses,), daemon=True).start()
    model = ChatOpenAI(model="stand-in", base_url=(url := addresses.get()), api_key=lambda: "none")
    agent, bare = create_reflexion_agent(model, evaluator=lambda _: False), bare_graph(model)
    assert agent.invoke(TASK)["usage"]["calls"] == 5

    print("| Ours | Beside | Ratio |\n|---|---|---|")
    overhead = ratio(lambda: agent.invoke(TASK), lambda: bare.invoke({"trial": 0, "text": "?"}), 200)
    crowd, bare_crowd = crowd_ratios(model)  # Before dspy's objects give the garbage collector more to walk.
    row("A run of 3 trials and 5 calls", "A bare LangGraph", overhead)
    row("100 runs at once, 1 s a call", "The calls alone", crowd)
    row("A bare LangGraph, 100 runs at once", "The calls alone", bare_crowd)
    for case, value in middleware_ratios(ratio).items():
        row("An agent with the middleware", case if "Middleware" in case else f"Without it, {case}", value)
    row("A run of 3 trials and 5 calls", "`dspy.Refine`", dspy_ratio(agent, url))
    row("164 HumanEval solutions, isolated", "human-eval, not isolated", isolation_ratio())
    row("Checkpoint bytes, 30 trials", "3 trials", checkpoint_bytes(30) / checkpoint_bytes(3))
    row("`reflexion --help`", "`import langgraph.graph`", help_ratio())
    lessons.speed()
    print(f"Memory after 10,000 runs, against 1,000: {memory_growth():.3f}")


if __name__ == "__main__":
    main()
