"""Run a command or a Python program under a policy."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from reflexion_graph.tasks.sandbox.folders import scratch_folder
from reflexion_graph.tasks.sandbox.policy import Outcome, Policy
from reflexion_graph.tasks.sandbox.probe import require_sandbox
from reflexion_graph.tasks.sandbox.slots import slot
from reflexion_graph.tasks.sandbox.workers import borrowed_worker


def run(command: Sequence[str], folder: Path, policy: Policy) -> Outcome:
    """Run a command in the sandbox, and leave none of its processes behind.

    Args:
        command: The program and its arguments. No shell reads them.
        folder: Its working folder, which it may change.
        policy: Its limits, and what else it may do.

    Raises:
        SandboxError: This system cannot confine it, or it cannot be started.
    """
    require_sandbox(unconfined=policy.unconfined)
    with slot(), borrowed_worker() as worker:
        return worker.run(command, folder, policy)


def run_python(program: Path, files: Mapping[str, bytes], policy: Policy) -> Outcome:
    """Run a Python program in a fork of a waiting interpreter, which costs far less than a new one.

    Args:
        program: A script, or a package's folder with a `main()`. It can import only the standard library.
        files: What its new working folder holds, by relative path.
        policy: Its limits, and what else it may do.
    """
    require_sandbox(unconfined=policy.unconfined)
    with slot(), scratch_folder(files) as folder, borrowed_worker(program, policy.environment) as worker:
        return worker.run((), folder, policy)
