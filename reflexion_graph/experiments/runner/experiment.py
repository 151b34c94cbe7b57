"""An experiment: arms run on tasks, in a folder where no finished work is done twice."""

import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar
from uuid import NAMESPACE_OID, uuid4, uuid5

from langchain_core.exceptions import ModelInvalidRequestError

from reflexion_graph.engine.models.meter import Meter, ends_the_request
from reflexion_graph.engine.models.usage import total
from reflexion_graph.engine.storage.database import Database
from reflexion_graph.engine.storage.sqlite import file_claim, open_sqlite
from reflexion_graph.engine.text import without_secrets
from reflexion_graph.experiments.runner.arm import Arm, Job, RunState, Worker
from reflexion_graph.experiments.runner.budget import Budget
from reflexion_graph.experiments.runner.fixtures import fresh_fixture
from reflexion_graph.experiments.runner.functions import FunctionWorker
from reflexion_graph.experiments.runner.pool import Pool, Progress, PutOff, with_retries
from reflexion_graph.experiments.runner.records import RESULTS, Journal, Key, Record, key_of
from reflexion_graph.experiments.runner.reuse import REMEMBERED, Inputs, claim_settings, release_settings
from reflexion_graph.experiments.runner.scorecard import Scorecard
from reflexion_graph.roles import Usage

T = TypeVar("T")

logger = logging.getLogger("reflexion_graph")


@dataclass(frozen=True, kw_only=True)
class Execution:
    """How an experiment is carried out. None of this decides its results, so a resume may change it.

    Args:
        concurrency: How many runs are under way at a time.
        cost_budget: No work starts once all the work in the folder has cost this many dollars.
        reuse: Keep the folder's results although a role or a prompt has changed, or may have.
        say: Is given each note for the user.
        progress: Is told how far each stage has come.
    """

    concurrency: int = 4
    cost_budget: float | None = None
    reuse: bool = False
    say: Callable[[str], object] = logger.warning
    progress: Progress = lambda stage, done, count: None

    def __post_init__(self) -> None:
        if self.concurrency < 1:
            raise ValueError(f"concurrency must be at least 1, not {self.concurrency}.")
        if self.cost_budget is not None and not self.cost_budget > 0:
            raise ValueError(f"cost_budget must be a number of dollars above 0, not {self.cost_budget}.")


@asynccontextmanager
async def open_experiment(
    out: str | os.PathLike[str], inputs: Inputs, execution: Execution | None = None
) -> AsyncIterator["Experiment"]:
    """Lock the folder, and start or resume there. Raises if it holds the results of other inputs.

    The folder is finished once the block has ended without an error, and the budget has stopped no work.
    """
    folder, execution = Path(out), execution or Execution()
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise ValueError(f"{nearest}: not a folder that can be written to. Name another with --out.")
    if inputs.one_at_a_time and execution.concurrency > 1:
        execution.say(inputs.one_at_a_time)
        execution = replace(execution, concurrency=1)
    with file_claim(folder / "checkpoints" / "lock") as claimed:
        if not claimed:
            raise RuntimeError(f"{folder}: another process is writing to it.")
        settings = claim_settings(folder, inputs, reuse=execution.reuse, say=execution.say)
        for note in settings["notes"]:
            execution.say(note)
        stack, finished = AsyncExitStack(), False
        try:
            database = await stack.enter_async_context(open_sqlite(folder / "checkpoints" / "runs.sqlite"))
            experiment = Experiment(folder, settings, database, execution)
            yield experiment
            finished = not experiment.budget.has_stopped_work
        finally:
            await stack.aclose()  # Without the error, which may be about a database of the user's own.
            release_settings(folder, inputs, finished=finished)


class Experiment:
    """An open folder. `run` and `remember` raise `OutOfBudget` rather than start work past the budget."""

    def __init__(
        self, folder: Path, settings: dict[str, Any], database: Database, execution: Execution
    ) -> None:
        self.folder, self.settings, self.database, self.execution = folder, settings, database, execution
        self.budget = Budget(folder, execution.cost_budget)
        self.reused = 0  # How many runs `run` has taken from an earlier start.
        self.answered: Any = None  # A task that the provider is known to take.
        self._prices = settings.get("prices") or {}
        self._results, self._work = Journal(folder / RESULTS), Journal(folder / REMEMBERED)
        self._remembered = {entry["name"]: entry for _, entry in self._work.read(repair=True)}
        self._seen: set[tuple[Key, str]] = set()

    async def run(
        self, arms: Sequence[Arm], tasks: Sequence[Any], *, repeats: int = 1, stage: str = "Running"
    ) -> dict[str, list[Record]]:
        """Run each arm on each task, unless that has been done. Returns `records` by the arm's name.

        An error that waiting does not fix is raised. All that was finished by then is kept.
        """
        # Task by task, so that the arms are level when the budget ends, and share a provider's bad hours.
        wanted = [(arm, task, repeat) for repeat in range(repeats) for task in tasks for arm in arms]
        missing = []
        for arm, task, repeat in wanted:
            slot = Key(task.id, repeat, arm.name), arm.version
            if slot not in self._offsets:
                missing.append((arm, task, repeat))
            elif slot not in self._seen:
                self.reused += 1
                if self.answered is None and self._results.at(self._offsets[slot])["trials"]:
                    self.answered = task
            self._seen.add(slot)

        async def run_and_record(item: tuple[Arm, Any, int]) -> None:
            arm, task, repeat = item
            job = self.job(arm, task, repeat, arm.name, arm.version)
            if (slot := (Key(task.id, repeat, arm.name), arm.version)) not in self._offsets:
                self._offsets[slot] = self._results.add(await self.run_once(arm, job))
            await self.forget(arm, job)

        if missing and (error := await self.each(stage, missing, run_and_record)):
            raise error
        return {arm.name: self.records(arm, tasks, repeats=repeats) for arm in arms}

    def records(self, arm: Arm, tasks: Sequence[Any], *, repeats: int = 1) -> list[Record]:
        """The arm's finished runs, in the order of the tasks, one repeat after the other."""
        slots = [(Key(task.id, repeat, arm.name), arm.version) for repeat in range(repeats) for task in tasks]
        return [self._results.at(self._offsets[slot]) for slot in slots if slot in self._offsets]

    async def remember(self, name: str, work: Callable[[], Awaitable[Any]]) -> Any:
        """The JSON result of `work`, which is metered, and done only once in this folder."""
        if name not in self._remembered:
            self.budget.check()
            meter = Meter("reflector", prices=self._prices)
            try:
                with meter.watching():
                    result = await with_retries(work)
            finally:
                self.budget.charge(f"{name} {uuid4()}", meter.charged_cost)
            offset = self._work.add({"name": name, "result": result, "usage": meter.usage})
            self._remembered[name] = self._work.at(offset)  # As a resume would read it.
            self.budget.require_known(meter.usage, meter.charged_cost)
        return self._remembered[name]["result"]

    def remembered_usage(self, prefix: str = "") -> Usage:
        """What the remembered work has spent, or that part of it whose names start so."""
        return total(*(each["usage"] for name, each in self._remembered.items() if name.startswith(prefix)))

    async def each(
        self, stage: str, items: Sequence[T], work: Callable[[T], Awaitable[None]]
    ) -> Exception | None:
        """Do `work` on several items at a time. Returns the error of one that was left unfinished."""
        return await Pool(self.execution.concurrency, self.execution.progress).each(stage, items, work)

    def job(self, arm: Arm, task: Any, repeat: int, *names: object, after: RunState | None = None) -> Job:
        """A run of the arm. Its checkpoints are found again by the task, the repeat and the `names`."""
        thread = str(uuid5(NAMESPACE_OID, repr((self.settings["id"], task.id, repeat, *names))))
        return Job(
            arm=arm.name,
            task=task,
            repeat=repeat,
            thread=thread,
            database=self.database,
            prices=self._prices,
            context=arm.context,
            after=after,
        )

    async def run_once(self, arm: Arm, job: Job, before: Record | None = None) -> Record:
        """Run, score and charge one job, which may go on from the record `before`. Nothing is stored."""
        self.budget.check()
        if arm.setup:
            await self._abandon(arm, job)
        async with self._in_its_world(arm, job) as job:
            card = Scorecard(arm, job)
            if before:
                card.take_over(before)
            try:
                state = await self._final_state(arm, replace(job, score_now=card.update))
                record = await card.record(state)
            finally:
                self.budget.charge(f"scoring {uuid4()}", card.dollars)
        charged = state.get("charged_cost", 0)
        self.budget.require_known(record["usage"], charged)
        self.budget.require_known(record["scoring_usage"], card.dollars)
        self.budget.charge(job.thread, charged - (job.after or {}).get("charged_cost", 0))
        if record["trials"]:
            self.answered = job.task
        return record

    async def forget(self, arm: Arm, job: Job) -> None:
        """Drop a job's checkpoints, once its record is safe."""
        await _worker(arm).forget(job)

    @cached_property
    def _offsets(self) -> dict[tuple[Key, str], int]:
        """Where each run's record is, by its key and its arm's version."""
        entries = self._results.read(repair=True)
        return {(key_of(record), record.get("version", "")): offset for offset, record in entries}

    @asynccontextmanager
    async def _in_its_world(self, arm: Arm, job: Job) -> AsyncIterator[Job]:
        if arm.setup is None:
            yield job
            return
        async with fresh_fixture(arm.setup, job.task) as world:
            yield replace(job, context=arm.context if world is None else world)

    async def _abandon(self, arm: Arm, job: Job) -> None:
        """A run that was cut short cannot go on, because the world that its tools changed is gone."""
        if state := await _worker(arm).state(job):
            self.budget.charge(f"abandoned {uuid4()}", state.get("charged_cost", 0))
            await self.forget(arm, job)

    async def _final_state(self, arm: Arm, job: Job, *, provider_works: bool = False) -> RunState:
        """Run the job. If a provider will not take one of its requests, the state so far, with a `reason`."""
        worker = _worker(arm)
        try:
            return await worker.run(job)
        except Exception as error:
            if not (ends_the_request(error) or isinstance(error, ModelInvalidRequestError)):
                raise
            if self.answered is None:  # Until something gets through, the settings may be at fault.
                raise PutOff(error) from error
            if ends_the_request(error) or provider_works:
                reason = without_secrets(f"{type(error).__name__}: {error}")[:500]
                return {**await worker.state(job), "status": None, "reason": reason}
            # Providers also answer HTTP 400 when the credit has run out. Another task tells the two apart.
            probe = self.job(arm, self.answered, job.repeat, uuid4())
            if (dollars := await worker.probe(probe)) is None:
                raise
        self.budget.charge(probe.thread, dollars)
        return await self._final_state(arm, job, provider_works=True)


def _worker(arm: Arm) -> Worker:
    return arm.run if isinstance(arm.run, Worker) else FunctionWorker(arm.run)
