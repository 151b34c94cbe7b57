"""An experiment: arms run on tasks, in a folder where no finished work is done twice."""

import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar
from uuid import NAMESPACE_OID, uuid4, uuid5

from langchain_core.exceptions import ModelInvalidRequestError

from reflexion_graph.engine.internals.llm_cache import without_llm_cache
from reflexion_graph.engine.models.meter import Meter, ends_the_request
from reflexion_graph.engine.models.usage import total
from reflexion_graph.engine.storage.database import Database
from reflexion_graph.engine.storage.outputs import claim_outputs
from reflexion_graph.engine.storage.sqlite import file_claim, open_sqlite
from reflexion_graph.engine.text import without_secrets
from reflexion_graph.experiments.runner.arm import Arm, Job, RunState, Worker
from reflexion_graph.experiments.runner.budget import Budget
from reflexion_graph.experiments.runner.fixtures import fresh_fixture
from reflexion_graph.experiments.runner.functions import FunctionWorker
from reflexion_graph.experiments.runner.pool import Pool, Progress, PutOff, with_retries
from reflexion_graph.experiments.runner.records import (
    FURTHER_RESULTS,
    RESULTS,
    Journal,
    Key,
    Record,
    RecordedRuns,
    RecordFile,
)
from reflexion_graph.experiments.runner.reuse import (
    REMEMBERED,
    SETTINGS,
    Inputs,
    claim_settings,
    release_settings,
)
from reflexion_graph.experiments.runner.scorecard import Scorecard
from reflexion_graph.experiments.runner.upgrades import unaccounted_dollars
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
        is_new = not (folder / SETTINGS).exists()
        settings = claim_settings(folder, inputs, reuse=execution.reuse, say=execution.say)
        claim_outputs(folder, is_new=is_new, say=execution.say)
        for note in settings["notes"]:
            execution.say(note)
        stack, finished = AsyncExitStack(), False
        try:
            stack.enter_context(without_llm_cache())  # A replayed reply is no new trial, and no evidence.
            database = await stack.enter_async_context(open_sqlite(folder / "checkpoints" / "runs.sqlite"))
            experiment = Experiment(folder, settings, database, execution)
            yield experiment
            finished = not experiment.budget.has_stopped_work
        finally:
            await stack.aclose()  # Without the error, which may be about a database of the user's own.
            release_settings(folder, inputs, finished=finished)


@dataclass(frozen=True)
class Run:
    """One run of an arm on a task.

    Args:
        thread: Finds its checkpoints again, together with the task and the repeat.
        first: The run that makes its first trial, which other runs of its group may share.
        go_on: Gives the state from which it goes on after that trial. With `None`, that trial is all.
    """

    arm: Arm
    task: Any
    repeat: int
    thread: tuple[object, ...]
    first: "Run | None" = None
    go_on: Callable[[Record], RunState] | None = None

    @property
    def key(self) -> Key:
        return Key(self.task.id, self.repeat, self.arm.name)


class Experiment:
    """An open folder. `run` and `remember` raise `OutOfBudget` rather than start work past the budget."""

    def __init__(
        self, folder: Path, settings: dict[str, Any], database: Database, execution: Execution
    ) -> None:
        self.folder, self.settings, self.database, self.execution = folder, settings, database, execution
        self.budget = Budget(folder, execution.cost_budget)
        self.reused = 0  # How many runs `run` has taken from an earlier start.
        self._answered: Any = None  # A task that the provider is known to take.
        self._prices = settings.get("prices") or {}
        self._work = Journal(folder / REMEMBERED)
        self._remembered = {entry["name"]: entry for _, entry in self._work.read(repair=True)}
        self._files: dict[str, RecordedRuns] = {}
        self._seen: set[tuple[Key, str]] = set()
        if not self.budget.spent:
            paths = [*folder.glob(f"*/{RESULTS}"), folder / RESULTS, folder / FURTHER_RESULTS]
            records = (each for path in paths for _, each in Journal(path).read(repair=False))
            self.budget.charge("earlier runs", unaccounted_dollars(records))

    async def run(
        self, arms: Sequence[Arm], tasks: Sequence[Any], *, repeats: int = 1, stage: str = "Running"
    ) -> dict[str, list[Record]]:
        """Run each arm on each task, unless that has been done. Returns `records` by the arm's name.

        An error that waiting does not fix is raised. All that was finished by then is kept.
        """
        # Task by task, so that the arms are level when the budget ends, and share a provider's bad hours.
        groups = [
            [Run(arm, task, repeat, (arm.name, arm.version))]
            for repeat in range(repeats)
            for task in tasks
            for arm in arms
        ]
        if error := await self.complete(stage, groups):
            raise error
        return {arm.name: self.records(arm, tasks, repeats=repeats) for arm in arms}

    async def complete(
        self, stage: str, groups: Sequence[Sequence[Run]], file: str = RESULTS
    ) -> Exception | None:
        """Make the runs that `file` has no record of: several groups at a time, and each group in order.

        Returns the error that left a group unfinished, if the others could be finished without it.
        """
        recorded = self._recorded(file)
        unfinished = [
            group for group in groups if sum(self._is_done(run, recorded) for run in group) < len(group)
        ]
        if not unfinished:
            return None
        return await self._each(stage, unfinished, lambda group: self._complete_group(group, recorded))

    async def extend(
        self, stage: str, keys: Sequence[Key], plan: Callable[[Key], tuple[Run, Record]]
    ) -> Exception | None:
        """Give finished runs more trials, in a file of their own. `plan` gives a run and its last record."""

        async def go_on(key: Key) -> None:
            run, before = plan(key)
            self._recorded(FURTHER_RESULTS).add(await self._run_once(run, before))
            await self._forget(run)

        return await self._each(stage, keys, go_on)

    def records(self, arm: Arm, tasks: Sequence[Any], *, repeats: int = 1) -> list[Record]:
        """The arm's finished runs, in the order of the tasks, one repeat after the other."""
        keys = [Key(task.id, repeat, arm.name) for repeat in range(repeats) for task in tasks]
        return [record for key in keys if (record := self._recorded(RESULTS).get(key, arm.version))]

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

    def _recorded(self, file: str) -> RecordedRuns:
        if file not in self._files:
            self._files[file] = RecordedRuns(RecordFile(self.folder / file, self.settings))
        return self._files[file]

    def _is_done(self, run: Run, recorded: RecordedRuns) -> bool:
        """Whether the run needs no more work. One from an earlier start is counted as reused."""
        record = recorded.get(run.key, run.arm.version)
        is_new = (run.key, run.arm.version) not in self._seen
        self._seen.add((run.key, run.arm.version))
        if record is None or record.get("redo") == "run":
            return False
        self.reused += is_new
        if self._answered is None and record["trials"]:
            self._answered = run.task
        return "redo" not in record

    async def _each(
        self, stage: str, items: Sequence[T], work: Callable[[T], Awaitable[None]]
    ) -> Exception | None:
        return await Pool(self.execution.concurrency, self.execution.progress).each(stage, items, work)

    async def _complete_group(self, group: Sequence[Run], recorded: RecordedRuns) -> None:
        firsts: dict[tuple[object, ...], Record] = {}  # By the thread of the run that made each.
        for run in group:
            record = recorded.get(run.key, run.arm.version)
            if record and record.get("redo") == "scoring":
                state = {**record["state"], **record, "reason": record["fault"]}
                recorded.add(record := await Scorecard(run.arm, self._job(run)).record(state))
            if record is None or "redo" in record:
                async with run.arm.turn():
                    record = await self._run_sharing(run, firsts)
                recorded.add(record)
            elif run.first and len(record["trials"]) == 1 and not record["fault"]:
                firsts[run.first.thread] = record  # It is the shared trial, even if its checkpoints are gone.
        # The checkpoints are dropped only now, since they hold the first trials for the rest of the group.
        with_checkpoints = [run for run in group if run.go_on or not run.first]
        with_checkpoints += {run.first.thread: run.first for run in group if run.first}.values()
        for run in with_checkpoints:
            await self._forget(run)

    async def _run_sharing(self, run: Run, firsts: dict[tuple[object, ...], Record]) -> Record:
        if run.first is None:
            return await self._run_once(run)
        if run.first.thread not in firsts:
            firsts[run.first.thread] = await self._run_once(run.first)
        record: Record = {**firsts[run.first.thread], "strategy": run.arm.name}
        if run.go_on and record["status"] == "out_of_trials":
            return await self._run_once(run, record)
        return record

    def _job(self, run: Run, before: Record | None = None) -> Job:
        return Job(
            arm=run.arm.name,
            task=run.task,
            repeat=run.repeat,
            thread=str(
                uuid5(NAMESPACE_OID, repr((self.settings["id"], run.task.id, run.repeat, *run.thread)))
            ),
            database=self.database,
            prices=self._prices,
            context=run.arm.context,
            after=run.go_on(before) if run.go_on and before else None,
        )

    async def _run_once(self, run: Run, before: Record | None = None) -> Record:
        """Run, score and charge one run, which may go on from the record `before`. Nothing is stored."""
        self.budget.check()
        arm, job = run.arm, self._job(run, before)
        if arm.setup:
            await self._abandon(arm, job)
        async with self._in_its_fixture(arm, job) as job:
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
            self._answered = job.task
        return record

    async def _forget(self, run: Run) -> None:
        """Drop a run's checkpoints, once its record is safe."""
        await _worker(run.arm).forget(self._job(run))

    @asynccontextmanager
    async def _in_its_fixture(self, arm: Arm, job: Job) -> AsyncIterator[Job]:
        if arm.setup is None:
            yield job
            return
        async with fresh_fixture(arm.setup, job.task) as fixture:
            yield replace(job, context=arm.context if fixture is None else fixture)

    async def _abandon(self, arm: Arm, job: Job) -> None:
        """A run that was cut short cannot go on, because the fixture that its tools changed is gone."""
        if state := await _worker(arm).state(job):
            self.budget.charge(f"abandoned {uuid4()}", state.get("charged_cost", 0))
            await _worker(arm).forget(job)

    async def _final_state(self, arm: Arm, job: Job, *, provider_works: bool = False) -> RunState:
        """Run the job. If a provider will not take one of its requests, the state so far, with a `reason`."""
        worker = _worker(arm)
        try:
            return await worker.run(job)
        except Exception as error:
            if not (ends_the_request(error) or isinstance(error, ModelInvalidRequestError)):
                raise
            if self._answered is None:  # Until something gets through, the settings may be wrong.
                raise PutOff(error) from error
            if ends_the_request(error) or provider_works:
                reason = without_secrets(f"{type(error).__name__}: {error}")[:500]
                return {**await worker.state(job), "status": None, "reason": reason}
            # Providers also answer HTTP 400 when the credit has run out. Another task tells the two apart.
            probe = self._job(Run(arm, self._answered, job.repeat, (uuid4(),)))
            if (dollars := await worker.probe(probe)) is None:
                raise
        self.budget.charge(probe.thread, dollars)
        return await self._final_state(arm, job, provider_works=True)


def _worker(arm: Arm) -> Worker:
    return arm.run if isinstance(arm.run, Worker) else FunctionWorker(arm.run)
