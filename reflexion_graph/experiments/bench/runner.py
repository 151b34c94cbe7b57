"""Run every strategy on every task. Where it is safe, they share first trials and get further ones."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from reflexion_graph.engine.settings.context import PATIENCE
from reflexion_graph.experiments.bench.matching import allot
from reflexion_graph.experiments.bench.plan import Plan
from reflexion_graph.experiments.bench.results import FURTHER_RESULTS, Results
from reflexion_graph.experiments.bench.strategies import Strategy, strategy_named
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.runner.arm import Arm, Job, RunState
from reflexion_graph.experiments.runner.experiment import Experiment
from reflexion_graph.experiments.runner.records import Key, Record, Unit
from reflexion_graph.experiments.runner.scorecard import Scorecard


@dataclass
class StrategyRunner:
    experiment: Experiment
    plan: Plan
    tasks: Mapping[str, BenchTask]
    results: Results
    arm_for: Callable[[Strategy, int], Arm]  # The arm that runs a strategy for at most so many trials.
    patience: int | None = PATIENCE

    async def run(self, stage: str) -> Exception | None:
        """Returns the error that left a task unfinished, if the others could be finished without it."""
        if answered := next((key for key, run in self.results.runs.items() if run.attempts), None):
            self.experiment.answered = self.tasks.get(answered.task_id)
        await self._score_by_the_rows_answers()
        units = self.plan.units(list(self.tasks.values()))
        error = await self.experiment.each(stage, units, self._run_unit)
        counted = self.results.counted(units)
        for pair in self.results.pairs:
            stage = f"Equal {pair.matched}: more trials for {pair.baseline}"
            while wanted := allot(self.results, counted, pair).wanted:
                if late := await self.experiment.each(stage, wanted, self._one_more_trial):
                    return late
        return error

    async def _score_by_the_rows_answers(self) -> None:
        """Version 0.1.0 let any evaluator overrule a row's answer. Score its runs as today's are scored."""
        for key, tally in [*self.results.runs.items(), *self.results.further.items()]:
            if tally.truth_source != "evaluator" or key.task_id not in self.tasks:
                continue
            arm, task = self.arm_for(strategy_named(key.strategy), 1), self.tasks[key.task_id]
            if arm.scoring and arm.scoring.source(task) == "answer":
                old = self.results.record(tally)
                state = {**old["state"], **old, "reason": old["fault"]}
                record = await Scorecard(arm, self.experiment.job(arm, task, key.repeat)).record(state)
                self.results.add(record, tally.file)

    async def _run_unit(self, unit: Unit) -> None:
        task, repeat = self.tasks[unit[0]], unit[1]
        firsts: dict[str, Record] = {}
        started: list[tuple[Arm, Job]] = []

        def job_for(
            strategy: Strategy, trials: int, name: str, before: Record | None = None
        ) -> tuple[Arm, Job]:
            arm = self.arm_for(strategy, trials)
            after = before and self._state_after(before, strategy, trials)
            started.append((arm, self.experiment.job(arm, task, repeat, name, after=after)))
            return started[-1]

        for strategy in map(strategy_named, self.plan.strategies):
            trials = strategy.trials(task, self.plan.max_trials)
            shared = strategy.first_trial if self.results.settings["shares_trials"] else None
            if done := self.results.runs.get(Key(*unit, strategy.name)):
                # A run of one trial is the shared first trial, even if its checkpoints are gone.
                if shared and done.attempts == 1 and not done.fault:
                    firsts[shared] = self.results.record(done)
                    job_for(strategy, 1, shared)
                continue
            if shared is None:
                self.results.add(await self.experiment.run_once(*job_for(strategy, trials, strategy.name)))
                continue
            if shared not in firsts:
                firsts[shared] = await self.experiment.run_once(*job_for(strategy, 1, shared))
            record: Record = {**firsts[shared], "strategy": strategy.name}
            if record["status"] == "out_of_trials" and trials > 1:
                record = await self.experiment.run_once(
                    *job_for(strategy, trials, strategy.name, record), record
                )
            self.results.add(record)
        for arm, job in started:
            await self.experiment.forget(arm, job)

    async def _one_more_trial(self, key: Key) -> None:
        before, strategy = self.results.record(self.results.longest(key)), strategy_named(key.strategy)
        trials = len(before["trials"]) + 1
        arm, after = self.arm_for(strategy, trials), self._state_after(before, strategy, trials)
        job = self.experiment.job(
            arm, self.tasks[key.task_id], key.repeat, strategy.name, trials, after=after
        )
        self.results.add(await self.experiment.run_once(arm, job, before), FURTHER_RESULTS)
        await self.experiment.forget(arm, job)

    def _state_after(self, record: Record, strategy: Strategy, trials: int) -> RunState:
        """The loop's state after the record's last evaluation, ready to go on by this strategy."""
        changed = {
            "max_trials": trials,
            "schedule": list(strategy.schedule),
            # The first version changed these two for some strategies.
            "max_reflections": self.plan.max_reflections,
            "patience": self.patience,
        }
        given: dict[str, Any] = dict(self.tasks[record["task_id"]].input)
        given["data"] = given["data"] | record.get("prepared", {})
        return {
            **record["state"],
            **({"content": given.pop("content")} if "content" in given else {}),
            "task": given,
            "trials": record["trials"],
            "usage": record["usage"],
            "status": None,
            "attempt": None,
            "settings": record["state"]["settings"] | changed,
        }
