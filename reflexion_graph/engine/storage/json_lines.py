"""Add to a file of JSON lines."""

import os
import sys
from pathlib import Path

if sys.platform != "win32":
    import fcntl


def append_line(path: Path, text: str, *, durable: bool = False) -> None:
    """Add a line to a file that other threads and processes may be writing too.

    With `durable`, it is on the disk once this has returned.
    """
    line = text.encode() + b"\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        if sys.platform != "win32":
            fcntl.flock(file, fcntl.LOCK_EX)  # Closing the file releases it, and so does a crash.
        file.write(b"\n" + line if _ends_inside_a_line(path) else line)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def _ends_inside_a_line(path: Path) -> bool:
    """Whether a crash has cut the last line short. A pipe, such as the standard output, has no size."""
    if path.stat().st_size == 0:
        return False
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read(1) != b"\n"
