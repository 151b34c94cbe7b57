"""An arm is a name and a way to run one task: a strategy, a version of an agent, or any function."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, runtime_checkable

from langchain_core.runnables import RunnableConfig

from reflexion_graph.engine.storage.database import Database
from reflexion_graph.experiments.runner.fixtures import Setup
from reflexion_graph.experiments.runner.scoring import Scoring, Turn

# What a run has reached: the loop's state, or at least its `trials`, `status`, `usage` and `charged_cost`.
RunState: TypeAlias = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Job:
    """One run, as a worker gets it."""

    arm: str
    task: Any  # A `BenchTask` or, for a plain function, anything with an `id`.
    repeat: int
    thread: str  # The same after a resume, so that checkpoints are found again.
    database: Database
    prices: Mapping[str, Mapping[str, float]]
    context: Any = None
    after: RunState | None = None  # Go on from this state's failed last trial.
    # Scores a state's new trials. A worker calls it between trials if the scorer needs that moment.
    score_now: Callable[[RunState], Awaitable[None]] | None = None

    @property
    def config(self) -> RunnableConfig:
        # The embedded model seeds a request with `repeat`, which must differ when a text is sent again.
        repeat = f"{self.repeat}, after trial {len(self.after['trials'])}" if self.after else self.repeat
        labels = {"task_id": self.task.id, "strategy": self.arm, "repeat": repeat}
        return {"configurable": {"thread_id": self.thread}, "metadata": labels}


@runtime_checkable
class Worker(Protocol):
    """A way to run a task that keeps checkpoints, so that a killed run pays for nothing twice."""

    async def run(self, job: Job) -> RunState:
        """Start or resume the job, and return its final state."""

    async def state(self, job: Job) -> RunState:
        """The state that the job has reached."""

    async def forget(self, job: Job) -> None:
        """Drop the job's checkpoints."""

    async def probe(self, job: Job) -> float | None:
        """Raise if the provider no longer takes a task that it has answered.

        Returns the dollars that this has cost, or `None` if there is no safe way to ask.
        """


@dataclass(frozen=True)
class Arm:
    """A name and a way to run one task.

        Arm("shouting", lambda task: task.prompt.upper(), Scoring())

    Args:
        name: Its runs are recorded and found again under this name.
        run: A `Worker`, or a function of the task, sync or async, whose model calls are metered. The
            function returns an answer, as text or an `Attempt`, or else a verdict, as an `Evaluation`.
        scoring: Finds the ground truth about each trial. With `None`, the arm's own verdict stands.
        version: Runs that were recorded with another version are not reused.
        context: The context of each run.
        setup: Gives each run a fresh fixture, which is then its context.
        turn: The block in which each run is made.
    """

    name: str
    run: Worker | Callable[[Any], Any]
    scoring: Scoring | None = None
    version: str = ""
    context: Any = None
    setup: Setup | None = None
    turn: Turn = nullcontext
