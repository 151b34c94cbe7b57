"""Tree search over the loop's roles: LATS (Zhou et al. 2023), or a beam (Tree of Thoughts, Yao et al. 2023).

select → reflector, for each new failure → actor, for each child in parallel → gather → evaluator → select
"""

from collections.abc import Iterable
from dataclasses import fields, replace
from functools import partial
from typing import Any, Literal

from langchain_core.language_models import BaseChatModel
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send

from reflexion_graph import nodes
from reflexion_graph.engine.loop.node_context import as_node
from reflexion_graph.engine.runtime.typed import Agent
from reflexion_graph.engine.runtime.wiring import Route, as_agent, extended
from reflexion_graph.engine.settings.config import configure
from reflexion_graph.engine.settings.context import context_with_defaults
from reflexion_graph.graph import create_reflexion_agent
from reflexion_graph.roles import Evaluator
from reflexion_graph.search import nodes as steps
from reflexion_graph.search.state import SearchState
from reflexion_graph.search.tree import Search, Tree
from reflexion_graph.search.value import model_value, never_passing
from reflexion_graph.state import Input, LoopOutput, verdict_status

_FOR_COMPILE = ("checkpointer", "store", "interrupt_before", "interrupt_after")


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
    own = {name: value for name, value in locals().items() if name != "arguments"}
    rebuild = partial(_build_again, **own, **arguments)
    refused = [arguments.pop(name, None) for name in ("lessons", "summarize", "before_reflector")]
    if any(refused) or arguments.get("on_error") == "keep":
        raise ValueError(
            'A search cannot use lessons, summarize, before_reflector or on_error="keep". '
            "Use the loop for those."
        )
    compiling: dict[str, Any] = {key: arguments.pop(key, None) for key in _FOR_COMPILE}
    given, context = arguments.pop("input_schema", Input), arguments.pop("context_schema", None)
    config = configure(model, max_trials=max_trials, **arguments)
    config = replace(config, rebuild=partial(rebuild, playbook=config.playbook))
    steps.check_schedule(config.settings)
    search = Search(method, width, beam, exploration, max_depth, never_passing(value or model_value))

    def reflect_or_expand(state: SearchState) -> str | list[Send]:
        if state["status"]:
            return "finish"
        if state["unreflected"]:
            return "reflector"
        return _branches(state, config.own_keys)

    builder = StateGraph(
        config.state(SearchState),
        context or context_with_defaults(config.settings, config.prompts),
        input_schema=extended(given, config.state_schema),
        output_schema=config.state(LoopOutput),
    )
    builder.add_node("start", as_node(config, nodes.start))
    builder.add_node("select", as_node(config, partial(steps.select, search), live=True))
    builder.add_node("reflector", as_node(config, steps.reflector, live=True))
    builder.add_node("actor", as_node(config, steps.actor, live=True, parallel=True))
    builder.add_node("gather", as_node(config, steps.gather))
    builder.add_node("evaluator", as_node(config, partial(steps.evaluator, search), live=True))
    builder.add_node("finish", as_node(config, nodes.finish))

    builder.add_edge(START, "start")
    builder.add_edge("start", "select")
    builder.add_conditional_edges("select", Route(reflect_or_expand), ["reflector", "actor", "finish"])
    builder.add_conditional_edges("reflector", Route(reflect_or_expand), ["reflector", "actor"])
    builder.add_edge("actor", "gather")
    builder.add_edge("gather", "evaluator")
    builder.add_conditional_edges("evaluator", Route(evaluate_or_select), ["evaluator", "select", "finish"])
    builder.add_edge("finish", END)
    return as_agent(config.with_subgraph(builder.compile(**compiling, name=name or method)))


def _build_again(**arguments: Any) -> Agent[Any]:
    """For `with_arguments`. With `method=None`, the search's roles go into the plain loop."""
    if arguments["method"] is not None:
        return create_search_agent(**arguments)
    of_a_search = [each.name for each in fields(Search)]
    return create_reflexion_agent(
        **{name: each for name, each in arguments.items() if name not in of_a_search}
    )


def evaluate_or_select(state: SearchState) -> Literal["evaluator", "select", "finish"]:
    """Limits and repeats end a search only at `select`, once all that is paid for has been evaluated."""
    if state["status"] or verdict_status(state["trials"]):
        return "finish"
    return "evaluator" if state["queue"] else "select"


def _branches(state: SearchState, own_keys: Iterable[str]) -> list[Send]:
    wanted = ("task", "settings", "content", "usage", "charged_tokens", "charged_cost", *own_keys)
    shared = {key: value for key, value in state.items() if key in wanted}
    tree, window = Tree(state["trials"], None), state["settings"]["max_reflections"]
    lineages = {parent: tree.lineage(parent, window) for parent in set(state["parents"])}
    return [
        Send("actor", {**shared, "lineage": lineages[parent], "parent": parent, "slot": slot})
        for slot, parent in enumerate(state["parents"])
    ]
