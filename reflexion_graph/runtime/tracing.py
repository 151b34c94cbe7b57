"""What LangSmith shows beyond LangGraph's own trace: each node's trial, and each evaluation as feedback."""

import atexit
import logging
import threading
import time
from contextlib import suppress
from queue import Queue
from uuid import UUID

from langchain_core.tracers.langchain import LangChainTracer
from langgraph.config import get_config
from langsmith import RunTree
from langsmith.utils import LangSmithNotFoundError

from reflexion_graph.roles import Trial

logger = logging.getLogger(__name__)

EXIT_WAIT_SECONDS = 5

_outbox: Queue[tuple[RunTree, Trial]] = Queue(maxsize=1000)
_project_ids: dict[tuple[str, str | None], UUID | None] = {}
_sender_started = threading.Lock()


def label_run(**metadata: object) -> None:
    if run := _node_run():
        run.add_metadata(metadata)


def send_feedback(trial: Trial) -> None:
    """Attach an evaluation to the node's run, from a thread, so that an outage costs the run nothing."""
    if (run := _node_run()) and not _outbox.full():
        _outbox.put((run, trial))
        if _sender_started.acquire(blocking=False):
            threading.Thread(target=_send_forever, daemon=True).start()
            atexit.register(_wait_for_outbox)


def _node_run() -> RunTree | None:
    callbacks = get_config().get("callbacks")
    for handler in getattr(callbacks, "handlers", []):
        if isinstance(handler, LangChainTracer):
            return handler.run_map.get(str(getattr(callbacks, "parent_run_id", None)))
    return None


def _send_forever() -> None:
    while True:
        run, trial = _outbox.get()
        try:
            run.client.create_feedback(
                run.id,
                key="evaluation",
                trace_id=run.trace_id,
                session_id=run.session_id or _project_id(run),
                start_time=run.start_time,
                score=trial["score"],
                value={True: "passed", False: "failed", None: "unverified"}[trial["passed"]],
                comment=trial["feedback"],
                source_info={"trial": trial["number"], "basis": trial["basis"]},
                stop_after_attempt=3,
            )
        except Exception as error:
            logger.warning("An evaluation did not reach LangSmith: %s", type(error).__name__)
        finally:
            _outbox.task_done()


def _project_id(run: RunTree) -> UUID | None:
    key = (run.client.api_url, run.session_name)
    # A new project exists only once its first run has arrived, so wait for it the first time.
    for pause in (0,) if key in _project_ids else (0, 0.5, 1):
        if _project_ids.setdefault(key, None) is None:
            time.sleep(pause)
            with suppress(LangSmithNotFoundError):
                _project_ids[key] = run.client.read_project(project_name=run.session_name).id
    return _project_ids[key]


def _wait_for_outbox() -> None:
    deadline = time.monotonic() + EXIT_WAIT_SECONDS
    while _outbox.unfinished_tasks and time.monotonic() < deadline:
        time.sleep(0.02)
