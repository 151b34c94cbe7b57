"""From the versions' records to `summary.json`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from reflexion_graph.engine.models.usage import total
from reflexion_graph.experiments.compare.failures import causes_of, counts_in, rise_in_words
from reflexion_graph.experiments.compare.gate import gate
from reflexion_graph.experiments.compare.outcomes import Outcomes, score
from reflexion_graph.experiments.report.cases import natural_order
from reflexion_graph.experiments.report.formatting import counted, difference_in_words, listed
from reflexion_graph.experiments.report.ground_truth import truth_of
from reflexion_graph.experiments.report.latency import latency
from reflexion_graph.experiments.runner.evidence import group_means, note_on_related
from reflexion_graph.experiments.runner.records import Record
from reflexion_graph.experiments.statistics import compare, fewest_tasks, rate_interval

MANY_FALSE_PASSES = 0.2  # Of a version's wrong answers.


def summarize(
    outcomes: Outcomes, by: str | None, groups: Mapping[str, str], max_drop: float
) -> dict[str, Any]:
    first, *later = outcomes.records
    agents = {name: _figures(outcomes, name) for name in outcomes.records}
    comparisons = []
    if not outcomes.unfinished:  # A verdict whenever the budget ends would be many chances of a false one.
        comparisons = [_comparison(outcomes, agents, name, first, len(later)) for name in later]
    truth, warnings = _truth(outcomes), list(_warnings(outcomes, len(later)))
    failures = [
        {"feedback": cause.feedback, "counts": counts_in(cause.failures, agents)}
        for cause in causes_of(outcomes)
    ]
    for each in comparisons:
        each["passes_gate"] = gate(outcomes, [each], max_drop)["passed"]
        each["rise"] = rise_in_words(failures, each["strategy"])
    summary = {
        "verdict": _verdict(outcomes, comparisons, truth),
        "warning": " ".join(warnings) or None,
        "warnings": warnings,
        "truth": truth,
        "agents": agents,
        "comparisons": comparisons,
        "gate": gate(outcomes, comparisons, max_drop),
        "by": {"column": by, "values": _by_value(outcomes, groups)} if by else None,
        "failures": failures,
        "unfinished": outcomes.unfinished,
    }
    return summary | {"next_step": _next_step(summary)}


def _next_step(summary: Mapping[str, Any]) -> str:
    if summary["unfinished"]:
        return "Next, run the same command again to finish. If --cost-budget stopped it, raise that first."
    comparisons = summary["comparisons"]
    first = comparisons[0]["baseline"]
    if not any(each["tasks"] for each in comparisons):
        return "Next, give the tasks answers or tests, or name a --scorer."
    if not (passing := [each for each in comparisons if each["passes_gate"]]):
        later = listed([each["strategy"] for each in comparisons])
        return f"Next, keep {first}, and read the failed runs of {later} in the report."
    better = [each for each in passing if "helps" in (each["verdict"], (each["scores"] or each)["verdict"])]
    best = max(better or passing, key=lambda each: each["difference"])
    name = best["strategy"]
    if best["rise"]:
        return f"Next, read the failures of {name} whose cause rose, before you ship it."
    if better:
        return f"Next, ship {name}."
    if best["tasks_needed"] <= best["tasks"]:
        return f"Next, choose between {first} and {name} by cost and time, since any gap is small."
    return f"Next, compare them on more tasks. Until then, nothing shows that {name} is better than {first}."


def _figures(outcomes: Outcomes, name: str) -> dict[str, Any]:
    runs, shares = outcomes.counted[name], outcomes.shares(name)
    usage = total(*(run["usage"] for run in runs))
    read, written, cost = usage["input_tokens"], usage["output_tokens"], usage["cost"]
    return {
        "solved": _count(sum(shares.values())),
        "tasks": len(shares),
        "interval": rate_interval(group_means(shares, outcomes.related)),
        "usage": usage,
        "cost": cost / len(runs) if runs and cost is not None else None,
        "tokens": (read + written) / len(runs) if runs and read is not None and written is not None else None,
        "latency": latency(run["usage"]["seconds"] for run in runs),
        "faults": sum(run["fault"] is not None for run in outcomes.records[name]),
    }


def _comparison(
    outcomes: Outcomes, agents: Mapping[str, Any], name: str, baseline: str, comparisons: int
) -> dict[str, Any]:
    new, old = outcomes.shares(name), outcomes.shares(baseline)
    if graded := outcomes.is_graded:
        comparisons *= 2  # The scores are a second chance of a false verdict.
    usages = agents[name]["usage"], agents[baseline]["usage"]
    tokens = [[usage["input_tokens"], usage["output_tokens"]] for usage in usages]
    costs = [usage["cost"] for usage in usages]
    return {
        "strategy": name,
        "baseline": baseline,
        "matched": None,  # Each version spends what its own settings let it.
        **compare(group_means(new, outcomes.related), group_means(old, outcomes.related), comparisons),
        "scores": _scores(outcomes, name, baseline, comparisons) if graded else None,
        "solved": [agents[name]["solved"], agents[baseline]["solved"]],
        "tokens": None if any(None in each for each in tokens) else [sum(each) for each in tokens],
        "cost": None if None in costs else costs,
        "fixed": [task_id for task_id in new if new[task_id] > old[task_id]],
        "broke": [task_id for task_id in new if new[task_id] < old[task_id]],
    }


def _scores(outcomes: Outcomes, name: str, baseline: str, comparisons: int) -> dict[str, Any]:
    new, old = (group_means(outcomes.shares(each, score), outcomes.related) for each in (name, baseline))
    return {**compare(new, old, comparisons), "means": [fmean(new), fmean(old)]}


def _in_words(comparison: Mapping[str, Any]) -> str:
    name, baseline, scores = comparison["strategy"], comparison["baseline"], comparison["scores"]
    by_verdicts = difference_in_words(comparison, name, baseline)
    if not scores:
        return by_verdicts
    new, old = scores["means"]
    by_scores = difference_in_words(scores, name, baseline)
    return f"By mean score, {new:.2f} against {old:.2f}: {by_scores} By tasks solved: {by_verdicts}"


def _verdict(outcomes: Outcomes, comparisons: Sequence[Mapping[str, Any]], truth: Mapping[str, Any]) -> str:
    if outcomes.unfinished:
        return f"The comparison is unfinished ({outcomes.unfinished} to go), so it gives no verdict yet."
    sentences = [_in_words(each) for each in comparisons]
    if not truth["independent"]:
        sentences.append(f"This counts what was {truth['label']}.")
    return " ".join(sentences)


def _truth(outcomes: Outcomes) -> dict[str, Any]:
    """What decided whether a task is solved, and so what to call a task that is."""
    by_task = {run["task_id"]: run["truth_source"] for runs in outcomes.records.values() for run in runs}
    return truth_of(by_task.values())


def _warnings(outcomes: Outcomes, comparisons: int) -> Iterator[str]:
    for name, runs in outcomes.counted.items():
        yield from _about_the_evaluator(name, runs)
    every_run = [run for runs in outcomes.records.values() for run in runs]
    if refused := {run["task_id"] for run in every_run if run["scorer_fault"]}:
        yield (
            f"The scorer's own request was refused or too long on {counted(len(refused), 'task')}. "
            "An answer without a verdict counts against the later version."
        )
    if others := outcomes.left_out - refused:
        yield f"No version could be scored on {counted(len(others), 'task')}. Those count against the gate."
    if errors := Counter(run["strategy"] for run in every_run if run["fault"]):
        each = ", ".join(f"{name}: {count}" for name, count in errors.items())
        yield (
            f"Some runs ended early, as when a request is refused or too long ({each}). Each counts with its "
            "best attempt so far, and without one as not solved."
        )
    if any(run["truth_by_model"] and run["truth_source"] == "evaluator" for run in every_run):
        yield "Only a model's verdicts decided, so a gain may be its weakness. See `reflexion audit`."
    yield from note_on_related(outcomes.related)
    tasks = len(group_means(outcomes.shares(next(iter(outcomes.records))), outcomes.related))
    fewest = fewest_tasks(comparisons)
    if 0 < tasks < fewest and not outcomes.unfinished:
        yield f"With {counted(tasks, 'task')} no difference can be clear. It takes at least {fewest}."


def _about_the_evaluator(name: str, runs: Sequence[Record]) -> Iterator[str]:
    """Where the rows' answers or the scorer contradict a version's own evaluator, on its final answers."""
    contradicted, wrong, false_passes = 0, 0, 0
    for run in (run for run in runs if run["trials"]):
        best = run["trials"][-1]["best"] - 1
        passed, matches = run["trials"][best]["passed"], run["matches_answer"][best]
        if run["truth_source"] == "evaluator":
            passed = run["solved"]
        elif run["solved"] is False:
            wrong += 1
            if passed:
                false_passes += 1
        if None not in (passed, matches) and passed != matches:
            contradicted += 1
    if contradicted:
        by_evaluator = any(run["truth_source"] == "evaluator" for run in runs)
        yield (
            f"The rows' answers disagree with your evaluator on {contradicted:,} of "
            f"{counted(len(runs), 'final answer')} of {name}. "
            f"The figures go by {'the evaluator' if by_evaluator else 'the rows'}."
        )
    elif false_passes >= max(2, MANY_FALSE_PASSES * wrong):
        yield (
            f"The evaluator of {name} passed {false_passes:,} of its {counted(wrong, 'wrong answer')}. "
            "`reflexion audit` helps to improve an evaluator."
        )


def _by_value(outcomes: Outcomes, groups: Mapping[str, str]) -> dict[str, Any]:
    shares = {name: outcomes.shares(name) for name in outcomes.records}
    members = defaultdict(list)
    for task_id in next(iter(shares.values())):
        members[groups[task_id]].append(task_id)
    return {
        value: {
            "tasks": len(members[value]),
            "solved": {
                name: _count(sum(own[each] for each in members[value])) for name, own in shares.items()
            },
        }
        for value in sorted(members, key=natural_order)
    }


def _count(solved: float) -> float:
    """A whole number, unless repeats have been averaged."""
    solved = round(solved, 4)
    return int(solved) if solved == int(solved) else solved
