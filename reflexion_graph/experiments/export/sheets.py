"""Runs as rows for a person to fill in: tasks that want their answers, and answers that want labels."""

import json
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from reflexion_graph.engine.tables.cells import is_filled
from reflexion_graph.experiments.export.sources import ScoredRun
from reflexion_graph.experiments.kinds import CODE
from reflexion_graph.roles import Trial

Rows: TypeAlias = list[dict[str, Any]]

_VERDICTS = {True: "pass", False: "fail", None: None}
_NOT_IN_A_ROW = ("game", "play", "fix")  # Their tasks are a game's file, or a repository.


def task_rows(runs: Sequence[ScoredRun], left_out: Counter[str]) -> Rows:
    """Each different task once. Its `answer` is the reference that the run was given, or else empty."""
    rows: dict[str, dict[str, Any]] = {}
    for run in _with_whole_tasks(runs, left_out):
        if run.kind in _NOT_IN_A_ROW:
            left_out["a game or a repository does not fit in a row"] += 1
            continue
        key = json.dumps([run.task, run.withheld], sort_keys=True)
        if key in rows:
            left_out["duplicate"] += 1
        row = rows.setdefault(key, _task_row(run))
        if is_filled(run.reference):
            row["answer"] = run.reference
    return _without_empty_columns(list(rows.values()), kept=("answer",))


def label_rows(
    runs: Sequence[ScoredRun],
    left_out: Counter[str],
    *,
    final: bool,
    merge_copies: bool,
    size: int,
    seed: int,
) -> Rows:
    """A random sample of the answers, in a random order, so that its first rows are a random sample too.

    Args:
        final: Take each run's final answer. Otherwise take every attempt that the evaluator saw.
        merge_copies: Take the same attempt at the same task once, as when strategies share a first trial.
    """
    answers: dict[object, tuple[ScoredRun, Trial]] = {}
    for run in _with_whole_tasks(runs, left_out):
        if run.has_raised:
            left_out["the run raised an error"] += 1
            continue
        if not run.trials:
            left_out["no attempt"] += 1
            continue
        for trial in [run.trials[run.trials[-1]["best"] - 1]] if final else run.trials:
            key = (run.id, trial["answer"], json.dumps(trial["steps"])) if merge_copies else len(answers)
            if trial["error"]:
                left_out["an attempt that the evaluator never saw"] += 1
            elif key in answers:
                left_out["duplicate"] += 1
            else:
                answers[key] = run, trial
    sample = random.Random(seed).sample(list(answers.values()), min(size, len(answers)))
    left_out["not in the sample"] += len(answers) - len(sample)
    rows = [_label_row(number, run, trial) for number, (run, trial) in enumerate(sample, 1)]
    return _without_empty_columns(rows, kept=("answer", "label", "note", "verdict"))


def _with_whole_tasks(runs: Sequence[ScoredRun], left_out: Counter[str]) -> Iterator[ScoredRun]:
    for run in runs:
        if run.lacks_media:
            left_out["its images or files are not in the log"] += 1
        elif not is_filled(run.task["prompt"]):
            left_out["it has no prompt"] += 1
        else:
            yield run


def _task_row(run: ScoredRun) -> dict[str, Any]:
    data, is_code = dict(run.task["data"]), run.kind in CODE
    criteria = data.pop("rubric", []) if run.kind in ("rubric", "write") else []
    return {
        "id": run.id,
        "prompt": run.task["prompt"],
        "answer": None,
        "tests": data.pop("tests", None) if is_code else None,
        "language": run.kind if is_code else None,
        "rubric": criteria if isinstance(criteria, str) else "\n".join(criteria),
        "history": run.task["history"],
        "data": data,
        "group": run.thread,
        **run.withheld,
    }


def _label_row(number: int, run: ScoredRun, trial: Trial) -> dict[str, Any]:
    return {
        "id": number,
        "prompt": run.task["prompt"],
        "answer": trial["answer"],
        "label": None,
        "note": None,
        "reference": run.reference,
        "history": run.task["history"],
        "steps": trial["steps"],
        "data": {**run.withheld, **run.task["data"]},
        "details": trial["details"],
        "group": run.thread,
        "verdict": _VERDICTS[trial["passed"]],  # Far from the label, since it would sway whoever labels.
    }


def _without_empty_columns(rows: Rows, kept: Sequence[str]) -> Rows:
    used = {*kept, *(column for row in rows for column, value in row.items() if is_filled(value))}
    columns = dict.fromkeys(column for row in rows for column in row if column in used)
    return [{column: row.get(column) for column in columns} for row in rows]
