"""Reach the middleware around ours, which LangChain's hooks do not let us do.

Both ways run one of the agent's nodes again, from within the step that is under way. The request then comes
to us through all the middleware around ours.
"""

from contextlib import suppress
from typing import Any

from langgraph.config import get_config
from langsmith import tracing_context

from reflexion_graph.engine.internals.langgraph import running_nodes
from reflexion_graph.engine.runtime.driver import either
from reflexion_graph.middleware.invocation import Invocation
from reflexion_graph.middleware.run import AgentRun


class ModelDiscovered(BaseException):
    """Ends the pass that `discover_agent_model` makes. It is no `Exception`, so that no retry catches it."""


async def discover_agent_model(run: AgentRun) -> None:
    """After a resume, find out the agent's model and system prompt, without a call of that model."""
    run.invocation.is_probing = True
    try:
        with suppress(ModelDiscovered), tracing_context(enabled=False):  # It would show as an error.
            await _run_again("model", run.agent)
    finally:
        run.invocation.is_probing = False


async def pass_on(error: Exception, invocation: Invocation, key: str, node: str, given: Any) -> Any:
    """Let the middleware around ours deal with an error, such as a fallback with a refusal.

    To just raise it would fail the turn if none of them does. So the node runs again with the input `given`,
    we raise the error there, and what they leave unhandled is raised here. Returns the node's output.
    """
    invocation.passing_on[key] = [error]
    try:
        return await _run_again(node, given)
    finally:
        del invocation.passing_on[key]


def raise_if_passing_on(invocation: Invocation, key: str) -> None:
    """The first try in a node that `pass_on` runs raises the error again, in place of paying for it twice."""
    if waiting := invocation.passing_on.get(key):
        raise waiting.pop()


async def _run_again(name: str, given: Any) -> Any:
    node = running_nodes()[name]
    return await either(lambda: node.invoke(given, get_config()), lambda: node.ainvoke(given, get_config()))
