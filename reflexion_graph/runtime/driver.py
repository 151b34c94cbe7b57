"""Write a part once, as a coroutine, and run it under both `invoke` and `ainvoke`.

Our coroutines wait only in `either`. Under `run_sync` that takes the blocking branch, so the
coroutine never suspends and needs no event loop.
"""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_blocking: ContextVar[bool] = ContextVar("blocking", default=False)
_cancelled: ContextVar[threading.Event | None] = ContextVar("cancelled", default=None)

# Whether a node awaits the running part itself. A part that a user's callable calls saves nothing.
driven: ContextVar[bool] = ContextVar("driven", default=False)


def run_sync(work: Coroutine[Any, Any, T]) -> T:
    token = _blocking.set(True)
    try:
        work.send(None)
    except StopIteration as finished:
        result: T = finished.value
        return result
    finally:
        _blocking.reset(token)
    work.close()
    raise RuntimeError("A part awaited something outside `either` in a synchronous run.")


async def run_async(work: Awaitable[T]) -> T:
    token = _blocking.set(False)
    try:
        return await work
    finally:
        _blocking.reset(token)


async def either(blocking: Callable[[], T], waiting: Callable[[], Awaitable[T]]) -> T:
    return blocking() if _blocking.get() else await waiting()


async def blocking(function: Callable[[], T]) -> T:
    """Call blocking code, off the event loop if there is one. Long work should poll `cancelled`."""

    async def in_thread() -> T:
        event = threading.Event()
        token = _cancelled.set(event)
        try:
            return await asyncio.to_thread(function)
        finally:
            event.set()
            _cancelled.reset(token)

    return await either(function, in_thread)


def cancelled() -> bool:
    """Whether whoever started this `blocking` call has stopped waiting for it."""
    event = _cancelled.get()
    return event is not None and event.is_set()


@dataclass(frozen=True)
class BuiltinRole(Generic[R, T]):
    """A built-in actor, evaluator or reflector: a plain callable that nodes can also await.

    `prepare` checks a new run's task before any model call. A `foreign` role wraps a user's object,
    whose model calls are not saved one by one.
    """

    work: Callable[[R], Coroutine[Any, Any, T]]
    prepare: Callable[[R], Coroutine[Any, Any, None]] | None = None
    foreign: bool = False

    def __call__(self, request: R) -> T:
        token = driven.set(False)
        try:
            return run_sync(self.work(request))
        finally:
            driven.reset(token)


async def call(function: Callable[[R], T | Awaitable[T]], request: R) -> T:
    """Call a part, a function or a coroutine function, whichever way the graph is running."""
    result: Any
    if isinstance(function, BuiltinRole):
        result = await function.work(request)
    elif inspect.iscoroutinefunction(function):
        result = function(request)
    else:
        result = await blocking(lambda: function(request))
    if inspect.isawaitable(result):
        result = await either(lambda: in_own_loop(result), lambda: result)
    return result  # type: ignore[no-any-return]


def in_own_loop(work: Awaitable[T]) -> T:
    # A thread of its own, because this one may already run a loop, as in a notebook.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(copy_context().run, lambda: asyncio.run(run_async(work))).result()
