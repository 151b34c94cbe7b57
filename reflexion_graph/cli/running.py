"""Start or resume a checkpointed run, show it, and report how it ended."""

import asyncio
import hashlib
from argparse import Namespace
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command, StateSnapshot, StreamMode

from reflexion_graph.cli import exits
from reflexion_graph.cli.display import (
    Watcher,
    ask_person,
    note,
    print_answer,
    print_json,
    progress,
    show_tree,
)
from reflexion_graph.cli.last_line import last_line
from reflexion_graph.cli.models import judge_model, load_models, model_name, warm_up
from reflexion_graph.cli.options import (
    MODEL_FLAGS,
    OTHER_MODEL_FLAGS,
    SETTING_FLAGS,
    given,
    picked,
    prices,
)
from reflexion_graph.engine.models.prices import Called, require_price
from reflexion_graph.engine.runtime.wiring import Graph
from reflexion_graph.engine.settings.context import DEFAULT_SETTINGS, Context, as_schedule
from reflexion_graph.engine.storage.database import Database
from reflexion_graph.engine.storage.opening import open_database
from reflexion_graph.engine.storage.runs import StoredRun, delete_run, new_run, save_run
from reflexion_graph.engine.text import write_atomically
from reflexion_graph.engine.validation.tasks import as_task
from reflexion_graph.graph import create_reflexion_agent
from reflexion_graph.memory.examples.search import ListedExamples
from reflexion_graph.memory.lessons.settings import Lessons, as_lessons
from reflexion_graph.memory.playbook import Playbook, read_playbook
from reflexion_graph.prompts import load_prompts
from reflexion_graph.search.graph import create_search_agent
from reflexion_graph.state import LoopOutput


async def start(
    arguments: Namespace, task: Mapping[str, Any], search_trials: int = 12, **own_options: Any
) -> int:
    """Run a command's task. Its module's `parts(options)` gives the actor and the evaluator."""
    options = _shared_options(arguments, search_trials) | own_options
    if options.get("output"):
        options["output_sha256"] = _digest(Path(options["output"]))
    run = new_run(arguments.command, options, as_task(task))
    async with open_database(arguments.database) as database, database.claim(run["run_id"]):
        agent, models = build_agent(run, database)
        await save_run(database, run)
        try:  # The first node checks the input and calls no model. A run that fails there is not kept.
            await agent.ainvoke(
                {"task": run["task"]}, thread(run), interrupt_after=["start"], durability="sync"
            )
            warm_up(models)
        except BaseException:
            await delete_run(database, run["run_id"])
            raise
        note(f"Run {run['run_id']}")
        return await drive(agent, run, None, database, as_json=arguments.json)


def _shared_options(arguments: Namespace, search_trials: int) -> dict[str, Any]:
    """The flags of `add_run_flags`, as a run stores them. Files are read now, so a resume needs none."""
    options = picked(arguments, *MODEL_FLAGS, *OTHER_MODEL_FLAGS, *SETTING_FLAGS, "patience", "summarize")
    options |= picked(arguments, "schedule", "pause", "lessons", "withhold", "search", "width")
    as_lessons(arguments.lessons)  # Refuses the name of a file, which would be taken for a namespace.
    options["prices"] = prices(arguments)
    if arguments.search and arguments.max_trials is None:
        options["max_trials"] = search_trials
    # A run keeps the defaults that it was started with.
    for name in ("max_trials", "max_reflections", "patience", "schedule"):
        if options[name] is None:
            options[name] = DEFAULT_SETTINGS[name]
    options["schedule"] = as_schedule(options["schedule"])
    if "escalate" in options["schedule"] and not arguments.escalate_to:
        raise ValueError("--schedule has the move escalate, so name a stronger model with --escalate-to.")
    options["prompts"] = load_prompts(arguments.prompts)
    options |= stored_playbook(arguments.playbook)
    options["model"] = model_name(arguments.model, arguments.base_url)
    if arguments.escalate_to and "escalate" not in options["schedule"][: options["max_trials"] - 1]:
        note("--escalate-to has no effect: no trial follows the move escalate. See --schedule.", "yellow")
    return options


def stored_playbook(path: Path | None) -> dict[str, Any]:
    """The options that hold a playbook whole, so that a resume does not need its files."""
    if (playbook := read_playbook(path)) is None:
        return {}
    listed, examples = playbook.examples, {}
    if isinstance(listed, ListedExamples):
        examples = {"examples": listed.rows, "count": playbook.count, "embeddings": listed.searched_with}
    return {"playbook": playbook.text, "playbook_examples": examples}


def build_agent(run: StoredRun, database: Database) -> tuple[Graph, dict[str, Any]]:
    """The run's graph, and its models for `warm_up`."""
    options = run["options"]
    parts = _command_of(run).parts(options)
    models = load_models(options)
    settings = given(options, *SETTING_FLAGS, "schedule", "summarize", "prices")
    settings["patience"] = options["patience"] or None
    judge = judge_model(options)
    if judge and options.get("cost_budget"):
        require_price(Called.of(judge), options["prices"] or {})
    return _graph(run, database, **parts, **models, **settings), models | {"judge": judge}


def _command_of(run: StoredRun) -> ModuleType:
    """The module of a run's command. It has `parts`, and may have `printed` and `conclude`."""
    return import_module(f"reflexion_graph.cli.{run['command']}")


async def stored_state(run: StoredRun, database: Database) -> StateSnapshot:
    """Reading a run needs its graph's shape, but none of its parts."""
    return await _graph(run, database, evaluator=bool).aget_state(thread(run))


def _graph(run: StoredRun, database: Database, **parts: Any) -> Graph:
    options = run["options"]
    settings: dict[str, Any] = {}
    if options["lessons"]:
        settings["lessons"] = Lessons(options["lessons"], withhold=options["withhold"])
    if options.get("playbook") or options.get("playbook_examples"):
        settings["playbook"] = Playbook(options["playbook"], **options.get("playbook_examples") or {})
    settings |= {
        "prompts": options["prompts"],
        "checkpointer": database.checkpointer,
        "store": database.store,
    }
    if options["search"]:
        settings |= {"method": options["search"], "width": options["width"]}
        return create_search_agent(
            **settings | parts, interrupt_after=["reflector"] if options["pause"] else None
        )
    return create_reflexion_agent(
        **settings | parts, interrupt_before=["actor"] if options["pause"] else None
    )


def thread(run: StoredRun) -> RunnableConfig:
    return {"configurable": {"thread_id": run["run_id"]}}


def is_finished(state: StateSnapshot) -> bool:
    # A node whose result was saved just before a kill is in `tasks` but not in `next`.
    return bool(state.values.get("status")) and not state.tasks


async def drive(agent: Graph, run: StoredRun, first: Any, database: Database, *, as_json: bool) -> int:
    """Run the graph, with the input `first`, until it ends, pauses or fails. Returns the exit status."""
    resume = f"reflexion runs resume {run['run_id']}"
    modes: list[StreamMode] = ["custom", "messages"] if progress.is_terminal else ["custom"]
    watcher, context = Watcher(), Context(prices=run["options"].get("prices"))  # A resume can add a price.
    try:
        with watcher.live:
            event: Any
            async for mode, event in agent.astream(
                first, thread(run), context=context, stream_mode=modes, durability="sync"
            ):
                if mode == "custom":
                    watcher.event(event)
                else:
                    watcher.token(event[0].text)
    except asyncio.CancelledError:
        note(f"Interrupted. Continue with: {resume}", "yellow")
        return exits.INTERRUPTED
    except Exception as error:
        note(f"reflexion: {exits.explain(error)} Then continue with: {resume}", "red")
        return exits.ERROR

    state = await agent.aget_state(thread(run))
    if is_finished(state):
        return await deliver(run, state, database, as_json=as_json)
    if state.interrupts and (verdict := ask_person(state.interrupts[0].value)) is not None:
        return await drive(agent, run, Command(resume=verdict), database, as_json=as_json)
    if not (state.interrupts or state.values["trials"]):  # `--pause` is not for the first trial.
        return await drive(agent, run, None, database, as_json=as_json)
    if state.interrupts:
        resume += " --verdict TEXT"
    elif state.values.get("reflected"):
        resume += " [--reflection TEXT]"
    note(f"\nPaused. Continue with: {resume}", "yellow")
    if as_json:
        print_json(result(run, state))
    return exits.PAUSED


def result(run: StoredRun, state: StateSnapshot) -> dict[str, Any]:
    """What `--json` prints of a run."""
    values = {key: state.values.get(key) for key in LoopOutput.__annotations__}
    if not values["reason"]:
        del values["reason"]
    if run["options"]["lessons"]:
        values["lessons"] = state.values.get("lessons")
    if run["options"].get("playbook_examples"):
        values["examples"] = [each["id"] for each in state.values.get("retrieved_examples", [])]
    return {"run_id": run["run_id"], **values}


async def deliver(run: StoredRun, state: StateSnapshot, database: Database, *, as_json: bool) -> int:
    """Print a finished run's answer, then do what its command does with it."""
    values = state.values
    best = values["trials"][-1]["best"] if values["trials"] else None
    if run["options"]["search"]:
        show_tree(progress, values["trials"])
    note("")
    command = _command_of(run)
    answer = command.printed(values) if hasattr(command, "printed") else values["answer"]
    if as_json:
        print_json(result(run, state))
    elif answer:
        print_answer(answer)
    if not run["delivered"]:  # Once only: the user may have edited the files since.
        path = run["options"].get("output")
        if path and best and not values["trials"][best - 1]["error"]:
            _write_answer(Path(path), answer, run)
        if hasattr(command, "conclude"):
            command.conclude(run["options"], values)
        await save_run(database, {**run, "delivered": True})
    note(last_line(run, values), "bold")
    return exits.PASSED if values["status"] == "passed" else exits.NOT_PASSED


def _write_answer(path: Path, answer: str, run: StoredRun) -> None:
    """A file that has appeared or changed since the run began, as during a pause, is the user's."""
    content = answer.removesuffix("\n").encode() + b"\n"
    if _digest(path) not in (None, run["options"].get("output_sha256"), hashlib.sha256(content).hexdigest()):
        note(f"{path} has changed since the run began, and stays as it is.", "yellow")
        path = path.with_stem(f"{path.stem}_{run['run_id']}")
    write_atomically({path: content}, private=False)
    note(f"Wrote {path}")


def _digest(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None
