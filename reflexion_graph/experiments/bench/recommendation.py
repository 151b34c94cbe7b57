"""Recommend the cheapest way to run that is not clearly worse than the best."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reflexion_graph.experiments.bench.results import Key, Tally, Unit
from reflexion_graph.experiments.bench.strategies import shortest, strategy_named
from reflexion_graph.roles import Move

FOLDS = 10
CLEARLY = 1.96  # Standard errors of the paired difference.
MAX_GAP = 0.2  # With a handful of tasks no gap is clear, and this much is still too much to give up.


class Option(NamedTuple):
    """A way to run the loop."""

    schedule: tuple[Move, ...]
    max_trials: int
    starts_strong: bool = False
    lessons: bool = False


# The columns of a table of measurements. The last four say what is cheaper, the earlier ones first.
SOLVED, COST, STRONG_TOKENS, TOKENS, TRIALS = range(5)


def measure(
    runs: Mapping[Key, Tally], units: Sequence[Unit], names: Sequence[str], max_trials: int, *, priced: bool
) -> tuple[dict[Option, str], NDArray[np.float64]]:
    """The options that the runs cover, each with a strategy that holds it, and a table by option and task.

    The first trials of a run are also a run with a lower limit. Runs of the same option are averaged.
    """
    options: dict[Option, str] = {}
    samples: dict[Option, list[NDArray[np.float64]]] = defaultdict(list)
    position = {task_id: at for at, task_id in enumerate(dict.fromkeys(unit[0] for unit in units))}
    task_of = np.array([position[unit[0]] for unit in units])
    for name in names:
        strategy = strategy_named(name)
        if strategy.first_trial not in ("plain", "stronger") and name != "lessons":
            continue  # It has another evaluator, or is no loop.
        moves = [*strategy.schedule, *[strategy.schedule[-1]] * max_trials]
        cheap = 0 if name == "strong" else moves.index("escalate") + 1 if "escalate" in moves else max_trials
        own = [runs[Key(*unit, name)] for unit in units]
        for limit in range(1, (1 if name == "single" else max_trials) + 1):
            schedule = tuple(shortest(moves[: limit - 1] or ["retry"]))
            options.setdefault(option := Option(schedule, limit, name == "strong", name == "lessons"), name)
            sums = np.zeros((len(position), 5))
            np.add.at(sums, task_of, [_figures(run, limit, cheap, priced=priced) for run in own])
            samples[option].append(sums / np.bincount(task_of)[:, None])
    return options, np.array([np.mean(samples[option], axis=0) for option in options])


def _figures(run: Tally, limit: int, cheap_trials: int, *, priced: bool) -> tuple[float, ...]:
    at = min(limit, len(run.solved)) - 1
    on_cheap = run.tokens[min(cheap_trials - 1, at)] if cheap_trials else 0
    return run.solved[at], run.cost[at] * priced, run.tokens[at] - on_cheap, run.tokens[at], at + 1


def choose(table: NDArray[np.float64]) -> tuple[int, int]:
    """The option to recommend, and the one that solved the most."""
    means, solved = table.mean(axis=1), table[:, :, SOLVED]
    by_cost = sorted(range(len(table)), key=lambda at: tuple(means[at, COST:].round(12)))
    best = max(by_cost, key=lambda at: round(means[at, SOLVED], 12))
    gaps = solved[best] - solved
    # McNemar's test, with a continuity correction of the smallest step that a task's share takes.
    step = np.abs(gaps).min(axis=1, where=gaps != 0, initial=1)
    clearly_worse = gaps.sum(axis=1) - step > CLEARLY * np.sqrt((gaps**2).sum(axis=1))
    clearly_worse |= gaps.mean(axis=1) > MAX_GAP
    return next(at for at in by_cost if not clearly_worse[at]), best


def held_out_share(table: NDArray[np.float64]) -> float:
    """The share solved when each task gets the option that was chosen without it."""
    count = table.shape[1]
    if count == 1:
        return float(table[choose(table)[0], 0, SOLVED])
    fold = np.arange(count) % FOLDS
    solved = sum(
        table[choose(table[:, fold != each])[0], fold == each, SOLVED].sum() for each in np.unique(fold)
    )
    return float(solved / count)


def recommend(
    runs: Mapping[Key, Tally], units: Sequence[Unit], names: Sequence[str], max_trials: int, *, priced: bool
) -> tuple[dict[str, Any] | None, list[dict[str, Any]]]:
    """The recommendation, and every option with what it solved and cost a task."""
    if not units:
        return None, []
    options, table = measure(runs, units, names, max_trials, priced=priced)
    if not options:
        return None, []
    means = table.mean(axis=1)
    described = [
        {
            "strategy": name,
            **option._asdict(),
            "schedule": list(option.schedule),
            "solved": float(mean[SOLVED]),
            "cost": float(mean[COST]) if priced else None,
            "tokens": float(mean[TOKENS]),
        }
        for (option, name), mean in zip(options.items(), means, strict=True)
    ]
    chosen, best = choose(table)
    gaps = np.append(table[best, :, SOLVED] - table[chosen, :, SOLVED], [1, -1])  # Padded as in `compare`.
    at_most = min(1, gaps.mean() + CLEARLY * gaps.std(ddof=1) / np.sqrt(len(gaps)))
    return {
        **described[chosen],
        "solved": held_out_share(table),
        "measured": described[chosen]["solved"],
        "best": described[best],
        "may_lose": 0.0 if best == chosen else float(max(at_most, gaps[:-2].mean())),
    }, described
