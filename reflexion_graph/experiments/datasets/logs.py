"""A log of finished runs as a task file. What the agent answered is left behind, since it may be wrong."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from reflexion_graph.engine.storage.log import LogReader, Record
from reflexion_graph.engine.tables import Row
from reflexion_graph.engine.tables.cells import is_filled, structured

THREAD = "logged_thread"  # The field of a row that holds the thread of its run.


def records_in(path: Path, say: Callable[[str], object]) -> Iterator[Record]:
    """A log's runs, each once. A person's correction takes the place of the task's reference."""
    log = LogReader(path)
    for _, record, feedback in log.runs():
        if feedback and feedback.correction is not None and isinstance(record["task"], dict):
            record["task"]["reference"] = feedback.correction
        yield record
    if log.damaged:
        say(f"{path}: skipped lines that were cut short: {', '.join(map(str, log.damaged))[:200]}.")


def logged_tasks(
    records: Iterable[tuple[int, Mapping[str, Any]]], name: str, say: Callable[[str], object]
) -> Iterator[Row]:
    """One row for each different task. Its answer is the reference or the correction, if there is one."""
    rows: dict[str, Row] = {}
    repeats = with_media = without_prompt = 0
    for number, record in records:
        task = structured(record.get("task"))
        if not isinstance(task, dict) or "prompt" not in task:
            raise ValueError(f"{name}, row {number}: not a record of a run, as log= writes them.")
        if task.get("media_left_out"):
            with_media += 1
            continue
        if not is_filled(task["prompt"]):  # A guard ended the turn before anything had redacted it.
            without_prompt += 1
            continue
        row = {"id": record.get("id"), **{key: task.get(key) for key in ("prompt", "history", "data")}}
        row[THREAD] = record.get("thread_id")
        key = json.dumps([row["prompt"], row["history"], row["data"]], sort_keys=True)
        if key in rows:
            repeats += 1
        _, first = rows.setdefault(key, (number, row))
        if is_filled(task.get("reference")):
            first["answer"] = task["reference"]  # The latest one, in case it was corrected.
    left_out = {
        "that repeat an earlier task": repeats,
        "whose images or files are not in the log": with_media,
        "whose prompt is not in the log": without_prompt,
    }
    for which, count in left_out.items():
        if count:
            say(f"{name}: runs {which} were left out: {count:,}.")
    return iter(rows.values())
