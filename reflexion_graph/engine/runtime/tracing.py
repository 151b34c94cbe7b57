"""What LangSmith shows beyond LangGraph's own trace: each node's trial, and each evaluation as feedback."""

import atexit
import logging
import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from queue import Queue
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackManager
from langgraph.config import get_config
from langsmith import Client, RunTree, get_current_run_tree, get_tracing_context
from langsmith.utils import LangSmithNotFoundError

from reflexion_graph.engine.internals import LibraryChanged
from reflexion_graph.engine.internals.langsmith import masks, replicas_of
from reflexion_graph.engine.text import without_secrets
from reflexion_graph.roles import Trial

logger = logging.getLogger(__name__)

EXIT_WAIT_SECONDS = 5

_TEXTS = {"inputs", "outputs", "error"}  # The fields of a run that a replica may replace to hide them.

_outbox: Queue[tuple[RunTree, Trial]] = Queue(maxsize=1000)
_project_ids: dict[tuple[Client, str | None], UUID | None] = {}
_sender_started = threading.Lock()


def label_run(**metadata: object) -> None:
    if run := _node_run():
        run.add_metadata(without_secrets(metadata))


def is_masked() -> bool:
    """Whether this node's trace hides some of its text, which must then not be sent in any other way."""
    run = _node_run()
    return run is not None and _is_masked(run)


def _is_masked(run: RunTree) -> bool:
    replicas = run.replicas or []
    clients = [run.client, *filter(None, (replica.get("client") for replica in replicas))]
    return any(map(masks, clients)) or any(_TEXTS & set(each.get("updates") or ()) for each in replicas)


def send_feedback(trial: Trial) -> None:
    """Attach an evaluation to the node's run, from a thread, so that an outage costs the run nothing."""
    is_traced = get_tracing_context()["enabled"] is not False
    if (run := _node_run()) and is_traced and not _outbox.full():
        _outbox.put((run, trial))
        if _sender_started.acquire(blocking=False):
            threading.Thread(target=_send_forever, daemon=True).start()
            atexit.register(_wait_for_outbox)


def _node_run() -> RunTree | None:
    """The node's run. If the graph is not traced, the current run can be that of a `traceable` caller."""
    run, callbacks = get_current_run_tree(), get_config().get("callbacks")
    node_id = callbacks.parent_run_id if isinstance(callbacks, BaseCallbackManager) else None
    return run if run and run.id == node_id else None


def _send_forever() -> None:
    while True:
        run, trial = _outbox.get()
        try:
            for client, copy in _copies(run):
                _send(client, copy, trial, with_text=not _is_masked(run))
        except Exception as error:  # Other messages than ours may hold a key.
            cause = error if isinstance(error, LibraryChanged) else type(error).__name__
            logger.warning("An evaluation did not reach LangSmith: %s", cause)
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


def _send(client: Client, run: Mapping[str, Any], trial: Trial, *, with_text: bool) -> None:
    address = run.get("address")
    about = {key: trial.get(key) for key in ("basis", "move", "model")} if with_text else {}
    try:
        client.create_feedback(
            run["id"],
            key="evaluation",
            trace_id=run["trace_id"],
            address=address,
            session_id=None if address else _project_id(client, run.get("session_name")),
            start_time=run["start_time"],
            score=trial["score"],
            value={True: "passed", False: "failed", None: "unverified"}[trial["passed"]],
            comment=without_secrets(trial["feedback"]) if with_text else None,
            source_info={"trial": trial["number"], **without_secrets(about)},
            stop_after_attempt=3,
            # By default, feedback moves its trace to a longer retention, which costs more.
            extend_trace_retention=os.environ.get("REFLEXION_EXTEND_RETENTION", "").lower() in ("1", "true"),
        )
    except Exception as error:
        logger.warning("An evaluation did not reach LangSmith: %s", type(error).__name__)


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
