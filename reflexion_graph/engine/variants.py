"""Read any agent of ours, and get a copy of it with other arguments for the loop."""

from dataclasses import replace
from functools import partial
from typing import Any

from reflexion_graph.engine.internals.langgraph import middleware_in
from reflexion_graph.engine.loop.declaration import Declaration, declaration_of, with_variant
from reflexion_graph.engine.models.choice import Model
from reflexion_graph.engine.runtime.wiring import Graph, variant_of
from reflexion_graph.middleware import ReflexionMiddleware
from reflexion_graph.middleware.run import OWN_ARGUMENTS, Options
from reflexion_graph.search.graph import create_search_agent

_NOT_FOR_THE_MIDDLEWARE = (
    *("actor", "response_format", "task_key", "answer_key", "before_reflector"),
    *("state_schema", "input_schema", "context_schema"),
)
_OF_A_SEARCH = ("method", "width", "beam", "exploration", "max_depth", "value")


def declared(agent: Any) -> Declaration | None:
    """What an agent of any shape declares. `None` if it has no `Reflexion` of its own."""
    if declaration := declaration_of(agent):
        return declaration
    ours = [each for each in middleware_in(agent) if isinstance(each, ReflexionMiddleware)]
    if not ours:
        return None
    options: Options = variant_of(ours[0].options, agent.config)
    rebuild = partial(_with_options, agent, ours[0].options, options)
    return Declaration(options.loop, "middleware", rebuild, shares_instructions=options.share_instructions)


def with_arguments(agent: Graph, **changes: Any) -> Graph:
    """A copy of an agent with some of the loop's arguments changed. The agent itself stays as it is.

        cheaper = with_arguments(agent, schedule=["revise"], max_trials=2)

    Args:
        agent: A graph from one of our factories or from `as_chat`, one that has the nodes of a `Reflexion`,
            or an agent with `ReflexionMiddleware`. The last two keep their other nodes, tools and middleware.
        **changes: Arguments of that factory, or of the middleware. The middleware's agent also takes
            `model` and `store`. `prompts` and `prices` are added to the agent's own, by name.
            For a search, `method=None` gives the plain loop with the same roles, and for the plain loop,
            a `method` gives that search.
    """
    if (declaration := declared(agent)) is None:
        raise ValueError(
            "The agent must come from create_reflexion_agent or create_search_agent, "
            "have the nodes of one Reflexion, or have a ReflexionMiddleware."
        )
    if declaration.shape == "loop" and changes.get("method"):
        options = {name: changes.pop(name) for name in _OF_A_SEARCH if name in changes}
        changes["wire"] = lambda loop, compiling: create_search_agent(
            **loop.arguments, **compiling, **options
        )
    changed = declaration.rebuild(**changes)
    is_built_afresh = declaration.inside or declaration.shape in ("loop", "search")
    return changed.with_config(agent.config) if is_built_afresh else changed


def stronger_models(agent: Graph) -> list[Model]:
    """The models that an agent's `escalate_to` holds, in order."""
    declaration = declared(agent)
    return list(declaration.loop.config.models.escalate_to) if declaration else []


def _with_options(agent: Graph, original: Options, options: Options, /, **changes: Any) -> Graph:
    """`create_agent` keeps no record of its arguments, so the new ones travel in the agent's config."""
    if foreign := [name for name in _NOT_FOR_THE_MIDDLEWARE if name in changes]:
        raise TypeError(f"ReflexionMiddleware has no argument named {foreign[0]!r}.")
    if "store" in changes:
        agent = agent.copy({"store": changes.pop("store")})
    own = {name: changes.pop(name) for name in OWN_ARGUMENTS if name in changes}
    return with_variant(agent, original, replace(options, loop=options.loop.replace(**changes), **own))
