"""What LangSmith has no public way to: the open runs, a run's ids in its replicas, and a client's masks."""

from collections.abc import Mapping
from typing import Any

from langchain_core.tracers.langchain import LangChainTracer
from langsmith import Client, RunTree

from reflexion_graph.engine.internals import relying_on


def open_runs(tracer: LangChainTracer) -> Mapping[str, RunTree]:
    """The runs that have started and not ended, by their ids."""
    with relying_on("langchain-core"):
        return tracer.run_map


def replicas_of(run: RunTree) -> list[tuple[Mapping[str, Any], Client, Mapping[str, Any]]]:
    """Each replica's settings, its client, and the run as it is stored there."""
    found: list[tuple[Mapping[str, Any], Client, Mapping[str, Any]]] = []
    with relying_on("langsmith"):
        for group in run._replica_groups():
            key = group.key
            copy = run._remap_for_project(
                key.project_name, key.updates, primary=key.primary, address=key.address
            )
            found += [(replica, key.client, copy) for replica in group.members]
    return found


def masks(client: Client) -> bool:
    """Whether the client hides or rewrites any part of its runs. It does that to nothing else it sends."""
    with relying_on("langsmith"):
        hiding = client._hide_inputs, client._hide_outputs, client._hide_metadata
        return any((*hiding, client._anonymizer, client._process_buffered_run_ops))
