"""What `log=` does with a run that ends or raises. `storage/log.py` has the record's format."""

import logging
import os
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, cast
from uuid import uuid4

from langgraph.runtime import get_runtime

from reflexion_graph.engine.event_loop import in_worker_thread
from reflexion_graph.engine.messages.conversation import media
from reflexion_graph.engine.models.usage import total
from reflexion_graph.engine.runtime.driver import call
from reflexion_graph.engine.storage.log import RAISED, VERSION, LoggedTask, Record, append, has_raised
from reflexion_graph.engine.text import clip, without_secrets
from reflexion_graph.memory.playbook import Playbook
from reflexion_graph.state import State

logger = logging.getLogger("reflexion_graph.run_log")  # The docs give this name.

Log: TypeAlias = str | os.PathLike[str] | Callable[[Record], object]

LEFT_OUT = "[data left out]"

# A data URL, or the base64 of a PNG, JPEG, GIF, WebP or PDF file. `clip` may have cut its middle out.
_FILE_AS_TEXT = re.compile(
    r"(?:data:[\w.+-]+/[\w.+-]+(?:;[\w=.-]+)*;base64,|(?:iVBORw0KGg|/9j/|R0lGOD|UklGR|JVBERi0)(?=[\w+/]{40}))"
    r"[\w+/=]*(?:\n\[\.\.\. \d+ characters cut \.\.\.\]\n[\w+/=]+)?",
    re.ASCII,
)
# Of a trial. An agent's state may hold anything, which no redaction has seen, and `accepted` is internal.
_NOT_LOGGED = ("state", "accepted")
_KEYS_OF_FILE_DATA = ("base64", "b64_json")


def as_log(log: Log | None) -> Log | None:
    """A path is made absolute, so that the log stays in its place if the working folder changes."""
    if log is None or callable(log):
        return log
    if not isinstance(log, str | os.PathLike):
        raise TypeError(f"log must be a path, or a function that takes a record, not {log!r:.100}.")
    return in_worker_thread(Path(log).expanduser().absolute)


async def log_run(log: Log, state: State, playbook: Playbook | None) -> None:
    """Hand a finished run's record to the log. A failure is a warning, and never the run's."""
    try:
        write = log if callable(log) else partial(append, Path(log))
        await call(write, _record_of(state, playbook))
    except Exception as error:
        logger.warning("A run is missing from the log: %s", without_secrets(repr(error)))


async def log_error(log: Log, state: State, playbook: Playbook | None, error: Exception) -> None:
    """Log a run that raises, with as much of its `state` as there is. It has no answer."""
    said = clip(without_secrets(str(error)), 300)
    reason = f"The run raised {type(error).__name__}" + (f": {said}" if said else ".")
    ended = {"trials": [], "usage": total(), **state, "status": RAISED, "reason": reason, "answer": None}
    await log_run(log, cast(State, ended), playbook)


def step_id() -> str:
    """It is the same in each try of the running step, and after a resume."""
    step = get_runtime().execution_info
    return step.task_id if step else str(uuid4())


def _record_of(state: State, playbook: Playbook | None) -> Record:
    step = get_runtime().execution_info
    thread = str(step.thread_id) if step and step.thread_id else None
    record = {
        "version": VERSION,
        "id": str(uuid4()) if has_raised(state) else step_id(),  # The step may yet end with a record.
        "run": state.get("run_in_log") or thread,  # A run that an earlier release began has only its thread.
        "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "thread_id": thread,
        "playbook": playbook.hash if playbook else None,
        "task": _task_of(state),
        "status": state["status"],
        "reason": state.get("reason"),
        "answer": state["answer"],
        "trials": [
            {key: value for key, value in each.items() if key not in _NOT_LOGGED} for each in state["trials"]
        ],
        "usage": state["usage"],
    }
    if playbook and playbook.name:
        record["playbook_name"] = playbook.name
    if assignment := state.get("playbook_assignment"):
        record["split"] = assignment
    if examples := state.get("retrieved_examples"):
        record["examples"] = [each["id"] for each in examples]
    return cast(Record, without_secrets(_without_files(record)))


def _task_of(state: State) -> LoggedTask:
    given = state["task"]
    task = LoggedTask(prompt=given["prompt"], history=given.get("history", []), data=given.get("data", {}))
    if given.get("reference") is not None:
        task["reference"] = given["reference"]
    if content := state.get("content"):
        bodies = [content["prompt"], *(message["content"] for message in content["history"])]
        if count := sum(len(media(body)) for body in bodies):
            task["media_left_out"] = count
    return task


def _without_files(value: Any) -> Any:
    """A copy of some JSON, without the images and files that its text and its content blocks hold."""
    if isinstance(value, str):
        return _FILE_AS_TEXT.sub(LEFT_OUT, value)
    if isinstance(value, list):
        return [_without_files(each) for each in value]
    if not isinstance(value, Mapping):
        return value
    is_base64_block = "base64" in (value.get("type"), value.get("source_type"))
    hidden = ("data",) if is_base64_block else _KEYS_OF_FILE_DATA
    return {key: LEFT_OUT if key in hidden else _without_files(each) for key, each in value.items()}
