"""What a type checker is told about a factory's result. At run time it is a plain `CompiledStateGraph`."""

from typing import TYPE_CHECKING, Any, Literal, overload

from langgraph.graph.state import CompiledStateGraph
from langgraph.types import GraphOutput

from reflexion_graph.state import Output, State

if TYPE_CHECKING:
    # LangGraph types the result of `invoke` as `dict[str, Any]`, which lets a misspelt key through.
    class Agent(CompiledStateGraph[State, Any, Any, Output]):
        @overload
        def invoke(
            self, input: Any, *args: Any, version: Literal["v2"], **kwargs: Any
        ) -> GraphOutput[Output]: ...
        @overload
        def invoke(self, input: Any, *args: Any, stream_mode: Any, **kwargs: Any) -> Any: ...
        @overload
        def invoke(self, input: Any, *args: Any, **kwargs: Any) -> Output: ...
        def invoke(self, *args: Any, **kwargs: Any) -> Any: ...

        @overload
        async def ainvoke(
            self, input: Any, *args: Any, version: Literal["v2"], **kwargs: Any
        ) -> GraphOutput[Output]: ...
        @overload
        async def ainvoke(self, input: Any, *args: Any, stream_mode: Any, **kwargs: Any) -> Any: ...
        @overload
        async def ainvoke(self, input: Any, *args: Any, **kwargs: Any) -> Output: ...
        async def ainvoke(self, *args: Any, **kwargs: Any) -> Any: ...
else:
    Agent = CompiledStateGraph
