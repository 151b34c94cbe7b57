"""The Reflexion loop: attempt, evaluate, reflect, try again.

start → actor → evaluator ─┬─ passed, or a limit reached → finish
          ↑                └─ failed → reflector ─┐
          └───────────────────────────────────────┘

`nodes.py` has the five steps, and `state.py` the state and the rules for stopping.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from langchain_core.language_models import BaseChatModel
from langgraph.graph import END, START, StateGraph
from langgraph.store.base import BaseStore
from langgraph.types import Checkpointer

from reflexion_graph import nodes
from reflexion_graph.config import configure
from reflexion_graph.context import PATIENCE, context_with_defaults
from reflexion_graph.lessons.settings import Lessons, as_lessons
from reflexion_graph.prompts import Replacements
from reflexion_graph.roles import Actor, Evaluator, Reflector
from reflexion_graph.runtime.typed import Agent
from reflexion_graph.runtime.wiring import Route, extended, without_step_limit
from reflexion_graph.state import Input, LoopOutput, State, stop_reason


def route(state: State) -> Literal["over", "reflect"]:
    """Decide what follows an evaluation."""
    return "over" if stop_reason(state) else "reflect"


def create_reflexion_agent(
    model: str | BaseChatModel | None = None,
    *,
    evaluator: Evaluator,
    actor: Actor | None = None,
    reflector: Reflector | None = None,
    reflector_model: str | BaseChatModel | None = None,
    prompts: Replacements | None = None,
    max_trials: int = 3,
    max_reflections: int = 3,
    patience: int | None = PATIENCE,
    summarize: bool = False,
    token_budget: int | None = None,
    time_budget: float | None = None,
    lessons: Lessons | str | bool = False,
    before_reflector: Callable[..., Any] | None = None,
    state_schema: type[Any] | None = None,
    input_schema: type[Any] = Input,
    context_schema: type[Any] | None = None,
    checkpointer: Checkpointer = None,
    store: BaseStore | None = None,
    interrupt_before: list[str] | None = None,
    interrupt_after: list[str] | None = None,
    name: str | None = None,
) -> Agent:
    """Build the loop as a compiled graph."""
    config = configure(
        model,
        evaluator=evaluator,
        actor=actor,
        reflector=reflector,
        reflector_model=reflector_model,
        prompts=prompts,
        state_schema=state_schema,
        max_trials=max_trials,
        max_reflections=max_reflections,
        patience=patience,
        summarize=summarize,
        token_budget=token_budget,
        time_budget=time_budget,
    )
    state, output = extended(State, state_schema), extended(LoopOutput, state_schema)
    if learning := as_lessons(lessons):
        from reflexion_graph.lessons.nodes import LessonOutput, LessonState, advice, learn, recall

        config = replace(config, advice=advice)
        state, output = extended(state, LessonState), extended(output, LessonOutput)
    context = context_schema or context_with_defaults(config.settings, config.prompts)
    builder = StateGraph(
        state, context, input_schema=extended(input_schema, state_schema), output_schema=output
    )

    builder.add_node("start", config.node(nodes.start))
    builder.add_node("actor", config.node(nodes.actor))
    builder.add_node("evaluator", config.node(nodes.evaluator))
    builder.add_node("reflector", config.node(nodes.reflector))
    builder.add_node("finish", config.node(nodes.finish))

    first, reflect, over = "actor", "reflector", "finish"
    if learning:  # Lessons add a step before the first trial, and one after the last.
        builder.add_node(first := "recall", config.node(partial(recall, learning)))
        builder.add_node(over := "learn", config.node(partial(learn, learning)))
        builder.add_edge("recall", "actor")
        builder.add_edge("learn", "finish")
    if before_reflector:
        builder.add_node(reflect := "before_reflector", before_reflector, input_schema=state)
        builder.add_edge("before_reflector", "reflector")

    builder.add_edge(START, "start")
    builder.add_edge("start", first)
    builder.add_edge("actor", "evaluator")
    builder.add_conditional_edges("evaluator", Route(route), {"over": over, "reflect": reflect})
    builder.add_edge("reflector", "actor")
    builder.add_edge("finish", END)

    graph = builder.compile(
        checkpointer,
        store=store,
        interrupt_before=interrupt_before,
        interrupt_after=interrupt_after,
        name=name or "reflexion",
    )
    return without_step_limit(graph)
