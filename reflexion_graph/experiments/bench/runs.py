"""The runs that a benchmark asks of its experiment. Where it is safe, strategies share first trials."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from reflexion_graph.experiments.bench.plan import Plan
from reflexion_graph.experiments.bench.strategies import Strategy, strategy_named
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.runner.arm import Arm, RunState
from reflexion_graph.experiments.runner.experiment import Run
from reflexion_graph.experiments.runner.records import Record


@dataclass(frozen=True)
class StrategyRuns:
    arm_for: Callable[[Strategy, int], Arm]  # The arm that runs a strategy for at most so many trials.
    shares_trials: bool
    settings: dict[str, Any]  # The loop's settings that are the same for every strategy.

    def planned(self, plan: Plan, tasks: Sequence[BenchTask]) -> list[list[Run]]:
        """A group for each repeat of each task, with a run of each strategy."""
        by_id = {task.id: task for task in tasks}
        strategies = [strategy_named(name) for name in plan.strategies]
        return [
            [self._run(strategy, by_id[task_id], repeat, plan.max_trials) for strategy in strategies]
            for task_id, repeat in plan.units(list(tasks))
        ]

    def one_more_trial(self, task: BenchTask, before: Record) -> Run:
        strategy, trials = strategy_named(before["strategy"]), len(before["trials"]) + 1
        go_on = partial(self._state_after, task, strategy, trials)
        return Run(
            self.arm_for(strategy, trials), task, before["repeat"], (strategy.name, trials), go_on=go_on
        )

    def _run(self, strategy: Strategy, task: BenchTask, repeat: int, max_trials: int) -> Run:
        trials = strategy.trials(task, max_trials)
        first = go_on = None
        if self.shares_trials and strategy.first_trial:
            first = Run(self.arm_for(strategy, 1), task, repeat, (strategy.first_trial,))
            go_on = partial(self._state_after, task, strategy, trials) if trials > 1 else None
        return Run(self.arm_for(strategy, trials), task, repeat, (strategy.name,), first, go_on)

    def _state_after(self, task: BenchTask, strategy: Strategy, trials: int, record: Record) -> RunState:
        """The loop's state after the record's last evaluation, ready to go on by this strategy."""
        changed = self.settings | {"max_trials": trials, "schedule": list(strategy.schedule)}
        given: dict[str, Any] = dict(task.input)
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
