"""Run one strategy on one task, on a checkpointed thread, so that a killed benchmark pays nothing twice."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver

from reflexion_graph.experiments.bench.results import Key
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.kinds import Variant
from reflexion_graph.runtime.wiring import Graph


@dataclass(frozen=True)
class Job:
    """A run of at most `trials`. With `after`, it goes on from that state's failed last trial."""

    thread: str
    key: Key
    task: BenchTask
    trials: int
    after: dict[str, Any] | None = None


class Worker(Protocol):
    async def run(self, job: Job) -> dict[str, Any]:
        """Start or resume the job, and return its final state."""

    async def state(self, job: Job) -> dict[str, Any]:
        """The state that the job has reached."""

    async def forget(self, thread: str) -> None:
        """Drop a job's checkpoints, once its record is safe."""


@dataclass(frozen=True)
class LocalWorker:
    graph_for: Callable[[Variant, int], Graph]
    checkpointer: BaseCheckpointSaver[Any]
    context: Any

    async def run(self, job: Job) -> dict[str, Any]:
        graph, config = self._graph(job), _config(job)
        fresh = await self.checkpointer.aget_tuple(config) is None
        if fresh and job.after:
            await graph.aupdate_state(config, job.after, as_node="evaluator")
        given = {"task": job.task.input} if fresh and not job.after else None
        await graph.ainvoke(given, config, context=self.context, durability="sync")
        state = await graph.aget_state(config)
        if state.interrupts:
            raise ValueError(
                f"On task {job.task.id}, the {state.tasks[0].name} paused to wait for a person (an "
                "interrupt, such as an approval), and a benchmark cannot answer. "
                "Measure the agent without that pause."
            )
        return dict(state.values)

    async def state(self, job: Job) -> dict[str, Any]:
        return dict((await self._graph(job).aget_state(_config(job))).values)

    async def forget(self, thread: str) -> None:
        await self.checkpointer.adelete_thread(thread)

    def _graph(self, job: Job) -> Graph:
        return self.graph_for(Variant(job.task.kind, job.task.game, job.key.strategy), job.trials)


def _config(job: Job) -> RunnableConfig:
    # The embedded model seeds a request with `repeat`, which must differ wherever the same text is resent.
    repeat = f"{job.key.repeat}, after trial {len(job.after['trials'])}" if job.after else job.key.repeat
    labels = {"task_id": job.task.id, "strategy": job.key.strategy, "repeat": repeat}
    return {"configurable": {"thread_id": job.thread}, "metadata": labels}
