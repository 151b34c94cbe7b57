"""Run a compiled agent as it is, but with other arguments for its `ReflexionMiddleware`.

`create_agent` keeps no record of its own arguments, so the agent cannot be built again. The new
arguments travel in its `RunnableConfig` instead.
"""

from typing import Any

from reflexion_graph.middleware import VARIANTS, ReflexionMiddleware
from reflexion_graph.runtime.wiring import Graph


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
    """A copy of the agent whose middleware has these arguments changed. All else is shared.

    single = with_arguments(agent, max_trials=1, log=None)
    """
    if (middleware := find_middleware(agent)) is None:
        raise ValueError("The agent has no ReflexionMiddleware.")
    variant = ReflexionMiddleware(**middleware.arguments | changes)
    # By the instance, because a subagent inherits the config and may have a middleware of its own.
    return agent.with_config(configurable={VARIANTS: {_built_with(agent): variant}})


def _built_with(agent: object) -> ReflexionMiddleware | None:
    """LangChain makes each hook a node, which holds the middleware's bound method."""
    for node in getattr(getattr(agent, "builder", None), "nodes", {}).values():
        owner = getattr(getattr(node.runnable, "func", None), "__self__", None)
        if isinstance(owner, ReflexionMiddleware):
            return owner
    return None
