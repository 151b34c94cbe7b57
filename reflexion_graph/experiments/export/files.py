"""Write an export's files, and say what is in them."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from reflexion_graph.engine.text import without_secrets, write_atomically
from reflexion_graph.experiments.datasets.saving import save_rows
from reflexion_graph.experiments.datasets.splitting import take
from reflexion_graph.experiments.export.sheets import label_rows, task_rows
from reflexion_graph.experiments.export.sources import ScoredRun
from reflexion_graph.experiments.export.training import LABELLED_FORMATS, Exporter
from reflexion_graph.experiments.runner.reuse import SETTINGS


def export_tasks(runs: Iterable[ScoredRun], source: Path, output: Path) -> dict[str, Any]:
    left_out: Counter[str] = Counter()
    rows = task_rows(runs, left_out)
    if rows:
        save_rows(output, rows, source.name)
    unanswered = [
        row for row in rows if row["answer"] is None and not (row.get("tests") or row.get("rubric"))
    ]
    return {"rows": len(rows), "without_answer": len(unanswered), "left_out": dict(left_out)}


def export_labels(
    runs: Iterable[ScoredRun], source: Path, output: Path, *, final: bool, size: int, seed: int
) -> dict[str, Any]:
    left_out: Counter[str] = Counter()
    # Every final answer counts towards the agent's pass rate, also where two runs gave the same.
    merge_copies = (source / SETTINGS).exists() and not final
    rows = label_rows(runs, left_out, final=final, merge_copies=merge_copies, size=size, seed=seed)
    if rows:
        save_rows(output, rows, source.name)
    return {"rows": len(rows), "left_out": dict(+left_out)}


async def export_examples(
    runs: Iterable[ScoredRun], exporter: Exporter, output: Path, holdout: float, say: Callable[[str], object]
) -> dict[str, Any]:
    """Write training examples, and those of the fraction `holdout` of the tasks to `validation_file`."""
    held = _held_out(runs, holdout)
    validation = validation_file(output)
    lines: dict[Path, list[str]] = {output: [], validation: []}
    for run in runs:
        examples = await exporter.examples(run)
        lines[validation if _task_of(run) in held else output] += [
            json.dumps(without_secrets(each)) + "\n" for each in examples
        ]
    counts = {"train": len(lines[output]), "validation": len(lines[validation])}
    if any(counts.values()):
        # An older validation file is emptied, so that it cannot share tasks with the new training file.
        if not (lines[validation] or validation.exists()):
            del lines[validation]
        write_atomically({path: "".join(text).encode() for path, text in lines.items()})
    if exporter.lacking:
        say(f"These runs lack the agent's {' and '.join(sorted(exporter.lacking))}. Add what is missing.")
    labelled = exporter.format in LABELLED_FORMATS
    return {**counts, "left_out": dict(+exporter.left_out), "model_labelled": labelled}


def validation_file(output: Path) -> Path:
    return output.with_suffix(f".validation{output.suffix}")


def _held_out(runs: Iterable[ScoredRun], fraction: float) -> set[str]:
    """The same tasks for every format, so that no task is both trained and validated on."""
    tasks = sorted(set(map(_task_of, runs)), key=lambda task: hashlib.sha256(task.encode()).digest())
    return set(take(tasks, int(len(tasks) * fraction), str)[0])


def _task_of(run: ScoredRun) -> str:
    """Many games have the same goal, so a game goes by its file. A thread or a group stays together."""
    return run.id if run.kind == "game" else run.thread or run.task["prompt"]
