"""Run a compiled agent with other arguments for the loop.

A graph of ours is built again. `create_agent` keeps no record of its arguments, so for an agent with the
middleware the new ones travel in its `RunnableConfig`.
"""

from typing import Any

from reflexion_graph.engine.models.choice import Model
from reflexion_graph.engine.runtime.wiring import Graph
from reflexion_graph.engine.settings.config import find, rebuilder_of
from reflexion_graph.middleware import VARIANTS, ReflexionMiddleware


def find_middleware(agent: object) -> ReflexionMiddleware | None:
    """The `ReflexionMiddleware` of a compiled agent, as `with_arguments` may have changed it."""
    if (built_with := _built_with(agent)) is None:
        return None
    config = getattr(agent, "config", None) or {}
    variants: dict[ReflexionMiddleware, ReflexionMiddleware] = config.get("configurable", {}).get(
        VARIANTS, {}
    )
    return variants.get(built_with, built_with)


def with_arguments(agent: Graph, **changes: Any) -> Graph:
    """A copy of an agent with some of the loop's arguments changed. The agent itself stays as it is.

        cheaper = with_arguments(agent, schedule=["revise"], max_trials=2)

    Args:
        agent: A graph from one of our factories or from `as_chat`, or an agent with `ReflexionMiddleware`.
            Such an agent keeps its tools, its system prompt and its other middleware.
        **changes: Arguments of that factory, or of the middleware. The middleware's agent also takes
            `model` and `store`. `prompts` and `prices` are added to the agent's own, by name.
            For a search, `method=None` gives the plain loop with the same roles.
    """
    if rebuild := rebuilder_of(agent):
        return rebuild(**changes).with_config(agent.config)
    if (middleware := find_middleware(agent)) is None:
        raise ValueError(
            "The agent must come from create_reflexion_agent or create_search_agent, "
            "or have a ReflexionMiddleware."
        )
    if "store" in changes:
        agent = agent.copy({"store": changes.pop("store")})
    # By the instance, because a subagent inherits the config and may have a middleware of its own.
    return agent.with_config(configurable={VARIANTS: {_built_with(agent): middleware.variant(**changes)}})


def stronger_models(agent: Graph) -> list[Model]:
    """The models that an agent's `escalate_to` holds, in order."""
    middleware = find_middleware(agent)
    config = middleware.config if middleware else find(agent)
    return list(config.models.escalate_to) if config else []


def _built_with(agent: object) -> ReflexionMiddleware | None:
    """LangChain makes each hook a node, which holds the middleware's bound method."""
    for node in getattr(getattr(agent, "builder", None), "nodes", {}).values():
        owner = getattr(getattr(node.runnable, "func", None), "__self__", None)
        if isinstance(owner, ReflexionMiddleware):
            return owner
    return None
