"""The joints between our nodes and LangGraph."""

from collections.abc import Callable, Coroutine
from dataclasses import field, fields, make_dataclass
from functools import partial
from typing import Any, TypeAlias, cast

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import DEFAULT_RECURSION_LIMIT
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import Runtime, get_runtime

from reflexion_graph.calls.driver import run_async, run_sync
from reflexion_graph.nodes.parts import Parts
from reflexion_graph.state import MOST_TRIALS, Context, Update

Graph: TypeAlias = CompiledStateGraph[Any, Any, Any, Any]

STEP_LIMIT = 10 * MOST_TRIALS


class Node(Runnable[Any, Update]):
    """Serves `invoke` and `ainvoke` from one coroutine, and adds no level to the trace."""

    def __init__(
        self, work: Callable[[Any, Runtime[Any], Parts], Coroutine[Any, Any, Update]], parts: Parts
    ) -> None:
        self.work, self.parts, self.name = work, parts, work.__name__

    @staticmethod
    def parts_of(graph: Graph) -> Parts:
        return cast(Node, graph.builder.nodes["start"].runnable).parts

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Update:
        return run_sync(self.work(input, get_runtime(), self.parts))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Update:
        return await run_async(self.work(input, get_runtime(), self.parts))


class Route(Runnable[Any, Any]):
    """A quick choice of edge. LangGraph would give a plain function a thread, and a run in the trace."""

    def __init__(self, choose: Callable[[Any], Any]) -> None:
        self.choose, self.name = choose, choose.__name__

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self.choose(input)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self.choose(input)


def context_with_defaults(parts: Parts) -> type[Context]:
    """`Context` with this agent's settings as its defaults, so that Studio's form shows them."""
    defaults = {**parts.settings, **{f"{name}_prompt": text for name, text in parts.prompts.items()}}
    described = [
        (each.name, each.type, field(default=defaults[each.name], metadata=each.metadata))
        for each in fields(Context)
    ]
    return make_dataclass("Context", described, bases=(Context,), kw_only=True)


def without_step_limit(graph: Graph) -> Graph:
    """Free a graph that always ends by itself from LangChain's default of 25 steps.

    `with_config` alone is not enough: `batch` and pipes pass that default on as if the caller had
    chosen it. Any other limit that a caller gives is respected.
    """

    def lifted(method: Any, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        if config and config.get("recursion_limit") == DEFAULT_RECURSION_LIMIT:
            config = {**config, "recursion_limit": STEP_LIMIT}
        return method(input, config, **kwargs)

    def lift(target: Graph) -> Graph:
        copy = target.copy
        vars(target).update(
            stream=partial(lifted, target.stream),
            astream=partial(lifted, target.astream),
            copy=lambda update=None: lift(copy(update)),
        )
        return target

    return lift(graph.with_config(recursion_limit=STEP_LIMIT))
