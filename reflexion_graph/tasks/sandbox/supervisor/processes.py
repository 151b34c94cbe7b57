"""Find and end the processes below the supervisor."""

import os
import signal
import sys
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from . import call

_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> bool:
    """Keep every descendant below this process, however it detaches itself. Only Linux can."""
    try:
        return sys.platform == "linux" and call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    except OSError:
        return False


def descendants() -> dict[int, int]:
    """The ID of each process below this one, with that of its process group."""
    children = defaultdict(list)
    for folder in Path("/proc").iterdir() if sys.platform == "linux" else ():
        with suppress(OSError, ValueError):
            pid = int(folder.name)
            _, parent, group = (folder / "stat").read_bytes().rpartition(b")")[2].split()[:3]
            children[int(parent)].append((pid, int(group)))
    found = children.pop(os.getpid(), [])
    for pid, _ in found:  # The list grows by each one's children.
        found += children.pop(pid, [])
    return dict(found)


def reap(exit_codes: dict[int, int]) -> bool:
    """Collect the children that have ended. Returns whether any is left."""
    try:
        while True:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if pid == 0:
                return True
            exit_codes[pid] = os.waitstatus_to_exitcode(status)
    except ChildProcessError:
        return False


def end_all(group: int) -> bool:
    """Kill a job's process group and all other descendants. Returns whether none is left."""
    with suppress(OSError):
        os.killpg(group, signal.SIGKILL)
    deadline = time.monotonic() + 10
    while (left := reap({})) and time.monotonic() < deadline:
        for pid in descendants():
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.002)
    return not left
