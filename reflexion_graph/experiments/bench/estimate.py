"""The most that a benchmark's strategies may do."""

from collections.abc import Iterator, Sequence

from reflexion_graph.experiments.bench.plan import MAX_TRIALS_FACTOR, Plan
from reflexion_graph.experiments.bench.strategies import Strategy, pairs, strategy_named
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.kinds import JUDGE_CALLS
from reflexion_graph.experiments.runner.agent import MeasuredAgent
from reflexion_graph.experiments.runner.estimate import Planned, calls_a_trial


def planned_runs(
    agent: MeasuredAgent, plan: Plan, tasks: Sequence[BenchTask], *, shares_trials: bool
) -> Iterator[Planned]:
    """One repeat of each strategy on each task. A shared first trial belongs to the first that makes it."""
    comparisons = pairs(plan.strategies, priced=True, further_trials=shares_trials)
    extended = {pair.baseline for pair in comparisons if pair.matched != "trials"}
    strategies = [strategy_named(name) for name in plan.strategies]
    for task in tasks:
        each, once = calls_a_trial(agent, task)
        made = set()
        for strategy in strategies:
            trials = strategy.trials(task, plan.max_trials)
            if strategy.name in extended:
                trials *= MAX_TRIALS_FACTOR
            besides = _calls_besides(strategy)
            attempts, calls = trials - 1, (trials - 1) * (each + max(besides, 1 if strategy.reflects else 0))
            starts = strategy.first_trial not in made
            if starts:
                attempts, calls = attempts + 1, calls + each + once + besides
            if shares_trials and strategy.first_trial:
                made.add(strategy.first_trial)
            yield Planned(task, attempts, calls, starts, strategy.starts_strong, strategy.uses_stronger_model)


def _calls_besides(strategy: Strategy) -> int:
    """The calls in a trial that are neither the actor's nor the task's own evaluator's."""
    if strategy.judges_itself:
        return JUDGE_CALLS
    if strategy.lessons == "learn":
        return 2  # It picks lessons, and draws one.
    return 1 if strategy.lessons or strategy.search else 0
