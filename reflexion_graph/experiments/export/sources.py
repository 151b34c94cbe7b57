"""Read an experiment's folder, the stored runs or recorded runs, and say which answers are verified."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from reflexion_graph.engine.models.missing import MissingModel
from reflexion_graph.engine.storage.database import Database
from reflexion_graph.engine.storage.opening import FILE_NAME, open_database
from reflexion_graph.engine.storage.runs import StoredRun, all_runs
from reflexion_graph.engine.storage.sqlite import open_sqlite
from reflexion_graph.engine.storage.upgrades import upgraded_trial
from reflexion_graph.experiments.runner.records import FURTHER_RESULTS, RESULTS, RecordFile, key_of
from reflexion_graph.experiments.runner.reuse import SETTINGS, read_settings
from reflexion_graph.graph import create_reflexion_agent
from reflexion_graph.roles import Task, Trial
from reflexion_graph.search.graph import create_search_agent

FILES_OF_A_SOURCE = (RESULTS, FURTHER_RESULTS, SETTINGS, FILE_NAME)


@dataclass(frozen=True, kw_only=True)
class ScoredRun:
    """One finished run.

    Args:
        id: The run's, or in an experiment its task's.
        kind: The kind of task or, for a stored run, the language or the command.
        truth: For each trial, whether it was right. `None` where only a model vouches for it.
        reference: The right answer, if the source holds one. It is never an answer of the agent's.
        request: The `system` prompt and the `tools` of the user's own agent, where they were recorded.
        lacks_media: Whether the task had images or files that are not in `task`.
        has_raised: Whether it ended in an error, so that it has a task and no answer.
        thread: The conversation that it was a turn of, or its group.
        withheld: The columns that only its evaluator and its scorer could read.
        instructions, evidence: Of a recorded run: its system prompt, and what its final answer rests on.
        label, note: What a file says of its final answer.
    """

    id: str
    task: Task
    kind: str
    trials: list[Trial]
    truth: list[bool | None]
    reference: Any = None
    request: dict[str, Any] | None = None
    lacks_media: bool = False
    has_raised: bool = False
    thread: str | None = None
    withheld: dict[str, Any] = field(default_factory=dict)
    instructions: str = ""
    evidence: str = ""
    label: bool | None = None
    note: str = ""


def holds_own_runs(source: Path) -> bool:
    """Whether the source is an experiment's folder, a data folder, or `runs` for the stored runs."""
    return source.is_dir() or str(source) == "runs"


async def read_runs(source: Path, database_url: str | None) -> list[ScoredRun]:
    """Read a source that `holds_own_runs`."""
    if (source / FILE_NAME).exists():
        async with open_sqlite(source / FILE_NAME) as database:
            return await _stored(database)
    if str(source) == "runs" and not (source / SETTINGS).exists():
        async with open_database(database_url) as database:
            return await _stored(database)
    return list(_measured(source))


def _measured(folder: Path) -> Iterator[ScoredRun]:
    settings = read_settings(folder)
    if settings["experiment"] == "audit":
        raise ValueError(f"{folder}: an audit's folder holds verdicts, and no runs of an agent.")
    # A baseline's run that went on to further trials replaces its shorter record.
    records = {
        (key_of(record), record["version"]): record
        for name in (RESULTS, FURTHER_RESULTS)
        for _, record in RecordFile(folder / name, settings).read()
    }
    requests = {each["task_id"]: each["request"] for each in records.values() if each.get("request")}
    for record in records.values():
        judged, trials = record["truth_by_model"], list(map(upgraded_trial, record["trials"]))
        yield ScoredRun(
            id=record["task_id"],
            task=record["task"],
            kind=record["kind"],
            trials=trials,
            truth=[
                None if judged and (settings.get("scorer") or trial["by_model"]) else right
                for trial, right in zip(trials, record["truth"], strict=True)
            ],
            request=record.get("request") or requests.get(record["task_id"]),
            withheld=record.get("withheld", {}),
        )


async def _stored(database: Database) -> list[ScoredRun]:
    runs = []
    for stored in await all_runs(database):
        given, trials = stored["task"], await _trials_of(stored, database)
        run = ScoredRun(
            id=stored["run_id"],
            task=Task(prompt=given["prompt"], history=given["history"], data=given["data"]),
            kind=stored["options"].get("language", stored["command"]),
            trials=trials,
            truth=[None if trial["by_model"] else trial["passed"] for trial in trials],
            reference=given.get("reference"),
        )
        runs.append(run)
    return runs


async def _trials_of(run: StoredRun, database: Database) -> list[Trial]:
    """Reading checkpoints needs a graph of the run's shape, but none of its parts."""
    factory = create_search_agent if run["options"]["search"] else create_reflexion_agent
    graph = factory(MissingModel(), evaluator=bool, checkpointer=database.checkpointer)
    state = await graph.aget_state({"configurable": {"thread_id": run["run_id"]}})
    return list(map(upgraded_trial, state.values.get("trials", [])))
