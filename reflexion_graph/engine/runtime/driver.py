"""Write a role once, as a coroutine, and run it under both `invoke` and `ainvoke`.

Our coroutines wait only in `either`. Under `run_sync` that takes the blocking branch, so the
coroutine never suspends and needs no event loop.
"""

import asyncio
import inspect
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, replace
from functools import cache, wraps
from typing import Any, Generic, ParamSpec, TypeAlias, TypeVar

T = TypeVar("T")
R = TypeVar("R")
P = ParamSpec("P")
MadeBy: TypeAlias = tuple[Callable[..., Any], dict[str, Any]]

# asyncio's own pool has as few as five threads, and a run's time budget would go on waiting for one.
MAX_THREADS = 1024

_depth: ContextVar[int] = ContextVar("depth", default=0)
_blocking: ContextVar[bool] = ContextVar("blocking", default=False)
_cancelled: ContextVar[threading.Event | None] = ContextVar("cancelled", default=None)

# Built-in roles checkpoint their model calls only when a node calls them directly. This says whether it did.
checkpoint_model_calls: ContextVar[bool] = ContextVar("checkpoint_model_calls", default=False)


def run_sync(work: Coroutine[Any, Any, T]) -> T:
    """Run one of our coroutines to its end, without an event loop."""
    token = _blocking.set(True)
    try:
        work.send(None)
    except StopIteration as finished:
        result: T = finished.value
        return result
    finally:
        _blocking.reset(token)
    work.close()
    raise RuntimeError("A role awaited something outside `either` in a synchronous run.")


async def run_async(work: Awaitable[T]) -> T:
    token = _blocking.set(False)
    try:
        return await work
    finally:
        _blocking.reset(token)


async def either(blocking: Callable[[], T], waiting: Callable[[], Awaitable[T]]) -> T:
    """Do the same work in the way that the graph is running: blocking under `invoke`, else awaited."""
    return blocking() if _blocking.get() else await waiting()


async def blocking(function: Callable[[], T]) -> T:
    """Call blocking code, off the event loop if there is one. Long work should poll `cancelled`."""

    async def in_thread() -> T:
        event = threading.Event()
        token = _cancelled.set(event)
        try:
            return await asyncio.get_running_loop().run_in_executor(_threads(), copy_context().run, function)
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

    `prepare` checks a new run's task before any model call. An evaluator's may return what it found out,
    which is added to the task's data. A `foreign` role wraps a user's object, whose model calls are not
    saved one by one. `made_by` is the public factory that made the role, and its arguments.
    """

    work: Callable[[R], Coroutine[Any, Any, T]]
    prepare: Callable[[R], Coroutine[Any, Any, Mapping[str, Any] | None]] | None = None
    foreign: bool = False
    made_by: MadeBy | None = None

    def __call__(self, request: R) -> T:
        token = checkpoint_model_calls.set(False)
        try:
            return run_sync(self.work(request))
        finally:
            checkpoint_model_calls.reset(token)


Role = TypeVar("Role", bound=BuiltinRole[Any, Any])


def role_factory(make: Callable[P, Role]) -> Callable[P, Role]:
    """Note on each role how it was made, so that an experiment can tell whether it has changed."""

    @wraps(make)
    def made(*args: P.args, **kwargs: P.kwargs) -> Role:
        role = make(*args, **kwargs)
        return replace(role, made_by=(make, inspect.signature(make).bind(*args, **kwargs).arguments))

    return made


async def call(function: Callable[[R], T | Awaitable[T]], request: R) -> T:
    """Call a built-in role, a function or a coroutine function, whichever way the graph is running."""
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
    """Wait for a coroutine from blocking code, even in a thread that runs a loop, as a notebook's does.

    The loop stays open, because an async client belongs to the loop that first used it. A nested call gets
    another loop, since its caller may be blocking the first.
    """
    outcome: Future[T] = Future()
    depth, started = _depth.get(), threading.Event()

    async def run() -> None:
        started.set()
        _depth.set(depth + 1)
        try:
            outcome.set_result(await run_async(work))
        except BaseException as error:  # A task's `SystemExit` would stop the loop.
            outcome.set_exception(error)

    with _starting:
        loop = _loop(depth)
    running = asyncio.run_coroutine_threadsafe(run(), loop)
    try:
        wait([outcome])
    except BaseException:  # On Ctrl-C, let the work clean up.
        running.cancel()
        wait([outcome] if started.is_set() else [])
        raise
    return outcome.result()


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_THREADS, "reflexion")


@cache
def _loop(depth: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=f"reflexion-loop-{depth}", daemon=True).start()
    return loop


_starting = threading.Lock()

if hasattr(os, "register_at_fork"):  # A forked child has none of these threads.
    os.register_at_fork(after_in_child=_threads.cache_clear)
    os.register_at_fork(after_in_child=_loop.cache_clear)
