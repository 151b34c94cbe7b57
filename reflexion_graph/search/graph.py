"""Tree search over the loop's roles: LATS (Zhou et al. 2023), or a beam (Tree of Thoughts, Yao et al. 2023).

select → reflector, for each new failure → actor, for each child in parallel → gather → evaluator → select
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from langchain_core.language_models import BaseChatModel
from langgraph.graph import END, START
from langgraph.runtime import get_runtime
from langgraph.types import Send

from reflexion_graph import nodes
from reflexion_graph.engine.loop.declaration import Builder, Declaration, updated
from reflexion_graph.engine.loop.errors import logging_errors
from reflexion_graph.engine.loop.node_context import NodeContext, NodeWork, with_live_settings
from reflexion_graph.engine.loop.side_effects import results_so_far
from reflexion_graph.engine.runtime.typed import Agent
from reflexion_graph.engine.runtime.wiring import Graph, Node, Route, as_agent
from reflexion_graph.engine.storage.upgrades import upgraded_state
from reflexion_graph.graph import Reflexion, compile_loop
from reflexion_graph.roles import Evaluator
from reflexion_graph.search import nodes as steps
from reflexion_graph.search.nodes import model_value, never_passing
from reflexion_graph.search.state import Branch, SearchState
from reflexion_graph.search.tree import Search, Tree
from reflexion_graph.state import verdict_status

_FOR_COMPILE = ("checkpointer", "store", "interrupt_before", "interrupt_after")
_ONLY_IN_THE_LOOP = ("lessons", "summarize", "before_reflector", "task_key")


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
) -> Agent[None]:
    """Build a tree search over the loop's roles. Each node of the tree is a trial.

    Args:
        model: A chat model, or its name.
        method: `"lats"` picks the node to expand by UCT. `"beam"` expands the best nodes of each level.
        width: How many children one expansion makes.
        beam: How many nodes of a level a beam search keeps.
        exploration: UCT's weight on nodes that have had few visits.
        max_depth: The deepest level, or `None` for no limit.
        value: Scores an unfinished attempt. The default asks the model.
        max_trials: The most nodes in the tree.
        name: The graph's name. The default is `method`.
        **arguments: `evaluator`, and the other arguments of `create_reflexion_agent`.
    """
    compiling = {key: arguments.pop(key, None) for key in _FOR_COMPILE} | {"name": name}
    loop = Reflexion(model, max_trials=max_trials, **arguments)
    options = {"method": method, "width": width, "beam": beam, "exploration": exploration}
    return _search_graph(loop, options | {"max_depth": max_depth, "value": value}, compiling)


def _search_graph(loop: Reflexion, options: dict[str, Any], compiling: dict[str, Any]) -> Agent[None]:
    config = loop.config
    if any(loop.arguments[name] for name in _ONLY_IN_THE_LOOP) or config.on_error == "keep":
        raise ValueError(
            f'A search cannot use {", ".join(_ONLY_IN_THE_LOOP)} or on_error="keep". Use the loop for those.'
        )
    steps.check_schedule(config.settings)
    search = replace(Search(**options), value=never_passing(options["value"] or model_value))
    config = replace(
        config, loop_keys=config.loop_keys | {*SearchState.__annotations__, *Branch.__annotations__}
    )

    def node(work: NodeWork, *, starts: bool = False) -> Node:
        work = logging_errors(work, starts=starts)
        return Node(
            lambda state: work(upgraded_state(state, config.settings), NodeContext(config, get_runtime())),
            loop,
        )

    def rebuild(**changes: Any) -> Graph:
        """With `method=None`, the search's roles go into the plain loop."""
        new_options, new_compiling = updated(options, changes), updated(compiling, changes)
        changed = loop.replace(**{key: changes[key] for key in changes.keys() - {*options, *compiling}})
        if new_options["method"] is None:
            return compile_loop(changed, new_compiling)
        return _search_graph(changed, new_options, new_compiling)

    def reflect_or_expand(state: SearchState) -> str | list[Send]:
        if state["status"]:
            return "finish"
        if state["unreflected"]:
            return "reflector"
        return _branches(state, config.own_keys)

    builder = Builder(
        config.state(SearchState), loop.Context, input_schema=loop.Input, output_schema=loop.Output
    )
    builder.declaration = Declaration(loop, "search", rebuild)
    builder.add_node("start", node(nodes.start, starts=True))
    builder.add_node("select", node(with_live_settings(partial(steps.select, search))))
    builder.add_node("reflector", node(with_live_settings(steps.reflector)))
    builder.add_node("actor", node(with_live_settings(steps.actor, parallel=True)))
    builder.add_node("gather", node(steps.gather))
    builder.add_node("evaluator", node(with_live_settings(partial(steps.evaluator, search))))
    builder.add_node("finish", node(nodes.finish))

    builder.add_edge(START, "start")
    builder.add_edge("start", "select")
    builder.add_conditional_edges("select", Route(reflect_or_expand), ["reflector", "actor", "finish"])
    builder.add_conditional_edges("reflector", Route(reflect_or_expand), ["reflector", "actor"])
    builder.add_edge("actor", "gather")
    builder.add_edge("gather", "evaluator")
    builder.add_conditional_edges("evaluator", Route(evaluate_or_select), ["evaluator", "select", "finish"])
    builder.add_edge("finish", END)
    named: dict[str, Any] = compiling | {"name": compiling["name"] or search.method}
    return as_agent(config.with_subgraph(builder.compile(**named)))


def evaluate_or_select(state: SearchState) -> Literal["evaluator", "select", "finish"]:
    """Limits and repeats end a search only at `select`, once all that is paid for has been evaluated."""
    if state["status"] or verdict_status(state["trials"]):
        return "finish"
    return "evaluator" if state["queue"] else "select"


def _branches(state: SearchState, own_keys: Iterable[str]) -> list[Send]:
    spent = ("usage", "charged_tokens", "charged_cost")
    learnt = ("playbook_assignment", "retrieved_examples")
    wanted = ("task", "settings", "content", "run_in_log", *learnt, *spent, *own_keys)
    shared = {key: value for key, value in state.items() if key in wanted}
    if results := results_so_far(state):
        shared["once_results"] = results
    tree, window = Tree(state["trials"], None), state["settings"]["max_reflections"]
    lineages = {parent: tree.lineage(parent, window) for parent in set(state["parents"])}
    return [
        Send("actor", {**shared, "lineage": lineages[parent], "parent": parent, "slot": slot})
        for slot, parent in enumerate(state["parents"])
    ]
