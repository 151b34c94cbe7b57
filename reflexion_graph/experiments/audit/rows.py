"""Which of a source's recorded runs an audit can use."""

import random
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

from reflexion_graph.engine.tables import within_limit
from reflexion_graph.experiments.recorded.reader import RecordedRuns
from reflexion_graph.experiments.recorded.rows import RunRows
from reflexion_graph.experiments.recorded.run import RecordedRun
from reflexion_graph.experiments.runner.sampling import Sampling
from reflexion_graph.roles import Task

MOST_RUNS = 20_000  # Of a log or a project. They measure a rate to about one point.

_NAME_AN_EVALUATOR = "Name an evaluator with --evaluator, --agent or --rubric"


def audited_rows(
    runs: RecordedRuns, sampling: Sampling, *, to_judge: bool, say: Callable[[str], object]
) -> list[RecordedRun]:
    """Read and check the rows. With `to_judge` an evaluator will read them, and else they need verdicts."""
    if runs.rows:
        _check_columns(runs.rows, runs.name, to_judge=to_judge)
        rows = within_limit(runs, runs.name)
    else:
        left_out: Counter[str] = Counter()
        usable = _with_feedback(runs, left_out, to_judge=to_judge)
        rows = _drawn(usable, max(MOST_RUNS, sampling.limit or 0), sampling.seed, left_out)
        for reason, count in left_out.items():
            say(f"{runs.name}: runs {reason} were left out: {count:,}.")
    _check_both_kinds(runs, {row.label for row in rows})
    if not to_judge and not runs.rows and all(row.verdict is None for row in rows):
        raise ValueError(f"{runs.name}: no run has an evaluator's verdict. {_NAME_AN_EVALUATOR}.")
    return sampling.sample(rows)


def judged_task(row: RecordedRun) -> Task:
    """The task with the columns that only an evaluator gets."""
    return {**row.task, "data": {**row.withheld, **row.task["data"]}}


def _with_feedback(runs: RecordedRuns, left_out: Counter[str], *, to_judge: bool) -> Iterator[RecordedRun]:
    """People choose which runs they give feedback on, so the other runs could add nothing to an audit."""
    for run in runs:
        if run.label is None:
            left_out["without a score or a correction"] += 1
        elif run.crashed or run.attempt.error or (runs.log and not run.trials):
            left_out["whose answer the evaluator never saw"] += 1
        elif run.sent is not None:
            left_out["whose user got the on_failure reply, and never saw the answer,"] += 1
        elif to_judge and (run.media_left_out or not run.prompt):
            left_out["whose prompt, images or files were not recorded"] += 1
        else:
            yield replace(run, trials=())  # An audit holds all its rows, and needs only the final attempt.


def _drawn(runs: Iterator[RecordedRun], size: int, seed: int, left_out: Counter[str]) -> list[RecordedRun]:
    """A random sample in one pass (reservoir sampling)."""
    drawn, chance = list(islice(runs, size)), random.Random(seed)
    for seen, run in enumerate(runs, size + 1):
        left_out[f"that are not in a random sample of {size:,}, which --limit can raise,"] += 1
        if (at := chance.randrange(seen)) < size:
            drawn[at] = run
    return drawn


def _check_columns(rows: RunRows, name: str, *, to_judge: bool) -> None:
    if not rows.sources.keys() & {"label", "score", "correction"}:
        raise rows.missing("score" if "messages" in rows.sources else "label")
    if to_judge:
        rows.require_answers()
    elif "verdict" not in rows.sources:
        raise ValueError(
            f"{name}: there is nothing to audit. {_NAME_AN_EVALUATOR}, or a column of its verdicts with "
            f"--columns verdict=NAME (found: {', '.join(rows.names)[:200]})."
        )


def _check_both_kinds(runs: RecordedRuns, labels: set[bool | None]) -> None:
    if not labels and runs.since:
        raise ValueError(f"{runs.name}: no run since {runs.since} has a label or feedback. Change --since.")
    if not runs.rows:
        if not labels >= {True, False}:
            raise ValueError(
                f"{runs.name}: an audit needs feedback on both right and wrong answers. Add more, or label "
                f"the sheet that `reflexion export {runs.name} --format labels` writes. "
                f"{' '.join(runs.warnings)}".strip()
            )
        return
    sources = runs.rows.sources
    column = sources.get("label") or sources.get("score") or sources["correction"]
    if labels == {None}:
        raise ValueError(f'{runs.name}: "{column}" is empty in every row. Write yes or no in some of them.')
    for label, given, lacking in ((False, "right", "wrong"), (True, "wrong", "right")):
        if label not in labels:
            raise ValueError(
                f'{runs.name}: every label in "{column}" says {given}, and an audit needs {lacking} answers '
                f'too. An empty cell counts as not labelled, so write "{"yes" if label else "no"}" '
                f"for each {lacking} answer."
            )
