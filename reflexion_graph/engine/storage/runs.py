"""The command line's runs. A record holds what it takes to build a run's graph again."""

import json
import secrets
from datetime import UTC, datetime
from typing import Any, cast

from typing_extensions import TypedDict

from reflexion_graph.engine.storage.database import Database
from reflexion_graph.engine.storage.pages import read_all
from reflexion_graph.state import TaskInput

_RUNS = ("reflexion", "runs")


class StoredRun(TypedDict):
    """`run_id` is also the thread id of its checkpoints. `delivered`: its output files have been written."""

    run_id: str
    created: str
    command: str
    options: dict[str, Any]
    task: TaskInput
    delivered: bool


def new_run(command: str, options: dict[str, Any], task: TaskInput) -> StoredRun:
    # The letter keeps an id from reading as a number in a spreadsheet or a script.
    run_id = f"r{secrets.token_hex(5)}"
    return StoredRun(
        run_id=run_id,
        created=datetime.now(UTC).isoformat(),
        command=command,
        options=options,
        task=task,
        delivered=False,
    )


async def save_run(database: Database, run: StoredRun) -> None:
    # Postgres cannot hold a NUL, so a run that has one is stored as JSON text.
    text = json.dumps(run, default=str)
    await database.store.aput(_RUNS, run["run_id"], {"json": text} if "\\u0000" in text else dict(run))


def _read(record: dict[str, Any]) -> StoredRun:
    return cast(StoredRun, json.loads(record["json"]) if "json" in record else record)


async def all_runs(database: Database) -> list[StoredRun]:
    """The stored runs, newest first."""
    runs = map(_read, (await read_all(database.store, _RUNS)).values())
    return sorted(runs, key=lambda run: run["created"], reverse=True)


async def find_run(database: Database, run_id: str) -> StoredRun:
    if item := await database.store.aget(_RUNS, run_id):
        return _read(item.value)
    raise ValueError(f"There is no run {run_id!r}. See them with: reflexion runs list")


async def delete_run(database: Database, run_id: str) -> None:
    await database.checkpointer.adelete_thread(run_id)
    await database.store.adelete(_RUNS, run_id)
