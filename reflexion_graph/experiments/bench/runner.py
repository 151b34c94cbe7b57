"""Run every strategy on every task, score the answers afterwards, and record them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from uuid import NAMESPACE_OID, uuid4, uuid5

from langchain_core.exceptions import ModelInvalidRequestError

from reflexion_graph.context import PATIENCE
from reflexion_graph.experiments.bench.matching import allot
from reflexion_graph.experiments.bench.plan import Plan
from reflexion_graph.experiments.bench.results import FURTHER_RESULTS, Key, Record, Results, Unit
from reflexion_graph.experiments.bench.strategies import pairs, strategy_named
from reflexion_graph.experiments.bench.workers import Job, Worker
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.kinds import trials_of
from reflexion_graph.experiments.runner.pool import Pool, PutOff
from reflexion_graph.experiments.runner.scoring import Scoring, Truth
from reflexion_graph.models.meter import ends_the_request
from reflexion_graph.models.usage import total
from reflexion_graph.roles import Task, Trial
from reflexion_graph.text import without_secrets

# The state that a run needs to go on from its last trial, besides its task, trials and usage.
_CARRIED = ("settings", "reflections", "notes", "charged_tokens", "charged_cost", "lessons")


class OutOfBudget(Exception):
    """The benchmark has spent its `cost_budget`."""


@dataclass
class Runner:
    plan: Plan
    tasks: Mapping[str, BenchTask]
    results: Results
    worker: Worker
    scoring: Scoring
    pool: Pool
    dollars_left: float = math.inf
    _answered: str | None = field(default=None, init=False)  # A task that the provider has answered.

    def __post_init__(self) -> None:
        self.dollars_left -= self.results.dollars_spent()
        self._answered = next((key.task_id for key, run in self.results.runs.items() if run.attempts), None)

    @property
    def units(self) -> list[Unit]:
        return [(task_id, repeat) for repeat in range(self.plan.repeats) for task_id in self.tasks]

    async def run(self, stage: str) -> Exception | None:
        """Returns the error that left a task unfinished, if the others could be finished without it."""
        error = await self.pool.each(stage, self.units, self._run_unit)
        units = self.results.counted(self.units)
        for pair in pairs(self.plan.strategies, priced=self.results.priced):
            stage = f"Equal {pair.matched}: more trials for {pair.baseline}"
            while wanted := allot(self.results, units, pair).wanted:
                if late := await self.pool.each(stage, wanted, self._one_more_trial):
                    return late
        return error

    async def _run_unit(self, unit: Unit) -> None:
        task = self.tasks[unit[0]]
        firsts: dict[str, Record] = {}
        threads = set()
        for name in self.plan.strategies:
            trials, shared = trials_of(name, task, self.plan), strategy_named(name).first_trial
            if done := self.results.runs.get(key := Key(*unit, name)):
                # A run of one trial is the shared first trial, even if its checkpoints are gone.
                if shared and done.attempts == 1 and not done.fault:
                    firsts[shared] = self.results.record(done)
                    threads.add(self._thread(*unit, shared))
                continue
            if shared is None:
                threads.add(thread := self._thread(*key))
                self.results.add(await self._record(Job(thread, key, task, trials)))
                continue
            if shared not in firsts:
                threads.add(thread := self._thread(*unit, shared))
                firsts[shared] = await self._record(Job(thread, key, task, 1))
            record: Record = {**firsts[shared], "strategy": name}
            if record["status"] == "out_of_trials" and trials > 1:
                threads.add(thread := self._thread(*key))
                record = await self._go_on(record, thread, trials)
            self.results.add(record)
        for thread in threads:
            await self.worker.forget(thread)

    async def _one_more_trial(self, key: Key) -> None:
        record = self.results.record(self.results.longest(key))
        trials = len(record["trials"]) + 1
        thread = self._thread(*key, trials)
        self.results.add(await self._go_on(record, thread, trials), FURTHER_RESULTS)
        await self.worker.forget(thread)

    async def _go_on(self, record: Record, thread: str, trials: int) -> Record:
        key, task = (
            Key(record["task_id"], record["repeat"], record["strategy"]),
            self.tasks[record["task_id"]],
        )
        changed = {
            "max_trials": trials,
            "schedule": list(strategy_named(key.strategy).schedule),
            # Version 0.1.0 changed these two for some strategies.
            "max_reflections": self.plan.max_reflections,
            "patience": self.scoring.setup.arguments.get("patience", PATIENCE),
        }
        given: dict[str, Any] = dict(task.input)
        state = {
            **record["state"],
            **({"content": given.pop("content")} if "content" in given else {}),
            "task": given,
            "trials": record["trials"],
            "usage": record["usage"],
            "status": None,
            "attempt": None,
            "settings": record["state"]["settings"] | changed,
        }
        return await self._record(Job(thread, key, task, trials, state), record)

    async def _record(self, job: Job, before: Record | None = None) -> Record:
        if self.dollars_left <= 0:
            raise OutOfBudget
        state = await self._final_state(job)
        trials: list[Trial] = state.get("trials", [])
        self._answered = job.task.id if trials else self._answered

        known: dict[tuple[object, ...], Truth] = {}
        if before:
            for trial, right in zip(before["trials"], before["truth"], strict=True):
                known[_identity(trial)] = Truth(right, before.get("truth_by_model", False))
        for trial in trials:
            if _identity(trial) not in known:
                known[_identity(trial)] = await self.scoring.truth(job.task, trial)
        truth = [known[_identity(trial)].right for trial in trials]
        self._charge(state, before)
        best, given = trials[-1]["best"] - 1 if trials else None, job.task.given
        return Record(
            task_id=job.key.task_id,
            repeat=job.key.repeat,
            strategy=job.key.strategy,
            kind=job.task.kind,
            task=Task(prompt=given["prompt"], history=given["history"], data=given["data"]),
            status=state.get("status"),
            answer=None if best is None else trials[best]["answer"],
            solved=None if best is None else truth[best],
            fault=state.get("reason"),
            oracle=self.scoring.is_oracle(job.task),
            usage=total(state.get("usage") or total()),
            trials=trials,
            truth=truth,
            truth_by_model=any(each.by_model for each in known.values()),
            state={name: state[name] for name in _CARRIED if name in state},
        )

    def _charge(self, state: dict[str, Any], before: Record | None) -> None:
        charged, usage = state.get("charged_cost", 0), state.get("usage") or total()
        estimated = charged and usage["input_tokens"] is None  # The price is known, but not the tokens.
        if self.dollars_left < math.inf and usage.get("cost", 0) is None and not estimated:
            raise ValueError(
                "cost_budget needs the price of every model that is called. Give it with --price."
            )
        self.dollars_left -= charged - (before["state"].get("charged_cost", 0) if before else 0)

    async def _final_state(self, job: Job, *, suspect: bool = False) -> dict[str, Any]:
        """Run the job. If a provider will not take one of its requests, the state so far, with a `reason`."""
        try:
            return await self.worker.run(job)
        except Exception as error:
            if not (ends_the_request(error) or isinstance(error, ModelInvalidRequestError)):
                raise
            if self._answered is None:  # Until something gets through, the settings may be at fault.
                raise PutOff(error) from error
            if ends_the_request(error) or suspect:
                reason = without_secrets(f"{type(error).__name__}: {error}")[:500]
                return {**await self.worker.state(job), "status": None, "reason": reason}
        # Providers also answer HTTP 400 when the credit has run out. Another task tells the two apart.
        await self._try_task(self.tasks[self._answered], job.key)
        return await self._final_state(job, suspect=True)

    async def _try_task(self, task: BenchTask, key: Key) -> None:
        await self.worker.run(job := Job(str(uuid4()), key, task, 1))
        await self.worker.forget(job.thread)
        for role, model in self.scoring.setup.models.items():
            if role != "model":
                await model.ainvoke(task.given["prompt"])

    def _thread(self, *parts: object) -> str:
        return str(uuid5(NAMESPACE_OID, repr((self.results.settings["id"], *parts))))


def _identity(trial: Trial) -> tuple[object, ...]:
    """All of a trial that a scorer may look at."""
    return trial["answer"], trial["error"], trial["passed"], repr((trial["steps"], trial["details"]))
