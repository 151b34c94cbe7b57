"""The process that forks, confines and ends sandboxed programs. It uses the standard library alone."""

import ctypes
import os
from typing import TypedDict

libc = ctypes.CDLL(None, use_errno=True) if os.name == "posix" else ctypes.pythonapi


class Job(TypedDict):
    """A `Policy`, and what to run under it. Without a `command`, that is the supervisor's Python program."""

    command: list[str]
    folder: str
    environment: dict[str, str]
    confined: bool
    landlock: int
    readable: list[str]
    writable: list[str]
    memory: int | None
    processes: int
    loopback: bool
    file_metadata: bool


def call(function: str, *arguments: object) -> int:
    """Call the C library, and raise `OSError` where it fails."""
    widened = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = getattr(libc, function)(*widened)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
