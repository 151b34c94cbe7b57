"""An experiment runs each task many times, so it runs no tool with side effects unless it is told to."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.runnables.config import ensure_config
from langchain_core.tools import BaseTool

from reflexion_graph.engine.internals.tool_runs import Proceed, ToolRun, intercepting
from reflexion_graph.engine.tools.repeatable import is_safe_to_repeat


class _ToolStarted(BaseException):
    """It is no `Exception`, so that no retry or error handler in the user's agent catches it."""


def refuse_side_effects(tools: Iterable[BaseTool]) -> None:
    if names := sorted({tool.name for tool in tools if not is_safe_to_repeat(tool)}):
        raise ValueError(
            f"The agent has tools that may have side effects ({', '.join(names)[:200]}), and an experiment "
            "runs each task many times. Give each run a test environment with --setup FILE:NAME, or let them "
            "really run with --live-tools (in Python, setup= or live_tools=True). "
            'A tool that only reads can say so with metadata={"readOnlyHint": True}.'
        )


@contextmanager
def stopping_at_side_effects() -> Iterator[None]:
    """Refuse a tool that could not be listed beforehand, such as one in a function, before it runs."""
    started: list[BaseTool] = []

    async def stop(call: ToolRun, proceed: Proceed) -> Any:
        is_the_agents = ensure_config()["metadata"].get("role", "actor") == "actor"
        if is_the_agents and not is_safe_to_repeat(call.tool):
            started.append(call.tool)
            raise _ToolStarted
        return await proceed()

    try:
        with intercepting(stop):
            yield
    finally:  # Whatever the agent has made of the exception.
        refuse_side_effects(started)
