"""Add up what model calls have cost."""

from typing import Any, cast

from reflexion_graph.roles import Usage

_NOTHING = Usage(calls=0, input_tokens=0, output_tokens=0, cached_tokens=0, cost=0.0, seconds=0.0)


def total(*parts: Usage) -> Usage:
    """Add usages up. One unknown figure makes its sum unknown."""
    summed: Any = _NOTHING.copy()
    for part in parts:
        summed["seconds"] = round(summed["seconds"] + part["seconds"], 4)
        if not part["calls"]:
            continue
        for key in ("calls", "input_tokens", "output_tokens", "cached_tokens", "cost"):
            so_far, more = summed[key], part.get(key)  # Older records have no cost, which is then unknown.
            summed[key] = None if so_far is None or more is None else so_far + more
    return cast(Usage, summed)
