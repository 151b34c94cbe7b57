"""Run a program in the sandbox, as a `Language` of your own must. `tasks/sandbox/` has the code."""

from reflexion_graph.tasks.sandbox import Outcome, Policy, SandboxError, run

__all__ = ["Outcome", "Policy", "SandboxError", "run"]
