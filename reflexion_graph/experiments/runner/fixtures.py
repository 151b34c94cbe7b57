"""A fresh world for each run, so that no run sees what another's tools did."""

import copy
import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager
from typing import Any, TypeAlias, cast

from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.runner.inspection import walk

Setup: TypeAlias = Callable[[Any], AbstractContextManager[Any] | AbstractAsyncContextManager[Any]]


_HOW = "Put @contextlib.contextmanager on a function of the task that yields the run's context."


def checked_setup(setup: Any) -> Setup | None:
    """Raise for what can be told without calling it."""
    if setup is None:
        return None
    if inspect.isgeneratorfunction(setup) or inspect.isasyncgenfunction(setup):
        raise ValueError(f"setup must return a context manager, and it is a generator. {_HOW}")
    try:
        inspect.signature(setup).bind("task")
    except TypeError:
        raise ValueError(f"setup must be a function that takes one argument, the task. {_HOW}") from None
    return cast(Setup, setup)


@asynccontextmanager
async def fresh_fixture(setup: Setup, task: BenchTask) -> AsyncIterator[Any]:
    """Enter the user's context manager for this task, and yield what it yields.

    It is entered in the run's own asyncio task, so a context variable that it sets reaches that run alone.
    """
    given = {key: value for key, value in task.input.items() if key != "reference"}
    world = setup({"id": task.id, **copy.deepcopy(given)})
    if isinstance(world, AbstractAsyncContextManager):
        async with world as context:
            yield context
    elif isinstance(world, AbstractContextManager):
        with world as context:
            yield context
    else:
        kind = type(world).__name__
        raise ValueError(f"setup must return a context manager, and it returned a {kind}. {_HOW}")


def holds_a_connection(context: Any) -> bool:
    """Whether a context has a database connection in it, on which runs would share one transaction."""
    return any(
        hasattr(type(value), "commit") and hasattr(type(value), "rollback") for value, _ in walk(context)
    )
