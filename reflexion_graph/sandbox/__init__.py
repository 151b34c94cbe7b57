"""Run code that a model wrote. `docs/security.md` says what this protects against."""

from reflexion_graph.sandbox.confinement import Policy, SandboxError, require_confinement
from reflexion_graph.sandbox.process import Outcome, run
from reflexion_graph.sandbox.warm import run_python

__all__ = ["Outcome", "Policy", "SandboxError", "require_confinement", "run", "run_python"]
