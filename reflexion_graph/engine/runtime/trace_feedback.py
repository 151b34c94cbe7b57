"""Send feedback to LangSmith from a thread, so that an outage costs the run nothing."""

import atexit
import logging
import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from queue import Queue
from typing import Any
from uuid import UUID

from langsmith import Client, RunTree, get_tracing_context
from langsmith.utils import LangSmithNotFoundError

from reflexion_graph.engine.internals import LibraryChanged
from reflexion_graph.engine.internals.langsmith import replicas_of
from reflexion_graph.engine.runtime.tracing import hides_text
from reflexion_graph.engine.text import without_secrets

logger = logging.getLogger(__name__)

EXIT_WAIT_SECONDS = 5

TRIAL_KEY = "evaluation"  # The feedback on one trial.
TURN_KEY = "reflexion"  # The feedback on how a turn ended.


@dataclass(frozen=True)
class Feedback:
    """LangSmith does not mask feedback, so a masked trace gets neither the `comment` nor the `details`."""

    key: str
    score: float | None
    value: str
    comment: str | None
    trial: int | None
    details: Mapping[str, Any] = field(default_factory=dict)
    on_root: bool = False  # It goes to the root of the run's trace.


_outbox: Queue[tuple[RunTree, Feedback]] = Queue(maxsize=2000)
_project_ids: dict[tuple[Client, str | None], UUID | None] = {}
_sender_started = threading.Lock()


def send_feedback(run: RunTree, feedback: Feedback) -> None:
    if get_tracing_context()["enabled"] is False or _outbox.full():
        return
    _outbox.put((run, feedback))
    if _sender_started.acquire(blocking=False):
        threading.Thread(target=_send_forever, daemon=True).start()
        atexit.register(_wait_for_outbox)


def _send_forever() -> None:
    while True:
        run, feedback = _outbox.get()
        try:
            for client, copy in _copies(run):
                _send(client, run, copy, feedback)
        except Exception as error:
            _warn(error)
        finally:
            _outbox.task_done()


def _copies(run: RunTree) -> Iterator[tuple[Client, Mapping[str, Any]]]:
    """Each place where the run was traced, and its ids there. A replica in another project has its own."""
    if not run.replicas:
        yield run.client, vars(run)
        return
    for replica, client, copy in replicas_of(run):
        auth: Mapping[str, Any] = replica.get("auth") or replica
        given = replica.get("api_url"), auth.get("api_key"), auth.get("tenant_id")
        yield _client_for(client, *given) if any(given) else client, copy


@lru_cache(maxsize=32)
def _client_for(default: Client, url: str | None, key: str | None, workspace: str | None) -> Client:
    return Client(
        url or default.api_url,
        api_key=key or default.api_key,
        workspace_id=workspace,
        tracing_sampling_rate=default.tracing_sample_rate,
        auto_batch_tracing=False,
    )


def _send(client: Client, run: RunTree, copy: Mapping[str, Any], feedback: Feedback) -> None:
    address, with_text = copy.get("address"), not hides_text(run)
    try:
        client.create_feedback(
            copy["trace_id" if feedback.on_root else "id"],
            key=feedback.key,
            trace_id=copy["trace_id"],
            address=address,
            session_id=None if address else _project_id(client, copy.get("session_name")),
            start_time=run.trace_start_time if feedback.on_root else run.start_time,
            score=feedback.score,
            value=feedback.value,
            comment=without_secrets(feedback.comment) if with_text else None,
            feedback_source_type="model",  # As for LangSmith's own evaluators. It is no person's verdict.
            source_info={"trial": feedback.trial, **(without_secrets(feedback.details) if with_text else {})},
            stop_after_attempt=3,
            # By default, feedback moves its trace to a longer retention, which costs more.
            extend_trace_retention=os.environ.get("REFLEXION_EXTEND_RETENTION", "").lower() in ("1", "true"),
        )
    except Exception as error:
        _warn(error)


def _warn(error: Exception) -> None:
    cause = error if isinstance(error, LibraryChanged) else type(error).__name__  # Others may hold a key.
    logger.warning("An evaluation did not reach LangSmith: %s", cause)


def _project_id(client: Client, project: str | None) -> UUID | None:
    key = (client, project)
    # A new project exists only once its first run has arrived, so wait for it the first time.
    for pause in (0,) if key in _project_ids else (0, 0.5, 1):
        if _project_ids.setdefault(key, None) is None:
            time.sleep(pause)
            with suppress(LangSmithNotFoundError):
                _project_ids[key] = client.read_project(project_name=project).id
    return _project_ids[key]


def _wait_for_outbox() -> None:
    deadline = time.monotonic() + EXIT_WAIT_SECONDS
    while _outbox.unfinished_tasks and time.monotonic() < deadline:
        time.sleep(0.02)
