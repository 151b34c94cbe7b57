"""What a type checker is told about a factory's result. At run time it is a plain `CompiledStateGraph`."""

from typing import TYPE_CHECKING, Any, Generic, Literal, overload

from langgraph.graph.state import CompiledStateGraph
from langgraph.types import GraphOutput
from typing_extensions import TypeVar

from reflexion_graph.state import Output

# The user's `state_schema`. With one, the output has keys that `Output` does not know.
OwnState = TypeVar("OwnState", default=None)

if TYPE_CHECKING:
    # LangGraph types the result of `invoke` as `dict[str, Any]`, which lets a misspelt key through.
    class Agent(CompiledStateGraph[Any, Any, Any, Any], Generic[OwnState]):
        @overload  # type: ignore[override]
        def invoke(
            self: "Agent[None]", *args: Any, version: Literal["v2"], **kwargs: Any
        ) -> GraphOutput[Output]: ...
        @overload
        def invoke(self, *args: Any, stream_mode: Any, **kwargs: Any) -> Any: ...
        @overload
        def invoke(self: "Agent[None]", *args: Any, **kwargs: Any) -> Output: ...
        @overload
        def invoke(self, *args: Any, **kwargs: Any) -> Any: ...
        def invoke(self, *args: Any, **kwargs: Any) -> Any: ...

        @overload  # type: ignore[override]
        async def ainvoke(
            self: "Agent[None]", *args: Any, version: Literal["v2"], **kwargs: Any
        ) -> GraphOutput[Output]: ...
        @overload
        async def ainvoke(self, *args: Any, stream_mode: Any, **kwargs: Any) -> Any: ...
        @overload
        async def ainvoke(self: "Agent[None]", *args: Any, **kwargs: Any) -> Output: ...
        @overload
        async def ainvoke(self, *args: Any, **kwargs: Any) -> Any: ...
        async def ainvoke(self, *args: Any, **kwargs: Any) -> Any: ...

else:
    Agent = CompiledStateGraph[Any, Any, OwnState, Any]
