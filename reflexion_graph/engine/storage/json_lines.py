"""Add to a file of JSON lines."""

import os
import sys
from pathlib import Path

if sys.platform != "win32":
    import fcntl

MOST_REOPENINGS = 10  # Some file systems give a file another identity each time that it is opened.


def append_line(path: Path, text: str, *, durable: bool = False) -> None:
    """Add a line to a file that other threads and processes may be writing too, or may rotate.

    A new file is for its owner only. With `durable`, the line is on the disk once this has returned.
    """
    line = text.encode() + b"\n"
    for reopenings in range(MOST_REOPENINGS + 1):
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            if sys.platform != "win32":
                fcntl.flock(file, fcntl.LOCK_EX)  # Closing the file releases it, and so does a crash.
            opened = os.fstat(file.fileno())
            if reopenings < MOST_REOPENINGS and _has_been_rotated(path, opened):
                continue
            file.write(b"\n" + line if _ends_inside_a_line(path, opened.st_size) else line)
            if durable:
                file.flush()
                os.fsync(file.fileno())
            return


def _has_been_rotated(path: Path, opened: os.stat_result) -> bool:
    try:
        return not os.path.samestat(opened, path.stat())
    except FileNotFoundError:
        return True


def _ends_inside_a_line(path: Path, size: int) -> bool:
    """Whether a crash has cut the last line short. A pipe, such as the standard output, has no size."""
    if size == 0:
        return False
    try:
        with path.open("rb") as file:
            file.seek(size - 1)
            return file.read(1) not in (b"\n", b"")
    except FileNotFoundError:  # It has been rotated just now. Readers skip an empty line.
        return True
