"""From the results to `summary.json`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from reflexion_graph.experiments.bench import wording
from reflexion_graph.experiments.bench.matching import allot, spent_by
from reflexion_graph.experiments.bench.recommendation import recommend
from reflexion_graph.experiments.bench.results import Key, Results, Tally, Unit
from reflexion_graph.experiments.bench.strategies import Pair, strategy_named
from reflexion_graph.experiments.statistics import compare, rate_interval
from reflexion_graph.models.usage import total


def summarize(results: Results, units: Sequence[Unit]) -> dict[str, Any]:
    names, counted = results.settings["strategies"], results.counted(units)
    planned = results.pairs
    allotments = {pair: allot(results, counted, pair) for pair in planned}
    unfinished = set(units) - set(results.finished(units))
    unfinished |= {key[:2] for each in allotments.values() for key in each.wanted}
    runs = results.runs.values()
    summary: dict[str, Any] = {
        "strategies": {name: _strategy(results, units, counted, name) for name in names},
        "comparisons": [
            _comparison(results, counted, pair, each.trials, len(planned))
            for pair, each in allotments.items()
            if not each.wanted  # No verdict is given on unequal spending.
        ],
        **_recommendation(results, [] if unfinished else counted),
        "reflection": _reflection(results, counted),
        "unfinished": len(unfinished),
        "oracle_feedback": any(run.oracle for run in runs),
        "tokens_estimated": any(run.usage["input_tokens"] is None for run in runs),
        "learning": results.learning,
        "settings": results.settings,
    }
    summary["feedback"] = "oracle feedback" if summary["oracle_feedback"] else "no oracle"
    warning = " ".join(_warnings(results, summary)) or None
    return {"verdict": wording.verdict(summary), "warning": warning, **summary}


def _recommendation(results: Results, units: Sequence[Unit]) -> dict[str, Any]:
    settings = results.settings
    chosen, options = recommend(
        results.runs, units, settings["strategies"], settings["max_trials"], priced=results.priced
    )
    if chosen:
        stronger = settings.get("escalate_to") or []
        role = f"escalate_to[{len(stronger) - 1}]" if chosen["starts_strong"] else "model"
        reported = stronger[-1] if chosen["starts_strong"] else settings["model"]
        chosen["model"] = (settings.get("model_names") or {}).get(role, reported)
        if all(run.usage["cost"] == 0 for run in results.runs.values()):
            chosen["cost"] = 0.0
        chosen |= {"text": wording.advice(chosen), "code": wording.code(chosen, settings)}
    return {"recommendation": chosen, "options": options}


def _warnings(results: Results, summary: dict[str, Any]) -> Iterator[str]:
    runs = results.runs.values()
    attempts = sum(run.attempts for run in runs)
    if (unusable := attempts - sum(len(run.verdicts) for run in runs)) > attempts / 4:
        yield (
            f"{unusable / attempts:.0%} of the attempts were cut off, empty or otherwise unfit to evaluate, "
            "which can hide any difference. Their feedback says why."
        )
    if faults := [f"{name} {s['faults']}" for name, s in summary["strategies"].items() if s["faults"]]:
        yield (
            f"Some runs ended early, because a request was refused or too long ({', '.join(faults)}). Each "
            "counts with its best attempt so far. A task that no strategy could attempt is left out for all."
        )
    if not results.settings.get("scorer") and any(run.truth_by_model for run in runs):
        yield "A model's verdicts were taken as the truth, so more trials can also fool it more often."
    if summary["recommendation"] and results.settings.get("escalate_to") and not results.priced:
        yield "Without prices (--price), the recommendation saves the stronger model's tokens first."


def _reflection(results: Results, units: Sequence[Unit]) -> dict[str, Any] | None:
    """The runs that reflection rescued after a wrong first attempt, and those that only a retry solved."""
    names = results.settings["strategies"]
    reflecting = [
        name
        for name in sorted(names, key=lambda name: name != "reflexion")
        if strategy_named(name).first_trial == "plain"
        and set(strategy_named(name).schedule) & {"reflect", "rethink"}
    ]
    if not reflecting:
        return None
    found: dict[str, Any] = {"strategy": reflecting[0], "rescued": [], "lost": []}
    for unit in units:
        ours, retry = results.runs[Key(*unit, reflecting[0])], results.runs.get(Key(*unit, "retry"))
        run = {"task_id": unit[0], "repeat": unit[1], "retry_solved": retry and retry.solved[-1]}
        if ours.solved[-1] and not ours.solved[0]:
            found["rescued"].append(run)
        elif run["retry_solved"] and not ours.solved[-1]:
            found["lost"].append(run)
    return found


def _by_task(outcomes: Iterable[tuple[str, bool]]) -> list[float]:
    repeats = defaultdict(list)
    for task_id, solved in outcomes:
        repeats[task_id].append(solved)
    return [sum(each) / len(each) for each in repeats.values()]


def _strategy(results: Results, units: Sequence[Unit], counted: Sequence[Unit], name: str) -> dict[str, Any]:
    keys = [Key(*unit, name) for unit in counted]
    finished = [run for unit in units if (run := results.runs.get(Key(*unit, name)))]
    shares = _by_task((key.task_id, results.runs[key].solved[-1]) for key in keys)
    solved = round(sum(shares), 4)
    return {
        "solved": int(solved) if solved == int(solved) else solved,
        "tasks": len(shares),
        "interval": rate_interval(shares),
        "unscored": sum(not run.scored and not run.fault for run in finished),
        "faults": sum(run.fault for run in finished),
        "later_attempts": sum(len(run.solved) - 1 for run in finished),
        "repeated_attempts": sum(run.repeated for run in finished),
        "usage": total(*(run.usage for run in finished)),
        "audit": _audit(results.runs[key] for key in keys),
        "curve": _curve({key: results.longest(key) for key in keys}, results.settings["max_trials"]),
    }


def _audit(tallies: Iterable[Tally]) -> dict[str, int]:
    """The evaluator's verdict on each attempt, against the hidden truth."""
    counts = Counter(verdict for tally in tallies for verdict in tally.verdicts)
    return {
        "true_passes": counts[True, True],
        "false_passes": counts[True, False],
        "false_failures": counts[False, True],
        "true_failures": counts[False, False],
        "unverified": counts[None, True] + counts[None, False],
    }


def _curve(runs: dict[Key, Tally], max_trials: int) -> list[dict[str, Any]]:
    """What each limit on trials would have solved, as far as every run that could go on did."""
    unfinished = [len(run.solved) for run in runs.values() if run.can_go_on]
    longest = max([max_trials, *(len(run.solved) for run in runs.values())])
    points = []
    for trials in range(1, min(unfinished, default=longest) + 1 if runs else 0):
        shares = _by_task((key.task_id, run.solved[:trials][-1]) for key, run in runs.items())
        tokens = sum(run.tokens[:trials][-1] for run in runs.values()) / len(runs)
        rate = sum(shares) / len(shares)
        points.append({"trials": trials, "tokens": tokens, "rate": rate, "interval": rate_interval(shares)})
    return points


def _comparison(
    results: Results, units: Sequence[Unit], pair: Pair, trials: dict[Key, int], comparisons: int
) -> dict[str, Any]:
    """`trials` says how many trials of each of the baseline's runs count."""
    ours = [(unit[0], results.runs[Key(*unit, pair.strategy)], -1) for unit in units]
    theirs = [(key.task_id, results.longest(key), used - 1) for key, used in trials.items()]
    shares, others = (
        _by_task((task_id, run.solved[at]) for task_id, run, at in side) for side in (ours, theirs)
    )
    tokens, cost = spent_by(pair.strategy, results, units)
    return {
        **pair._asdict(),
        **compare(shares, others, comparisons),
        "solved": [round(sum(shares), 4), round(sum(others), 4)],
        "tokens": [tokens, sum(run.tokens[at] for _, run, at in theirs)],
        "cost": [cost, sum(run.cost[at] for _, run, at in theirs)] if results.priced else None,
    }
