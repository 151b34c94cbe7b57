"""Which model a call goes to, and what an agent from `create_agent` asks of it.

LangChain tells a callback a model's name, but not the object, and a compiled agent keeps no record of its
arguments. Both are read from the calls that are under way.
"""

import traceback
from collections.abc import Iterable
from types import FrameType
from typing import Any, NoReturn, TypeVar

from langchain.agents.middleware import ModelRequest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langgraph.types import Command
from langsmith import tracing_context

T = TypeVar("T")


def calling_model() -> BaseChatModel | None:
    """In `on_chat_model_start` of a callback with `run_inline`: the model that is being called."""
    return _first(BaseChatModel, traceback.walk_stack(None))  # type: ignore[type-abstract]


def is_langchain_agent(graph: Any) -> bool:
    """Whether a graph comes from `create_agent`, as a deep agent does too."""
    return "jump_to" in getattr(graph, "channels", ()) and "model" in graph.nodes


def request_of(agent: Any) -> ModelRequest[Any] | None:
    """The request that a LangChain agent builds, with its model and its response format.

    Only its model step runs, and that is stopped before the model is called.
    """
    start: Command[str] = Command(goto="model", update={"messages": []})
    unsaved = agent.copy({"checkpointer": None, "store": None, "interrupt_before_nodes": ()})
    try:
        with tracing_context(enabled=False):
            unsaved.invoke(start, {"callbacks": [_StopAtTheCall()]}, interrupt_after=["model"])
    except (_Stopped, Exception) as stop:  # A middleware may fail first, for want of a task or a context.
        return _first(ModelRequest, traceback.walk_tb(stop.__traceback__))
    return None


class _Stopped(BaseException):
    """It is no `Exception`, so that no retry or fallback catches it."""


class _StopAtTheCall(BaseCallbackHandler):
    raise_error = True

    def on_llm_start(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise _Stopped

    on_chat_model_start = on_llm_start


def _first(kind: type[T], frames: Iterable[tuple[FrameType, int]]) -> T | None:
    values = (value for frame, _ in frames for value in frame.f_locals.values())
    return next((value for value in values if isinstance(value, kind)), None)
