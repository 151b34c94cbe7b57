"""macOS: confine this process with Seatbelt, the system's own sandbox."""

import ctypes
import os
from collections.abc import Iterable

from . import Job, libc

# Not all of sysctl: `kern.procargs2` shows the environment of the user's other processes.
_BASE = """(version 1)
(deny default)
(allow process-fork process-exec file-map-executable file-read-metadata ipc-posix-sem)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.")
  (sysctl-name-prefix "kern.os") (sysctl-name "kern.hostname" "kern.version" "kern.argmax")
  (sysctl-name "kern.maxfilesperproc" "kern.usrstack64"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read-data (literal "/"))
(allow file-read-data file-write-data (subpath "/dev/fd"))"""
_LOOPBACK = """(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))"""


def profile(job: Job) -> str:
    readable, writable = _subpaths([*job["readable"], *job["writable"]]), _subpaths(job["writable"])
    rules = [
        _BASE,
        f"(allow file-read* {readable})",
        f"(allow file-write* network-bind network-inbound network-outbound {writable})",
    ]
    return "\n".join([*rules, _LOOPBACK] if job["loopback"] else rules)


def _subpaths(paths: Iterable[str]) -> str:
    """Seatbelt compares resolved paths: /tmp, for one, is /private/tmp."""
    escaped = (os.path.realpath(path).replace("\\", "\\\\").replace('"', '\\"') for path in paths)
    return " ".join(f'(subpath "{path}")' for path in escaped)


def restrict(job: Job) -> None:
    error = ctypes.c_char_p()
    if libc.sandbox_init(os.fsencode(profile(job)), ctypes.c_uint64(0), ctypes.byref(error)):
        raise OSError(f"Seatbelt refused: {os.fsdecode(error.value or b'no reason given')}")
