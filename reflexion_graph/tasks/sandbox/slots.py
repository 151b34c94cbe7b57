"""Run no more sandboxes at once than the machine can serve."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import psutil

from reflexion_graph.engine.runtime.driver import cancelled
from reflexion_graph.tasks.sandbox.policy import SandboxError

MEMORY_EACH = 2 << 30


@contextmanager
def slot() -> Iterator[None]:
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
    return threading.Semaphore(capacity())


def capacity() -> int:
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
