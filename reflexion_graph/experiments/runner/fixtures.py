"""A fresh test environment for each run, so that no run sees what another's tools did."""

import copy
import inspect
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager
from dataclasses import fields, is_dataclass
from typing import Any, TypeAlias, cast

from reflexion_graph.experiments.datasets.task import BenchTask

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
    given = {key: value for key, value in task.whole_input.items() if key != "reference"}
    fixture = setup({"id": task.id, **copy.deepcopy(given)})
    if isinstance(fixture, AbstractAsyncContextManager):
        async with fixture as context:
            yield context
    elif isinstance(fixture, AbstractContextManager):
        with fixture as context:
            yield context
    else:
        kind = type(fixture).__name__
        raise ValueError(f"setup must return a context manager, and it returned a {kind}. {_HOW}")


def holds_a_connection(context: Any, depth: int = 3) -> bool:
    """Whether a context has a database connection in it, on which runs would share one transaction."""
    if hasattr(type(context), "commit") and hasattr(type(context), "rollback"):
        return True
    if isinstance(context, list | tuple):
        inside = list(context)
    elif is_dataclass(context):
        inside = [getattr(context, each.name, None) for each in fields(context)]
    else:
        inside = list(
            (context if isinstance(context, Mapping) else getattr(context, "__dict__", {})).values()
        )
    return depth > 0 and any(holds_a_connection(each, depth - 1) for each in inside)
