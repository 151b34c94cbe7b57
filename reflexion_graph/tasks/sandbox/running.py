"""Run a command or a Python program under a policy, and no more at once than the machine can serve."""

import math
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import psutil

from reflexion_graph.engine.runtime.driver import cancelled
from reflexion_graph.tasks.sandbox.folders import scratch_folder
from reflexion_graph.tasks.sandbox.policy import Outcome, Policy, SandboxError
from reflexion_graph.tasks.sandbox.probe import require_sandbox
from reflexion_graph.tasks.sandbox.workers import borrowed_worker

MEMORY_EACH = 2 << 30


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
    with _slot(), borrowed_worker() as worker:
        return worker.run(command, folder, policy)


def run_python(program: Path, files: Mapping[str, bytes], policy: Policy) -> Outcome:
    """Run a Python program in a fork of a waiting interpreter, which costs far less than a new one.

    Args:
        program: A script, or a package's folder with a `main()`. It can import only the standard library.
        files: What its new working folder holds, by relative path.
        policy: Its limits, and what else it may do.
    """
    require_sandbox(unconfined=policy.unconfined)
    with _slot(), scratch_folder(files) as folder, borrowed_worker(program, policy.environment) as worker:
        return worker.run((), folder, policy)


@contextmanager
def _slot() -> Iterator[None]:
    """Wait for a turn. No time limit runs meanwhile."""
    free = _slots(os.getpid())
    while not free.acquire(timeout=0.2):
        if cancelled():
            raise SandboxError("The run was cancelled while it waited for a sandbox.")
    try:
        yield
    finally:
        free.release()


@cache
def _slots(owner: int) -> threading.Semaphore:
    """One count for each process: a forked child has none of the threads that held its parent's."""
    return threading.Semaphore(_capacity())


def _capacity() -> int:
    """One for each core that has memory to go with it. At least two, so that one sleeper blocks nobody."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limits = [cores, psutil.virtual_memory().total // MEMORY_EACH]
    if len(quota := _container_limit("cpu.max")) == 2:
        limits.append(math.ceil(quota[0] / quota[1]))
    limits += [memory // MEMORY_EACH for memory in _container_limit("memory.max")]
    return max(2, min(limits))


def _container_limit(name: str) -> list[int]:
    try:
        return [int(word) for word in Path("/sys/fs/cgroup", name).read_text().split()]
    except (OSError, ValueError):  # No container, or "max".
        return []
