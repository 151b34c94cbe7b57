"""Start supervisors, hand them jobs, and keep idle ones for the next job."""

import atexit
import marshal
import os
import signal
import socket
import subprocess
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from threading import Lock
from uuid import uuid4

import psutil

from reflexion_graph.tasks.sandbox.policy import SYSTEM, Outcome, Policy, SandboxError
from reflexion_graph.tasks.sandbox.supervisor import Job, landlock
from reflexion_graph.tasks.sandbox.watching import Monitor, collect

MAX_IDLE = 8

# The supervisor is imported as a package of its own, so that it loads nothing else of ours.
_START = "import sys; sys.path.append(sys.argv[1]); from supervisor.main import serve; serve(*sys.argv[2:])"
_MARK = "REFLEXION_SANDBOX"


class Worker:
    """One supervisor process. It takes one job at a time, and ends when its socket closes."""

    def __init__(self, program: Path | None, environment: Mapping[str, str]) -> None:
        self.reusable, self.cpu_used = False, 0.0
        self.environment = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", **environment, _MARK: uuid4().hex}
        python = [str(Path(sys.executable).resolve()), "-P", "-s", "-S", "-B", "-u"]
        self.control, theirs = socket.socketpair()
        for end in (self.control, theirs):
            end.setblocking(True)  # Whatever `socket.setdefaulttimeout` says.
        try:
            with theirs:
                self.process = subprocess.Popen(
                    [*python, "-c", _START, str(Path(__file__).parent), str(program or "")],
                    cwd="/",
                    env=self.environment,
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    start_new_session=True,
                )
        except OSError as error:
            self.control.close()
            raise SandboxError(f"Python does not start for the sandbox: {error}") from error

    def run(self, command: Sequence[str], folder: Path, policy: Policy) -> Outcome:
        """Without a command, the worker's Python program runs."""
        self.reusable = False
        monitor = Monitor(self.process.pid, self.cpu_used, policy)
        job = marshal.dumps(dict(job_for(command, folder.resolve(), self.environment, policy)))
        with ExitStack() as stack:
            readers, writers = zip(os.pipe(), os.pipe(), strict=True)
            for reader in readers:
                stack.callback(os.close, reader)
            try:
                with suppress(ConnectionError):  # A supervisor that has ended is reported below.
                    socket.send_fds(self.control, [b"."], writers)
                    self.control.sendall(job)
            finally:
                for writer in writers:
                    os.close(writer)
            stdout, stderr = collect(readers, self.control.fileno(), monitor)
        if monitor.exceeded:
            return Outcome(-signal.SIGKILL, monitor.exceeded == "time", stdout, stderr)
        try:
            exit_code, problem, self.reusable, self.cpu_used = marshal.loads(self.control.recv(1 << 16))
        except (EOFError, ConnectionError):
            monitor.kill_last_seen()
            cause = self.close().strip().rpartition("\n")[2] or f"exit status {self.process.returncode}"
            raise SandboxError(f"The sandbox's supervisor does not start, or was ended: {cause}") from None
        if problem:
            raise SandboxError(
                f"The sandbox could not start {command[0] if command else 'Python'}: {problem}"
            )
        return Outcome(exit_code, False, stdout, stderr)

    def close(self) -> str:
        """End the supervisor and whatever it runs. Returns its error output."""
        if self.control.fileno() < 0:
            return ""
        with self.control, suppress(OSError):
            self.control.shutdown(socket.SHUT_RDWR)  # A fork of this process may hold a copy of it.
        try:
            errors = self.process.communicate(timeout=30)[1]
        except subprocess.TimeoutExpired:
            self.process.kill()
            errors = b""
        if sys.platform != "linux":
            _kill_marked(self.environment[_MARK])
        return errors.decode(errors="replace")


def job_for(command: Sequence[str], folder: Path, environment: Mapping[str, str], policy: Policy) -> Job:
    """What the supervisor is sent. Without a command, the job runs the supervisor's Python program."""
    home = {"HOME": str(folder), "TMPDIR": str(folder), "USER": "sandbox"}
    return {
        "command": [os.fspath(word) for word in command],
        "folder": str(folder),
        "environment": {**home, **environment, **policy.environment},
        "confined": not policy.unconfined,
        "landlock": landlock.version(),
        "readable": [*SYSTEM, *(() if command else _interpreter()), *map(os.fspath, policy.readable)],
        "writable": [str(folder), os.devnull, *map(os.fspath, policy.writable)],
        "memory": policy.memory,
        "processes": policy.processes,
        "loopback": policy.loopback,
        "file_metadata": policy.file_metadata,
    }


def _interpreter() -> list[str]:
    """What this Python must be able to read in order to run."""
    framework = [sys.base_prefix] if sysconfig.get_config_var("PYTHONFRAMEWORK") else []
    libraries = [
        Path(os.__file__).parent,
        Path(sys.base_prefix, "lib"),
        Path(sys.base_prefix, "share/zoneinfo"),
    ]
    return [sys.executable, *map(str, libraries), *framework]


def _kill_marked(mark: str) -> None:
    """Only Linux lets a supervisor adopt orphans. Elsewhere they are known by their environment."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(_MARK) == mark:
                process.kill()


@dataclass
class _Pool:
    idle: list[tuple[object, Worker]] = field(default_factory=list)
    lock: Lock = field(default_factory=Lock)


@cache
def _pool(owner: int) -> _Pool:
    """One for each process, since a forked child must leave its parent's workers alone."""
    return _Pool()


@contextmanager
def borrowed_worker(
    program: Path | None = None, environment: Mapping[str, str] | None = None
) -> Iterator[Worker]:
    """An idle worker for this program, or a new one. Python reads `environment` as it starts."""
    pool, kind = _pool(os.getpid()), (sys.executable, program, dict(environment or {}))
    with pool.lock:
        at = next((at for at, (each, _) in enumerate(pool.idle) if each == kind), None)
        worker = None if at is None else pool.idle.pop(at)[1]
    if worker and worker.process.poll() is not None:  # Killed while idle.
        worker.close()
        worker = None
    worker = worker or Worker(program, environment or {})
    try:
        yield worker
    finally:
        if worker.reusable:
            with pool.lock:
                pool.idle.insert(0, (kind, worker))
            close_idle(keep=MAX_IDLE)
        else:
            worker.close()


@atexit.register
def close_idle(keep: int = 0) -> None:
    pool = _pool(os.getpid())
    with pool.lock:
        surplus, pool.idle[keep:] = pool.idle[keep:], []
    for _, worker in surplus:
        worker.close()
