"""What an agent's roles and graphs show of themselves: their tools, their model and their response format."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode
from langgraph.pregel.protocol import PregelProtocol

from reflexion_graph.engine.defaults.agent import AgentActor
from reflexion_graph.engine.defaults.graph_actor import GraphActor
from reflexion_graph.engine.internals.model_calls import is_langchain_agent, request_of
from reflexion_graph.engine.runtime.driver import BuiltinRole, MadeBy


class AgentRequest(NamedTuple):
    """What an agent from `create_agent` was built with. Any other graph shows neither."""

    model: BaseChatModel | None = None
    response_schema: Any = None


def graph_in(actor: Any) -> Any:
    """The compiled graph that makes the attempts, if one does."""
    graph = actor.graph if isinstance(actor, AgentActor | GraphActor) else actor
    graph = getattr(graph, "bound", graph)
    return graph if isinstance(graph, PregelProtocol) else None


def with_subgraphs(graph: Any) -> list[Any]:
    if not hasattr(graph, "builder"):
        return []
    return [graph, *(each for _, each in graph.get_subgraphs(recurse=True) if hasattr(each, "builder"))]


def agent_request(graph: Any) -> AgentRequest:
    """That of the graph, or else of the first agent inside it, whose response is not the graph's."""
    agent = next(filter(is_langchain_agent, with_subgraphs(graph)), None)
    if not (agent and (request := request_of(agent))):
        return AgentRequest()
    schema = getattr(request.response_format, "schema", None)
    return AgentRequest(request.model, schema if agent is graph else None)


def tools_in(graph: Any) -> set[str]:
    """The names of the tools in the `ToolNode`s of a graph and its subgraphs."""
    nodes = [node.runnable for each in with_subgraphs(graph) for node in each.builder.nodes.values()]
    # `with_fallbacks` and `with_retry` wrap a node.
    unwrapped = [getattr(node, "runnable", getattr(node, "bound", node)) for node in nodes]
    return {name for node in unwrapped if isinstance(node, ToolNode) for name in node.tools_by_name}


def tools_given_to(role: Any) -> set[str]:
    """The names of the tools of a built-in role, such as `react(tools=...)`."""
    tools = [tool for _, arguments in factory_calls(role) for tool in arguments.get("tools") or ()]
    return {tool.name if isinstance(tool, BaseTool) else tool.__name__ for tool in tools}


def prompt_folders_of(role: Any) -> set[str]:
    """The folders of built-in prompts that a role uses, besides the loop's."""
    folders = set()
    for factory, _ in factory_calls(role):
        _, package, *inside = factory.__module__.split(".")
        if package == "tasks":
            folders.add(inside[0])
        if package == "evaluators" or inside[:1] in (["writing"], ["games"]):
            folders.add("judge")
    return folders


def factory_calls(role: Any) -> Iterator[MadeBy]:
    """How a built-in role was made, and each member of an `all_of`."""
    if isinstance(role, BuiltinRole) and role.made_by:
        yield role.made_by
        for member in role.made_by[1].get("evaluators", ()):
            yield from factory_calls(member)
