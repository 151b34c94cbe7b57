"""From the versions' records to `summary.json`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from reflexion_graph.engine.models.usage import total
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.report.cases import natural_order
from reflexion_graph.experiments.report.formatting import counted, difference_in_words
from reflexion_graph.experiments.report.ground_truth import truth_of
from reflexion_graph.experiments.report.latency import latency
from reflexion_graph.experiments.runner.records import Record, Unit
from reflexion_graph.experiments.statistics import compare, fewest_tasks, rate_interval

MANY_FALSE_PASSES = 0.2  # Of a version's wrong answers.


class Outcomes:
    """The versions' records, and which of them count.

    A repeat of a task counts for all versions or for none: it does if any of them could be scored on it, and
    the scorer failed on none. So a version cannot gain by ending early on a hard task.
    """

    def __init__(self, records: Mapping[str, list[Record]], tasks: Sequence[BenchTask], repeats: int) -> None:
        self.records, self.tasks = records, sorted(tasks, key=lambda task: natural_order(task.id))
        by_unit: dict[Unit, list[Record]] = defaultdict(list)
        for record in (record for runs in records.values() for record in runs):
            by_unit[record["task_id"], record["repeat"]].append(record)
        finished = [runs for runs in by_unit.values() if len(runs) == len(records)]
        self.unfinished = len(tasks) * repeats - len(finished)
        self.counted: dict[str, list[Record]] = {name: [] for name in records}
        self.left_out: set[str] = set()
        for runs in finished:
            if any(run["solved"] is not None for run in runs) and not any(
                run["scorer_fault"] for run in runs
            ):
                for run in runs:
                    self.counted[run["strategy"]].append(run)
            else:
                self.left_out.add(runs[0]["task_id"])

    def shares(self, name: str) -> dict[str, float]:
        """For each task that counts, the share of its repeats that this version solved."""
        solved = defaultdict(list)
        for run in self.counted[name]:
            solved[run["task_id"]].append(bool(run["solved"]))
        return {task.id: fmean(solved[task.id]) for task in self.tasks if task.id in solved}


def summarize(outcomes: Outcomes, by: str | None, groups: Mapping[str, str]) -> dict[str, Any]:
    first, *later = outcomes.records
    agents = {name: _figures(outcomes, name) for name in outcomes.records}
    comparisons = []
    if not outcomes.unfinished:  # A verdict whenever the budget ends would be many chances of a false one.
        comparisons = [_comparison(outcomes, agents, name, first, len(later)) for name in later]
    truth, warnings = _truth(outcomes), list(_warnings(outcomes, len(later)))
    return {
        "verdict": _verdict(outcomes, comparisons, truth),
        "warning": " ".join(warnings) or None,
        "warnings": warnings,
        "truth": truth,
        "agents": agents,
        "comparisons": comparisons,
        "by": {"column": by, "values": _by_value(outcomes, groups)} if by else None,
        "unfinished": outcomes.unfinished,
    }


def _figures(outcomes: Outcomes, name: str) -> dict[str, Any]:
    runs, shares = outcomes.counted[name], list(outcomes.shares(name).values())
    usage = total(*(run["usage"] for run in runs))
    read, written, cost = usage["input_tokens"], usage["output_tokens"], usage["cost"]
    return {
        "solved": _count(sum(shares)),
        "tasks": len(shares),
        "interval": rate_interval(shares),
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
    usages = agents[name]["usage"], agents[baseline]["usage"]
    tokens = [[usage["input_tokens"], usage["output_tokens"]] for usage in usages]
    costs = [usage["cost"] for usage in usages]
    return {
        "strategy": name,
        "baseline": baseline,
        "matched": None,  # Each version spends what its own settings let it.
        **compare(list(new.values()), list(old.values()), comparisons),
        "solved": [agents[name]["solved"], agents[baseline]["solved"]],
        "tokens": None if any(None in each for each in tokens) else [sum(each) for each in tokens],
        "cost": None if None in costs else costs,
        "fixed": [task_id for task_id in new if new[task_id] > old[task_id]],
        "broke": [task_id for task_id in new if new[task_id] < old[task_id]],
    }


def _verdict(outcomes: Outcomes, comparisons: Sequence[Mapping[str, Any]], truth: Mapping[str, Any]) -> str:
    if outcomes.unfinished:
        return f"The comparison is unfinished ({outcomes.unfinished} to go), so it gives no verdict yet."
    sentences = [difference_in_words(each, each["strategy"], each["baseline"]) for each in comparisons]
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
            "Those are unscored, and left out for every version."
        )
    if others := outcomes.left_out - refused:
        yield f"No version could be scored on {counted(len(others), 'task')}. Those are left out."
    if errors := Counter(run["strategy"] for run in every_run if run["fault"]):
        each = ", ".join(f"{name}: {count}" for name, count in errors.items())
        yield (
            f"Some runs ended early, as when a request is refused or too long ({each}). Each counts with its "
            "best attempt so far, and without one as not solved."
        )
    if any(run["truth_by_model"] and run["truth_source"] == "evaluator" for run in every_run):
        yield "Only a model's verdicts decided, so a gain may be its weakness. See `reflexion audit`."
    tasks, fewest = len(outcomes.shares(next(iter(outcomes.records)))), fewest_tasks(comparisons)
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
