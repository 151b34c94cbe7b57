"""The ids of a run in each of its replicas. LangSmith's public way to them covers only some replicas."""

from collections.abc import Mapping
from typing import Any

from langsmith import Client, RunTree

from reflexion_graph.engine.internals import relying_on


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
