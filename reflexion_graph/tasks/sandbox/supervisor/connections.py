"""Linux: connect a confined program's socket, to loopback or to a socket file in its own folders.

The supervisor makes the call itself. If it only approved it, the program could swap the address meanwhile.
"""

import errno
import os
import select
import socket
import struct
from contextlib import ExitStack, suppress
from pathlib import Path

from . import call, syscalls
from .request import Request, inside

_THIS_MACHINE: dict[int, tuple[slice, tuple[str, ...]]] = {
    socket.AF_INET: (slice(4, 8), ("127.0.0.1", "0.0.0.0")),
    socket.AF_INET6: (slice(8, 24), ("::1", "::", "::ffff:127.0.0.1")),
}


def connect(request: Request, folders: tuple[str, ...], loopback: bool) -> int:
    address = request.read(1, min(request.integer(2), 128))
    (family,) = struct.unpack_from("H", address)
    with ExitStack() as stack:
        if family == socket.AF_UNIX and (path := os.fsdecode(address[2:].partition(b"\0")[0])):
            address = address[:2] + stack.enter_context(inside(folders, request.locate(path))).encode()
        elif not (loopback and _is_this_machine(family, address)):
            raise OSError(errno.EACCES, "not this machine")
        try:
            theirs = _borrow(request)
        except OSError:
            return _connect_a_replacement(request, family, address)
        stack.callback(os.close, theirs)
        return call("connect", theirs, address, len(address))


def _is_this_machine(family: int, address: bytes) -> bool:
    if family not in _THIS_MACHINE:
        return False
    where, hosts = _THIS_MACHINE[family]
    return any(address[where] == socket.inet_pton(family, host) for host in hosts)


def _borrow(request: Request) -> int:
    process = call("syscall", syscalls.PIDFD_OPEN, int(_field(f"/proc/{request.pid}/status", b"Tgid")), 0)
    try:
        return call("syscall", syscalls.PIDFD_GETFD, process, request.integer(0), 0)
    finally:
        os.close(process)


def _connect_a_replacement(request: Request, family: int, address: bytes) -> int:
    """Docker denies `pidfd_getfd`. A new socket then takes the place of the caller's, without its options."""
    flags = int(_field(f"/proc/{request.pid}/fdinfo/{request.integer(0)}", b"flags"), 8)
    with socket.socket(family) as new:
        new.setblocking(not flags & os.O_NONBLOCK)
        with suppress(OSError):
            new.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # The one that most clients set.
        try:
            error = call("connect", new.fileno(), address, len(address))
        except OSError as failure:
            error = failure.errno or errno.EINVAL
        if error == errno.EINPROGRESS and select.select([], [new], [], 0.05)[1]:
            error = new.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        if error in (0, errno.EINPROGRESS):
            request.replace_descriptor(request.integer(0), new.fileno(), flags & os.O_CLOEXEC)
    if error:
        raise OSError(error, "not connected")
    return 0


def _field(path: str, name: bytes) -> bytes:
    return Path(path).read_bytes().partition(b"\n" + name + b":")[2].partition(b"\n")[0]
