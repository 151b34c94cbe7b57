"""Runs as rows for a person to fill in: tasks that want their answers, and answers that want labels."""

import json
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from reflexion_graph.engine.tables.cells import is_filled
from reflexion_graph.experiments.datasets.task import media_of
from reflexion_graph.experiments.export.sources import ScoredRun
from reflexion_graph.experiments.kinds import CODE
from reflexion_graph.experiments.runner.fingerprint import digest
from reflexion_graph.roles import Trial

Rows: TypeAlias = list[dict[str, Any]]

_VERDICTS = {True: "pass", False: "fail", None: None}
_LABELS = {True: "yes", False: "no", None: None}
_OWN_COLUMNS = ("id", "prompt", "answer", "history", "data", "group")
_NOT_IN_A_ROW = ("game", "play", "fix")  # Their tasks are a game's file, or a repository.


def task_rows(runs: Iterable[ScoredRun], left_out: Counter[str]) -> Rows:
    """Each different task once. Its `answer` is a correction or the run's reference, or else empty."""
    rows: dict[str, dict[str, Any]] = {}
    for run in _with_whole_tasks(runs, left_out):
        if run.kind in _NOT_IN_A_ROW:
            left_out["a game or a repository does not fit in a row"] += 1
            continue
        key = digest([run.task, run.withheld])
        if key in rows:
            left_out["duplicate"] += 1
        row = rows.setdefault(key, _task_row(run))
        if is_filled(run.reference):
            row["answer"] = run.reference
    return _without_empty_columns(list(rows.values()), kept=("answer",))


def label_rows(
    runs: Iterable[ScoredRun],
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
    count = sum(1 for _ in _answers(runs, left_out, final=final, merge_copies=merge_copies))
    # The runs are read a second time, so that only the sample is ever held.
    drawn = random.Random(seed).sample(range(count), min(size, count))
    numbers = {place: number for number, place in enumerate(drawn, 1)}
    left_out["not in the sample"] += count - len(drawn)
    answers = _answers(runs, Counter(), final=final, merge_copies=merge_copies)
    rows = [_label_row(numbers[place], *each) for place, each in enumerate(answers) if place in numbers]
    rows.sort(key=lambda row: row["id"])
    return _without_empty_columns(rows, kept=("answer", "label", "note", "verdict"))


def _answers(
    runs: Iterable[ScoredRun], left_out: Counter[str], *, final: bool, merge_copies: bool
) -> Iterator[tuple[ScoredRun, Trial]]:
    seen = set()
    for run in _with_whole_tasks(runs, left_out):
        if run.has_raised:
            left_out["the run raised an error"] += 1
            continue
        if not run.trials:
            left_out["no attempt"] += 1
            continue
        for trial in [run.trials[run.trials[-1]["best"] - 1]] if final else run.trials:
            key = (run.id, trial["answer"], json.dumps(trial["steps"])) if merge_copies else None
            if trial["error"]:
                left_out["an attempt that the evaluator never saw"] += 1
            elif key and key in seen:
                left_out["duplicate"] += 1
            else:
                seen.add(key)
                yield run, trial


def _with_whole_tasks(runs: Iterable[ScoredRun], left_out: Counter[str]) -> Iterator[ScoredRun]:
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
        "history": _history(run),
        "data": data,
        "group": run.thread,
        **{key: value for key, value in run.withheld.items() if key not in _OWN_COLUMNS},
    }


def _history(run: ScoredRun) -> list[Any]:
    """With its tool calls, if it has any, unless images would come with them."""
    whole = run.task["content"]["history"] if "content" in run.task and not media_of(run.task) else []
    return whole if any("tool_calls" in each for each in whole) else run.task["history"]


def _label_row(number: int, run: ScoredRun, trial: Trial) -> dict[str, Any]:
    is_final = trial["number"] == run.trials[-1]["best"]
    return {
        "id": number,
        "prompt": run.task["prompt"],
        "answer": trial["answer"],
        "label": _LABELS[run.label],
        "note": run.note or None,
        "reference": run.reference,
        "history": _history(run),
        "steps": trial["steps"],
        "data": {**run.withheld, **run.task["data"]},
        "details": trial["details"],
        "evidence": run.evidence if is_final else None,
        "instructions": run.instructions,
        "group": run.thread,
        "verdict": _VERDICTS[trial["passed"]],  # Far from the label, since it would sway whoever labels.
    }


def _without_empty_columns(rows: Rows, kept: Sequence[str]) -> Rows:
    used = {*kept, *(column for row in rows for column, value in row.items() if is_filled(value))}
    columns = dict.fromkeys(column for row in rows for column in row if column in used)
    return [{column: row.get(column) for column in columns} for row in rows]
