"""Read a running job's output, and measure the job against its limits."""

import os
import selectors
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

import psutil

from reflexion_graph.engine.runtime.driver import cancelled
from reflexion_graph.tasks.sandbox.policy import Policy

KEPT_BYTES = 2 << 20  # Of the head, and again of the tail, of each stream.
TICK = 0.05


class Monitor:
    """Samples all processes below a supervisor. `exceeded` names the limit that they broke."""

    def __init__(self, supervisor: int, cpu_before: float, policy: Policy) -> None:
        self.supervisor, self.cpu_before, self.policy = supervisor, cpu_before, policy
        self.exceeded: Literal["time", "size"] | None = None
        self.processes: list[psutil.Process] = []
        self.started = self.sampled = time.monotonic()
        self.cpu = self.wall = 0.0

    def sample(self) -> None:
        now, policy = time.monotonic(), self.policy
        if now - self.sampled < TICK:
            return
        elapsed, self.sampled = now - self.sampled, now
        cpu, runnable = self._measure()
        if policy.cpu_seconds is None or not (runnable or cpu > self.cpu):
            self.wall += elapsed
        self.cpu = max(self.cpu, cpu)
        # The last bound is for a program that is never given a core, or that hides its CPU time.
        overdue = self.wall > policy.seconds or now - self.started > 20 * policy.seconds + 60
        if overdue or (policy.cpu_seconds is not None and cpu > policy.cpu_seconds) or cancelled():
            self.exceeded = "time"
        elif not policy.unconfined and (
            len(self.processes) > policy.processes or self._uses_too_much_memory()
        ):
            self.exceeded = "size"

    def _measure(self) -> tuple[float, bool]:
        """The job's CPU time, and whether any of it is running or waiting for a core."""
        cpu, runnable = -self.cpu_before, False
        with suppress(psutil.Error):
            supervisor = psutil.Process(self.supervisor)
            self.processes = supervisor.children(recursive=True)
            for process in (supervisor, *self.processes):
                with suppress(psutil.Error), process.oneshot():
                    times = process.cpu_times()
                    cpu += times.children_user + times.children_system
                    if process is not supervisor:
                        cpu += times.user + times.system
                    runnable = runnable or process.status() == psutil.STATUS_RUNNING
        return cpu, runnable and sys.platform == "linux"  # macOS also calls a sleeping process "running".

    def _uses_too_much_memory(self) -> bool:
        if (limit := self.policy.memory) is None:
            return False
        resident, reserved, parents = {}, {}, {}
        for process in self.processes:
            with suppress(psutil.Error):
                memory, parents[process.pid] = process.memory_info(), process.ppid()
                resident[process], reserved[process.pid] = memory.rss, getattr(memory, "data", 0)
        # A fork shares its parent's memory, so it is charged only for what it adds.
        if sum(max(0, size - reserved.get(parents[pid], 0)) for pid, size in reserved.items()) > limit:
            return True
        if sum(resident.values()) > limit:
            for process in resident:
                with suppress(psutil.Error, AttributeError):
                    resident[process] = process.memory_full_info().pss
        return sum(resident.values()) > limit

    def kill_last_seen(self) -> None:
        """For when the supervisor, whose work this is, has died."""
        for process in self.processes:
            with suppress(psutil.Error):
                process.kill()


class _HeadAndTail:
    """A stream's output, which loses its middle if it grows long."""

    def __init__(self) -> None:
        self.kept, self.cut = bytearray(), 0

    def add(self, chunk: bytes) -> None:
        self.kept += chunk
        if (excess := len(self.kept) - 2 * KEPT_BYTES) > KEPT_BYTES:
            del self.kept[KEPT_BYTES : KEPT_BYTES + excess]
            self.cut += excess

    def text(self) -> str:
        mark = f"\n[... {self.cut} bytes cut ...]\n".encode() if self.cut else b""
        return (self.kept[:KEPT_BYTES] + mark + self.kept[KEPT_BYTES:]).decode(errors="replace")


def collect(pipes: Sequence[int], control: int, monitor: Monitor) -> tuple[str, str]:
    """Read both pipes until the supervisor has a report on `control`, or the job breaks a limit."""
    streams = _HeadAndTail(), _HeadAndTail()
    with selectors.DefaultSelector() as selector:
        for source, stream in zip((*pipes, control), (*streams, None), strict=True):
            selector.register(source, selectors.EVENT_READ, stream)

        def read(timeout: float) -> None:
            for key, _ in selector.select(timeout):
                if key.data and (chunk := os.read(key.fd, 1 << 20)):
                    key.data.add(chunk)
                else:
                    selector.unregister(key.fd)

        while not monitor.exceeded:
            read(TICK)
            if control not in selector.get_map():
                break
            monitor.sample()
        read(0)  # One read empties a pipe.
    return streams[0].text(), streams[1].text()
