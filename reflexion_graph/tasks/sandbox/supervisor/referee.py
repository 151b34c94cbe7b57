"""Linux: decide the system calls that `seccomp.py` refers to the supervisor."""

import errno
import os
import struct
import threading
import time
from contextlib import suppress
from pathlib import Path

from . import Job, call, syscalls
from .connections import connect
from .processes import descendants
from .request import AT_FDCWD, PROCEED, Request, inside

_AT_SYMLINK_NOFOLLOW, _SA_RESTART = 0x100, 0x10000000


class Referee:
    """Counts one job's forks, checks its signals, and changes files and connects on its behalf."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.folders = tuple(
            f"{os.path.realpath(path).rstrip('/')}/" for path in job["writable"] if Path(path).is_dir()
        )
        self.most_processes = 1  # Counting is slow, so it waits until this bound reaches the limit.

    def hear(self, listener: int) -> None:
        try:
            request = Request(listener)
        except OSError:  # The caller was interrupted, and will ask again.
            return
        name = next(name for name, number in syscalls.native()[1].items() if number == request.number)
        if name == "connect":  # It can block until another of the program's processes accepts.
            threading.Thread(target=request.answer, args=[self.connect], daemon=True).start()
        else:
            request.answer(lambda request: self.decide(name, request))

    def decide(self, name: str, request: Request) -> int | None:
        match name:
            case "clone" | "fork" | "vfork":
                self.count_process()
            case "rt_sigaction":
                restart_after_signal(request)
            case _ if name in syscalls.SIGNALS:
                check_signal(request.integer(0))
            case _:
                self.change_file(name, request)
                return 0
        return PROCEED

    def connect(self, request: Request) -> int:
        return connect(request, self.folders, self.job["loopback"])

    def count_process(self) -> None:
        if self.most_processes >= self.job["processes"]:
            time.sleep(0.005)  # For forks that were allowed, but are not listed yet.
            self.most_processes = len(descendants())
        if self.most_processes >= self.job["processes"]:
            raise OSError(errno.EAGAIN, "too many processes")
        self.most_processes += 1

    def change_file(self, name: str, request: Request) -> None:
        """Set a mode, times or a length for the caller, if the file is in one of its folders."""
        flags = 0
        if name in ("chmod", "truncate"):
            path, value = request.locate(request.path(0)), request.arguments[1]
        elif name == "fchmod":
            path, value = request.locate("", request.integer(0)), request.arguments[1]
        else:
            relative = request.path(1) if request.arguments[1] else ""
            path, value = request.locate(relative, request.integer(0)), request.arguments[2]
            if name == "utimensat" and request.integer(3) & _AT_SYMLINK_NOFOLLOW:
                flags = os.O_NOFOLLOW
        with inside(self.folders, path, flags) as pinned:
            if name == "truncate":
                os.truncate(pinned, value)
            elif name == "utimensat":
                times = struct.pack("32s", request.read(2, 32)) if value else None
                call("utimensat", AT_FDCWD, pinned.encode(), times, 0)
            else:
                Path(pinned).chmod(value & 0o1777)  # Never set-user-ID.


def check_signal(target: int) -> None:
    """A target below 0 is a process group, and 0 is the caller's own."""
    own = descendants()
    if target < -1:
        allowed = -target in own.values()
    else:
        allowed = target == 0 or any(Path(f"/proc/{pid}/task/{target}").exists() for pid in own)
    if not allowed:
        exists = target == -1 or Path(f"/proc/{abs(target)}").exists()
        raise OSError(errno.EPERM if exists else errno.ESRCH, "not in the sandbox")


def restart_after_signal(request: Request) -> None:
    """Add SA_RESTART to a handler of SIGCHLD.

    Without it, a child that ends while its parent waits for our answer makes that call fail. No program
    expects this of `fork`: dash gives up with "Cannot fork" in the middle of a pipeline.
    """
    if action := request.arguments[1]:
        with suppress(OSError), request.memory() as memory:
            handler, flags = struct.unpack("QQ", os.pread(memory, 16, action))
            if handler > 1:  # Neither the default nor "ignore".
                os.pwrite(memory, struct.pack("Q", flags | _SA_RESTART), action + 8)
