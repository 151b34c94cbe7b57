"""Give a baseline the tokens or dollars that a strategy spent.

The budget is the strategy's total over all tasks. It is handed out a trial at a time, round by
round, to the baseline's runs that have not passed. A budget for each task would be unfair: it would
be small just where the strategy was lucky.
"""

from collections.abc import Sequence
from typing import NamedTuple

from reflexion_graph.experiments.bench.plan import MAX_TRIALS_FACTOR
from reflexion_graph.experiments.bench.results import Results, Tally
from reflexion_graph.experiments.bench.strategies import Pair, strategy_named
from reflexion_graph.experiments.runner.records import Key, Unit


class Allotment(NamedTuple):
    trials: dict[Key, int]  # How many trials of each of the baseline's runs count.
    wanted: list[Key]  # The runs that need one more trial than they have had.


def spent_by(strategy: str, results: Results, units: Sequence[Unit]) -> tuple[float, float]:
    """A strategy's tokens and dollars on these tasks, with any learning beforehand."""
    runs = [results.runs[Key(*unit, strategy)] for unit in units]
    tokens, cost = sum(run.tokens[-1] for run in runs), sum(run.cost[-1] for run in runs)
    if strategy_named(strategy).lessons and (learning := results.learning):
        tokens += (learning["input_tokens"] or 0) + (learning["output_tokens"] or 0)
        cost += learning["cost"] or 0
    return tokens, cost


def allot(results: Results, units: Sequence[Unit], pair: Pair) -> Allotment:
    keys = [Key(*unit, pair.baseline) for unit in units]
    if pair.matched == "trials":
        return Allotment({key: len(results.runs[key].solved) for key in keys}, [])

    def spending(run: Tally) -> Sequence[float]:
        return run.tokens if pair.matched == "tokens" else run.cost

    tokens, cost = spent_by(pair.strategy, results, units)
    budget = tokens if pair.matched == "tokens" else cost
    budget *= 1 - 1e-9  # So that rounding buys no trial.
    runs = {key: results.longest(key) for key in keys}
    trials = dict.fromkeys(runs, 1)
    spent = sum(spending(run)[0] for run in runs.values())
    wanted: list[Key] = []
    for done in range(1, MAX_TRIALS_FACTOR * results.settings["max_trials"]):
        for key, run in runs.items():
            sums = spending(run)
            missing = len(sums) == done and run.can_go_on
            if not missing and len(sums) <= done:
                continue
            # Where nothing is spent, equal spending can only mean equal trials.
            if spent >= budget and (budget or done >= len(results.runs[key].solved)):
                continue
            # A trial that has not run yet is expected to cost what the last one did.
            at = done - 1 if missing else done
            spent += sums[at] - (sums[at - 1] if at else 0)
            if missing:
                wanted.append(key)
            else:
                trials[key] += 1
        if wanted:
            break
    return Allotment(trials, wanted)
