"""What the middleware and the experiments need, and for which LangGraph has no public way.

Each does nothing, or returns `None`, if a later LangGraph keeps them elsewhere. The tests then fail.
"""

from typing import Any
from uuid import uuid4

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.config import get_config
from langgraph.runtime import Runtime, get_runtime

from reflexion_graph.engine.runtime.driver import either


def running_node(name: str) -> Runnable[Any, Any] | None:
    """A node of the graph that is running. A middleware is not told which agent it is part of."""
    try:
        loop = get_config()["configurable"]["__pregel_call"].keywords["schedule_task"].__self__
        node: Runnable[Any, Any] = loop.nodes[name].bound
    except (AttributeError, KeyError):
        return None
    return node


def with_context(config: RunnableConfig, context: Any) -> RunnableConfig:
    """Hand a graph its context as a parent graph would. `context=` loses one that is empty, such as `[]`."""
    configurable = {**config.get("configurable", {}), "__pregel_runtime": Runtime(context=context)}
    return {**config, "configurable": configurable}


async def leave_note(name: str, value: Any) -> None:
    """Keep a value with this step's checkpoint. What a node writes to the state is lost if it raises."""
    if found := _checkpoint():
        saver, config = found
        arguments = config, [(name, value)], str(uuid4())  # No task has this id, so none counts as done.
        await either(lambda: saver.put_writes(*arguments), lambda: saver.aput_writes(*arguments))


async def notes_left(name: str) -> list[Any]:
    """What `leave_note` kept in earlier runs of this step."""
    if not (found := _checkpoint()):
        return []
    saver, config = found
    stored = await either(lambda: saver.get_tuple(config), lambda: saver.aget_tuple(config))
    writes = stored.pending_writes if stored else None
    return [value for _, channel, value in writes or [] if channel == name]


def _checkpoint() -> tuple[BaseCheckpointSaver[Any], RunnableConfig] | None:
    saver, step = get_config()["configurable"].get("__pregel_checkpointer"), get_runtime().execution_info
    if not (isinstance(saver, BaseCheckpointSaver) and step and step.thread_id):
        return None
    of_the_graph = step.checkpoint_ns.rpartition("|")[0]  # The last part names the node.
    place = {"thread_id": step.thread_id, "checkpoint_ns": of_the_graph, "checkpoint_id": step.checkpoint_id}
    return saver, {"configurable": place}


def middleware_in(agent: object) -> list[Any]:
    """The middleware of a compiled agent. LangChain makes each hook a node, which holds its bound method."""
    nodes = getattr(getattr(agent, "builder", None), "nodes", {}).values()
    owners = [getattr(getattr(node.runnable, "func", None), "__self__", None) for node in nodes]
    return [owner for owner in owners if owner is not None]
