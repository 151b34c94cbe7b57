"""Linux: deny the system calls that Landlock does not cover, or refer them to the supervisor."""

import ctypes
import errno
import signal
import socket
import struct
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from . import call, landlock, syscalls

ALLOW, ASK, _ERRNO = 0x7FFF0000, 0x7FC00000, 0x00050000
DENY, ABSENT = _ERRNO | errno.EPERM, _ERRNO | errno.ENOSYS

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NEW_LISTENER, _WAIT_KILLABLE = 1 << 3, 1 << 5
_CLONE_THREAD, _CLONE_NAMESPACES = 0x10000, 0x7E020000
_O_TRUNC, _O_ACCMODE, _MSG_FASTOPEN, _SOCKET_TYPE = 0o1000, 3, 0x20000000, 0xF
_TERMINAL_INPUT = (0x5412, 0x541C)  # TIOCSTI, TIOCLINUX
_TERMINAL_AND_DESCRIPTOR = 0x5400  # The ioctl requests of other kinds include those of chattr.
_SIGNAL_ON_INPUT = {"fcntl": (8, 15), "ioctl": (0x8901, 0x8902)}  # F_SETOWN(_EX), FIOSETOWN, SIOCSPGRP
_FILE_CAPABILITIES = 0b1011  # CHOWN, DAC_OVERRIDE and FOWNER: root still reaches what Landlock grants.


class Argument(NamedTuple):
    """Matches a call whose argument at `position`, under `mask`, is `value`."""

    position: int
    value: int
    mask: int = 0xFFFFFFFF


Rule = tuple[str | int, int, *tuple[Argument, ...]]  # A call, its action, and when. The first match decides.


@cache
def program_for(version: int, loopback: bool, file_metadata: bool, limited_memory: bool) -> bytes:
    rules: list[Rule] = [
        *_process_rules(version),
        *_file_rules(version, file_metadata),
        *_socket_rules(loopback),
    ]
    if limited_memory:
        rules.append(("memfd_create", ABSENT))  # Its memory would belong to no process.
    rules += [(number, ALLOW) for number in syscalls.HARMLESS_SHARED]
    return assemble(rules, newer_calls=ABSENT)


def _process_rules(version: int) -> Iterator[Rule]:
    yield from ((name, DENY) for name in syscalls.HOST)
    yield "clone", ALLOW, Argument(0, _CLONE_THREAD, _CLONE_THREAD | _CLONE_NAMESPACES)
    yield "clone", ASK, Argument(0, 0, _CLONE_NAMESPACES)
    yield from (("clone", DENY), ("fork", ASK), ("vfork", ASK))
    yield "rt_sigaction", ASK, Argument(0, signal.SIGCHLD)
    yield from (("prlimit64", ALLOW, Argument(0, 0)), ("prlimit64", DENY))
    yield from (("ioctl", DENY, Argument(1, request)) for request in _TERMINAL_INPUT)
    if version >= landlock.SIGNAL_VERSION:
        yield syscalls.PIDFD_SEND_SIGNAL, ALLOW
        return
    yield from ((name, ASK) for name in syscalls.SIGNALS)
    for name, requests in _SIGNAL_ON_INPUT.items():
        yield from ((name, DENY, Argument(1, request)) for request in requests)


def _file_rules(version: int, file_metadata: bool) -> Iterator[Rule]:
    if not file_metadata:
        yield from ((name, ASK) for name in ("chmod", "fchmod", "fchmodat", "utimensat"))
        yield from ((name, DENY) for name in syscalls.OWNERS_AND_ATTRIBUTES)
        yield "ioctl", ALLOW, Argument(1, _TERMINAL_AND_DESCRIPTOR, 0xFF00)
        yield "ioctl", _ERRNO | errno.EOPNOTSUPP
    if version < landlock.TRUNCATE_VERSION:
        yield "truncate", ASK
        for name, position in (("open", 1), ("openat", 2)):
            for not_for_writing in (0, _O_ACCMODE):
                yield name, DENY, Argument(position, _O_TRUNC | not_for_writing, _O_TRUNC | _O_ACCMODE)


def _socket_rules(loopback: bool) -> Iterator[Rule]:
    """Only sockets that must connect before they send, so that `connect` is the one way out."""
    stream = Argument(1, socket.SOCK_STREAM, _SOCKET_TYPE)
    for name in ("socket", "socketpair"):
        yield name, ALLOW, Argument(0, socket.AF_UNIX), stream
    yield "socketpair", ALLOW, Argument(0, socket.AF_UNIX), Argument(1, socket.SOCK_SEQPACKET, _SOCKET_TYPE)
    if loopback:
        for family in (socket.AF_INET, socket.AF_INET6):
            for protocol in (0, socket.IPPROTO_TCP):
                yield "socket", ALLOW, Argument(0, family), stream, Argument(2, protocol)
        yield "socket", ALLOW, Argument(0, socket.AF_NETLINK), Argument(2, socket.NETLINK_ROUTE)
        for name, position in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
            yield name, DENY, Argument(position, _MSG_FASTOPEN, _MSG_FASTOPEN)
    yield from (("socket", DENY), ("socketpair", DENY), ("connect", ASK))


def assemble(rules: Iterable[Rule], newer_calls: int) -> bytes:
    """A BPF program. A call without a rule is allowed, unless it is from Linux 5.1 or later."""
    architecture, numbers = syscalls.native()
    load_number = (_LOAD, 0, 0, 0)
    code = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), (_RETURN, 0, 0, ABSENT), load_number]
    for name, action, *arguments in rules:
        if (number := name if isinstance(name, int) else numbers.get(name)) is None:
            continue
        body = [(_RETURN, 0, 0, action)]
        for position, value, mask in arguments:
            body[:0] = [
                (_LOAD, 0, 0, 16 + 8 * position),
                (_AND, 0, 0, mask),
                (_IF_EQUAL, 0, len(body), value),
            ]
        body += [load_number] if arguments else []
        code += [(_IF_EQUAL, 0, len(body), number), *body]
    code += [
        (_IF_AT_LEAST, 0, 1, syscalls.FIRST_SHARED),
        (_RETURN, 0, 0, newer_calls),
        (_RETURN, 0, 0, ALLOW),
    ]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in code)


def drop_privileges() -> None:
    """Give up root's capabilities, and gaining any by running a program."""
    call("prctl", 38, 1, 0, 0, 0)  # PR_SET_NO_NEW_PRIVS
    header, held = ctypes.create_string_buffer(struct.pack("Ii", 0x20080522, 0)), (ctypes.c_uint32 * 6)()
    call("capget", header, held)
    kept = held[1] & _FILE_CAPABILITIES
    call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))


def install(program: bytes, flags: int = 0) -> int:
    code = ctypes.create_string_buffer(program)
    described = struct.pack("HP", len(program) // 8, ctypes.addressof(code))
    return call("syscall", syscalls.native()[1]["seccomp"], 1, flags, described)


def install_with_listener(program: bytes) -> int:
    """Returns the descriptor on which the calls marked `ASK` arrive."""
    try:
        return install(program, _NEW_LISTENER | _WAIT_KILLABLE)
    except OSError:  # Before Linux 5.19.
        return install(program, _NEW_LISTENER)
