"""A benchmark on an Agent Protocol server: the graph that it serves, and the worker that calls it."""

import asyncio
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from httpx import TransportError
from langchain_core import exceptions
from langgraph_sdk import get_client
from langgraph_sdk.client import LangGraphClient
from langgraph_sdk.errors import APIStatusError

from reflexion_graph.engine.defaults.reflector import model_reflector
from reflexion_graph.engine.models import load_model
from reflexion_graph.engine.runtime.driver import BuiltinRole, blocking, call
from reflexion_graph.engine.runtime.wiring import Graph
from reflexion_graph.evaluators.judge import judge
from reflexion_graph.experiments.bench.strategies import Strategy, strategy_named
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.kinds import CODE, TaskOptions, Variant, kind_named
from reflexion_graph.experiments.runner.agent import MeasuredAgent
from reflexion_graph.experiments.runner.arm import Job, RunState
from reflexion_graph.experiments.runner.models import TEMPERATURE
from reflexion_graph.experiments.runner.pool import ServerError
from reflexion_graph.graph import create_reflexion_agent

GRAPH = "bench"
LONGEST_POLL_SECONDS = 1
SERVER_KEY = "LANGGRAPH_API_KEY"  # The SDK's own variable for a server's key.

_LANGSMITH_HOSTS = (".langgraph.app", ".smith.langchain.com")
_KINDS = (*CODE, "answer", "rubric")
_SENT_OPTIONS = ("oracle", "react", "hide_rubric")
# Aegra wants a checkpoint in place of an input. Without an id, a run that it retries repeats no step.
_FROM_THE_LATEST = {"checkpoint": {"checkpoint_ns": ""}}


def bench_graph(model: str, *, unconfined: bool) -> Graph:
    """One loop whose roles follow the task's `data["bench"]`. The schedule comes in the run's context."""

    @lru_cache
    def roles(
        kind: str, strategy: str, oracle: bool, react: bool, hide_rubric: bool = False
    ) -> dict[str, Any]:
        options = TaskOptions(oracle=oracle, react=react, hide_rubric=hide_rubric, unconfined=unconfined)
        chosen = strategy_named(strategy)
        return {
            **kind_named(kind).roles(Variant(kind, None, chosen.self_tests), options, None),
            **({"evaluator": judge()} if chosen.judges_itself else {}),
            "reflector": model_reflector,
            "model": load_model(model, default_temperature=TEMPERATURE),
        }

    def role(name: str) -> BuiltinRole[Any, Any]:
        async def work(request: Any) -> Any:
            choice = request.task["data"].get(GRAPH)
            if not choice or choice.get("kind") not in _KINDS:
                raise ValueError("This graph takes its tasks from: reflexion bench --server URL")
            chosen = await blocking(lambda: roles(**choice))
            return await call(chosen[name], replace(request, model=chosen["model"]))

        return BuiltinRole(work)

    return create_reflexion_agent(
        actor=role("actor"), evaluator=role("evaluator"), reflector=role("reflector"), name=GRAPH
    )


def check_servable(
    url: str, tasks: Sequence[BenchTask], strategies: Sequence[Strategy], agent: MeasuredAgent
) -> None:
    if not url.startswith(("http://", "https://")):
        raise ValueError(f"--server must be a URL such as http://localhost:2024, not {url!r}.")
    if (
        agent.arguments.keys() - {"prices", "max_trials", "max_reflections"}
        or agent.setup
        or any(task.kind not in _KINDS for task in tasks)
        or not all(strategy.first_trial for strategy in strategies)
    ):
        raise ValueError(
            "A server uses its own model, roles and prompts, and runs no games, lessons, searches, "
            "escalation or --setup. Leave out --server."
        )


def _key_for(url: str) -> dict[str, Any]:
    """The SDK would send LangSmith's key to any address. It goes only to LangSmith's own hosts."""
    if key := os.environ.get(SERVER_KEY):
        return {"api_key": key}
    address = urlsplit(url)
    is_langsmith = address.scheme == "https" and f".{address.hostname}".endswith(_LANGSMITH_HOSTS)
    return {} if is_langsmith else {"api_key": None}


class Server:
    """The connection that all of a benchmark's runs share."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.client: LangGraphClient = get_client(url=url, **_key_for(url))
        self.reached = False  # Until then, no connection means a wrong address, and no outage.

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except TransportError as error:
            raise (ServerError if self.reached else RuntimeError)(
                f"The server at {self.url} cannot be reached ({type(error).__name__}). "
                "Start it, or name another on the same database with --server."
            ) from error
        except APIStatusError as error:
            if error.status_code in (401, 403):
                raise RuntimeError(
                    f"The server at {self.url} answered with HTTP {error.status_code}. "
                    f"If it needs a key, put that in {SERVER_KEY}."
                ) from error
            if error.status_code < 500 and error.status_code not in (408, 409, 429):
                raise
            raise ServerError(f"The server at {self.url} answered with HTTP {error.status_code}.") from error


@dataclass(frozen=True)
class ServerWorker:
    """Each job is a thread with a fixed id, so that asking again never starts it twice."""

    server: Server
    strategy: Strategy
    trials: int
    max_reflections: int
    options: TaskOptions

    async def run(self, job: Job) -> RunState:
        with self.server.reaching():
            return await self._run(job)

    async def state(self, job: Job) -> RunState:
        with self.server.reaching():
            state: Any = await self.server.client.threads.get_state(job.thread)
        return dict(state["values"] or {})

    async def forget(self, job: Job) -> None:
        try:
            with self.server.reaching():
                await self.server.client.threads.delete(job.thread)
        except APIStatusError as error:
            if error.status_code != 404:
                raise

    async def probe(self, job: Job) -> float:
        state = await replace(self, trials=1).run(job)
        await self.forget(job)
        return float(state.get("charged_cost", 0))

    async def _run(self, job: Job) -> RunState:
        threads, runs = self.server.client.threads, self.server.client.runs
        choice = {
            "kind": job.task.kind,
            "strategy": self.strategy.name,
            **{name: getattr(self.options, name) for name in _SENT_OPTIONS},
        }
        task = {**job.task.given, "data": {**job.task.given["data"], GRAPH: choice}}
        await threads.create(thread_id=job.thread, graph_id=GRAPH, if_exists="do_nothing")
        self.server.reached = True
        for run in await runs.list(job.thread):
            await self._wait(job.thread, run)
        state: Any = await threads.get_state(job.thread)
        if not (state["values"] or {}).get("status") or state["tasks"]:
            fresh = not state["values"] and not state["tasks"]
            if fresh and job.after:
                await threads.update_state(job.thread, {**job.after, "task": task}, as_node="evaluator")
            start: Any = {"input": {"task": task}} if fresh and not job.after else _FROM_THE_LATEST
            context: Any = {
                "schedule": list(self.strategy.schedule),
                "max_trials": self.trials,
                "max_reflections": self.max_reflections,
                "prices": job.prices or None,
            }
            run = await runs.create(job.thread, GRAPH, **start, context=context, durability="sync")
            await self._wait(job.thread, run)
            state = await threads.get_state(job.thread)
        if state["tasks"] or not state["values"].get("status"):
            error = str(next((each["error"] for each in state["tasks"] if each["error"]), "it ended early"))
            raise _kind_of(error)(f"A run failed on the server: {error}")
        return dict(state["values"])

    async def _wait(self, thread: str, run: Any) -> None:
        # Polled, because a held connection would die with the server process that holds it.
        pause = 0.05
        while run["status"] in ("pending", "running"):
            pause = min(pause * 1.5, LONGEST_POLL_SECONDS)
            await asyncio.sleep(pause)
            run = await self.server.client.runs.get(thread, run["run_id"])


def _kind_of(error: str) -> type[Exception]:
    """A server sends only an error's text, which starts with the name of its class."""
    name = error.partition("(")[0]
    kinds = (
        exceptions.ModelRefusalError,
        exceptions.ModelInvalidRequestError,
        exceptions.ContextOverflowError,
    )
    return next((kind for kind in kinds if kind.__name__.removeprefix("Model") in name), ServerError)
