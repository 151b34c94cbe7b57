"""What a sandboxed program may do, and how it ended."""

import mimetypes
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

_LINUX = ("/lib", "/lib64", "/usr/lib64", "/etc/ld.so.cache")
_MACOS = (
    *("/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes", "/Library/Apple"),
    *("/private/var/db/dyld", "/private/var/db/timezone", "/private/var/select"),
    *("/Library/Developer/CommandLineTools", "/Applications/Xcode.app"),
    *("/opt/homebrew/Cellar", "/usr/local/Cellar", "/opt/local/lib"),
)
# Programs, libraries and their tables only: /usr/src and /etc can hold a user's files.
SYSTEM: tuple[str, ...] = (
    *("/bin", "/usr/bin", "/usr/lib", "/usr/libexec", "/usr/local/lib", "/nix/store"),
    *("/usr/share/zoneinfo", "/usr/share/locale", "/etc/localtime", *map(str, mimetypes.knownfiles)),
    *("/dev/urandom", "/dev/random", "/dev/zero"),
    *(_MACOS if sys.platform == "darwin" else _LINUX),
)


class SandboxError(RuntimeError):
    """The sandbox or a toolchain is missing or broken. It is an error, never a failed trial."""


@dataclass(frozen=True, kw_only=True)
class Policy:
    """A program may use its own folder, read the system's programs and libraries, and do what is named here.

    Args:
        seconds: The limit on wall time.
        cpu_seconds: The limit on the CPU time of all its processes. With it, `seconds` counts only time
            in which they sleep or block, so that a busy machine cannot make a program fail.
        memory: Bytes for all its processes together, or `None` for no limit. Each thread's stack counts.
        processes: How many may exist at once.
        readable: Further files and folders that it may read and run.
        writable: Further files and folders that it may also change.
        environment: Its variables, beside `PATH`, `LANG`, `HOME` and `TMPDIR`. It inherits none.
        loopback: Whether it may listen on TCP ports, and connect to those of this machine.
        file_metadata: Whether it may change the modes, owners and times of files that it cannot write.
        unconfined: Run it with your own rights. Only the time limits and the environment then apply.
    """

    seconds: float = 10
    cpu_seconds: float | None = None
    memory: int | None = 1 << 30
    processes: int = 16
    readable: Sequence[str] = ()
    writable: Sequence[str] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    loopback: bool = False
    file_metadata: bool = False
    unconfined: bool = False


@dataclass(frozen=True)
class Outcome:
    """How a program ended. `exit_code` is negative if a signal or a limit ended it."""

    exit_code: int
    timed_out: bool
    stdout: str
    stderr: str
