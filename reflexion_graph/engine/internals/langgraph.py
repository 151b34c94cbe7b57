"""What the middleware, the storage and the experiments need, and for which LangGraph has no public way."""

import asyncio
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NoReturn, TypeVar

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.config import get_config
from langgraph.errors import ParentCommand
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import Runtime, get_runtime
from langgraph.store.base import BaseStore
from langgraph.types import Command

from reflexion_graph.engine.internals import relying_on

G = TypeVar("G", bound=CompiledStateGraph[Any, Any, Any, Any])


def running_graph() -> Any:
    """An object that all nodes of the running graph share, for as long as this `invoke` lasts."""
    configurable = get_config()["configurable"]
    with relying_on("langgraph"):
        return configurable["__pregel_call"].keywords["schedule_task"].__self__


def running_nodes() -> dict[str, Runnable[Any, Any]]:
    """The nodes of the graph that is running. A middleware is not told which agent it is part of."""
    with relying_on("langgraph"):
        return {name: node.bound for name, node in running_graph().nodes.items()}


class NodeEnded(ParentCommand):
    """Takes a node's output past the code around the place where it was made."""

    ls_run_status = "interrupted"  # What LangSmith shows for the runs that it ends, in place of an error.

    def __str__(self) -> str:
        """A trace has this text even where outputs are hidden, so it must not quote the output."""
        return "This is no error. The node has run again, and has ended with that run's output."

    __repr__ = __str__


def end_node_with(commands: Iterable[Command[Any]]) -> NoReturn:
    """End the running node from deep inside it, with the updates of these commands as its output."""
    with relying_on("langgraph"):
        writes = [write for command in commands for write in command._update_as_tuples()]
    raise NodeEnded(Command(graph=get_config()["configurable"]["checkpoint_ns"], update=writes)) from None


def current_checkpoint() -> tuple[BaseCheckpointSaver[Any], RunnableConfig] | None:
    """The checkpointer of the running graph, and this step's place in it. `None` if it has none."""
    configurable, step = get_config()["configurable"], get_runtime().execution_info
    with relying_on("langgraph"):
        saver = configurable["__pregel_checkpointer"]
    if not (isinstance(saver, BaseCheckpointSaver) and step and step.thread_id):
        return None
    of_the_graph = step.checkpoint_ns.rpartition("|")[0]  # The last part names the node.
    place = {"thread_id": step.thread_id, "checkpoint_ns": of_the_graph, "checkpoint_id": step.checkpoint_id}
    return saver, {"configurable": place}


def with_context(config: RunnableConfig, context: Any) -> RunnableConfig:
    """Hand a graph its context as a parent graph would. `context=` loses one that is empty, such as `[]`."""
    with relying_on("langgraph"):
        from langgraph._internal._constants import CONFIG_KEY_RUNTIME

    configurable = {**config.get("configurable", {}), CONFIG_KEY_RUNTIME: Runtime(context=context)}
    return {**config, "configurable": configurable}


def middleware_in(agent: object) -> list[Any]:
    """The middleware with a `before_agent` hook. LangChain makes it a node that holds the bound method."""
    if not isinstance(agent, CompiledStateGraph):
        return []
    hooks: list[Any] = [
        node.runnable for name, node in agent.builder.nodes.items() if name.endswith(".before_agent")
    ]
    with relying_on("langchain"):
        return [(hook.func or hook.afunc).__self__ for hook in hooks]


def with_methods_wrapped(graph: G, **wrappers: Callable[..., Any]) -> G:
    """Patch this graph and its copies, so that each named method is `wrapper(method, ...)`.

    `compile` chooses the class of a graph, so there is no subclass in which to override them.
    """
    with relying_on("langgraph"):
        copy = graph.copy
        methods = {name: partial(wrapper, getattr(graph, name)) for name, wrapper in wrappers.items()}
    vars(graph).update(methods, copy=lambda update=None: with_methods_wrapped(copy(update), **wrappers))
    return graph


async def stop_worker(store: BaseStore) -> None:
    """LangGraph's async store never stops its task, and the event loop may outlive the database."""
    with relying_on("langgraph-checkpoint"):
        worker = store._task  # type: ignore[attr-defined]
    worker.cancel()
    await asyncio.wait([worker])
