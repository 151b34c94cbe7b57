"""What an agent's roles and graphs show of themselves: their model, response format and prompts."""

from typing import Any, NamedTuple

from langchain_core.language_models import BaseChatModel

from reflexion_graph.engine.defaults.listing import factory_calls, with_subgraphs
from reflexion_graph.engine.internals.model_calls import is_langchain_agent, request_of
from reflexion_graph.engine.variants import declared


class AgentRequest(NamedTuple):
    """What an agent from `create_agent` was built with. Any other graph shows neither."""

    model: BaseChatModel | None = None
    response_schema: Any = None


def agent_request(graph: Any) -> AgentRequest:
    """That of the graph, or else of the first agent inside it, whose response is not the graph's."""
    agent = next(filter(is_langchain_agent, with_subgraphs(graph)), None)
    if (declaration := declared(agent)) and declaration.loop.config.log:
        agent = declaration.rebuild(log=None)  # Or its log would have this look at it as a run that raised.
    if not (agent and (request := request_of(agent))):
        return AgentRequest()
    schema = getattr(request.response_format, "schema", None)
    return AgentRequest(request.model, schema if agent is graph else None)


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
