"""Blocking work while an agent is built, which a server's graph factory does on its event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def in_worker_thread(work: Callable[[], T]) -> T:
    """Do `work` and wait for it, in another thread if this one runs an event loop.

    `langgraph dev` refuses calls such as `os.getcwd` on its loop. A constructor cannot await, and must
    report a bad path at once, so the loop still waits for as long as the work takes.
    """
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(work).result()
    return work()
