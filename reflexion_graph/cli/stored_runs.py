"""What the actions of `reflexion runs` do."""

from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from typing import Any

from langgraph.types import Command, StateSnapshot

from reflexion_graph.cli import display
from reflexion_graph.cli.last_line import outcome
from reflexion_graph.cli.models import model_name, warm_up
from reflexion_graph.cli.options import MODEL_FLAGS, OTHER_MODEL_FLAGS, picked, prices
from reflexion_graph.cli.running import (
    build_agent,
    deliver,
    drive,
    is_finished,
    result,
    stored_playbook,
    stored_state,
    thread,
)
from reflexion_graph.engine.models.usage import total
from reflexion_graph.engine.storage.database import Database
from reflexion_graph.engine.storage.runs import StoredRun, all_runs, delete_run, find_run, save_run
from reflexion_graph.engine.text import clip, storable


async def list_runs(arguments: Namespace, database: Database) -> int:
    rows: list[dict[str, Any]] = []
    for run in await all_runs(database):
        state = await stored_state(run, database)
        rows.append(await _summary(run, state, database) | {"trials": len(state.values.get("trials", []))})
    if arguments.json:
        display.print_json(rows)
    elif not rows:
        display.note(
            "No runs yet. See how to start one with: reflexion --help. "
            "For the log of an agent, use: reflexion runs report LOG"
        )
    else:
        display.print_table(("ID", "Started", "Command", "Status", "Trials", "Task"), map(_cells, rows))
    return 0


def _cells(row: dict[str, Any]) -> tuple[object, ...]:
    started = _local(row["created"])
    return row["run_id"], started, row["command"], row["status"], row["trials"], row["task"][:40]


async def show_runs(arguments: Namespace, database: Database) -> int:
    run = await _named(arguments.run_id, database)
    state = await stored_state(run, database)
    summary = await _summary(run, state, database)
    if arguments.json:
        display.print_json(result(run, state) | summary)
        return 0
    console = display.output
    title = f"Run {run['run_id']}: {run['command']} with {summary['model']}, {_local(run['created'])}"
    display.show_section(console, title, run["task"]["prompt"].strip())
    if hidden := run["options"].get("hidden_tests"):
        display.show_section(console, "Hidden tests", clip(hidden.strip(), 20_000))
    display.show_lessons(console, state.values.get("lessons", []))
    trials = state.values.get("trials", [])
    for number, trial in enumerate(trials, 1):
        best = ", the best" if number == trials[-1]["best"] else ""
        console.print(f"\n{display.trial_title(number, trial.get('move'))}{best}", style="bold reverse")
        display.show_trial(console, trial)
        console.print(display.cost(total(*trial["usage"].values())), style="dim")
        if trial["reflection"]:
            display.show_reflection(console, trial["reflection"])
    if run["options"]["search"]:
        display.show_tree(console, trials)
    console.print()
    display.show_section(console, _ending(run, state, summary["status"]), "")
    return 0


def _ending(run: StoredRun, state: StateSnapshot, status: str) -> str:
    if is_finished(state):
        return outcome(state.values)
    sentences = [f"{status}."]
    if usage := state.values.get("usage"):
        sentences.append(f"{display.cost(usage)}.")
    if status != "running":
        sentences.append(f"Continue with: reflexion runs resume {run['run_id']}")
    return " ".join(sentences)


async def resume_runs(arguments: Namespace, database: Database) -> int:
    async with _claimed(arguments.run_id, database) as run:
        state = await stored_state(run, database)
        edit = None
        if arguments.reflection is not None:
            edit = _with_reflection(state, storable(arguments.reflection))
        if arguments.verdict is not None and not state.interrupts:
            raise ValueError("This run is not waiting for a verdict. Resume it without --verdict.")
        if is_finished(state):
            return await deliver(run, state, database, as_json=arguments.json)
        run["options"] = _with_new_flags(run["options"], arguments)
        agent, models = build_agent(run, database)
        warm_up(models)
        await save_run(database, run)
        if edit:
            await agent.aupdate_state(thread(run), edit, as_node="reflector")
        given: Any = None if state.created_at else {"task": run["task"]}
        if arguments.verdict is not None:
            given = Command(resume=storable(arguments.verdict) or "no")
        return await drive(agent, run, given, database, as_json=arguments.json)


def _with_new_flags(stored: dict[str, Any], arguments: Namespace) -> dict[str, Any]:
    """A run's options, with those that the flags of `resume` replace."""
    flags = picked(arguments, *MODEL_FLAGS, *OTHER_MODEL_FLAGS, "pause")
    if flags["seed"] not in (None, stored.get("seed")):
        raise ValueError("A run keeps the --seed that it was started with. Resume it without one.")
    if added := prices(arguments):
        flags["prices"] = (stored.get("prices") or {}) | added
    flags |= stored_playbook(arguments.playbook)
    options = stored | {name: value for name, value in flags.items() if value is not None}
    return options | {"model": model_name(options["model"], options["base_url"])}


async def delete_runs(arguments: Namespace, database: Database) -> int:
    async with _claimed(arguments.run_id, database) as run:
        await delete_run(database, run["run_id"])
    if arguments.json:
        display.print_json({"run_id": run["run_id"], "deleted": True})
    display.note(f"Deleted {run['run_id']}")
    return 0


async def _named(name: str, database: Database) -> StoredRun:
    """The run that an ID, the start of one, or "last" names."""
    with suppress(ValueError):
        return await find_run(database, name)
    runs = await all_runs(database)
    found = runs[:1] if name == "last" else [run for run in runs if name and run["run_id"].startswith(name)]
    if len(found) > 1:
        some = ", ".join(run["run_id"] for run in found[:5])
        raise ValueError(f"{name!r} is the start of {len(found)} IDs, such as {some}. Give more of it.")
    return found[0] if found else await find_run(database, name)


@asynccontextmanager
async def _claimed(name: str, database: Database) -> AsyncIterator[StoredRun]:
    run_id = (await _named(name, database))["run_id"]
    async with database.claim(run_id) as claimed:
        if not claimed:
            raise RuntimeError(f"Run {run_id} is going on in another process. Wait for it, or stop it first.")
        yield await find_run(database, run_id)


def _with_reflection(state: StateSnapshot, text: str) -> dict[str, Any]:
    """The state update that replaces the latest reflection."""
    if not _after_reflection(state):
        raise ValueError("This run is not waiting after a reflection. Resume it without --reflection.")
    size = state.values["settings"]["max_reflections"]
    if not text.strip() or size == 0:
        raise ValueError("--reflection needs some text, and a run whose --max-reflections is above 0.")
    trial, memory = state.values["trials"][state.values["reflected"] - 1], state.values["reflections"]
    kept = memory[:-1] if memory and memory[-1] == trial["reflection"] else memory
    return {"reflections": [*kept, text][-size:], "trials": [{**trial, "reflection": text}]}


def _after_reflection(state: StateSnapshot) -> bool:
    waits_for_next_trial = bool(state.next) and set(state.next) <= {"actor", "reflector"}
    return waits_for_next_trial and bool(state.values.get("reflected"))


async def _status(run: StoredRun, state: StateSnapshot, database: Database) -> str:
    """How a run ended, or else "running", "paused" or "interrupted"."""
    if is_finished(state):
        return str(state.values["status"])
    async with database.claim(run["run_id"]) as is_free:
        if not is_free:
            return "running"
    faulted = any(task.error for task in state.tasks)
    between_trials = _after_reflection(state) or (state.next == ("actor",) and state.values["trials"])
    if state.interrupts or (run["options"]["pause"] and between_trials and not faulted):
        return "paused"
    return "interrupted"


async def _summary(run: StoredRun, state: StateSnapshot, database: Database) -> dict[str, Any]:
    status = await _status(run, state, database)
    described = {"created": run["created"], "command": run["command"], "model": run["options"]["model"]}
    return {"run_id": run["run_id"], **described, "status": status, "task": run["task"]["prompt"]}


def _local(moment: str) -> str:
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M}"
