"""The graphs and tools that an actor shows from outside. Those inside a function cannot be listed."""

from collections.abc import Iterator
from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.tools import tool as as_tool
from langgraph.prebuilt import ToolNode
from langgraph.pregel.protocol import PregelProtocol

from reflexion_graph.engine.defaults.agent import AgentActor
from reflexion_graph.engine.defaults.graph_actor import GraphActor
from reflexion_graph.engine.runtime.driver import BuiltinRole, MadeBy


def graph_in(actor: Any) -> Any:
    """The compiled graph that makes the attempts, if one does."""
    graph = actor.graph if isinstance(actor, AgentActor | GraphActor) else actor
    graph = getattr(graph, "bound", graph)
    return graph if isinstance(graph, PregelProtocol) else None


def with_subgraphs(graph: Any) -> list[Any]:
    if not hasattr(graph, "builder"):
        return []
    return [graph, *(each for _, each in graph.get_subgraphs(recurse=True) if hasattr(each, "builder"))]


def tools_in(graph: Any) -> list[BaseTool]:
    """The tools in the `ToolNode`s of a graph and its subgraphs."""
    nodes = [node.runnable for each in with_subgraphs(graph) for node in each.builder.nodes.values()]
    # `with_fallbacks` and `with_retry` wrap a node.
    unwrapped = [getattr(node, "runnable", getattr(node, "bound", node)) for node in nodes]
    return [tool for node in unwrapped if isinstance(node, ToolNode) for tool in node.tools_by_name.values()]


def tools_given_to(role: Any) -> list[BaseTool]:
    """The tools of a built-in role, such as `react(tools=...)`."""
    tools = [tool for _, arguments in factory_calls(role) for tool in arguments.get("tools") or ()]
    return [tool if isinstance(tool, BaseTool) else as_tool(tool) for tool in tools]


def factory_calls(role: Any) -> Iterator[MadeBy]:
    """How a built-in role was made, and each member of an `all_of`."""
    if isinstance(role, BuiltinRole) and role.made_by:
        yield role.made_by
        for member in role.made_by[1].get("evaluators", ()):
            yield from factory_calls(member)
