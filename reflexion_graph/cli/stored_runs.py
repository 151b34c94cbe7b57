"""What the actions of `reflexion runs` do."""

from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from typing import Any

from langgraph.types import Command, StateSnapshot

from reflexion_graph.cli import display
from reflexion_graph.cli.models import model_name, warm_up
from reflexion_graph.cli.options import MODEL_FLAGS, OTHER_MODEL_FLAGS, picked, prices
from reflexion_graph.cli.outcome import outcome
from reflexion_graph.cli.running import build_agent, deliver, drive, is_finished, result, stored_state, thread
from reflexion_graph.models.usage import total
from reflexion_graph.storage.database import Database
from reflexion_graph.storage.runs import StoredRun, all_runs, delete_run, find_run, save_run
from reflexion_graph.text import clip, storable


async def list_runs(arguments: Namespace, database: Database) -> int:
    rows: list[dict[str, Any]] = []
    for run in await all_runs(database):
        state = await stored_state(run, database)
        rows.append(await _summary(run, state, database) | {"trials": len(state.values.get("trials", []))})
    if arguments.json:
        display.print_json(rows)
    elif not rows:
        display.note("No runs yet. See how to start one with: reflexion --help")
    else:
        display.print_table(
            ("ID", "Started", "Command", "Status", "Trials", "Task"),
            (
                (
                    row["run_id"],
                    _local(row["created"]),
                    row["command"],
                    row["status"],
                    row["trials"],
                    row["task"][:40],
                )
                for row in rows
            ),
        )
    return 0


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
    for number, trial in enumerate(trials := state.values.get("trials", []), 1):
        best = ", the best" * (number == trials[-1]["best"])
        console.print(f"\n{display.trial_title(number, trial.get('move'))}{best}", style="bold reverse")
        display.show_trial(console, trial)
        console.print(display.cost(total(*trial["usage"].values())), style="dim")
        if trial["reflection"]:
            display.show_reflection(console, trial["reflection"])
    if run["options"]["search"]:
        display.show_tree(console, trials)
    spent = f". {display.cost(state.values['usage'])}." if state.values.get("usage") else ""
    step = "" if summary["status"] == "running" else f" Continue with: reflexion runs resume {run['run_id']}"
    console.print()
    ending = outcome(state.values) if is_finished(state) else f"{summary['status']}{spent or '.'}{step}"
    display.show_section(console, ending, "")
    return 0


async def resume_runs(arguments: Namespace, database: Database) -> int:
    async with _claimed(arguments.run_id, database) as run:
        state = await stored_state(run, database)
        edit = (
            None if arguments.reflection is None else _with_reflection(state, storable(arguments.reflection))
        )
        if arguments.verdict is not None and not state.interrupts:
            raise ValueError("This run is not waiting for a verdict. Resume it without --verdict.")
        if is_finished(state):
            return await deliver(run, state, database, as_json=arguments.json)
        flags = picked(arguments, *MODEL_FLAGS, "pause")
        flags |= picked(arguments, *OTHER_MODEL_FLAGS)
        if flags["seed"] not in (None, run["options"].get("seed")):
            raise ValueError("A run keeps the --seed that it was started with. Resume it without one.")
        if arguments.price:
            flags["prices"] = (run["options"].get("prices") or {}) | (prices(arguments) or {})
        options = run["options"] | {name: value for name, value in flags.items() if value is not None}
        run["options"] = options | {"model": model_name(options["model"], options["base_url"])}
        agent, models = build_agent(run, database)
        warm_up(models)
        await save_run(database, run)
        if edit:
            await agent.aupdate_state(thread(run), edit, as_node="reflector")
        given: Any = None if state.created_at else {"task": run["task"]}
        if arguments.verdict is not None:
            given = Command(resume=storable(arguments.verdict) or "no")
        return await drive(agent, run, given, database, as_json=arguments.json)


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
    if not _after_reflection(state):
        raise ValueError("This run is not waiting after a reflection. Resume it without --reflection.")
    if not text.strip() or not (size := state.values["settings"]["max_reflections"]):
        raise ValueError("--reflection needs some text, and a run whose --max-reflections is above 0.")
    trial, memory = state.values["trials"][state.values["reflected"] - 1], state.values["reflections"]
    kept = memory[:-1] if memory and memory[-1] == trial["reflection"] else memory
    return {"reflections": [*kept, text][-size:], "trials": [{**trial, "reflection": text}]}


def _after_reflection(state: StateSnapshot) -> bool:
    return (
        bool(state.values.get("reflected")) and bool(state.next) and set(state.next) <= {"actor", "reflector"}
    )


async def _summary(run: StoredRun, state: StateSnapshot, database: Database) -> dict[str, Any]:
    status = state.values.get("status")
    if not is_finished(state):
        async with database.claim(run["run_id"]) as free:
            faulted = any(task.error for task in state.tasks)
            waiting = _after_reflection(state) or (state.next == ("actor",) and state.values["trials"])
            paused = state.interrupts or (run["options"]["pause"] and waiting and not faulted)
            status = "running" if not free else "paused" if paused else "interrupted"
    described = {"created": run["created"], "command": run["command"], "model": run["options"]["model"]}
    return {"run_id": run["run_id"], **described, "status": status, "task": run["task"]["prompt"]}


def _local(moment: str) -> str:
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M}"
