"""From results to `summary.json` and a verdict."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from reflexion_graph.bench.matching import allot, paired
from reflexion_graph.bench.plan import FURTHER
from reflexion_graph.bench.results import Key, Results, Tally
from reflexion_graph.bench.statistics import SMALLEST_GAIN, compare, rate_interval
from reflexion_graph.bench.strategies import pairs
from reflexion_graph.runtime.meter import total


def summarize(results: Results, units: Sequence[tuple[str, int]]) -> dict[str, Any]:
    names = results.settings["strategies"]
    planned = pairs(names)
    summary: dict[str, Any] = {
        "strategies": {name: _strategy(results, units, name) for name in names},
        "comparisons": [_comparison(results, units, *pair, len(planned)) for pair in planned],
        "oracle_feedback": any(tally.oracle for tally in results.runs.values()),
        "tokens_estimated": any(tally.usage["input_tokens"] is None for tally in results.runs.values()),
        "learning": results.learning,
        "settings": results.settings,
    }
    summary["feedback"] = "oracle feedback" if summary["oracle_feedback"] else "no oracle"
    return {"verdict": _sentence(summary), "warning": _warning(results), **summary}


def _warning(results: Results) -> str | None:
    attempts = sum(len(tally.solved) for tally in results.runs.values())
    unusable = attempts - sum(len(tally.verdicts) for tally in results.runs.values())
    if unusable <= attempts / 4:
        return None
    return (
        f"{unusable / attempts:.0%} of the attempts were cut off, empty or otherwise unfit to evaluate, "
        "which can hide any difference. Their feedback says why."
    )


def _by_task(outcomes: Iterable[tuple[str, bool]]) -> list[float]:
    repeats = defaultdict(list)
    for task_id, solved in outcomes:
        repeats[task_id].append(solved)
    return [sum(each) / len(each) for each in repeats.values()]


def _strategy(results: Results, units: Sequence[tuple[str, int]], name: str) -> dict[str, Any]:
    keys = [Key(*unit, name) for unit in paired(results, units, name)]
    finished = [tally for unit in units if (tally := results.runs.get(Key(*unit, name)))]
    shares = _by_task((key.task_id, results.runs[key].solved[-1]) for key in keys)
    solved = round(sum(shares), 4)
    return {
        "solved": int(solved) if solved == int(solved) else solved,
        "tasks": len(shares),
        "interval": rate_interval(shares),
        "unscored": sum(not tally.scored and not tally.fault for tally in finished),
        "faults": len(units) - sum(not tally.fault for tally in finished),
        "usage": total(*(tally.usage for tally in finished)),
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
    results: Results, units: Sequence[tuple[str, int]], strategy: str, baseline: str, matched: str, count: int
) -> dict[str, Any]:
    units = paired(results, units, strategy, baseline)
    ours = {key: results.runs[key] for key in (Key(*unit, strategy) for unit in units)}
    if matched == "tokens":
        trials = allot(results, units, strategy, baseline, FURTHER * results.settings["max_trials"]).trials
    else:
        trials = {key: len(results.runs[key].solved) for key in (Key(*unit, baseline) for unit in units)}
    shares = _by_task((key.task_id, run.solved[-1]) for key, run in ours.items())
    others = _by_task((key.task_id, results.longest(key).solved[used - 1]) for key, used in trials.items())
    return {
        "strategy": strategy,
        "baseline": baseline,
        "matched": matched,
        **compare(shares, others, count),
        "solved": [round(sum(shares), 4), round(sum(others), 4)],
        "tokens": [
            sum(run.tokens[-1] for run in ours.values()),
            sum(results.longest(key).tokens[used - 1] for key, used in trials.items()),
        ],
    }


def _sentence(summary: dict[str, Any]) -> str:
    if not summary["comparisons"]:
        return "One strategy was run, so there is nothing to compare."
    head = summary["comparisons"][0]
    if not head["tasks"]:
        return "The result is unclear: no task was both finished and scored."
    low, high = (f"{100 * end:+.1f}" for end in head["interval"])
    setting = f"At equal {head['matched']}" + (", with oracle feedback" if summary["oracle_feedback"] else "")
    figures = f"{100 * head['difference']:+.1f} points on {head['tasks']} tasks, 95% interval {low} to {high}"
    if head["verdict"] != "unclear":
        return (
            f"{setting}, {head['strategy']} {head['verdict']} compared with {head['baseline']} ({figures})."
        )
    gap = 100 * max(abs(head["difference"]), SMALLEST_GAIN)
    needed = round(head["tasks_needed"], 2 - len(str(head["tasks_needed"])))
    next_step = (
        f"it would take about {needed:,} tasks to show a gap of {gap:.0f} points"
        if head["tasks_needed"] > head["tasks"]
        else "any gap is small"
    )
    question = f"whether {head['strategy']} beats {head['baseline']}"
    return f"{setting}, it is unclear {question} ({figures}); {next_step}."
