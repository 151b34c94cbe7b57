"""What a compiled graph says about itself: its `Reflexion`, and how to get it with other arguments."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Protocol, Self

from langgraph.graph import StateGraph

from reflexion_graph.engine.runtime.wiring import VARIANT, Graph, Node, Variant, variant_of
from reflexion_graph.engine.settings.config import EXAMPLES_TAKEN, AgentConfig


class Loop(Protocol):
    """The part of a `Reflexion` that is read from outside. That class is built on this folder."""

    @property
    def arguments(self) -> Mapping[str, Any]: ...

    @property
    def config(self) -> AgentConfig: ...

    def replace(self, **changes: Any) -> Self: ...


@dataclass(frozen=True)
class Declaration:
    """All that the experiments, `as_chat` and `with_arguments` know of an agent.

    Args:
        loop: Its roles and settings.
        shape: What runs them: the factory's loop, a search, a graph that the user wired, or the middleware.
        rebuild: Takes changes to its arguments, and returns the agent with them.
        inside: For `as_chat`: the agent that it wraps.
        shares_instructions: For the middleware: whether a built-in judge is shown the agent's system prompt.
    """

    loop: Loop
    shape: Literal["loop", "search", "wired", "middleware"]
    rebuild: Callable[..., Graph]
    inside: Graph | None = None
    shares_instructions: bool = False


class Builder(StateGraph[Any, Any, Any, Any]):
    """Our factories leave their declaration on the builder, which every copy of a graph keeps."""

    declaration: Declaration | None = None


def declaration_of(graph: Any) -> Declaration | None:
    """The declaration of a graph that has the nodes of one `Reflexion`, whoever wired them."""
    builder = getattr(graph, "builder", None)
    if isinstance(builder, Builder):
        return builder.declaration
    runnables = [node.runnable for node in getattr(builder, "nodes", {}).values()]
    loops = {each.loop for each in runnables if isinstance(each, Node) and each.loop}
    if len(loops) != 1:
        return None
    (original,) = loops
    loop = variant_of(original, graph.config)
    return Declaration(loop, "wired", partial(_rewired, graph, original, loop))


def _rewired(graph: Graph, original: Loop, loop: Loop, /, **changes: Any) -> Graph:
    """The user's nodes and edges stay, so the other arguments travel to our nodes in the graph's config."""
    storage: dict[str, Any] = {
        name: changes.pop(name) for name in ("checkpointer", "store") if name in changes
    }
    variant = loop.replace(**changes)
    needed = {*variant.config.loop_keys, *variant.config.own_keys} - {"examples"}  # It is only an output.
    if variant.config.shows_examples and not original.config.shows_examples and "examples" in graph.channels:
        raise ValueError(EXAMPLES_TAKEN)
    if not needed <= {*original.config.loop_keys, *original.config.own_keys} or any(
        variant.arguments[name] != original.arguments[name] for name in _OF_THE_WIRING
    ):
        raise ValueError(
            "These arguments would change the state or the nodes of a graph that you wired yourself: "
            f"{', '.join(changes)}. Give them to its Reflexion(...)."
        )
    return with_variant(graph.copy(storage), original, variant)


_OF_THE_WIRING = ("task_key", "answer_key", "before_reflector", "input_schema", "context_schema")


def with_variant(graph: Graph, original: Any, replacement: Any) -> Graph:
    return graph.with_config(configurable={VARIANT: Variant(original, replacement)})


def updated(arguments: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments, with those of the changes that name one."""
    return {name: changes.get(name, value) for name, value in arguments.items()}
