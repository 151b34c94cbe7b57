"""Bring a callback to every LangChain call in a block of code, however that code makes the call."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.runnables.config import RunnableConfig, var_child_runnable_config
from langchain_core.tracers.context import register_configure_hook

from reflexion_graph.engine.internals.langchain import streams_tokens
from reflexion_graph.engine.internals.thread_pools import wrap_submitted_work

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


def innermost_callback() -> BaseCallbackHandler | None:
    """That of the block of `watched_by` in which this code runs."""
    return _innermost.get()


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
    wrap_submitted_work(_with_callbacks)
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
            handlers[:] = [each for each in handlers if not streams_tokens(each)]
    return manager


def _with_callbacks(work: Callable[..., T]) -> Callable[..., T]:
    """Work for a thread pool, with the callbacks of the open blocks. Outside any block it is unchanged.

    A pool's thread does not get the context of the code that submits to it, and nothing in a model call
    says whose it is.
    """
    callbacks = _callbacks.get()
    return partial(_run_watched, callbacks, work) if callbacks else work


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
