"""The Reflexion loop: attempt, evaluate, reflect, try again.

start → actor → evaluator ─┬─ passed, or a limit reached → finish
          ↑                ├─ reflect, rethink → reflector ─┐
          │                └─ revise, retry, escalate ──────┤
          └─────────────────────────────────────────────────┘

`nodes.py` has the five steps, and `state.py` the state and the rules that read it.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any, Literal, cast

from langchain_core.runnables import Runnable
from langgraph.config import get_config
from langgraph.graph import END, START
from langgraph.runtime import get_runtime
from langgraph.store.base import BaseStore
from langgraph.types import Checkpointer

from reflexion_graph import nodes
from reflexion_graph.engine.loop.declaration import Builder, Declaration, updated
from reflexion_graph.engine.loop.errors import logging_errors
from reflexion_graph.engine.loop.node_context import NodeContext, NodeWork, in_turn, with_live_settings
from reflexion_graph.engine.loop.own_node import counted
from reflexion_graph.engine.loop.wrapped_graph import WrappedGraph
from reflexion_graph.engine.models.choice import Model
from reflexion_graph.engine.runtime.typed import Agent, OwnState
from reflexion_graph.engine.runtime.wiring import Graph, Node, Route, as_agent, extended, variant_of
from reflexion_graph.engine.settings.config import AgentConfig, OnError, configure
from reflexion_graph.engine.settings.context import PATIENCE, context_with_defaults
from reflexion_graph.engine.storage.run_log import Log
from reflexion_graph.engine.storage.upgrades import upgraded_state
from reflexion_graph.engine.validation.adapters import ForeignEvaluator
from reflexion_graph.memory.lessons.nodes import LessonOutput, LessonState, learn, recall
from reflexion_graph.memory.lessons.settings import Lessons
from reflexion_graph.memory.playbook import PlaybookSource
from reflexion_graph.memory.split import Shares
from reflexion_graph.prompts import Replacements
from reflexion_graph.roles import Actor, Evaluator, Reflector
from reflexion_graph.state import Input, LoopOutput, State, Update, next_move, stop_reason

_FOR_COMPILE = ("checkpointer", "store", "interrupt_before", "interrupt_after", "name")


def route(state: State) -> Literal["actor", "reflector", "finish"]:
    """Decide what follows an evaluation."""
    if stop_reason(state):
        return "finish"
    return "reflector" if next_move(state) in ("reflect", "rethink") else "actor"


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Reflexion:
    """The loop's roles and settings, as one value whose nodes go into any `StateGraph`.

        loop = Reflexion(model, evaluator=check)
        builder = StateGraph(loop.State, loop.Context, input_schema=loop.Input, output_schema=loop.Output)
        builder.add_node("actor", loop.actor)  # And so on for start, evaluator, reflector and finish.
        builder.add_conditional_edges("evaluator", loop.route)

    Args:
        model: A chat model, or a name such as `"openai:MODEL"` or `"local"`.
        evaluator: Takes a `Submission`, and returns a bool, a score or an `Evaluation`. It can also be a
            `Runnable`, or an evaluator of openevals or LangSmith. Optional with `response_format`.
        actor: Takes a `Brief`, and returns text, a message or an `Attempt`. It can also be a compiled agent,
            or a `Runnable` over messages. The default is one model call.
        reflector: Takes a `Review`, and returns text. The default is one model call.
        reflector_model: The reflector's own model.
        prompts: Replacements for built-in prompts: texts or paths by name, or a folder of `NAME.md` files.
        playbook: The path of a Markdown file, or a `Playbook`. Its text is in every request of the actor, and
            so are the examples that are nearest to the task. `{"playbook.md": 0.9, "candidate.md": 0.1}`
            gives each thread one of them at random, and the key `None` stands for no playbook.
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
        run_once: The actor's tools that a later trial does not run again with the same arguments. It gets the
            earlier result. The default is every tool not known to be safe to repeat, and `[]` is none.
        on_error: With `"keep"`, an error in the evaluator, the reflector or a later trial is not raised. It
            ends the run with the best answer so far and a `reason`, and never as `passed`.
        log: A path, to which each run adds one line of JSON, or a function that takes that record.
        task_key, answer_key: With any compiled graph as `actor`: the keys of its task and of its answer.
            The loop then has that graph's input and output, and reports in the key `reflexion`.
        before_reflector: For `create_reflexion_agent`: a LangGraph node of your own, which runs
            between the evaluator and the reflector.
        state_schema: Further state keys, which are input and output too. Roles read them as `.state`.
        input_schema: A narrower type for `task`, for Studio's form.
        context_schema: Your own subclass of `Context`, or any other context type.
    """

    arguments: Mapping[str, Any]  # As they were given.
    config: AgentConfig  # The same, checked and with the defaults filled in.

    def __init__(
        self,
        model: Model | None = None,
        *,
        evaluator: Evaluator | Runnable[Any, Any] | ForeignEvaluator | None = None,
        actor: Actor | Runnable[Any, Any] | None = None,
        reflector: Reflector | None = None,
        reflector_model: Model | None = None,
        prompts: Replacements | None = None,
        playbook: PlaybookSource | Shares | None = None,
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
        run_once: Sequence[str] | None = None,
        on_error: OnError = "raise",
        log: Log | None = None,
        task_key: str | None = None,
        answer_key: str | None = None,
        before_reflector: Callable[..., Any] | None = None,
        state_schema: type[Any] | None = None,
        input_schema: type[Any] = Input,
        context_schema: type[Any] | None = None,
    ) -> None:
        given = {name: value for name, value in locals().items() if name != "self"}
        for_the_graph = ("before_reflector", "input_schema", "context_schema")
        config = configure(**{name: value for name, value in given.items() if name not in for_the_graph})
        # A copy that is made later gets what the files said now.
        given |= {"playbook": config.playbook, "prompts": config.replaced_prompts, "log": config.log}
        object.__setattr__(self, "arguments", MappingProxyType(given))
        object.__setattr__(self, "config", config)
        if task_key and (before_reflector or input_schema is not Input):
            raise ValueError("With task_key, put further nodes and input keys in the actor's own graph.")

    def replace(self, **changes: Any) -> "Reflexion":
        """A copy with other arguments. `prompts` and `prices` are added to this one's, by name."""
        return Reflexion(**{**self.arguments, **self.config.added_to_own(changes)})

    @property
    def start(self) -> Node:
        """Checks the task and the settings, and recalls any lessons."""
        return self.node(in_turn(nodes.start, recall) if self.config.lessons else nodes.start, starts=True)

    @property
    def actor(self) -> Node:
        """Makes an attempt."""
        return self.node(with_live_settings(nodes.actor))

    @property
    def evaluator(self) -> Node:
        """Checks the attempt, and records it as a trial."""
        return self.node(with_live_settings(nodes.evaluator))

    @property
    def reflector(self) -> Node:
        """Writes down why the last trial failed."""
        if self.arguments["before_reflector"]:
            raise ValueError("In a graph of your own, leave out before_reflector, and use add_node for it.")
        return self.node(with_live_settings(nodes.reflector))

    @property
    def finish(self) -> Node:
        """Keeps any lesson, and ends the run with its best trial."""
        return self.node(in_turn(learn, nodes.finish) if self.config.lessons else nodes.finish, finishes=True)

    def route(self, state: Mapping[str, Any]) -> Literal["actor", "reflector", "finish"]:
        """The conditional edge after the evaluator."""
        own = self._wrapped.loop_state(state) if self._wrapped else cast(State, state)
        return route(upgraded_state(own, self.config.settings))

    @cached_property
    def State(self) -> Any:
        """The schema of the state, which you can extend."""
        if self._wrapped:
            return self._wrapped.state_schema()
        return extended(self.config.state(State), LessonState if self.config.lessons else None)

    @cached_property
    def Input(self) -> Any:
        if self._wrapped:
            return self._wrapped.input_schema()
        return extended(self.arguments["input_schema"], self.config.state_schema)

    @cached_property
    def Output(self) -> Any:
        if self._wrapped:
            return self._wrapped.output_schema()
        return extended(self.config.state(LoopOutput), LessonOutput if self.config.lessons else None)

    @cached_property
    def Context(self) -> Any:
        own = self.arguments["context_schema"] or (self._wrapped and self._wrapped.context_schema())
        return own or context_with_defaults(self.config.settings, self.config.prompts)

    def node(self, work: NodeWork, *, starts: bool = False, finishes: bool = False) -> Node:
        """One of our steps as a LangGraph node."""
        work = logging_errors(work, starts=starts)

        async def run(state: Mapping[str, Any]) -> Update:
            context = NodeContext(variant_of(self, get_config()).config, get_runtime())
            if self._wrapped:
                return await self._wrapped.run(work, state, context, starts=starts, finishes=finishes)
            return await work(upgraded_state(state, context.config.settings), context)

        return Node(run, self)

    @cached_property
    def _wrapped(self) -> WrappedGraph | None:
        """Set if the loop has the keys of the graph that is its actor."""
        actor, own = self.config.actor, self.arguments["state_schema"]
        return WrappedGraph(cast(Any, actor), own) if self.arguments["task_key"] else None


def create_reflexion_agent(
    model: Model | None = None,
    *,
    evaluator: Evaluator | Runnable[Any, Any] | ForeignEvaluator | None = None,
    actor: Actor | Runnable[Any, Any] | None = None,
    reflector: Reflector | None = None,
    reflector_model: Model | None = None,
    prompts: Replacements | None = None,
    playbook: PlaybookSource | Shares | None = None,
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
    run_once: Sequence[str] | None = None,
    on_error: OnError = "raise",
    log: Log | None = None,
    task_key: str | None = None,
    answer_key: str | None = None,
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

    `checkpointer`, `store`, `interrupt_before`, `interrupt_after` and `name` are as in `StateGraph.compile`.
    `Reflexion` describes the other arguments.
    """
    arguments = dict(locals())
    compiling = {key: arguments.pop(key) for key in _FOR_COMPILE}
    return compile_loop(Reflexion(**arguments), compiling)


def compile_loop(loop: Reflexion, compiling: dict[str, Any]) -> Agent[Any]:
    """Wire the nodes. Here lessons have nodes of their own, so that a run can pause at them."""
    builder = Builder(loop.State, loop.Context, input_schema=loop.Input, output_schema=loop.Output)
    builder.add_node("start", loop.node(nodes.start, starts=True))
    builder.add_node("actor", loop.actor)
    builder.add_node("evaluator", loop.evaluator)
    builder.add_node("reflector", loop.node(with_live_settings(nodes.reflector)))
    builder.add_node("finish", loop.node(nodes.finish, finishes=True))

    after_start = "actor"
    after_evaluator: dict[Hashable, str] = {name: name for name in ("actor", "reflector", "finish")}
    if loop.config.lessons:
        builder.add_node("recall", loop.node(recall)).add_edge("recall", "actor")
        builder.add_node("learn", loop.node(learn)).add_edge("learn", "finish")
        after_start, after_evaluator["finish"] = "recall", "learn"
    if own_node := loop.arguments["before_reflector"]:
        builder.add_node("before_reflector", loop.node(counted(own_node, loop.State)))
        builder.add_edge("before_reflector", "reflector")
        after_evaluator["reflector"] = "before_reflector"

    builder.add_edge(START, "start")
    builder.add_edge("start", after_start)
    builder.add_edge("actor", "evaluator")
    builder.add_conditional_edges("evaluator", Route(loop.route), after_evaluator)
    builder.add_edge("reflector", "actor")
    builder.add_edge("finish", END)

    def rebuild(wire: Callable[[Reflexion, dict[str, Any]], Graph] = compile_loop, **changes: Any) -> Graph:
        of_the_loop = {name: value for name, value in changes.items() if name not in _FOR_COMPILE}
        return wire(loop.replace(**of_the_loop), updated(compiling, changes))

    builder.declaration = Declaration(loop, "loop", rebuild)
    given = {name: value for name, value in compiling.items() if value is not None}
    defaults: dict[str, Any] = {"name": "reflexion"}
    if loop.arguments["task_key"]:  # Its callers go on as before, with its name, its threads and its store.
        graph = loop.arguments["actor"]
        defaults = {name: getattr(graph, name, None) for name in ("name", "checkpointer", "store")}
    return as_agent(loop.config.with_subgraph(builder.compile(**defaults | given)))
