"""Run one strategy on one task, on a checkpointed thread, so that a killed benchmark pays nothing twice."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver

from reflexion_graph.bench.tasks import BenchTask
from reflexion_graph.context import Context
from reflexion_graph.runtime.wiring import Graph


@dataclass(frozen=True)
class Job:
    """A run of at most `trials`. With `after`, it goes on from that state's failed last trial."""

    thread: str
    task: BenchTask
    strategy: str
    trials: int
    after: dict[str, Any] | None = None


class Worker(Protocol):
    async def run(self, job: Job) -> dict[str, Any]:
        """Start or resume the job, and return its final state."""

    async def forget(self, thread: str) -> None:
        """Drop a job's checkpoints, once its record is safe."""


@dataclass(frozen=True)
class LocalWorker:
    graph_for: Callable[[str, str | None, str], Graph]
    checkpointer: BaseCheckpointSaver[Any]

    async def run(self, job: Job) -> dict[str, Any]:
        graph = self.graph_for(job.task.kind, job.task.game, job.strategy)
        labels = {"task_id": job.task.id, "strategy": job.strategy}
        config: RunnableConfig = {"configurable": {"thread_id": job.thread}, "metadata": labels}
        fresh = await self.checkpointer.aget_tuple(config) is None
        if fresh and job.after:
            await graph.aupdate_state(config, job.after, as_node="evaluator")
        given = {"task": job.task.given} if fresh and not job.after else None
        await graph.ainvoke(given, config, context=Context(max_trials=job.trials), durability="sync")
        state: dict[str, Any] = (await graph.aget_state(config)).values
        return state

    async def forget(self, thread: str) -> None:
        await self.checkpointer.adelete_thread(thread)
