"""One benchmark: check everything, run, and write the summary and the report."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from reflexion_graph.engine.extras import require
from reflexion_graph.engine.models.usage import total
from reflexion_graph.engine.settings.context import PATIENCE
from reflexion_graph.engine.storage.outputs import write_outputs, write_summary
from reflexion_graph.experiments.bench.estimate import planned_runs
from reflexion_graph.experiments.bench.learning import (
    keeps_duplicates_together,
    lessons_are_lost,
    refuse_unless_finished,
    split_for_lessons,
)
from reflexion_graph.experiments.bench.matching import allot
from reflexion_graph.experiments.bench.plan import Plan, check_strategies, own_strategy
from reflexion_graph.experiments.bench.results import Results
from reflexion_graph.experiments.bench.runs import StrategyRuns
from reflexion_graph.experiments.bench.served import Server, ServerWorker, check_servable
from reflexion_graph.experiments.bench.strategies import LEARNING, Strategy, strategy_named
from reflexion_graph.experiments.bench.uploading import should_upload, upload_experiments
from reflexion_graph.experiments.datasets.splitting import related_groups
from reflexion_graph.experiments.datasets.tasks import Source
from reflexion_graph.experiments.runner.agent import MeasuredAgent
from reflexion_graph.experiments.runner.arm import Arm
from reflexion_graph.experiments.runner.budget import OutOfBudget
from reflexion_graph.experiments.runner.estimate import estimate
from reflexion_graph.experiments.runner.evidence import lowest_mean
from reflexion_graph.experiments.runner.experiment import Execution, Experiment, Run, open_experiment
from reflexion_graph.experiments.runner.records import RESULTS, Key, Record
from reflexion_graph.experiments.runner.reuse import Inputs
from reflexion_graph.memory.lessons.exchange import exported
from reflexion_graph.memory.lessons.store import LessonStore


@dataclass(kw_only=True)
class Benchmark:
    """Making one checks all the input, and calls no model. `run_benchmark` explains the fields."""

    source: Source
    out: Path | None  # `None` for a dry run.
    plan: Plan
    agent: MeasuredAgent
    execution: Execution = field(default_factory=Execution)
    columns: str | Mapping[str, str] | None = None
    server: str | None = None
    langsmith: bool | None = None
    min_solved: float | None = None
    worth: float | None = None
    by: str | None = None

    def __post_init__(self) -> None:
        require("bench", "A benchmark", "scipy", "matplotlib", "jinja2")
        from reflexion_graph.experiments.report.groups import values_of

        self._check_limits()
        self._uploads = should_upload(self.langsmith)
        self.strategies = [strategy_named(name) for name in self.plan.strategies]
        self._all_tasks = self.agent.read_tasks(self.source, self.columns, self.execution.say)
        self._sample = self.plan.sample(self._all_tasks)
        self._together = keeps_duplicates_together(self.out)
        self.learning, self.tasks = split_for_lessons(self._sample, self.plan, together=self._together)
        self.groups = values_of(self._sample, self.by) if self.by else {}
        check_strategies(self.plan, self.agent, self._sample)
        if self.server:
            check_servable(self.server, self.tasks, self.strategies, self.agent)
        self.agent.check_tools()

    @property
    def shares_trials(self) -> bool:
        """Whether a run can go on from another's trial. No conversation or fixture can be copied."""
        return self.agent.shares_trials

    def estimate(self) -> dict[str, Any]:
        """What a dry run says."""
        runs = list(planned_runs(self.agent, self.plan, self.tasks, shares_trials=self.shares_trials))
        learning = replace(self.plan, strategies=[LEARNING])
        beforehand = list(planned_runs(self.agent, learning, self.learning, shares_trials=False))
        return estimate(self.agent, runs * self.plan.repeats + beforehand, len(self.tasks))

    async def run(self) -> dict[str, Any]:
        from reflexion_graph.experiments.bench.report import write_report
        from reflexion_graph.experiments.bench.summary import summarize

        assert self.out
        out, say, error, stopped = self.out, self.execution.say, None, None
        async with open_experiment(out, self._inputs(), self.execution) as experiment:
            results = Results(out, experiment.settings)
            results.tasks, results.groups = {task.id: task for task in self._sample}, self.groups
            results.related = related_groups(self.tasks)
            if reused := results.kept:
                say(f"Reusing {reused} finished {'run' if reused == 1 else 'runs'} from {out}.")
            try:
                error = await self._run_all(experiment, results)
            except OutOfBudget as spent:
                stopped = spent
            results.update()
            if error and not results.runs:
                raise error
            summary = summarize(results, self.plan.units(self.tasks))
            summary |= {
                "reused": reused,
                "out_of_budget": bool(stopped),
                "gate": self._gate(results, summary),
            }
            write_summary(out, summary)
            write_report(results, summary)
            if error:
                raise error
        if stopped:
            say(str(stopped))
        elif self._uploads:
            upload_experiments(results, self.source)
        return summary

    def _check_limits(self) -> None:
        if self.min_solved is not None and not 0 <= self.min_solved <= 1:
            raise ValueError(f"min_solved is a rate from 0 to 1, such as 0.9, not {self.min_solved}.")
        if self.worth is not None and not 0 < self.worth < math.inf:
            raise ValueError(f"worth must be a number of dollars above 0, not {self.worth}.")
        if self.execution.cost_budget or self.worth:
            self.agent.require_prices("cost_budget" if self.execution.cost_budget else "worth")

    def _check_temperature(self) -> None:
        if getattr(self.agent.models.loaded.get("model"), "temperature", None) != 0:
            return
        if "model" in self.agent.given or self.agent.models.loading.temperature == 0:
            raise ValueError(
                "A benchmark needs a temperature above 0: at 0, a blind retry only repeats itself."
            )
        self.execution.say(
            "The agent's model has a temperature of 0, at which a blind retry only repeats itself."
        )

    def _inputs(self) -> Inputs:
        """All that produces the results, once each strategy's graph has been built."""
        self._check_temperature()
        for strategy in self.strategies:
            self.agent.check(self.tasks, **self._changes(strategy, self.plan.max_trials))
        inputs = self.agent.inputs("bench", self._sample).with_tasks(
            self.source, self._all_tasks, self._sample
        )
        # Each strategy has its own schedule, and the plan holds the limits.
        settings = {name: value for name, value in inputs.settings.items() if name != "schedule"}
        settings |= asdict(self.plan) | {"tasks": len(self.tasks), "on_a_server": bool(self.server)}
        settings["duplicates_together"] = self._together
        return replace(inputs, settings=settings).plus(
            described={"worth": self.worth, "by": self.by, "shares_trials": self.shares_trials},
            prompt_folders=[folder for strategy in self.strategies for folder in strategy.prompt_folders],
        )

    def _changes(self, strategy: Strategy, trials: int) -> dict[str, Any]:
        limits = {"max_trials": trials, "max_reflections": self.plan.max_reflections}
        return strategy.changes(self.agent.models) | limits

    async def _run_all(self, experiment: Experiment, results: Results) -> Exception | None:
        server = Server(self.server) if self.server else None

        @lru_cache(256)
        def arm_for(strategy: Strategy, trials: int) -> Arm:
            # The folder's settings already say what each strategy is, so its arm needs no version.
            arm = replace(self.agent.arm(strategy.name, **self._changes(strategy, trials)), version="")
            if server:
                worker = ServerWorker(server, strategy, trials, self.plan.max_reflections, self.agent.options)
                return replace(arm, run=worker)
            return arm

        patience = self.agent.arguments.get("patience", PATIENCE)
        settings = {"max_reflections": self.plan.max_reflections, "patience": patience}
        runs = StrategyRuns(arm_for, self.shares_trials, settings)
        if self.learning:
            await self._learn(experiment, runs, results)
        error = await experiment.complete("Equal trials", runs.planned(self.plan, self.tasks))
        results.update()
        return await self._match_spending(experiment, runs, results) or error

    async def _learn(self, experiment: Experiment, runs: StrategyRuns, results: Results) -> None:
        """Run the tasks that `lessons` learns from."""
        learnt = Results(results.folder / LEARNING, results.settings)
        store = LessonStore(experiment.database.store, "default")
        if lost := await lessons_are_lost(learnt, store):
            refuse_unless_finished(results, self.plan.units(self.tasks))
        groups = runs.planned(replace(self.plan, strategies=[LEARNING], repeats=1), self.learning)
        if error := await experiment.complete("Learning", groups, f"{LEARNING}/{RESULTS}"):
            raise error  # The lessons must be complete before any task is scored with them.
        learnt.update()
        results.learning = total(*(run.usage for run in learnt.runs.values()))
        if not lost:
            lessons = exported(await store.lessons()).encode()
            write_outputs(results.folder, {results.folder / "lessons.yaml": lessons})

    async def _match_spending(
        self, experiment: Experiment, runs: StrategyRuns, results: Results
    ) -> Exception | None:
        """Give each baseline more trials, until it has spent as much as the strategy compared with it."""

        def one_more_trial(key: Key) -> tuple[Run, Record]:
            before = results.record(results.longest(key))
            return runs.one_more_trial(results.tasks[key.task_id], before), before

        counted = results.counted(self.plan.units(self.tasks))
        for pair in results.pairs:
            stage = f"Equal {pair.matched}: more trials for {pair.baseline}"
            while wanted := allot(results, counted, pair).wanted:
                if error := await experiment.extend(stage, wanted, one_more_trial):
                    return error
                results.update()
        return None

    def _gate(self, results: Results, summary: dict[str, Any]) -> dict[str, Any] | None:
        """The agent's own strategy if it was run, else the best. A task that was left out is not solved."""
        if self.min_solved is None:
            return None
        strategies = summary["strategies"]
        name = "single" if self.agent.shape == "graph" else own_strategy(self.agent)
        if name not in strategies:
            name = max(strategies, key=lambda each: strategies[each]["solved"])
        from reflexion_graph.experiments.bench.comparisons import shares_by_task

        keys = [Key(*unit, name) for unit in self.plan.units(self.tasks)]
        outcomes = ((key.task_id, key in results.runs and results.runs[key].solved[-1]) for key in keys)
        rate = lowest_mean(shares_by_task(outcomes), results.related)
        return {
            "strategy": name,
            "solved": rate,
            "min_solved": self.min_solved,
            "passed": round(rate, 9) >= self.min_solved,
        }
