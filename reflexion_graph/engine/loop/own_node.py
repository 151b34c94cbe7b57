"""A user's own node in the loop, with its model calls counted."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from langgraph.config import get_config
from langgraph.graph import StateGraph
from langgraph.types import Command

from reflexion_graph.engine.loop.node_context import NodeContext, NodeWork
from reflexion_graph.engine.runtime.driver import checkpoint_model_calls, either
from reflexion_graph.state import State, Update

NAME = "before_reflector"


def counted(node: Callable[..., Any], state_schema: type[Any]) -> NodeWork:
    """The node, with its model calls in the run's `usage` and under its budgets."""
    # LangGraph knows which arguments a node wants, such as `config` or `runtime`.
    builder = StateGraph(state_schema).add_node(NAME, node, input_schema=state_schema)
    runnable: Any = builder.nodes[NAME].runnable

    async def run_and_count(state: State, run: NodeContext) -> Any:
        failed, result = state["trials"][-1], None
        with run.meter(NAME, failed["number"], state) as meter:
            checkpoint_model_calls.set(
                False
            )  # The user's code makes the calls, so they are not saved one by one.
            result = await either(
                lambda: runnable.invoke(state, get_config()), lambda: runnable.ainvoke(state, get_config())
            )
        update = meter.charged(state) | meter.ending

        def merged(theirs: Update) -> Update:
            """A node may return the whole state, whose `usage` is then out of date."""
            if not meter.usage["calls"]:
                return theirs | update
            trials = {each["number"]: each for each in (failed, *theirs.get("trials", []))}
            trial = trials[failed["number"]]
            trials[failed["number"]] = {**trial, "usage": {**trial["usage"], NAME: meter.usage}}
            return theirs | update | {"trials": list(trials.values())}

        if result is None or isinstance(result, dict):
            return merged(result or {})
        if isinstance(result, Command) and isinstance(result.update, dict) and not result.graph:
            return replace(result, update=merged(result.update))
        return [*(result if isinstance(result, list) else [result]), Command(update=merged({}))]

    return run_and_count
