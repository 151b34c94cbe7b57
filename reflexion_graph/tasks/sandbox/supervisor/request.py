"""Linux: one system call that a confined program is waiting in. See seccomp_unotify(2)."""

import ctypes
import errno
import os
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from . import call

PROCEED = None  # As a result: let the kernel carry the call out.
AT_FDCWD = -100

_CONTINUE = 1  # SECCOMP_USER_NOTIF_FLAG_CONTINUE
_RECEIVE, _SEND, _IS_WAITING, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103


class Request:
    """The next call on a listener. Its caller waits until `answer` is called."""

    def __init__(self, listener: int) -> None:
        received = ctypes.create_string_buffer(80)
        call("ioctl", listener, _RECEIVE, received)
        self.id, self.pid, _, self.number, _, _, *self.arguments = struct.unpack("QIIiIQ6Q", received)
        self.listener = os.dup(listener)  # A slow answer may outlive the job.

    def integer(self, position: int) -> int:
        return ctypes.c_int(self.arguments[position]).value

    def answer(self, decide: Callable[["Request"], int | None]) -> None:
        try:
            result, error = decide(self), 0
        except (OSError, ValueError, OverflowError, struct.error) as failure:
            result, error = 0, getattr(failure, "errno", None) or errno.EINVAL
        flags = _CONTINUE if result is PROCEED else 0
        response = struct.pack("QqiI", self.id, result or 0, -error, flags)
        with suppress(OSError):  # The caller has been killed or interrupted.
            call("ioctl", self.listener, _SEND, response)
        os.close(self.listener)

    @contextmanager
    def memory(self) -> Iterator[int]:
        with _opened(f"/proc/{self.pid}/mem", os.O_RDWR) as memory:
            call("ioctl", self.listener, _IS_WAITING, struct.pack("Q", self.id))  # The ID is still its own.
            yield memory

    def read(self, position: int, size: int) -> bytes:
        with self.memory() as memory:
            return os.pread(memory, size, self.arguments[position])

    def path(self, position: int) -> str:
        return os.fsdecode(self.read(position, 4096).partition(b"\0")[0])

    def locate(self, path: str, base: int = AT_FDCWD) -> str:
        """The caller's path, as the supervisor must spell it."""
        if path.startswith("/"):
            return path.replace("/proc/self/", f"/proc/{self.pid}/", 1)
        start = f"/proc/{self.pid}/cwd" if base == AT_FDCWD else f"/proc/{self.pid}/fd/{base}"
        return f"{start}/{path}" if path else start

    def replace_descriptor(self, theirs: int, ours: int, flags: int) -> None:
        call("ioctl", self.listener, _ADD_DESCRIPTOR, struct.pack("Q4I", self.id, 1, ours, theirs, flags))


@contextmanager
def _opened(path: str, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def inside(folders: tuple[str, ...], path: str, flags: int = 0) -> Iterator[str]:
    """A path to the same file that the caller cannot redirect. It must be in one of `folders`."""
    with _opened(path, os.O_PATH | flags) as descriptor:
        pinned = f"/proc/self/fd/{descriptor}"
        if not f"{Path(pinned).readlink()}/".startswith(folders):
            raise OSError(errno.EPERM, "outside the sandbox")
        yield pinned
