"""What a sandboxed process may do, enforced by sandlock with Landlock and seccomp."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

NETWORK_ABI, SIGNAL_ABI = 4, 6  # The Landlock versions of Linux 6.7 and 6.12.

# Programs and libraries only: /usr/src and /etc can hold a user's files.
SYSTEM = (
    *("/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/local/lib"),
    *("/nix/store", "/usr/share/zoneinfo", "/etc/ld.so.cache", "/dev/urandom", "/dev/random", "/dev/zero"),
)
# Landlock guards what is in a file, but not its mode, owner, times or attributes.
_METADATA_CALLS = (
    *("chmod", "fchmod", "fchmodat", "fchmodat2", "chown", "fchown", "lchown", "fchownat", "file_setattr"),
    *("utime", "utimes", "utimensat", "futimesat", "setxattr", "lsetxattr", "fsetxattr", "setxattrat"),
    *("removexattr", "lremovexattr", "fremovexattr", "removexattrat"),
)
_HOST_CALLS = (
    *("settimeofday", "clock_settime", "clock_adjtime", "adjtimex", "setpriority", "ioprio_set"),
    *("sched_setaffinity", "sched_setattr", "sched_setparam", "sched_setscheduler"),
)
_SIGNAL_CALLS = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "pidfd_send_signal")


class SandboxError(RuntimeError):
    """The sandbox or a toolchain is missing or broken. It is a fault, never a failed trial."""


@dataclass(frozen=True, kw_only=True)
class Policy:
    """A process may use its own folder, read `SYSTEM`, and do nothing else that is not named here."""

    seconds: float = 10
    memory: int | None = 1 << 30
    processes: int = 16
    readable: Sequence[str] = ()
    writable: Sequence[str] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    loopback: bool = False
    file_metadata: bool = False
    unconfined: bool = False


def require_confinement() -> int:
    """The kernel's Landlock version, or `SandboxError` if it cannot confine a process."""
    reason = "that needs Linux"
    if sys.platform == "linux":
        try:
            from sandlock import landlock_abi_version

            if (version := int(landlock_abi_version())) >= NETWORK_ABI:
                return version
            reason = "that needs Linux 6.7 or later, with Landlock enabled"
        except (ImportError, OSError) as error:
            reason = f"sandlock does not load ({error})"
    raise SandboxError(
        f"This system cannot confine code that a model wrote: {reason}. To run such code with "
        "your own rights, pass --unconfined (in Python, unconfined=True)."
    )


def start_confined(
    command: Sequence[str], folder: Path, environment: dict[str, str], policy: Policy, *, piped: bool
) -> Any:
    version = require_confinement()
    from sandlock import Protection, Sandbox, StdioMode

    sandbox = Sandbox(
        cwd=str(folder),
        fs_readable=[path for path in (*SYSTEM, *policy.readable) if Path(path).exists()],
        fs_writable=[path for path in (str(folder), "/dev/null", *policy.writable) if Path(path).exists()],
        net_allow=["127.0.0.1:*", "[::1]:*"] if policy.loopback else [],
        net_allow_bind=["*"] if policy.loopback else [],
        clean_env=True,
        env=environment,
        max_memory=policy.memory,
        max_processes=policy.processes,
        no_coredump=True,
        extra_deny_syscalls=[
            *_HOST_CALLS,
            *(() if policy.file_metadata else _METADATA_CALLS),
            *(() if version >= SIGNAL_ABI else _SIGNAL_CALLS),
        ],
        allow_degraded=[
            Protection.FS_IOCTL_DEV,
            Protection.SIGNAL_SCOPE,
            Protection.ABSTRACT_UNIX_SOCKET_SCOPE,
        ],
    )
    return sandbox.popen(
        command, StdioMode.PIPED if piped else StdioMode.NULL, StdioMode.PIPED, StdioMode.PIPED
    )
