"""Run code that a model wrote. `docs/security.md` says what this protects against.

This process starts a small one, `supervisor/`, which forks each program and has the kernel confine it.
"""

from reflexion_graph.tasks.sandbox.folders import scratch_folder
from reflexion_graph.tasks.sandbox.policy import Outcome, Policy, SandboxError
from reflexion_graph.tasks.sandbox.probe import require_sandbox
from reflexion_graph.tasks.sandbox.running import run, run_python

__all__ = ["Outcome", "Policy", "SandboxError", "require_sandbox", "run", "run_python", "scratch_folder"]
