"""Tree search over the loop's roles: LATS (Zhou et al. 2023), or a beam (Tree of Thoughts, Yao et al. 2023).

select → reflector, for each new failure → actor, for each child in parallel → gather → evaluator → select
"""

from dataclasses import replace
from typing import Any, Literal

from langchain_core.language_models import BaseChatModel
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send

from reflexion_graph import nodes
from reflexion_graph.evaluators.progress import model_value, never_passing
from reflexion_graph.graph.loop import create_reflexion_agent
from reflexion_graph.graph.wiring import Graph, Node, Route, without_step_limit
from reflexion_graph.nodes import search
from reflexion_graph.nodes.tree import Search, Tree
from reflexion_graph.roles import Evaluator
from reflexion_graph.state import Output, SearchState


def create_search_agent(
    model: str | BaseChatModel | None = None,
    *,
    method: Literal["lats", "beam"] = "lats",
    width: int = 3,
    beam: int = 2,
    exploration: float = 1.0,
    max_depth: int | None = None,
    value: Evaluator | None = None,
    max_trials: int = 12,
    name: str | None = None,
    **arguments: Any,
) -> Graph:
    """Build a search, with the other `arguments` of `create_reflexion_agent`. Each node is a trial.

    Each expansion makes `width` children. `value` scores a partial attempt; the default asks the model.
    """
    if arguments.get("lessons") or arguments.get("summarize"):
        raise ValueError("A search cannot use lessons or summarize. Leave them out, or use the loop.")
    # The loop's factory checks the shared arguments, and fills in their defaults.
    loop = create_reflexion_agent(model, max_trials=max_trials, **arguments)
    settings = Search(method, width, beam, exploration, max_depth, never_passing(value or model_value))
    parts = replace(Node.parts_of(loop), search=settings)

    builder = StateGraph(
        SearchState, loop.context_schema, input_schema=loop.builder.input_schema, output_schema=Output
    )
    for node in (
        nodes.start,
        search.select,
        search.reflector,
        search.actor,
        search.gather,
        search.evaluator,
        nodes.finish,
    ):
        builder.add_node(node.__name__, Node(node, parts))
    builder.add_edge(START, "start")
    builder.add_edge("start", "select")
    builder.add_conditional_edges("select", Route(reflect_or_expand), ["reflector", "actor", "finish"])
    builder.add_conditional_edges("reflector", Route(reflect_or_expand), ["reflector", "actor"])
    builder.add_edge("actor", "gather")
    builder.add_edge("gather", "evaluator")
    builder.add_conditional_edges("evaluator", Route(evaluate_or_select), ["evaluator", "select", "finish"])
    builder.add_edge("finish", END)
    compiling: dict[str, Any] = {
        key: arguments.get(key) for key in ("checkpointer", "store", "interrupt_before", "interrupt_after")
    }
    return without_step_limit(builder.compile(**compiling, name=name or method))


def reflect_or_expand(state: SearchState) -> str | list[Send]:
    if state["status"] or state["unreflected"]:
        return "finish" if state["status"] else "reflector"
    shared = {key: dict(state)[key] for key in ("task", "settings", "usage", "charged_tokens")}
    tree, window = Tree(state["trials"], None), state["settings"]["max_reflections"]
    lineages = {parent: tree.lineage(parent, window) for parent in set(state["parents"])}
    return [
        Send("actor", {**shared, "lineage": lineages[parent], "parent": parent, "slot": slot})
        for slot, parent in enumerate(state["parents"])
    ]


def evaluate_or_select(state: SearchState) -> Literal["evaluator", "select", "finish"]:
    return "finish" if state["status"] else "evaluator" if state["queue"] else "select"
