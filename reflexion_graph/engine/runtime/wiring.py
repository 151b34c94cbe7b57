"""Adapters between our nodes and LangGraph: sync and async, schemas, and the compiled graph."""

from collections.abc import Callable, Coroutine, Iterable
from typing import Any, NotRequired, TypeAlias, TypeVar, cast, get_type_hints

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import DEFAULT_RECURSION_LIMIT
from langgraph.graph.state import CompiledStateGraph
from typing_extensions import TypedDict

from reflexion_graph.engine.internals.langgraph import with_methods_wrapped
from reflexion_graph.engine.runtime.driver import run_async, run_sync
from reflexion_graph.engine.runtime.typed import Agent
from reflexion_graph.engine.settings.context import MAX_TRIALS, Context, field_meant_by
from reflexion_graph.state import Update

Graph: TypeAlias = CompiledStateGraph[Any, Any, Any, Any]

T = TypeVar("T")

STEP_LIMIT = 10 * MAX_TRIALS

VARIANT = "__reflexion_variant"  # The key of a `Variant` in a graph's config.


class Variant:
    """Puts other arguments in the place of a `Reflexion`, or of a middleware's options.

    It names the original, because a subagent inherits the config and may have a loop of its own. It is no
    dataclass, which Pydantic would take apart when it copies a tool's config.
    """

    def __init__(self, original: Any, replacement: Any) -> None:
        self.original, self.replacement = original, replacement


def variant_of(original: T, config: RunnableConfig | None) -> T:
    """What `with_arguments` has put in the place of the original, or else the original."""
    variant = (config or {}).get("configurable", {}).get(VARIANT)
    return cast(T, variant.replacement) if variant and variant.original is original else original


class Node(Runnable[Any, Update]):
    """Runs one coroutine under both `invoke` and `ainvoke`, and adds no level to the trace.

    `loop` is the `Reflexion` that the node belongs to, if any.
    """

    def __init__(self, work: Callable[[Any], Coroutine[Any, Any, Update]], loop: Any = None) -> None:
        self.work, self.loop = work, loop

    def __call__(self, state: Any) -> Update:
        return self.invoke(state)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Update:
        return run_sync(self.work(input))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Update:
        return await run_async(self.work(input))


class Route(Runnable[Any, Any]):
    """A quick choice of edge. LangGraph would give a plain function a thread, and a run in the trace."""

    def __init__(self, choose: Callable[[Any], Any]) -> None:
        self.choose, self.name = choose, choose.__name__

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self.choose(input)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self.choose(input)


def keys_of(schema: type[Any] | None) -> dict[str, Any]:
    return get_type_hints(schema, include_extras=True) if schema else {}


def schema_of(keys: Iterable[str]) -> Any:
    """A state schema with these optional keys. A mapping also gives their annotations."""
    make: Any = TypedDict
    return make(
        "Keys", keys if isinstance(keys, dict) else dict.fromkeys(keys, NotRequired[Any]), total=False
    )


def extended(schema: type[Any], *others: type[Any] | None) -> Any:
    """`schema`, with the keys of the `others` too."""
    more = {key: kind for other in others for key, kind in keys_of(other).items()}
    make: Any = TypedDict
    return make(schema.__name__, keys_of(schema) | more) if more else schema


def as_agent(graph: Graph) -> Agent[Any]:
    """A compiled graph as our factories return it: with no step limit, and no setting dropped in silence."""
    wrappers: dict[str, Callable[..., Any]] = {"stream": _without_step_limit, "astream": _without_step_limit}
    if isinstance(graph.context_schema, type) and issubclass(graph.context_schema, Context):
        wrappers["get_context_jsonschema"] = _context_schema
    return cast("Agent[Any]", with_methods_wrapped(graph.with_config(recursion_limit=STEP_LIMIT), **wrappers))


def _without_step_limit(method: Any, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
    """Free a graph that always ends by itself from LangChain's default of 25 steps.

    `with_config` alone is not enough: `batch` and pipes pass that default on as if the caller had
    chosen it. Any other limit that a caller gives is respected.
    """
    if config and config.get("recursion_limit") == DEFAULT_RECURSION_LIMIT:
        config = {**config, "recursion_limit": STEP_LIMIT}
    return method(input, config, **kwargs)


class _WithMisspellings(dict[str, Any]):
    """A context schema's properties. LangGraph's server drops each key of a context that is not `in` them.

    A misspelt setting is let through, so that the run refuses it. Other keys cannot be, since the server
    also makes a context of `config["configurable"]`, where any key is allowed.
    """

    def __contains__(self, key: object) -> bool:
        return super().__contains__(key) or field_meant_by(str(key)) is not None


def _context_schema(describe: Callable[[], Any]) -> dict[str, Any]:
    schema = describe()
    return {**schema, "properties": _WithMisspellings(schema["properties"])}
