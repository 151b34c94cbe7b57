"""The Reflexion loop: attempt, evaluate, reflect, try again.

start → actor → evaluator ─┬─ passed, or a limit reached → finish
          ↑                ├─ reflect, rethink → reflector ─┐
          │                └─ revise, retry, escalate ──────┤
          └─────────────────────────────────────────────────┘

`nodes.py` has the five steps, and `state.py` the state and the rules that read it.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from langchain_core.runnables import Runnable
from langgraph.graph import END, START, StateGraph
from langgraph.store.base import BaseStore
from langgraph.types import Checkpointer

from reflexion_graph import nodes
from reflexion_graph.engine.loop.node_context import as_node
from reflexion_graph.engine.loop.own_node import counted_node
from reflexion_graph.engine.loop.run_log import Log
from reflexion_graph.engine.models.choice import Model
from reflexion_graph.engine.runtime.typed import Agent, OwnState
from reflexion_graph.engine.runtime.wiring import Route, as_agent, extended
from reflexion_graph.engine.settings.config import OnError, configure, shared_arguments
from reflexion_graph.engine.settings.context import PATIENCE, context_with_defaults
from reflexion_graph.engine.validation.adapters import ForeignEvaluator
from reflexion_graph.memory.lessons.nodes import LessonOutput, LessonState, advice, learn, recall
from reflexion_graph.memory.lessons.settings import Lessons, as_lessons
from reflexion_graph.prompts import PlaybookSource, Replacements
from reflexion_graph.roles import Actor, Evaluator, Reflector
from reflexion_graph.state import Input, LoopOutput, State, next_move, stop_reason


def route(state: State) -> Literal["over", "reflect", "try again"]:
    """Decide what follows an evaluation."""
    if stop_reason(state):
        return "over"
    return "reflect" if next_move(state) in ("reflect", "rethink") else "try again"


def create_reflexion_agent(
    model: Model | None = None,
    *,
    evaluator: Evaluator | Runnable[Any, Any] | ForeignEvaluator | None = None,
    actor: Actor | Runnable[Any, Any] | None = None,
    reflector: Reflector | None = None,
    reflector_model: Model | None = None,
    prompts: Replacements | None = None,
    playbook: PlaybookSource | None = None,
    response_format: type[Any] | Mapping[str, Any] | None = None,
    schedule: Sequence[str] = ("reflect",),
    escalate_to: Model | Sequence[Model] | None = None,
    max_trials: int = 3,
    max_reflections: int = 3,
    patience: int | None = PATIENCE,
    stop_after_no_gain: int | None = None,
    pass_score: float = 1,
    summarize: bool = False,
    token_budget: int | None = None,
    time_budget: float | None = None,
    cost_budget: float | None = None,
    prices: Mapping[str, Mapping[str, float]] | None = None,
    lessons: Lessons | str | bool = False,
    on_error: OnError = "raise",
    log: Log | None = None,
    before_reflector: Callable[..., Any] | None = None,
    state_schema: type[OwnState] | None = None,
    input_schema: type[Any] = Input,
    context_schema: type[Any] | None = None,
    checkpointer: Checkpointer = None,
    store: BaseStore | None = None,
    interrupt_before: list[str] | None = None,
    interrupt_after: list[str] | None = None,
    name: str | None = None,
) -> Agent[OwnState]:
    """Build the loop as a compiled graph.

        agent = create_reflexion_agent("local", evaluator=lambda submission: "42" in submission.answer)
        agent.invoke({"task": "What is six times seven?"})["answer"]

    Args:
        model: A chat model, or a name such as `"openai:MODEL"` or `"local"`.
        evaluator: Takes a `Submission`, and returns a bool, a score or an `Evaluation`. It can also be a
            `Runnable`, or an evaluator of openevals or LangSmith. Optional with `response_format`.
        actor: Takes a `Brief`, and returns text, a message or an `Attempt`. It can also be a compiled agent,
            or a `Runnable` over messages. The default is one model call.
        reflector: Takes a `Review`, and returns text. The default is one model call.
        reflector_model: The reflector's own model.
        prompts: Replacements for built-in prompts: texts or paths by name, or a folder of `NAME.md` files.
        playbook: The path of a Markdown file, whose text is in every request of the actor, ahead of the task.
        response_format: A Pydantic model, dataclass, TypedDict or JSON schema that each answer must fit.
        schedule: The moves that lead to trial 2, 3 and so on; the last repeats. `reflect` shows the actor its
            attempt, the feedback and reflections; `rethink` only reflections; `revise` the attempt and
            feedback; `retry` nothing; `escalate` nothing, on the next model of `escalate_to`.
        escalate_to: A stronger model, or several in order.
        max_trials: The most attempts, up to 1,000.
        max_reflections: How many of the latest reflections the actor reads. With 0, none is written.
        patience: The run stalls at this many repeated attempts. `None` never does.
        stop_after_no_gain: The run stalls after this many trials without a better score.
        pass_score: A score that comes without a verdict passes from here.
        summarize: Merge older reflections into one, at one more call, in place of dropping them.
        token_budget: No model call starts once this many tokens are spent.
        time_budget: The same in seconds. Paused time is free.
        cost_budget: The same in dollars. Every model needs a known price.
        prices: `{"NAME": {"input": 0.5, "output": 1.5}}`, in dollars for a million tokens.
        lessons: Learn across tasks: `True`, a namespace or `Lessons(...)`. Needs `store`.
        on_error: With `"keep"`, an error in the evaluator, the reflector or a later trial is not raised. It
            ends the run with the best answer so far and a `reason`, and never as `passed`.
        log: A path, to which each finished run adds one line of JSON, or a function that takes that record.
        before_reflector: A LangGraph node of your own, which runs between the evaluator and the reflector.
        state_schema: Further state keys, which are input and output too. Roles read them as `.state`.
        input_schema: A narrower type for `task`, for Studio's form.
        context_schema: Your own subclass of `Context`, or any other context type.
        checkpointer, store, interrupt_before, interrupt_after, name: As in `StateGraph.compile`.
    """
    arguments = dict(locals())
    config = configure(**shared_arguments(arguments))
    arguments["playbook"] = config.playbook  # Its text as it is now, if the agent is built again.
    config = replace(config, rebuild=partial(create_reflexion_agent, **arguments))
    state, output = config.state(State), config.state(LoopOutput)
    learning = as_lessons(lessons)
    if learning:
        config = replace(config, advice=advice)
        state, output = extended(state, LessonState), extended(output, LessonOutput)

    builder = StateGraph(
        state,
        context_schema or context_with_defaults(config.settings, config.prompts),
        input_schema=extended(input_schema, config.state_schema),
        output_schema=output,
    )
    builder.add_node("start", as_node(config, nodes.start))
    builder.add_node("actor", as_node(config, nodes.actor, live=True))
    builder.add_node("evaluator", as_node(config, nodes.evaluator, live=True))
    builder.add_node("reflector", as_node(config, nodes.reflector, live=True))
    builder.add_node("finish", as_node(config, nodes.finish))

    after_start = "actor"
    after_evaluator: dict[Hashable, str] = {"over": "finish", "reflect": "reflector", "try again": "actor"}
    if learning:  # Lessons add a step before the first trial, and one after the last.
        builder.add_node("recall", as_node(config, partial(recall, learning)))
        builder.add_node("learn", as_node(config, partial(learn, learning)))
        builder.add_edge("recall", "actor")
        builder.add_edge("learn", "finish")
        after_start = "recall"
        after_evaluator["over"] = "learn"
    if before_reflector:
        builder.add_node(
            "before_reflector", counted_node(config, before_reflector, state), input_schema=state
        )
        builder.add_edge("before_reflector", "reflector")
        after_evaluator["reflect"] = "before_reflector"

    builder.add_edge(START, "start")
    builder.add_edge("start", after_start)
    builder.add_edge("actor", "evaluator")
    builder.add_conditional_edges("evaluator", Route(route), after_evaluator)
    builder.add_edge("reflector", "actor")
    builder.add_edge("finish", END)

    graph = builder.compile(
        checkpointer,
        store=store,
        interrupt_before=interrupt_before,
        interrupt_after=interrupt_after,
        name=name or "reflexion",
    )
    return as_agent(config.with_subgraph(graph))
