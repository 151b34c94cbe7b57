"""The Reflexion loop: attempt, evaluate, reflect, try again."""

from typing import Any, Literal

from langchain_core.language_models import BaseChatModel
from langgraph.graph import END, START, StateGraph
from langgraph.store.base import BaseStore
from langgraph.types import Checkpointer

from reflexion_graph import nodes
from reflexion_graph.actors.answer import answer
from reflexion_graph.graph.wiring import Graph, Node, Route, context_with_defaults, without_step_limit
from reflexion_graph.lessons.settings import Lessons, as_lessons
from reflexion_graph.nodes.parts import Parts
from reflexion_graph.prompts import DEFAULTS, Replacements, load_prompts
from reflexion_graph.reflectors.model import model_reflector
from reflexion_graph.roles import Actor, Evaluator, Reflector
from reflexion_graph.state import PATIENCE, Input, Output, OutputWithLessons, Settings, State, check_settings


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
    input_schema: type[Any] = Input,
    context_schema: type[Any] | None = None,
    checkpointer: Checkpointer = None,
    store: BaseStore | None = None,
    interrupt_before: list[str] | None = None,
    interrupt_after: list[str] | None = None,
    name: str | None = None,
) -> Graph:
    """Build the loop as a compiled graph. `docs/reference.md` describes each argument.

    agent = create_reflexion_agent("local", evaluator=lambda submission: "42" in submission.answer)
    agent.invoke({"task": "What is six times seven?"})["answer"]
    """
    settings = Settings(
        model=None,
        reflector_model=None,
        prompts={},
        max_trials=max_trials,
        max_reflections=max_reflections,
        patience=patience,
        summarize=summarize,
        token_budget=token_budget,
        time_budget=time_budget,
    )
    parts = Parts(
        actor=actor or answer,
        evaluator=evaluator,
        reflector=reflector or model_reflector,
        model=model,
        reflector_model=reflector_model,
        prompts=DEFAULTS | load_prompts(prompts),
        settings=check_settings(settings),
        lessons=as_lessons(lessons),
    )
    schema = context_schema or context_with_defaults(parts)
    output = OutputWithLessons if parts.lessons else Output
    builder = StateGraph(State, schema, input_schema=input_schema, output_schema=output)
    opening = [nodes.start, nodes.recall] if parts.lessons else [nodes.start]
    closing = [nodes.learn, nodes.finish] if parts.lessons else [nodes.finish]
    for chain in ([*opening, nodes.actor, nodes.evaluator], [nodes.reflector], closing):
        builder.add_sequence([(node.__name__, Node(node, parts)) for node in chain])
    builder.add_edge(START, "start")
    builder.add_conditional_edges(
        "evaluator", Route(outcome), {"failed": "reflector", "over": closing[0].__name__}
    )
    builder.add_edge("reflector", "actor")
    builder.add_edge("finish", END)
    return without_step_limit(
        builder.compile(
            checkpointer,
            store=store,
            interrupt_before=interrupt_before,
            interrupt_after=interrupt_after,
            name=name or "reflexion",
        )
    )


def outcome(state: State) -> Literal["failed", "over"]:
    return "over" if state["status"] else "failed"
