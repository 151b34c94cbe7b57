"""Build the graph that runs one task, from an agent's arguments."""

from collections.abc import Mapping
from dataclasses import replace
from inspect import signature
from typing import Any

from reflexion_graph.engine.defaults.actor import answer, well_formed
from reflexion_graph.engine.runtime.driver import BuiltinRole, call
from reflexion_graph.engine.runtime.wiring import Graph
from reflexion_graph.engine.settings.context import DEFAULT_SETTINGS
from reflexion_graph.engine.validation.adapters import as_evaluator
from reflexion_graph.engine.variants import with_arguments
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.kinds import TaskOptions, Variant, kind_named
from reflexion_graph.experiments.runner.shapes import NOT_IN_EXPERIMENTS
from reflexion_graph.graph import create_reflexion_agent
from reflexion_graph.middleware import ReflexionMiddleware
from reflexion_graph.roles import Evaluation, Submission
from reflexion_graph.search.graph import create_search_agent


def loop_for(kind: str, game: str | None, given: Mapping[str, Any], options: TaskOptions) -> Graph:
    """The loop or, with `method`, a search. A role that is not given is the built-in one for the kind."""
    arguments = dict(given)
    judge_model = arguments.pop("judge_model", None)
    variant = Variant(kind, game, arguments.pop("self_tests", True))
    if "response_format" in arguments:
        arguments = {"actor": answer, "evaluator": well_formed} | arguments
    if kind == "custom":
        arguments.setdefault("evaluator", _unchecked)
    elif not {"actor", "evaluator"} <= arguments.keys():
        arguments = kind_named(kind).roles(variant, options, judge_model) | arguments
    if "method" in arguments:
        return create_search_agent(**arguments)
    return create_reflexion_agent(**arguments)


def agent_for(task: BenchTask, agent: Graph, given: Mapping[str, Any]) -> Graph:
    """The agent with these arguments for its middleware. A `model` among them replaces the agent's own."""
    # An argument that is left out has its default, whatever the middleware was built with.
    wanted = {"playbook": None, **DEFAULT_SETTINGS, **NOT_IN_EXPERIMENTS, **given}
    arguments = {
        name: value for name, value in wanted.items() if name in signature(ReflexionMiddleware).parameters
    }
    arguments["evaluator"] = _knowing(task, given["evaluator"])
    if "model" in given:
        arguments["model"] = given["model"]
    no_pauses = {"interrupt_before_nodes": (), "interrupt_after_nodes": ()}
    return with_arguments(agent, **arguments).copy(no_pauses)


@BuiltinRole
async def _unchecked(submission: Submission) -> Evaluation:
    """Stands in where only a scorer checks the answers."""
    return Evaluation(None, basis="the agent has no evaluator")


def _knowing(task: BenchTask, evaluator: Any) -> BuiltinRole[Submission, Any]:
    """The evaluator, with the row's data and reference, for which a conversation has no place."""
    inner, row = as_evaluator(evaluator), task.input

    def told(submission: Submission) -> Submission:
        data = {**submission.task["data"], **row["data"]}
        return replace(submission, task={**submission.task, "data": data}, reference=row["reference"])

    async def prepare(submission: Submission) -> Mapping[str, Any] | None:
        if isinstance(inner, BuiltinRole) and inner.prepare:
            return await inner.prepare(told(submission))
        return None

    return BuiltinRole(lambda submission: call(inner, told(submission)), prepare)
