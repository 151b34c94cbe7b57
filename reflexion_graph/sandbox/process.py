"""Run one command under a policy, with bounded time and output, and leave no process behind."""

import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from reflexion_graph.runtime.driver import cancelled
from reflexion_graph.sandbox.confinement import Policy, SandboxError, start_confined

KEPT_BYTES = 2 << 20  # Of the head, and again of the tail, of each stream.

_MARK = "REFLEXION_SANDBOX"


@dataclass(frozen=True)
class Outcome:
    """`exit_code` is negative if a signal ended the process."""

    exit_code: int
    timed_out: bool
    stdout: str
    stderr: str


class _HeadAndTail:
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


def run(command: Sequence[str], folder: Path, policy: Policy) -> Outcome:
    with started(command, folder, policy) as process:
        pipes = process.stdout.fileno(), process.stderr.fileno()
        collected = collect(pipes, lambda: _has_ended(process), policy.seconds)
    ended = process.wait()
    return Outcome(ended if policy.unconfined else ended.exit_code, *collected)


@contextmanager
def started(command: Sequence[str], folder: Path, policy: Policy, *, piped: bool = False) -> Iterator[Any]:
    """The running process. It ends with the block, and so do all of its own. `piped` is about its input."""
    mark = uuid4().hex
    home = {"HOME": str(folder), "TMPDIR": str(folder)}
    environment = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", **home, **policy.environment, _MARK: mark}
    process: Any
    try:
        if policy.unconfined:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.PIPE if piped else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        else:
            process = start_confined(command, folder, environment, policy, piped=piped)
    except SandboxError:
        raise
    except (OSError, RuntimeError) as error:
        raise SandboxError(f"The sandbox could not start {command[0]}: {error}") from error

    with process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            if policy.unconfined:
                _kill_marked(mark)


def collect(pipes: Sequence[int], has_ended: Callable[[], bool], seconds: float) -> tuple[bool, str, str]:
    """Read until the process ends, not its children. Returns whether time ran out first, and both texts."""
    deadline, streams = time.monotonic() + seconds, (_HeadAndTail(), _HeadAndTail())
    finished = False
    with selectors.DefaultSelector() as selector:
        for pipe, stream in zip(pipes, streams, strict=True):
            selector.register(pipe, selectors.EVENT_READ, stream)
        while not finished and time.monotonic() < deadline and not cancelled():
            ended = has_ended()
            ready = selector.select(0 if ended else 0.05 if selector.get_map() else 0.001)
            for key, _ in ready:
                if chunk := os.read(key.fd, 1 << 16):
                    key.data.add(chunk)
                else:
                    selector.unregister(key.fileobj)
            finished = ended and not ready
    return not finished, streams[0].text(), streams[1].text()


def _has_ended(process: Any) -> bool:
    if isinstance(process, subprocess.Popen):
        return process.poll() is not None
    try:
        return os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
    except ChildProcessError:
        return True


def _kill_marked(mark: str) -> None:
    """Without confinement, a child that left the process group is known only by its environment."""
    import psutil

    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(_MARK) == mark:
                process.kill()
