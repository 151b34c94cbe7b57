"""The LangSmith runs around the running node, and the metadata that we add to them."""

from typing import Any

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.tracers.langchain import LangChainTracer
from langgraph.config import get_config
from langsmith import LS_MESSAGE_VIEW_EXCLUDE, RunTree

from reflexion_graph.engine.internals.langsmith import masks, open_runs
from reflexion_graph.engine.text import without_secrets

_TEXTS = {"inputs", "outputs", "error"}  # The fields of a run that a replica may replace to hide them.


def role_labels(role: str, trial: int) -> dict[str, Any]:
    """The metadata of a role's runs. Only the actor's belong in LangSmith's view of the conversation."""
    return {"role": role, "trial": trial} | ({} if role == "actor" else {LS_MESSAGE_VIEW_EXCLUDE: True})


def label_run(**metadata: object) -> None:
    if run := node_run():
        run.add_metadata(without_secrets(metadata))


def node_run() -> RunTree | None:
    """The run of the running node. `None` if the graph is not traced."""
    callbacks = get_config().get("callbacks")
    return open_run(callbacks.parent_run_id) if isinstance(callbacks, BaseCallbackManager) else None


def open_run(id: object) -> RunTree | None:
    """A run around the running node. Of the `traceable` callers, LangChain knows only the innermost."""
    handlers = getattr(get_config().get("callbacks"), "handlers", [])
    tracer = next((each for each in handlers if isinstance(each, LangChainTracer)), None)
    return open_runs(tracer).get(str(id)) if tracer else None


def is_masked() -> bool:
    """Whether this node's trace hides some of its text, which must then not be sent in any other way."""
    run = node_run()
    return run is not None and hides_text(run)


def hides_text(run: RunTree) -> bool:
    replicas = run.replicas or []
    clients = [run.client, *filter(None, (replica.get("client") for replica in replicas))]
    return any(map(masks, clients)) or any(_TEXTS & set(each.get("updates") or ()) for each in replicas)
