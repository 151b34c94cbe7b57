"""Bring a callback to every LangChain call in a block of code, however that code makes the call."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any, TypeVar

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.runnables.config import RunnableConfig, var_child_runnable_config
from langchain_core.tracers.context import register_configure_hook

T = TypeVar("T")

NO_DRAFTS = "reflexion_no_drafts"  # In a run's metadata: stream no role's tokens.

# The callbacks of the blocks that are open, the innermost first.
_callbacks: ContextVar[tuple[BaseCallbackHandler, ...]] = ContextVar("callbacks", default=())

# LangChain adds this one to every call, also to a call that is given a config of its own, as a tool is.
_innermost: ContextVar[BaseCallbackHandler | None] = ContextVar("innermost_callback", default=None)
register_configure_hook(_innermost, inheritable=True)


def is_watched() -> bool:
    """Whether this code runs in a block of `watched_by`."""
    return bool(_callbacks.get())


def is_in_node() -> bool:
    """Whether this code runs in a LangGraph node."""
    return "langgraph_node" in (var_child_runnable_config.get() or {}).get("metadata", {})


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    """Give a context variable this value for the block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextmanager
def watched_by(callback: BaseCallbackHandler, metadata: dict[str, Any], tags: list[str]) -> Iterator[None]:
    """Give the calls in the block this callback, this metadata and these tags."""
    _follow_into_thread_pools()
    config = (var_child_runnable_config.get() or RunnableConfig()).copy()
    config["metadata"] = {**config.get("metadata", {}), **metadata}
    config["tags"] = [*config.get("tags", []), *tags]
    config["callbacks"] = _with_first(callback, config)
    callbacks = callback, *(each for each in _callbacks.get() if each is not callback)
    with (
        setting(var_child_runnable_config, config),
        setting(_innermost, callback),
        setting(_callbacks, callbacks),
    ):
        yield


def _with_first(callback: BaseCallbackHandler, config: RunnableConfig) -> Any:
    """The config's callbacks after this one, so that no tracer sees an error before it is cleared of keys."""
    given = config.get("callbacks")
    if not isinstance(given, BaseCallbackManager):
        return [callback, *(each for each in given or [] if each is not callback)]
    manager = given.copy()
    manager.remove_handler(callback)
    for handlers in (manager.handlers, manager.inheritable_handlers):
        handlers.insert(0, callback)
        if config["metadata"].get(NO_DRAFTS):  # `astream_events` goes by no tag.
            handlers[:] = [each for each in handlers if not hasattr(each, "tap_output_iter")]
    return manager


@cache
def _follow_into_thread_pools() -> None:
    """Have `ThreadPoolExecutor.submit` hand the callbacks on with the work, as tracing libraries do.

    A pool's thread does not get the context of the code that submits to it, and nothing in a model call
    says whose it is. Work that is submitted outside a watched block is passed on untouched.
    """
    submit: Callable[..., Future[Any]] = ThreadPoolExecutor.submit

    @wraps(submit)
    def submit_watched(
        pool: ThreadPoolExecutor, work: Callable[..., T], /, *args: Any, **kwargs: Any
    ) -> Future[T]:
        if callbacks := _callbacks.get():
            return submit(pool, _run_watched, callbacks, work, *args, **kwargs)
        return submit(pool, work, *args, **kwargs)

    ThreadPoolExecutor.submit = submit_watched  # type: ignore[method-assign,assignment]


def _run_watched(
    callbacks: tuple[BaseCallbackHandler, ...], work: Callable[..., T], /, *args: Any, **kwargs: Any
) -> T:
    innermost, *outer = callbacks
    # Only the callbacks go along. With the node's whole config, a graph in the thread would be its subgraph.
    config = RunnableConfig(callbacks=outer) if outer else None
    with (
        setting(var_child_runnable_config, config),
        setting(_innermost, innermost),
        setting(_callbacks, callbacks),
    ):
        return work(*args, **kwargs)
