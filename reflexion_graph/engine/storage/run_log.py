"""What `log=` does with a run that ends or raises, and with feedback on it. `log.py` has the format."""

import inspect
import logging
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, cast
from uuid import uuid4

from langgraph.runtime import get_runtime

from reflexion_graph.engine.event_loop import in_worker_thread
from reflexion_graph.engine.models.usage import total
from reflexion_graph.engine.runtime.driver import call, in_own_loop
from reflexion_graph.engine.storage.feedback import feedback_record
from reflexion_graph.engine.storage.log import RAISED, Record, append, has_raised
from reflexion_graph.engine.storage.run_record import now, record_of, scrubbed
from reflexion_graph.engine.text import clip, without_secrets
from reflexion_graph.memory.playbook import Playbook
from reflexion_graph.state import State

logger = logging.getLogger("reflexion_graph.run_log")  # The docs give this name.

Log: TypeAlias = str | os.PathLike[str] | Callable[[Record], object]


def as_log(log: Log | None) -> Log | None:
    """A path is made absolute, so that the log stays in its place if the working folder changes."""
    if log is None or callable(log):
        return log
    if not isinstance(log, str | os.PathLike):
        raise TypeError(f"log must be a path, or a function that takes a record, not {log!r:.100}.")
    return in_worker_thread(Path(log).expanduser().absolute)


async def log_run(log: Log, state: State, playbook: Playbook | None) -> str:
    """Hand a finished run's record to the log, and return its id. A failure is only a warning."""
    id = str(uuid4()) if has_raised(state) else step_id()  # A step that raised may yet end with a record.
    try:
        await call(_writer(log), record_of(id, log, state, playbook))
    except Exception as error:
        logger.warning("A run is missing from the log: %s", without_secrets(repr(error)))
    return id


def add_feedback(
    log: Log, id: str, *, score: float | None = None, correction: Any = None, comment: str | None = None
) -> None:
    """Add feedback on a run to its log, from any process and at any time.

        add_feedback("runs.jsonl", result["id"], score=0, correction="Refunds take five days.")

    It outranks the evaluator's verdict, and the latest counts. It raises if the log cannot be written.

    Args:
        log: What the agent has as `log=`.
        id: The run's `result["id"]`, or `result["reflexion"]["id"]` with the middleware or `task_key`.
        score: From 0 for wrong to 1 for right. Above 0.5, the answer counts as right.
        correction: The right answer. Without a score, it says that the run's answer was wrong.
        comment: Why, in words. Alone it changes no verdict.
    """
    if (checked := as_log(log)) is None:
        raise TypeError("add_feedback needs the log that the agent was given as log=.")
    record = scrubbed(feedback_record(id, score, correction, comment, now()))
    if inspect.isawaitable(written := _writer(checked)(record)):
        in_own_loop(written)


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


def _writer(log: Log) -> Callable[[Any], object]:
    return log if callable(log) else partial(append, Path(log))
