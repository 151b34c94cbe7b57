"""The graph: attempt, evaluate, reflect, try again. Your own nodes can go anywhere in it."""

import os
from pathlib import Path
from typing import Annotated, Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AnyMessage
from langgraph.graph import END, START, StateGraph, add_messages
from typing_extensions import TypedDict

from my_agent import nodes
from reflexion_graph import Reflexion


class State(TypedDict, total=False):
    """Your own state keys. The loop adds its own, such as `answer`, `trials` and `reflections`."""

    messages: Annotated[list[AnyMessage], add_messages]


class Input(State, total=False):
    """Give either a `task` or `messages`."""

    task: str


def build(model: str | BaseChatModel | None = None) -> StateGraph[Any, Any, Any, Any]:
    loop = Reflexion(
        model or os.environ.get("REFLEXION_MODEL") or "local",
        actor=nodes.actor,
        evaluator=nodes.evaluator,
        reflector=nodes.reflector,
        prompts=Path(__file__).with_name("prompts"),  # Studio can edit these too.
        max_trials=3,
        state_schema=State,
    )
    builder = StateGraph(loop.State, loop.Context, input_schema=Input, output_schema=loop.Output)
    builder.add_node("listen", nodes.listen)
    builder.add_node("start", loop.start)
    builder.add_node("actor", loop.actor)
    builder.add_node("evaluator", loop.evaluator)
    builder.add_node("reflector", loop.reflector)
    builder.add_node("finish", loop.finish)
    builder.add_node("reply", nodes.reply)

    builder.add_edge(START, "listen")
    builder.add_edge("listen", "start")
    builder.add_edge("start", "actor")
    builder.add_edge("actor", "evaluator")
    builder.add_conditional_edges("evaluator", loop.route)  # To "reflector", "actor" or "finish".
    builder.add_edge("reflector", "actor")
    builder.add_edge("finish", "reply")
    builder.add_edge("reply", END)
    return builder


# A server brings its own checkpointer. `__main__.py` shows how to add one, and to pause.
graph = build().compile(name="my_agent")
