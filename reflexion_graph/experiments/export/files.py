"""Write an export's files, and say what is in them."""

import hashlib
import json
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from reflexion_graph.engine.text import without_secrets
from reflexion_graph.engine.text.files import replacing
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
    labelled = sum(row["label"] is not None for row in rows)
    return {"rows": len(rows), "left_out": dict(+left_out)} | ({"labelled": labelled} if labelled else {})


async def export_examples(
    runs: Iterable[ScoredRun], exporter: Exporter, output: Path, holdout: float, say: Callable[[str], object]
) -> dict[str, Any]:
    """Write training examples, and those of the fraction `holdout` of the tasks to `validation_file`."""
    held = _held_out(runs, holdout)
    validation = validation_file(output)
    counts = {"train": 0, "validation": 0}
    with TemporaryFile() as for_training, TemporaryFile() as for_validation:
        spooled = {"train": for_training, "validation": for_validation}
        for run in runs:
            side = "validation" if _task_of(run) in held else "train"
            for each in await exporter.examples(run):
                spooled[side].write(json.dumps(without_secrets(each)).encode() + b"\n")
                counts[side] += 1
        if any(counts.values()):
            # An older validation file is emptied, so that it cannot share tasks with the new training file.
            is_written = counts["validation"] or validation.exists()
            _replace({output: for_training} | ({validation: for_validation} if is_written else {}))
    if exporter.lacking:
        say(f"These runs lack the agent's {' and '.join(sorted(exporter.lacking))}. Add what is missing.")
    labelled = exporter.format in LABELLED_FORMATS
    return {**counts, "left_out": dict(+exporter.left_out), "model_labelled": labelled}


def _replace(contents: Mapping[Path, IO[bytes]]) -> None:
    """No file changes until all are written."""
    with ExitStack() as stack:
        for path, content in contents.items():
            content.seek(0)
            with stack.enter_context(replacing(path)).open("wb") as draft:
                shutil.copyfileobj(content, draft)


def validation_file(output: Path) -> Path:
    return output.with_suffix(f".validation{output.suffix}")


def _held_out(runs: Iterable[ScoredRun], fraction: float) -> set[str]:
    """The same tasks for every format, so that no task is both trained and validated on."""
    tasks = sorted(set(map(_task_of, runs)), key=lambda task: hashlib.sha256(task.encode()).digest())
    return set(take(tasks, int(len(tasks) * fraction), str)[0])


def _task_of(run: ScoredRun) -> str:
    """Many games have the same goal, so a game goes by its file. A thread or a group stays together."""
    return run.id if run.kind == "game" else run.thread or run.task["prompt"]
