"""Run an agent on one task, on a checkpointed thread."""

import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphRecursionError

from reflexion_graph.engine.internals.langgraph import with_context
from reflexion_graph.engine.models.meter import Meter
from reflexion_graph.engine.models.usage import total
from reflexion_graph.engine.models.watching import setting
from reflexion_graph.engine.runtime.wiring import Graph
from reflexion_graph.engine.storage.database import Database
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.runner.arm import Job, RunState
from reflexion_graph.experiments.runner.contexts import refuse_settings
from reflexion_graph.experiments.runner.protocol import Measurable
from reflexion_graph.experiments.runner.task_data import gives_away
from reflexion_graph.experiments.runner.watching import ArmWatch, FirstRequest, NoEffect
from reflexion_graph.memory.playbook import hidden_examples
from reflexion_graph.roles import Example


@dataclass(frozen=True)
class GraphWorker:
    """The `Worker` for an agent of any shape."""

    agent: Measurable
    graph_for: Callable[[BenchTask, Database], Graph]
    watch: ArmWatch
    models: Sequence[BaseChatModel]  # Those that the graph is known to call.
    state_keys: Sequence[str]  # The agent's own input keys. A task's columns of these names fill them.
    rehearsal: "GraphWorker | None"  # Makes one trial, unless that could have side effects.
    has_fixture: bool  # Whether the run's context is a fixture of its own, which its tools change.

    async def run(self, job: Job) -> RunState:
        graph, given = self.graph_for(job.task, job.database), None
        is_fresh = await job.database.checkpointer.aget_tuple(job.config) is None
        data = job.task.input["data"]
        columns = {key: data[key] for key in self.state_keys if key in data}
        if is_fresh and job.after:
            await graph.aupdate_state(job.config, columns | job.after, as_node="evaluator")
        elif is_fresh:
            given = columns | self.agent.input_for(job.task)

        request = FirstRequest()
        run = self._run_in_one_piece if self.agent.in_one_piece else self._run_loop
        is_hidden: Callable[[Example], bool] = partial(gives_away, job.task)
        with self.watch.watching(), setting(hidden_examples, is_hidden):
            state = await run(graph, given, job, request)
        # A resumed run may have made its calls before the interruption.
        if is_fresh and state.get("trials") and (problem := self.watch.problem(state["trials"])):
            await self.forget(job)
            raise NoEffect(problem)
        return state | request.found

    async def state(self, job: Job) -> RunState:
        snapshot = await self.graph_for(job.task, job.database).aget_state(job.config)
        return self.agent.loop_state(snapshot.values)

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

    async def _run_loop(self, graph: Graph, given: Any, job: Job, request: FirstRequest) -> RunState:
        async for state in self._steps(graph, given, job, request):
            if job.score_now and self.has_fixture:
                await job.score_now(state)
        return await self._final_state(graph, job)

    async def _run_in_one_piece(self, graph: Graph, given: Any, job: Job, request: FirstRequest) -> RunState:
        """The loop misses the model calls of the user's nodes and middleware, so all are counted here."""
        before = await self.state(job) if given is None else {}
        meter, scoring_seconds = Meter("actor", prices=job.prices), 0.0
        try:
            async for state in self._steps(graph, given, job, request, meter):
                if job.score_now:  # Its own keys change, and a scorer may read them.
                    started = time.monotonic()
                    await job.score_now(state)
                    scoring_seconds += time.monotonic() - started
        except GraphRecursionError:
            state = {**await self.state(job), "status": None, "reason": "The agent reached its step limit."}
        else:
            state = await self._final_state(graph, job)
        usage = total(before.get("usage") or total(), meter.usage)
        if "usage" not in state or usage["calls"] > state["usage"]["calls"]:
            state["usage"] = {**usage, "seconds": usage["seconds"] - scoring_seconds}
        for key, charged in (("charged_cost", meter.charged_cost), ("charged_tokens", meter.charged_tokens)):
            state[key] = max(state.get(key, 0), before.get(key, 0) + charged)
        return state

    async def _steps(
        self, graph: Graph, given: Any, job: Job, request: FirstRequest, *callbacks: BaseCallbackHandler
    ) -> AsyncIterator[RunState]:
        """The state after each step. The graph takes its next one only when it is asked for more."""
        if self.has_fixture:
            refuse_settings(job.context, graph.context_schema)
        config: RunnableConfig = {**job.config, "callbacks": [*callbacks, request]}
        context = job.context
        if context is not None and not context:
            config, context = with_context(config, context), None
        steps = graph.astream(given, config, context=context, durability="sync", stream_mode="values")
        async for values in steps:
            state = self.agent.loop_state(values)
            request.note_evidence(state)
            yield state

    async def _final_state(self, graph: Graph, job: Job) -> RunState:
        snapshot = await graph.aget_state(job.config)
        if snapshot.interrupts or snapshot.next:
            raise ValueError(
                f"On task {job.task.id}, the {snapshot.tasks[0].name} paused to wait for a person (an "
                "interrupt, such as an approval), and an experiment cannot answer. "
                "Measure the agent without that pause."
            )
        return self.agent.loop_state(snapshot.values)
