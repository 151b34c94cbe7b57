"""A benchmark on an Agent Protocol server: the graph that it serves, and the worker that calls it."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from httpx import TransportError
from langchain_core import exceptions
from langgraph_sdk import get_client
from langgraph_sdk.client import LangGraphClient
from langgraph_sdk.errors import APIStatusError

from reflexion_graph.defaults.reflector import model_reflector
from reflexion_graph.evaluators.judge import judge
from reflexion_graph.experiments.bench.plan import TEMPERATURE, Plan
from reflexion_graph.experiments.bench.strategies import strategy_named
from reflexion_graph.experiments.bench.workers import Job
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.kinds import CODE, Variant, kind_named
from reflexion_graph.experiments.runner.pool import ServerError
from reflexion_graph.experiments.runner.setup import Setup
from reflexion_graph.graph import create_reflexion_agent
from reflexion_graph.models import load_model
from reflexion_graph.runtime.driver import BuiltinRole, blocking, call
from reflexion_graph.runtime.wiring import Graph

GRAPH = "bench"
LONGEST_POLL_SECONDS = 1

_KINDS = (*CODE, "answer", "rubric")
_FROM_THE_PLAN = ("oracle", "react", "hide_rubric")
# Aegra wants a checkpoint in place of an input. Without an id, a run that it retries repeats no step.
_FROM_THE_LATEST = {"checkpoint": {"checkpoint_ns": ""}}


def bench_graph(model: str, *, unconfined: bool) -> Graph:
    """One loop whose roles follow the task's `data["bench"]`. The schedule comes in the run's context."""

    @lru_cache
    def roles(
        kind: str, strategy: str, oracle: bool, react: bool, hide_rubric: bool = False
    ) -> dict[str, Any]:
        plan = Plan(strategies=[], oracle=oracle, react=react, hide_rubric=hide_rubric, unconfined=unconfined)
        return {
            **kind_named(kind).roles(Variant(kind, None, strategy), plan, None),
            **({"evaluator": judge()} if strategy == "self-refine" else {}),
            "reflector": model_reflector,
            "model": load_model(model, temperature=TEMPERATURE),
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


def check_servable(url: str, tasks: Sequence[BenchTask], plan: Plan, setup: Setup) -> None:
    if not url.startswith(("http://", "https://")):
        raise ValueError(f"--server must be a URL such as http://localhost:2024, not {url!r}.")
    if (
        setup.arguments.keys() - {"prices"}
        or any(task.kind not in _KINDS for task in tasks)
        or not all(strategy_named(name).first_trial for name in plan.strategies)
    ):
        raise ValueError(
            "A server uses its own model, roles and prompts, and runs no games, lessons, searches or "
            "escalation. Leave out --server."
        )


@dataclass
class ServerWorker:
    """Each job is a thread with a fixed id, so that asking again never starts it twice."""

    url: str
    plan: Plan
    prices: dict[str, Any] | None

    def __post_init__(self) -> None:
        self.client: LangGraphClient = get_client(url=self.url)
        self._reached = False  # Until then, no connection means a wrong address, and no outage.

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except TransportError as error:
            raise (ServerError if self._reached else RuntimeError)(
                f"The server at {self.url} cannot be reached ({type(error).__name__}). "
                "Start it, or name another on the same database with --server."
            ) from error
        except APIStatusError as error:
            if error.status_code < 500 and error.status_code not in (408, 409, 429):
                raise
            raise ServerError(f"The server at {self.url} answered with HTTP {error.status_code}.") from error

    async def run(self, job: Job) -> dict[str, Any]:
        with self._reaching():
            return await self._run(job)

    async def state(self, job: Job) -> dict[str, Any]:
        with self._reaching():
            state: Any = await self.client.threads.get_state(job.thread)
        return dict(state["values"] or {})

    async def _run(self, job: Job) -> dict[str, Any]:
        threads, runs = self.client.threads, self.client.runs
        choice = {
            "kind": job.task.kind,
            "strategy": job.key.strategy,
            **{name: getattr(self.plan, name) for name in _FROM_THE_PLAN},
        }
        task = {**job.task.given, "data": {**job.task.given["data"], GRAPH: choice}}
        await threads.create(thread_id=job.thread, graph_id=GRAPH, if_exists="do_nothing")
        self._reached = True
        for run in await runs.list(job.thread):
            await self._wait(job.thread, run)
        state: Any = await threads.get_state(job.thread)
        if not (state["values"] or {}).get("status") or state["tasks"]:
            fresh = not state["values"] and not state["tasks"]
            if fresh and job.after:
                await threads.update_state(job.thread, {**job.after, "task": task}, as_node="evaluator")
            start: Any = {"input": {"task": task}} if fresh and not job.after else _FROM_THE_LATEST
            context: Any = {
                "schedule": list(strategy_named(job.key.strategy).schedule),
                "max_trials": job.trials,
                "max_reflections": self.plan.max_reflections,
                "prices": self.prices,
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
            await asyncio.sleep(pause := min(pause * 1.5, LONGEST_POLL_SECONDS))
            run = await self.client.runs.get(thread, run["run_id"])

    async def forget(self, thread: str) -> None:
        try:
            with self._reaching():
                await self.client.threads.delete(thread)
        except APIStatusError as error:
            if error.status_code != 404:
                raise


def _kind_of(error: str) -> type[Exception]:
    """A server sends only an error's text, which starts with the name of its class."""
    name = error.partition("(")[0]
    kinds = (
        exceptions.ModelRefusalError,
        exceptions.ModelInvalidRequestError,
        exceptions.ContextOverflowError,
    )
    return next((kind for kind in kinds if kind.__name__.removeprefix("Model") in name), ServerError)
