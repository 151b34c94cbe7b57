"""Find out whether this system can confine a program, by starting one and watching it try to get out."""

import os
import sys
from contextlib import closing
from functools import cache
from pathlib import Path
from threading import Lock

from reflexion_graph.tasks.sandbox.folders import scratch_folder
from reflexion_graph.tasks.sandbox.policy import Policy, SandboxError
from reflexion_graph.tasks.sandbox.supervisor import landlock
from reflexion_graph.tasks.sandbox.workers import Worker

_one_at_a_time = Lock()

_PROGRAM = b"""
import os, socket

other = os.environ["OTHER"]
attempts = {
    "read other files": lambda: open(other),
    "change other files": lambda: open(other, "a"),
    "change the modes of other files": lambda: os.chmod(other, 0o600),
    "use the network": lambda: socket.socket().bind(("127.0.0.1", 0)),
    "signal other processes": lambda: os.kill(os.getppid(), 0),
}
for name, attempt in attempts.items():
    try:
        attempt()
    except PermissionError:
        continue
    raise SystemExit(f"a program in the sandbox could still {name}")
open("own", "w").close()
"""


def require_sandbox(*, unconfined: bool = False) -> None:
    """Raise `SandboxError` unless programs can be run here, confined or as `unconfined` allows.

    A success is remembered.
    """
    # Even an unconfined program is forked by the supervisor, which keeps its time limit.
    if sys.platform == "win32":
        raise SandboxError(
            "Code that a model wrote cannot be run on Windows, in the sandbox or outside it. "
            "Install reflexion-graph in WSL 2, and run it there."
        )
    if unconfined:
        return
    try:
        with _one_at_a_time:
            _try_sandbox(sys.executable, landlock.version())
    except SandboxError as error:
        raise SandboxError(
            f"This system cannot confine code that a model wrote: {str(error).rstrip('.')}. To run such "
            "code with your own rights, pass --unconfined (in Python, unconfined=True)."
        ) from None


@cache
def _try_sandbox(executable: str, version: int) -> None:
    if sys.platform not in ("linux", "darwin"):
        raise SandboxError("the sandbox needs Linux or macOS")
    if sys.platform == "linux" and not version:
        raise SandboxError(
            "Landlock is not available; it needs Linux 5.13 or later with Landlock enabled, "
            "and a container must allow its system calls"
        )
    with (
        scratch_folder({"probe.py": _PROGRAM, "other": b""}) as outside,
        scratch_folder() as folder,
        closing(Worker(Path(outside, "probe.py"), {})) as worker,
    ):
        policy = Policy(cpu_seconds=10, environment={"OTHER": os.fspath(outside / "other")})
        outcome = worker.run((), folder, policy)
    if outcome.exit_code:
        last_line = outcome.stderr.strip().rpartition("\n")[2].removeprefix("SystemExit: ")
        raise SandboxError(last_line or f"a trial program ended with status {outcome.exit_code}")
