"""From the results to `summary.json`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from reflexion_graph.engine.models.usage import total
from reflexion_graph.experiments.bench import bench_text, trust
from reflexion_graph.experiments.bench.comparisons import (
    comparison,
    headlines,
    rescued_by_reflection,
    shares_by_task,
)
from reflexion_graph.experiments.bench.failures import failures_of, is_solved
from reflexion_graph.experiments.bench.matching import allot
from reflexion_graph.experiments.bench.recommendation import recommend
from reflexion_graph.experiments.bench.results import Results, Tally
from reflexion_graph.experiments.bench.snippet import can_ship, code_for
from reflexion_graph.experiments.bench.strategies import strategy_named
from reflexion_graph.experiments.bench.verdicts import (
    Verdict,
    audit,
    by_stage,
    disagreement_with_answers,
    many_false_passes,
    passes_by_trial,
    verdicts_of,
)
from reflexion_graph.experiments.report.cases import natural_order
from reflexion_graph.experiments.report.ground_truth import truth_of
from reflexion_graph.experiments.report.latency import latency
from reflexion_graph.experiments.runner.evidence import group_means
from reflexion_graph.experiments.runner.records import Key, Unit
from reflexion_graph.experiments.statistics import rate_interval


def summarize(results: Results, units: Sequence[Unit]) -> dict[str, Any]:
    """The keys are described in docs/reference/formats.md."""
    settings, runs, counted = results.settings, results.runs.values(), results.counted(units)
    allotments = {pair: allot(results, counted, pair) for pair in results.pairs}
    unfinished = set(units) - set(results.finished(units))
    unfinished |= {key[:2] for each in allotments.values() for key in each.wanted}

    truth = truth_of({key.task_id: run.truth_source for key, run in results.runs.items()}.values())
    verdicts = {name: verdicts_of(results, counted, name) for name in settings["strategies"]}
    stages = by_stage(chain(*verdicts.values()), shares_trials=settings["shares_trials"])
    distinct = list(chain(*stages.values()))
    problems = list(filter(None, [disagreement_with_answers(distinct), many_false_passes(distinct)]))

    strategies = {
        name: _strategy(results, units, name, verdicts[name], audited=truth["independent"])
        for name in settings["strategies"]
    }
    chosen, options = _recommendation(results, [] if unfinished else counted, audited=truth["independent"])
    if chosen:
        others = [row for row in _rows_of(strategies) if not can_ship(row["strategy"], settings)]
        chosen["text"] = bench_text.advice(chosen, truth["label"], others, evaluator_is_wrong=bool(problems))
        chosen["code"] = code_for(chosen, results)
    oracle_feedback = any(run.oracle for run in runs)
    summary: dict[str, Any] = {
        "evaluator_problem": " ".join(problems) or None,
        "recommendation": chosen,
        "options": options,
        "truth": truth,
        "passes_by_trial": passes_by_trial(
            each for each in distinct if not strategy_named(each.key.strategy).search
        ),
        "strategies": strategies,
        "comparisons": [
            comparison(results, counted, pair, each.trials, len(allotments))
            for pair, each in allotments.items()
            if not each.wanted  # No verdict is given while the baseline has more to spend.
        ],
        "reflection": rescued_by_reflection(results, counted),
        "failures": _failures(results, counted, chosen),
        "by": _by_column(results, counted, chosen),
        "unfinished": len(unfinished),
        "oracle_feedback": oracle_feedback,
        "feedback": "oracle feedback" if oracle_feedback else "no oracle",
        "tokens_estimated": any(run.usage["input_tokens"] is None for run in runs),
        "learning": results.learning,
        "settings": settings,
    }
    summary["answers"] = [
        each | {"text": bench_text.comparison_in_words(each, summary)}
        for each in headlines(summary["comparisons"])
        if each["tasks"] and not unfinished
    ]
    warnings = [*problems, *trust.warnings(results, units, summary, distinct)]
    return {
        "warning": " ".join(warnings) or None,
        "warnings": warnings,
        "verdict": bench_text.verdict(summary),
        "next_step": bench_text.next_step(summary),
        **summary,
    }


def table_of_options(summary: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The table of options, with a row too for each strategy that is none, as in an unfinished benchmark."""
    covered = {option["strategy"] for option in summary["options"]}
    return [
        *summary["options"],
        *(row for row in _rows_of(summary["strategies"]) if row["strategy"] not in covered),
    ]


def _rows_of(strategies: Mapping[str, Any]) -> list[dict[str, Any]]:
    rows = []
    for name, figures in strategies.items():
        if not figures["tasks"]:
            continue
        usage, runs = figures["usage"], figures["runs"]
        rows.append(
            {
                "strategy": name,
                "max_trials": None,
                "tasks": figures["tasks"],
                "solved": figures["solved"] / figures["tasks"],
                "interval": figures["interval"],
                "false_passes": figures["audit"]["false_passes"],
                "cost": usage["cost"] / runs if usage["cost"] else None,
                "tokens": figures["tokens"] / runs,
                "latency": figures["latency"],
                "profit": None,
            }
        )
    return rows


def _recommendation(
    results: Results, units: Sequence[Unit], *, audited: bool
) -> tuple[dict[str, Any] | None, list[dict[str, Any]]]:
    settings, costs = results.settings, [run.usage["cost"] for run in results.runs.values()]
    chosen, options = recommend(
        results.runs,
        units,
        [name for name in settings["strategies"] if can_ship(name, settings)],
        settings["max_trials"],
        priced=results.priced,
        worth=None if None in costs else settings.get("worth"),
        related=results.related,
        further=results.further,
    )
    if chosen and not audited:
        for option in (chosen, *options):
            option["false_passes"] = None
    if chosen:
        role, reported_name = "model", settings["model"]
        if chosen["starts_strong"]:
            role, reported_name = (
                f"escalate_to[{len(settings['escalate_to']) - 1}]",
                settings["escalate_to"][-1],
            )
        chosen["model"] = settings["model_names"].get(role, reported_name)
        if all(cost == 0 for cost in costs):
            chosen["cost"] = 0.0
    return chosen, options


def _strategy(
    results: Results, units: Sequence[Unit], name: str, verdicts: Sequence[Verdict], *, audited: bool
) -> dict[str, Any]:
    keys = [Key(*unit, name) for unit in results.counted(units)]
    finished = [run for unit in units if (run := results.runs.get(Key(*unit, name)))]
    rates = shares_by_task((key.task_id, results.runs[key].solved[-1]) for key in keys)
    return {
        "solved": _as_count(sum(rates.values())),
        "tasks": len(rates),
        "interval": rate_interval(group_means(rates, results.related)),
        "unscored": sum(run.scorer_fault or not (run.scored or run.fault) for run in finished),
        "faults": sum(run.fault for run in finished),
        "later_attempts": sum(len(run.solved) - 1 for run in finished),
        "repeated_attempts": sum(run.repeated for run in finished),
        "runs": len(finished),
        "tokens": sum(run.tokens[-1] for run in finished),
        "usage": total(*(run.usage for run in finished)),
        "latency": latency(run.seconds[-1] for run in finished),
        "audit": audit(verdicts, audited=audited),
        "passes_by_trial": passes_by_trial(verdicts),
        "curve": _curve({key: results.longest(key) for key in keys}, results),
    }


def _as_count(solved: float) -> float:
    """A whole number, unless repeats make it a fraction."""
    rounded = round(float(solved), 4)
    return int(rounded) if rounded.is_integer() else rounded


def _curve(runs: Mapping[Key, Tally], results: Results) -> list[dict[str, Any]]:
    """What each limit on trials would have solved, as far as every run that could go on did."""
    if not runs:
        return []
    cut_short = [len(run.solved) for run in runs.values() if run.can_go_on]
    longest = max([results.settings["max_trials"], *(len(run.solved) for run in runs.values())])
    points = []
    for trials in range(1, min(cut_short, default=longest) + 1):
        by_task = shares_by_task((key.task_id, run.solved[:trials][-1]) for key, run in runs.items())
        rates = group_means(by_task, results.related)
        tokens = sum(run.tokens[:trials][-1] for run in runs.values()) / len(runs)
        rate = sum(rates) / len(rates)
        points.append({"trials": trials, "tokens": tokens, "rate": rate, "interval": rate_interval(rates)})
    return points


def _failures(results: Results, units: Sequence[Unit], chosen: Mapping[str, Any] | None) -> list[Any]:
    return [
        {
            "feedback": cause.feedback,
            "count": cause.count,
            "tasks": sorted({task_id for task_id, _ in cause.failures}, key=natural_order),
        }
        for cause in (failures_of(results, units, chosen) if chosen else [])
    ]


def _by_column(results: Results, units: Sequence[Unit], chosen: Mapping[str, Any] | None) -> Any:
    """For each value of the column of `--by`: how many tasks have it, and how many of them are solved."""
    if not results.groups:
        return None
    groups = defaultdict(list)
    for unit in units:
        groups[results.groups[unit[0]]].append(unit)

    def solved(own: list[Unit], option: Mapping[str, Any]) -> float:
        return _as_count(
            sum(shares_by_task((unit[0], is_solved(results, unit, option)) for unit in own).values())
        )

    return {
        "column": results.settings["by"],
        "values": {
            value: {
                "tasks": len({task_id for task_id, _ in groups[value]}),
                "recommended": solved(groups[value], chosen) if chosen else None,
                "solved": {
                    name: solved(groups[value], {"strategy": name, "max_trials": None})
                    for name in results.settings["strategies"]
                },
            }
            for value in sorted(groups, key=natural_order)
        },
    }
