"""Run a graph on one task, on a checkpointed thread."""

import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, HumanMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphRecursionError

from reflexion_graph.engine.internals.langgraph import with_context
from reflexion_graph.engine.models.meter import Meter
from reflexion_graph.engine.runtime.wiring import Graph
from reflexion_graph.engine.storage.database import Database
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.runner.arm import Job, RunState
from reflexion_graph.experiments.runner.shapes import refuse_settings


@dataclass(frozen=True)
class GraphWorker(ABC):
    """What the loop's worker and the middleware's have in common."""

    graph_for: Callable[[BenchTask, Database], Graph]
    models: Sequence[BaseChatModel]  # Those that the graph is known to call.
    state_keys: Sequence[str]  # The agent's own input keys. A task's columns of these names fill them.
    rehearsal: "GraphWorker | None"  # Makes one trial, unless that could have side effects.
    has_fixture: bool  # Whether the run's context is a world of its own, which its tools change.

    @abstractmethod
    async def run(self, job: Job) -> RunState: ...

    @abstractmethod
    async def state(self, job: Job) -> RunState: ...

    async def forget(self, job: Job) -> None:
        await job.database.checkpointer.adelete_thread(job.thread)

    async def probe(self, job: Job) -> float | None:
        if not (self.rehearsal or self.models):
            return None
        meter = Meter("probe", prices=job.prices)
        with meter.watching():
            for model in self.models:
                await model.ainvoke(job.task.prompt)
        if not self.rehearsal:
            return meter.charged_cost
        state = await self.rehearsal.run(job)  # A role may call a model of its own.
        await self.forget(job)
        return meter.charged_cost + float(state.get("charged_cost", 0))

    async def _is_fresh(self, job: Job) -> bool:
        return await job.database.checkpointer.aget_tuple(job.config) is None

    def _own_input(self, task: BenchTask) -> dict[str, Any]:
        data = task.input["data"]
        return {key: data[key] for key in self.state_keys if key in data}

    def _steps(
        self, graph: Graph, given: Any, job: Job, *callbacks: BaseCallbackHandler
    ) -> AsyncIterator[Any]:
        """The state after each step. The graph takes its next one only when it is asked for more."""
        if self.has_fixture:
            refuse_settings(job.context, graph.context_schema)
        config: RunnableConfig = {**job.config, "callbacks": list(callbacks)}
        context = job.context
        if context is not None and not context:
            config, context = with_context(config, context), None
        return graph.astream(given, config, context=context, durability="sync", stream_mode="values")

    async def _final_values(self, graph: Graph, job: Job) -> dict[str, Any]:
        state = await graph.aget_state(job.config)
        if state.interrupts or state.next:
            raise ValueError(
                f"On task {job.task.id}, the {state.tasks[0].name} paused to wait for a person (an "
                "interrupt, such as an approval), and an experiment cannot answer. "
                "Measure the agent without that pause."
            )
        return dict(state.values)


class LoopWorker(GraphWorker):
    """Runs a graph from one of our factories."""

    async def run(self, job: Job) -> RunState:
        graph, given = self.graph_for(job.task, job.database), None
        if await self._is_fresh(job):
            if job.after:
                await graph.aupdate_state(
                    job.config, self._own_input(job.task) | job.after, as_node="evaluator"
                )
            else:
                given = {**self._own_input(job.task), "task": job.task.input}
        request = FirstRequest()
        async for state in self._steps(graph, given, job, request):
            if job.score_now and self.has_fixture:
                await job.score_now(state)
        return await self._final_values(graph, job) | request.found

    async def state(self, job: Job) -> RunState:
        return dict((await self.graph_for(job.task, job.database).aget_state(job.config)).values)


class MiddlewareWorker(GraphWorker):
    """Runs one turn of an agent that has `ReflexionMiddleware`."""

    async def run(self, job: Job) -> RunState:
        graph, given = self.graph_for(job.task, job.database), None
        if await self._is_fresh(job):
            given = {**self._own_input(job.task), "messages": _messages(job.task)}
        # The middleware does not see the model calls of another middleware's hooks, such as a summary's.
        meter, request, scoring_seconds = Meter("actor", prices=job.prices), FirstRequest(), 0.0
        state: RunState
        try:
            async for values in self._steps(graph, given, job, meter, request):
                if job.score_now:  # Its messages change, and a scorer may read them.
                    started = time.monotonic()
                    await job.score_now(_as_run_state(values))
                    scoring_seconds += time.monotonic() - started
        except GraphRecursionError:
            state = {**await self.state(job), "status": None, "reason": "The agent reached its step limit."}
        else:
            state = _as_run_state(await self._final_values(graph, job))
        if "usage" not in state or meter.usage["calls"] > state["usage"]["calls"]:
            state["usage"] = {**meter.usage, "seconds": meter.usage["seconds"] - scoring_seconds}
        state["charged_cost"] = max(state.get("charged_cost", 0), meter.charged_cost)
        state["charged_tokens"] = max(state.get("charged_tokens", 0), meter.charged_tokens)
        return state | request.found

    async def state(self, job: Job) -> RunState:
        return _as_run_state((await self.graph_for(job.task, job.database).aget_state(job.config)).values)


class FirstRequest(BaseCallbackHandler):
    """Notes the system prompt and the tools that an agent sends its model, which training data needs."""

    run_inline = True

    def __init__(self) -> None:
        self.found: RunState = {}

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], **arguments: Any
    ) -> None:
        # The nodes of `create_agent` and `create_react_agent`. No judge or reflector runs in them.
        if self.found or (arguments.get("metadata") or {}).get("langgraph_node") not in ("model", "agent"):
            return
        system = takewhile(lambda message: message.type == "system", messages[0])
        tools = (arguments.get("invocation_params") or {}).get("tools") or []
        self.found = {"request": {"system": "\n\n".join(each.text for each in system), "tools": tools}}


def _messages(task: BenchTask) -> list[Any]:
    whole: Mapping[str, Any] = task.input.get("content") or task.input  # type: ignore[assignment]
    return [*convert_to_messages(whole["history"]), HumanMessage(whole["prompt"])]


def _as_run_state(values: Mapping[str, Any]) -> RunState:
    """An agent's state in the terms of the loop's."""
    if not values:
        return {}
    turn = values.get("_reflexion_turn") or {}
    if turn and not turn.get("finished"):  # Its report lags behind, or is one that a subagent handed up.
        state = {"trials": turn["trials"], "usage": turn["usage"]}
    else:
        state = dict(values.get("reflexion") or {})
    state |= {key: turn[key] for key in ("charged_tokens", "charged_cost") if key in turn}
    state["agent"] = {key: value for key, value in values.items() if not key.startswith("_reflexion")}
    return state
