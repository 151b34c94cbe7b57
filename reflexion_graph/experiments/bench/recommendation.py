"""Choose what to ship: the cheapest option within 3 points of the best, or the most profitable one."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from reflexion_graph.experiments.bench.results import Tally
from reflexion_graph.experiments.bench.strategies import shortest, strategy_named
from reflexion_graph.experiments.report.latency import latency
from reflexion_graph.experiments.runner.records import Key, Unit
from reflexion_graph.experiments.statistics import compare, rate_interval
from reflexion_graph.roles import Move

TOLERANCE = 0.03  # The most that a cheaper option may solve less than the best.
FOLDS = 10

# Measurements by option, task and figure.
Table: TypeAlias = NDArray[np.float64]
# The figures. The last four say what is cheaper, the earlier ones first.
SOLVED, COST, STRONG_TOKENS, TOKENS, TRIALS = range(5)


class Option(NamedTuple):
    """A way to run the loop."""

    schedule: tuple[Move, ...]
    max_trials: int | None  # `None` for a search, which is measured only with all its nodes.
    starts_strong: bool
    lessons: bool
    judges_itself: bool
    search: str | None


def recommend(
    runs: Mapping[Key, Tally],
    units: Sequence[Unit],
    names: Sequence[str],
    max_trials: int,
    *,
    priced: bool,
    worth: float | None = None,
    related: Mapping[str, str] | None = None,
    further: Mapping[Key, Tally] | None = None,
) -> tuple[dict[str, Any] | None, list[dict[str, Any]]]:
    """The recommendation, and what each option solved and cost a task.

    `related` tasks count as one. `further` has the runs that went on past `max_trials`, as baselines.
    """
    longest = {**runs, **(further or {})}
    limits = {name: _limits([longest[Key(*unit, name)] for unit in units], max_trials) for name in names}
    measured_by = {
        option: (
            name,
            [
                (longest if (option.max_trials or 0) > max_trials else runs)[Key(*unit, name)]
                for unit in units
            ],
        )
        for option, name in _options(limits).items()
    }
    if not (units and measured_by):
        return None, []
    table = np.array(
        [_measure(option, own, units, priced=priced) for option, (_, own) in measured_by.items()]
    )
    if related:
        groups = [related[task_id] for task_id in dict.fromkeys(task_id for task_id, _ in units)]
        table = np.array([_means(groups, figures) for figures in table])

    described = []
    for (option, (name, own)), figures in zip(measured_by.items(), table, strict=True):
        mean = figures.mean(axis=0)
        described.append(
            {
                "strategy": name,
                **option._asdict(),
                "schedule": list(option.schedule),
                "tasks": len(figures),
                "solved": float(mean[SOLVED]),
                "interval": rate_interval(figures[:, SOLVED].tolist()),
                "failed": sum(not run.solved[: option.max_trials][-1] for run in own),
                "false_passes": sum(run.has_false_pass(option.max_trials) for run in own),
                "cut_short": sum(run.trials_lacking(option.max_trials) > 0 for run in own),
                "cost": float(mean[COST]) if priced else None,
                "tokens": float(mean[TOKENS]),
                "latency": latency(run.seconds[: option.max_trials][-1] for run in own),
                "profit": None if worth is None else float(worth * mean[SOLVED] - mean[COST]),
            }
        )

    chosen, best = _choose(table, worth)
    gap_to_best = compare(table[best, :, SOLVED].tolist(), table[chosen, :, SOLVED].tolist())
    recommendation = {
        **described[chosen],
        "solved": _held_out_share(table, worth),
        "measured": described[chosen]["solved"],
        "worth": worth,
        "best": described[best],
        "may_lose": 0.0 if best == chosen else gap_to_best["interval"][1],
        "cheaper": _cheaper_rival(table, chosen, described),
    }
    return recommendation, described


def _limits(runs: Sequence[Tally], max_trials: int) -> list[int]:
    """The limits on trials to consider: up to `max_trials`, and each higher one at which a run was won."""
    wins = {run.solved.index(True) + 1 for run in runs if True in run.solved}
    longest = max((len(run.solved) for run in runs), default=1)
    return sorted({*range(1, max_trials + 1), *wins, longest})


def _options(limits: Mapping[str, Sequence[int]]) -> dict[Option, str]:
    """The options that the runs cover, each with the strategy whose runs measure it.

    The first trials of a run are also a run with a lower limit.
    """
    options: dict[Option, str] = {}
    for strategy in sorted(map(strategy_named, limits), key=lambda each: not each.one_trial):
        kind = strategy.starts_strong, bool(strategy.lessons), strategy.judges_itself, strategy.search
        if strategy.search:
            options[Option(strategy.schedule, None, *kind)] = strategy.name
            continue
        for limit in [1] if strategy.one_trial else limits[strategy.name]:
            if limit > 1 or not strategy.judges_itself:  # A verdict that no trial follows changes nothing.
                schedule = tuple(shortest(strategy.schedule[: limit - 1] or ["retry"]))
                options.setdefault(Option(schedule, limit, *kind), strategy.name)
    return options


def _measure(option: Option, runs: Sequence[Tally], units: Sequence[Unit], *, priced: bool) -> Table:
    """An option's figures for each task, averaged over its repeats."""
    figures = [_figures(option, run, priced=priced) for run in runs]
    return _means([task_id for task_id, _ in units], np.array(figures))


def _means(keys: Sequence[str], rows: Table) -> Table:
    """The mean of the rows that have each key, in the order in which the keys first occur."""
    position = {key: at for at, key in enumerate(dict.fromkeys(keys))}
    position_of = np.array([position[key] for key in keys])
    sums = np.zeros((len(position), rows.shape[1]))
    np.add.at(sums, position_of, rows)
    return sums / np.bincount(position_of)[:, None]


def _figures(option: Option, run: Tally, *, priced: bool) -> tuple[float, ...]:
    """A run that lacks a trial of the option gains nothing from it, and pays as much as for its last."""
    trials, lacking = len(run.solved[: option.max_trials]), run.trials_lacking(option.max_trials)

    def spent(sums: Sequence[float]) -> float:
        return sums[trials - 1] + lacking * (sums[trials - 1] - (sums[trials - 2] if trials > 1 else 0))

    tokens = spent(run.tokens)
    if option.starts_strong:
        strong_tokens = tokens
    elif "escalate" in option.schedule:
        cheap_trials = min(option.schedule.index("escalate") + 1, trials)
        strong_tokens = tokens - run.tokens[cheap_trials - 1]
    else:
        strong_tokens = 0
    return run.solved[trials - 1], spent(run.cost) if priced else 0, strong_tokens, tokens, trials + lacking


def _expenses(table: Table) -> list[tuple[float, ...]]:
    """For each option, a value that sorts it by what it spends."""
    return [tuple(mean[COST:]) for mean in table.mean(axis=1).round(12)]


def _choose(table: Table, worth: float | None) -> tuple[int, int]:
    """The option to recommend, and the one that solved the most. A tie goes to the cheaper."""
    means = table.mean(axis=1)
    solved = means[:, SOLVED].round(12)
    by_cost = sorted(range(len(table)), key=_expenses(table).__getitem__)
    best = max(by_cost, key=lambda at: solved[at])
    if worth is not None:
        return max(by_cost, key=lambda at: round(worth * solved[at] - means[at, COST], 12)), best
    return next(at for at in by_cost if round(solved[best] - solved[at], 9) <= TOLERANCE), best


def _held_out_share(table: Table, worth: float | None) -> float:
    """The percentage solved when each task gets the option that was chosen without it."""
    tasks: int = table.shape[1]
    if tasks == 1:
        return float(table[_choose(table, worth)[0], 0, SOLVED])
    fold_of = np.arange(tasks) % FOLDS
    solved = 0.0
    for fold in np.unique(fold_of):
        chosen, _ = _choose(table[:, fold_of != fold], worth)
        solved += float(table[chosen, fold_of == fold, SOLVED].sum())
    return solved / tasks


def _cheaper_rival(table: Table, chosen: int, described: list[dict[str, Any]]) -> dict[str, Any] | None:
    """Of the cheaper options that are not clearly worse than the chosen one, that which solved the most."""
    expenses = _expenses(table)
    cheaper = [at for at in range(len(table)) if expenses[at] < expenses[chosen] and described[at]["solved"]]
    for at in sorted(cheaper, key=lambda at: (-described[at]["solved"], expenses[at])):
        gap = compare(table[chosen, :, SOLVED].tolist(), table[at, :, SOLVED].tolist())
        if gap["verdict"] == "unclear":
            return described[at] | {"tasks_needed": gap["tasks_needed"]}
    return None
