"""The supervisor's loop. It is not confined itself, and no job can signal, trace or read it.

It never sees a program's code or tests, so no fork inherits anything of an earlier one.
"""

import gc
import marshal
import os
import select
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path

from . import Job, child, multiprocess, processes
from .referee import Referee


def serve(program_file: str) -> None:
    """Run each job that arrives on standard input, a socket, and report there how it ended."""
    program = _load(Path(program_file)) if program_file else _no_program
    control, host = socket.socket(fileno=os.dup(0)), os.getppid()
    ended, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    adopts_orphans = processes.adopt_orphans()
    gc.freeze()  # A fork's garbage collector then copies none of the pages that it shares with us.
    with suppress(ConnectionError, EOFError), control.makefile("rb") as jobs:
        while output := socket.recv_fds(control, 1, 2)[1]:
            job: Job = marshal.load(jobs)
            pid, listeners, problem = _start(job, program, output)
            try:
                exit_code = _wait(pid, Referee(job), listeners, control, ended, host)
            finally:
                clean = processes.end_all(pid)
            for listener in listeners:
                os.close(listener)
            reusable = clean and adopts_orphans and threading.active_count() == 1
            control.sendall(marshal.dumps((exit_code, problem, reusable, sum(os.times()[2:4]))))


def _no_program() -> None:
    """A supervisor without a program is only given commands."""


def _load(program: Path) -> Callable[[], object]:
    """A file runs as a script in each fork. A package is imported once, and each fork calls its `main`."""
    multiprocess.prepare()
    sys.path[-1] = str(program.parent)
    if program.is_dir():
        start: Callable[[], object] = import_module(program.name).main
    else:
        start = partial(exec, compile(program.read_bytes(), program.name, "exec"), {"__name__": "__main__"})
    sys.path.pop()  # Leave no trace of either package: the code that is run may use their names.
    for name in [name for name in sys.modules if name.partition(".")[0] in (__package__, program.name)]:
        del sys.modules[name]
    return start


def _start(job: Job, program: Callable[[], object], output: list[int]) -> tuple[int, list[int], str]:
    """The job's first process, its seccomp listener if it has one, and any reason why it did not start."""
    if job["confined"] and sys.platform == "linux":
        child.filter_for(job)  # Cached here, once for all forks.
    ours, theirs = socket.socketpair()
    pid = os.fork()
    if pid == 0:
        child.become(job, program, output, theirs)
    for descriptor in (theirs.detach(), *output):
        os.close(descriptor)
    with ours:
        said, listeners, *_ = socket.recv_fds(ours, 1, 1)
        said += b"".join(iter(lambda: ours.recv(1024), b""))
    return pid, listeners, said.lstrip(b"\0").decode()


def _wait(
    pid: int, referee: Referee, listeners: list[int], control: socket.socket, ended: int, host: int
) -> int:
    """Serve the job until its first process ends, or until the host hangs up or dies."""
    poll, exit_codes = select.poll(), dict[int, int]()
    for source in (*listeners, control.fileno(), ended):
        poll.register(source, select.POLLIN)
    while pid not in exit_codes:
        for source, events in poll.poll(500):
            if source == control.fileno():
                raise EOFError
            if source == ended:
                os.read(ended, 4096)
                processes.reap(exit_codes)
            elif events & select.POLLIN:
                referee.hear(source)
            else:  # The job's last process is on its way out.
                poll.unregister(source)
        if os.getppid() != host:
            raise EOFError
    return exit_codes[pid]
