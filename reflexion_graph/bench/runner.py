"""Run every strategy on every task, score the answers afterwards, and record them."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar
from uuid import NAMESPACE_OID, uuid5

from langchain_core.exceptions import (
    ContextOverflowError,
    ModelAPIError,
    ModelInvalidRequestError,
    ModelRefusalError,
    ModelTimeoutError,
)

from reflexion_graph.bench.kinds import is_oracle
from reflexion_graph.bench.matching import allot, paired
from reflexion_graph.bench.plan import FURTHER, Plan
from reflexion_graph.bench.results import FURTHER_RESULTS, RESULTS, Key, Record, Results
from reflexion_graph.bench.strategies import STRATEGIES, pairs, trials_of
from reflexion_graph.bench.tasks import BenchTask
from reflexion_graph.bench.workers import Job, Worker
from reflexion_graph.context import PATIENCE
from reflexion_graph.roles import Task, Trial
from reflexion_graph.runtime.meter import total
from reflexion_graph.text import without_secrets

T = TypeVar("T")

# A refusal is about one task, and final. A hiccup leaves its run for the next start. All else stops.
REFUSALS = (ModelRefusalError, ModelInvalidRequestError, ContextOverflowError)
TRANSIENT_ERRORS = (ModelAPIError, ModelTimeoutError)
MAX_FAULTS_IN_A_ROW = 10

_CARRIED = ("settings", "reflections", "notes", "charged_tokens", "lessons")


@dataclass
class Runner:
    plan: Plan
    tasks: dict[str, BenchTask]
    results: Results
    worker: Worker
    is_right: Callable[[BenchTask, Trial], Awaitable[bool | None]]
    concurrency: int
    progress: Callable[[str, int, int], None]
    hiccup: Exception | None = None
    _faults_in_a_row: int = field(default=0, init=False)

    @property
    def units(self) -> list[tuple[str, int]]:
        return [(task_id, repeat) for repeat in range(self.plan.repeats) for task_id in self.tasks]

    async def run(self, stage: str) -> None:
        await self.each(stage, self.units, self._unit)
        for strategy, baseline, matched in pairs(self.plan.strategies):
            units, most = paired(self.results, self.units, strategy, baseline), FURTHER * self.plan.max_trials
            while matched == "tokens" and (
                wanted := allot(self.results, units, strategy, baseline, most).wanted
            ):
                earlier = self.hiccup
                await self.each(f"Equal tokens: more trials for {baseline}", wanted, self._one_more_trial)
                if self.hiccup and self.hiccup is not earlier:  # No verdict is given on unequal tokens.
                    raise self.hiccup

    async def each(self, stage: str, items: Sequence[T], work: Callable[[T], Awaitable[None]]) -> None:
        """After a fault nothing new starts, but what is under way ends, since it is paid for."""
        waiting, done, faults = iter(items), 0, list[Exception]()

        async def take() -> None:
            nonlocal done
            for item in waiting:
                try:
                    await work(item)
                except Exception as error:
                    self._faults_in_a_row += 1
                    if isinstance(error, TRANSIENT_ERRORS) and self._faults_in_a_row < MAX_FAULTS_IN_A_ROW:
                        self.hiccup = error
                    else:
                        faults.append(error)
                if faults:
                    return
                done += 1
                self.progress(stage, done, len(items))

        self.progress(stage, 0, len(items))
        async with asyncio.TaskGroup() as group:
            for _ in range(min(self.concurrency, len(items))):
                group.create_task(take())
        if faults:
            raise faults[0]

    async def _unit(self, unit: tuple[str, int]) -> None:
        task = self.tasks[unit[0]]
        firsts: dict[str, Record] = {}
        threads = set()
        for name in self.plan.strategies:
            if (key := Key(*unit, name)) in self.results.runs:
                continue
            if (shared := STRATEGIES[name].first_trial) is None:
                threads.add(thread := self._thread(*key))
                whole = Job(thread, task, name, trials_of(name, task.kind, self.plan.max_trials))
                self.results.add(await self._record(key, whole))
                continue
            if shared not in firsts:
                threads.add(thread := self._thread(*unit, shared))
                firsts[shared] = await self._record(key, Job(thread, task, name, 1))
            record: Record = {**firsts[shared], "strategy": name}
            limits = self._limits(name)
            record["state"] = {**record["state"], "settings": record["state"].get("settings", {}) | limits}
            if record["status"] == "out_of_trials" and limits["max_trials"] > 1:
                threads.add(thread := self._thread(*key))
                record = await self._go_on(record, thread, limits["max_trials"])
            self.results.add(record, RESULTS)
        for thread in threads:
            await self.worker.forget(thread)

    def _limits(self, name: str) -> dict[str, Any]:
        limits = {
            "max_trials": self.plan.max_trials,
            "max_reflections": self.plan.max_reflections,
            "patience": PATIENCE,
        }
        changed = STRATEGIES[name].change({"actor": None, **limits})
        return {key: changed.get(key, value) for key, value in limits.items()}

    async def _one_more_trial(self, key: Key) -> None:
        record = self.results.record(self.results.longest(key))
        trials = len(record["trials"]) + 1
        self.results.add(
            await self._go_on(record, thread := self._thread(*key, trials), trials), FURTHER_RESULTS
        )
        await self.worker.forget(thread)

    async def _go_on(self, record: Record, thread: str, trials: int) -> Record:
        task = self.tasks[record["task_id"]]
        state = {**record["state"], "task": task.given, "trials": record["trials"], "usage": record["usage"]}
        state |= {"status": None, "attempt": None, "settings": state["settings"] | {"max_trials": trials}}
        key = Key(task.id, record["repeat"], record["strategy"])
        return await self._record(key, Job(thread, task, key.strategy, trials, state), record)

    async def _record(self, key: Key, job: Job, before: Record | None = None) -> Record:
        given = job.task.given
        record = before or Record(
            task_id=key.task_id,
            repeat=key.repeat,
            strategy=key.strategy,
            kind=job.task.kind,
            task=Task(prompt=given["prompt"], history=given["history"], data=given["data"]),
            status=None,
            answer=None,
            solved=None,
            fault=None,
            oracle=is_oracle(job.task, self.plan),
            usage=total(),
            trials=[],
            truth=[],
            state={},
        )
        try:
            state = await self.worker.run(job)
        except REFUSALS as error:
            self._faults_in_a_row += 1
            # When nothing at all gets through, the settings are at fault, not the tasks.
            if self._faults_in_a_row >= MAX_FAULTS_IN_A_ROW and all(
                t.fault for t in self.results.runs.values()
            ):
                raise
            return {
                **record,
                "status": None,
                "solved": None,
                "fault": without_secrets(f"{type(error).__name__}: {error}")[:500],
            }
        self._faults_in_a_row = 0

        # The graph has ended. Only now do the hidden tests see its answers.
        known = {
            _identity(trial): right for trial, right in zip(record["trials"], record["truth"], strict=True)
        }
        for trial in state["trials"]:
            if _identity(trial) not in known:
                known[_identity(trial)] = await self.is_right(job.task, trial)
        truth = [known[_identity(trial)] for trial in state["trials"]]
        return {
            **record,
            "status": state["status"],
            "answer": state["answer"],
            "solved": truth[state["trials"][-1]["best"] - 1] if truth else None,
            "usage": state["usage"],
            "trials": state["trials"],
            "truth": truth,
            "state": {name: state[name] for name in _CARRIED if name in state},
        }

    def _thread(self, *parts: object) -> str:
        return str(uuid5(NAMESPACE_OID, repr((self.results.settings["id"], *parts))))


def _identity(trial: Trial) -> tuple[object, ...]:
    return trial["answer"], trial["error"], trial["passed"], trial["details"].get("won")
