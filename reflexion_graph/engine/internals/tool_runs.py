"""A patch of `BaseTool.run` and `arun`, which every call of a LangChain tool goes through.

A callback can watch a tool start, but is not given the tool and cannot answer in its place. A middleware does
not reach a subagent or a compiled graph, and the middleware inside it may still change the call.
Outside a block of `intercepting`, a tool runs as it always does.
"""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial, wraps
from typing import Any, TypeAlias

from langchain_core.tools import BaseTool

from reflexion_graph.engine.internals import relying_on
from reflexion_graph.engine.internals.thread_pools import Work, wrap_submitted_work


@dataclass(frozen=True)
class ToolRun:
    """A call that is about to run, after any edit of it."""

    tool: BaseTool
    args: Any  # Without those that LangGraph injects, such as the state.
    id: str | None  # `None` if code calls the tool, and expects its plain result.
    metadata: Mapping[str, Any]
    is_blocking: bool  # Under `invoke`, an interceptor must not suspend.


Proceed: TypeAlias = Callable[[], Awaitable[Any]]
Interceptor: TypeAlias = Callable[[ToolRun, Proceed], Awaitable[Any]]

_interceptors: ContextVar[tuple[Interceptor, ...]] = ContextVar("tool_interceptors", default=())


def intercepting(*interceptors: Interceptor) -> AbstractContextManager[None]:
    """Have each tool call in the block go through these, after those of the blocks around it."""
    _patch()
    return _set_to((*_interceptors.get(), *interceptors))


@contextmanager
def _set_to(interceptors: tuple[Interceptor, ...]) -> Iterator[None]:
    token = _interceptors.set(interceptors)
    try:
        yield
    finally:
        _interceptors.reset(token)


@cache
def _patch() -> None:
    run, arun = BaseTool.run, BaseTool.arun

    @wraps(run)
    def intercepted_run(tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        if not (interceptors := _interceptors.get()):
            return run(tool, tool_input, *args, **options)

        async def proceed() -> Any:
            return run(tool, tool_input, *args, **options)

        work = _through(interceptors, _described(tool, tool_input, options, is_blocking=True), proceed)
        try:
            work.send(None)
        except StopIteration as finished:
            return finished.value
        raise RuntimeError("An interceptor suspended a synchronous tool call.")

    @wraps(arun)
    async def intercepted_arun(tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        proceed = partial(arun, tool, tool_input, *args, **options)
        if not (interceptors := _interceptors.get()):
            return await proceed()
        return await _through(interceptors, _described(tool, tool_input, options, is_blocking=False), proceed)

    BaseTool.run, BaseTool.arun = intercepted_run, intercepted_arun  # type: ignore[method-assign,assignment]
    wrap_submitted_work(_with_interceptors)


def _described(tool: BaseTool, given: Any, options: Mapping[str, Any], *, is_blocking: bool) -> ToolRun:
    with relying_on("langchain-core"):
        args = tool._filter_injected_args(given) if isinstance(given, dict) else given
    return ToolRun(tool, args, options.get("tool_call_id"), options.get("metadata") or {}, is_blocking)


async def _through(interceptors: tuple[Interceptor, ...], call: ToolRun, proceed: Proceed) -> Any:
    for interceptor in reversed(interceptors):
        proceed = partial(interceptor, call, proceed)
    return await proceed()


def _with_interceptors(work: Work) -> Work:
    """A pool's thread does not get the context of the code that submits to it."""
    if not (interceptors := _interceptors.get()):
        return work

    def intercepted(*args: Any, **kwargs: Any) -> Any:
        with _set_to(interceptors):
            return work(*args, **kwargs)

    return intercepted
