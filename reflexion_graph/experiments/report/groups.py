"""Group tasks by the value of a column, for `--by`."""

from collections.abc import Iterable
from typing import Any

from reflexion_graph.experiments.datasets.task import BenchTask

EMPTY = "(empty)"
MOST_VALUES = 100


def values_of(tasks: Iterable[BenchTask], column: str) -> dict[str, str]:
    """Each task's value in that column, by the task's id. Letter case and outer spaces do not matter.

    Raises `ValueError` if no task has the column, or if it has too many values for a table.
    """
    rows = {task.id: _columns(task) for task in tasks}
    wanted = _plain(column)
    if not any(wanted in row for row in rows.values()):
        found = ", ".join(sorted({name for row in rows.values() for name in row})) or "none"
        raise ValueError(f"--by: the tasks have no column {column!r} (their columns: {found}).")

    spellings: dict[str, str] = {}
    values = {}
    for task_id, row in rows.items():
        text = "" if row.get(wanted) is None else str(row[wanted]).strip()
        values[task_id] = spellings.setdefault(text.casefold(), text or EMPTY)
    if len(spellings) > MOST_VALUES:
        raise ValueError(
            f"--by: the column {column!r} has {len(spellings):,} different values, and the most is "
            f"{MOST_VALUES}. Name a column that sorts the tasks into a few groups."
        )
    return values


def _columns(task: BenchTask) -> dict[str, Any]:
    columns = {**task.given["data"], **task.cells}
    return {_plain(name): value for name, value in columns.items()}


def _plain(name: str) -> str:
    return "_".join(name.replace("-", " ").casefold().split())
