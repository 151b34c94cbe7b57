"""Linux: limit the files that this process can use, and the processes that it can reach. See landlock(7)."""

import os
import stat
import struct
import sys

from . import Job, call

TRUNCATE_VERSION, SIGNAL_VERSION = 3, 6  # Linux 6.2 and 6.12. Before them, `seccomp.py` fills in.

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_CHAR, _MAKE_BLOCK, _TRUNCATE, _IOCTL_DEV = 1 << 6, 1 << 11, 1 << 14, 1 << 15
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV
_RIGHTS_IN_VERSION = {1: 13, 2: 14, 3: 15, 4: 15, 5: 16}
_SCOPE_SOCKETS_AND_SIGNALS = 3


def version() -> int:
    """The version that the kernel offers, or 0 if it offers none."""
    try:
        return call("syscall", _CREATE_RULESET, None, 0, 1) if sys.platform == "linux" else 0
    except OSError:
        return 0


def restrict(job: Job) -> None:
    known = (1 << _RIGHTS_IN_VERSION[min(job["landlock"], 5)]) - 1
    scopes = _SCOPE_SOCKETS_AND_SIGNALS if job["landlock"] >= SIGNAL_VERSION else 0
    attributes = struct.pack("QQQ", known, 0, scopes)
    ruleset = call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    for path in job["readable"]:
        _grant(ruleset, path, _EXECUTE | _READ_FILE | _READ_DIR)
    for path in job["writable"]:
        _grant(ruleset, path, known & ~(_MAKE_CHAR | _MAKE_BLOCK))
    call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _grant(ruleset: int, path: str, rights: int) -> None:
    try:
        target = os.open(path, os.O_PATH)
    except OSError:  # Not on this system.
        return
    if not stat.S_ISDIR(os.fstat(target).st_mode):
        rights &= _FILE_RIGHTS
    call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, target), 0)
    os.close(target)
