"""How a time limit on code becomes a sandbox policy, in every language."""

from typing import Any

from reflexion_graph.sandbox import Policy
from reflexion_graph.tasks.code.language import RunOptions


def policy_for(seconds: float, options: RunOptions, **rights: Any) -> Policy:
    """`seconds` of CPU time. Code that sleeps or blocks uses none, and is stopped much later."""
    return Policy(cpu_seconds=seconds, seconds=3 * seconds + 3, unconfined=options.unconfined, **rights)
