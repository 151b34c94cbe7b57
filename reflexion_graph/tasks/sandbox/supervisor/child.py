"""What a fork of the supervisor does: confine itself, then become the job's program."""

import errno
import os
import resource
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from . import Job, call, landlock, seatbelt, seccomp

_PR_SET_PDEATHSIG = 1
_LISTENER_IS_TAKEN = (
    "Linux allows one seccomp listener for a process, and a program above this one holds it. WSL 2 does so "
    "with mirrored networking: set networkingMode=nat in .wslconfig, then run `wsl --shutdown`. "
    "Inside another sandbox, run outside it"
)


def become(job: Job, program: Callable[[], object], output: list[int], parent: socket.socket) -> NoReturn:
    """`parent` is sent the seccomp listener, or the reason why the job cannot start, and is then closed."""
    status = 1
    try:
        try:
            _detach(job, output)
            if job["confined"]:
                _confine(job, parent)
            if job["command"]:
                for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these.
                    signal.signal(number, signal.SIG_DFL)
                os.execvpe(job["command"][0], job["command"], job["environment"])
        except Exception as error:
            parent.sendall(ascii(str(error))[1:-1][:500].encode())
        else:
            os.closerange(3, 256)  # The supervisor's own. It never has many.
            status = _run(job, program)
    finally:
        os._exit(status)


def filter_for(job: Job) -> bytes:
    return seccomp.program_for(
        job["landlock"], job["loopback"], job["file_metadata"], job["memory"] is not None
    )


def _detach(job: Job, output: list[int]) -> None:
    os.setsid()
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for number, source in enumerate((os.open(os.devnull, os.O_RDONLY), *output)):
        os.dup2(source, number)
        os.close(source)
    os.chdir(job["folder"])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        call("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


def _confine(job: Job, parent: socket.socket) -> None:
    if sys.platform == "darwin":
        seatbelt.restrict(job)
        return
    if job["memory"] is not None:
        with suppress(ValueError):  # Already lower.
            resource.setrlimit(resource.RLIMIT_DATA, (job["memory"], job["memory"]))
    seccomp.drop_privileges()
    landlock.restrict(job)
    try:
        listener = seccomp.install_with_listener(filter_for(job))
    except OSError as error:
        if error.errno == errno.EBUSY:
            raise OSError(_LISTENER_IS_TAKEN) from None
        raise OSError(f"a seccomp filter with a listener was refused ({error.strerror})") from None
    socket.send_fds(parent, [b"\0"], [listener])
    os.close(listener)


def _run(job: Job, program: Callable[[], object]) -> int:
    os.environ.update(job["environment"])
    try:
        program()
    except BaseException as error:
        if isinstance(error, SystemExit) and not isinstance(error.code, str):
            return error.code or 0
        sys.excepthook(type(error), error, error.__traceback__)
        return 1
    return 0
