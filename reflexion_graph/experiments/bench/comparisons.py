"""Compare strategies in pairs, task by task, at equal spending."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from reflexion_graph.experiments.bench.matching import spent_by
from reflexion_graph.experiments.bench.results import Results
from reflexion_graph.experiments.bench.strategies import Pair, strategy_named
from reflexion_graph.experiments.runner.evidence import group_means
from reflexion_graph.experiments.runner.records import Key, Unit
from reflexion_graph.experiments.statistics import compare


def shares_by_task(outcomes: Iterable[tuple[str, bool]]) -> dict[str, float]:
    """For each task, the fraction of its repeats that were solved."""
    repeats = defaultdict(list)
    for task_id, solved in outcomes:
        repeats[task_id].append(solved)
    return {task_id: sum(each) / len(each) for task_id, each in repeats.items()}


def comparison(
    results: Results, units: Sequence[Unit], pair: Pair, trials: Mapping[Key, int], comparisons: int
) -> dict[str, Any]:
    """One of the report's `comparisons`. `trials` says how many trials of each baseline's run count."""
    ours = shares_by_task((unit[0], results.runs[Key(*unit, pair.strategy)].solved[-1]) for unit in units)
    theirs = shares_by_task(
        (key.task_id, results.longest(key).solved[used - 1]) for key, used in trials.items()
    )
    our_tokens, our_cost = spent_by(pair.strategy, results, units)
    their_tokens = sum(results.longest(key).tokens[used - 1] for key, used in trials.items())
    their_cost = sum(results.longest(key).cost[used - 1] for key, used in trials.items())
    our_groups, their_groups = group_means(ours, results.related), group_means(theirs, results.related)
    return {
        **pair._asdict(),
        **compare(our_groups, their_groups, comparisons),
        "solved": [round(sum(our_groups), 4), round(sum(their_groups), 4)],
        "runs": len(units),
        "baseline_trials": max(trials.values(), default=0),
        "tokens": [our_tokens, their_tokens],
        "cost": [our_cost, their_cost] if results.priced else None,
        "fixed": [task_id for task_id in ours if ours[task_id] > theirs[task_id]],
        "broke": [task_id for task_id in ours if ours[task_id] < theirs[task_id]],
    }


def headlines(comparisons: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """The fairest comparison of each pair: at equal cost, else at equal tokens, else at equal trials.

    If `reflexion` has baselines with further trials, only those pairs are headlines.
    """
    by_pair = defaultdict(list)
    for each in comparisons:
        by_pair[each["strategy"], each["baseline"]].append(each)
    fairness = ("cost", "tokens", "trials")
    found = [min(each, key=lambda one: fairness.index(one["matched"])) for each in by_pair.values()]
    of_reflexion = [each for each in found if each["strategy"] == "reflexion"]
    return [each for each in of_reflexion if each["baseline"] != "single"] or found


def rescued_by_reflection(results: Results, units: Sequence[Unit]) -> dict[str, Any] | None:
    """At equal trials: the runs that reflection rescued, and those that only a retry solved."""
    strategies = map(strategy_named, results.settings["strategies"])
    reflecting = [each.name for each in strategies if each.first_trial == "plain" and each.reflects]
    if not reflecting:
        return None
    name = "reflexion" if "reflexion" in reflecting else reflecting[0]
    found: dict[str, Any] = {"strategy": name, "rescued": [], "lost": []}
    for task_id, repeat in units:
        ours, retry = (
            results.runs[Key(task_id, repeat, name)],
            results.runs.get(Key(task_id, repeat, "retry")),
        )
        run = {"task_id": task_id, "repeat": repeat, "retry_solved": retry.solved[-1] if retry else None}
        if ours.solved[-1] and not ours.solved[0]:
            found["rescued"].append(run)
        elif run["retry_solved"] and not ours.solved[-1]:
            found["lost"].append(run)
    return found
