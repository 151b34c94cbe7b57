"""Each shape of agent as a `Measurable`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from inspect import signature
from typing import Any

from langchain_core.messages import HumanMessage, convert_to_messages
from langgraph.pregel.protocol import PregelProtocol

from reflexion_graph.engine.defaults.actor import answer, well_formed
from reflexion_graph.engine.defaults.graph_actor import GraphKeys, graph_actor
from reflexion_graph.engine.loop.declaration import Declaration
from reflexion_graph.engine.runtime.driver import BuiltinRole, call
from reflexion_graph.engine.runtime.wiring import Graph
from reflexion_graph.engine.settings.context import DEFAULT_SETTINGS
from reflexion_graph.engine.validation.adapters import as_evaluator
from reflexion_graph.engine.variants import declared
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.kinds import TaskOptions, Variant, kind_named
from reflexion_graph.experiments.runner.protocol import Measurable, Shape
from reflexion_graph.graph import Reflexion, create_reflexion_agent
from reflexion_graph.memory.split import Split
from reflexion_graph.middleware import ReflexionMiddleware
from reflexion_graph.roles import Evaluation, Submission
from reflexion_graph.search.graph import create_search_agent

ROLES = ("actor", "evaluator", "reflector")

# These are for production. An experiment stays out of its log, sees every error, and scores real answers.
_PRODUCTION_OFF = {"lessons": False, "log": None, "on_error": "raise", "on_failure": None}
_OF_THE_INPUT = ("task_key", "answer_key", "input_schema")
_OF_THE_WIRING = (*_OF_THE_INPUT, "state_schema", "context_schema", "before_reflector")


def measurable(agent: Any, task_key: str | None, answer_key: str | None) -> Measurable:
    """Read what an agent declares. The keys are for a graph that does not say where its task goes."""
    if agent is None:
        return InOurLoop("built-in", None, {})
    if not isinstance(agent, PregelProtocol):
        raise ValueError(
            "The agent must be a graph from create_reflexion_agent or create_agent, or any other compiled "
            f"graph, not a {type(agent).__name__}."
        )
    if (declaration := declared(agent)) is None:
        actor = graph_actor(agent, task_key, answer_key) if task_key or answer_key else agent
        context_schema = getattr(agent, "context_schema", None)
        return InOurLoop("graph", agent, {"actor": actor, "context_schema": context_schema})
    if declaration.inside:
        return measurable(declaration.inside, task_key, answer_key)

    loop = declaration.loop
    left_out = (*_PRODUCTION_OFF, *_OF_THE_INPUT)
    arguments = {name: value for name, value in loop.arguments.items() if name not in left_out}
    if isinstance(loop.config.playbook, Split):  # A random playbook for each task would measure none of them.
        arguments["playbook"] = loop.config.playbook.playbooks[0]
    if declaration.shape == "middleware":
        return InOnePiece("middleware", agent, arguments, declaration, "messages")
    arguments |= {role: getattr(loop.config, role) for role in ROLES}
    if loop.arguments["task_key"]:  # Its actor has the keys, so the loop around it needs none of them.
        arguments |= {"state_schema": None, "context_schema": getattr(agent, "context_schema", None)}
    if declaration.shape == "wired":
        key = _input_key(agent, task_key or loop.arguments["task_key"])
        return InOnePiece("wired", agent, arguments, declaration, key)
    return InOurLoop("loop", agent, arguments)


@dataclass(frozen=True)
class InOurLoop:
    """Roles that go into a new loop or, with `method`, a search. A missing role is the built-in one."""

    shape: Shape
    graph: Any
    arguments: Mapping[str, Any]
    in_one_piece = False

    def build(self, task: BenchTask, arguments: Mapping[str, Any], options: TaskOptions) -> Graph:
        given = dict(arguments)
        judge_model = given.pop("judge_model", None)
        variant = Variant(task.kind, task.game, given.pop("self_tests", True))
        if task.withheld and "evaluator" in given:
            given["evaluator"] = _with_the_row(task, given["evaluator"])
        if "response_format" in given:
            given = {"actor": answer, "evaluator": well_formed} | given
        if task.kind == "custom":
            given.setdefault("evaluator", _unchecked)
        elif not {"actor", "evaluator"} <= given.keys():
            given = kind_named(task.kind).roles(variant, options, judge_model) | given
        return create_search_agent(**given) if "method" in given else create_reflexion_agent(**given)

    def input_for(self, task: BenchTask) -> dict[str, Any]:
        return {"task": task.input}

    def loop_state(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return dict(values)


@dataclass(frozen=True)
class InOnePiece:
    """The user's whole graph, in which only the arguments of the loop change."""

    shape: Shape
    graph: Any
    arguments: Mapping[str, Any]
    declaration: Declaration
    task_key: str
    in_one_piece = True

    def build(self, task: BenchTask, arguments: Mapping[str, Any], options: TaskOptions) -> Graph:
        # An argument that is left out has its default, whatever the agent was built with.
        wanted = {"playbook": None, **DEFAULT_SETTINGS, **_PRODUCTION_OFF, **arguments}
        wanted["evaluator"] = _with_the_row(task, wanted.get("evaluator", well_formed))
        owner = ReflexionMiddleware if self.shape == "middleware" else Reflexion
        taken = {"model", *signature(owner).parameters}
        taken -= {*_OF_THE_WIRING, *(["actor"] if self.declaration.loop.arguments["task_key"] else [])}
        graph = self.declaration.rebuild(**{name: wanted[name] for name in wanted.keys() & taken})
        storage: dict[str, Any] = {name: wanted[name] for name in ("checkpointer", "store") if name in wanted}
        return graph.copy({**storage, "interrupt_before_nodes": (), "interrupt_after_nodes": ()})

    def input_for(self, task: BenchTask) -> dict[str, Any]:
        whole: Mapping[str, Any] = task.input.get("content") or task.input  # type: ignore[assignment]
        messages = [*convert_to_messages(whole["history"]), HumanMessage(whole["prompt"])]
        if self.task_key == "messages":
            return {"messages": messages}
        if self.task_key != "task" or self.declaration.loop.arguments["task_key"]:
            return {self.task_key: task.prompt}
        given = {"task": {key: value for key, value in task.input.items() if key != "reference"}}
        # Without an input schema, nothing says which of the two the graph reads.
        builder = self.graph.builder
        may_read_messages = builder.input_schema is builder.state_schema and "messages" in builder.channels
        return {**given, "messages": messages} if may_read_messages else given

    def loop_state(self, values: Mapping[str, Any]) -> dict[str, Any]:
        if not values:
            return {}
        own = {key: value for key, value in values.items() if not key.startswith("_reflexion")}
        if self.shape == "wired" and not self.declaration.loop.arguments["task_key"]:
            loop_keys = self.declaration.loop.config.loop_keys
            return {**values, "agent": {key: value for key, value in own.items() if key not in loop_keys}}
        turn = values.get("_reflexion_turn") or values.get("_reflexion_run") or {}
        state = dict(values.get("reflexion") or {})
        if "trials" in turn and not turn.get("finished"):  # Its report lags behind, or is a subagent's.
            state = {"trials": turn["trials"], "usage": turn["usage"]}
        unreported = ("charged_tokens", "charged_cost", "retrieved_examples")
        return {**state, **{key: turn[key] for key in unreported if key in turn}, "agent": own}


def _input_key(graph: Any, named: str | None) -> str:
    keys = GraphKeys.of(graph)
    assert keys
    wanted = [named] if named else ["task", "messages"]
    if found := [key for key in wanted if key in keys.input]:
        return found[0]
    raise ValueError(
        f"The graph does not take {' or '.join(wanted)} (its input keys: {', '.join(keys.input)}). "
        "Name the key of its task with --task-key, or with task_key= in Python."
    )


@BuiltinRole
async def _unchecked(submission: Submission) -> Evaluation:
    """The evaluator where only a scorer checks the answers."""
    return Evaluation(None, basis="the agent has no evaluator")


def _with_the_row(task: BenchTask, evaluator: Any) -> BuiltinRole[Submission, Any]:
    """The evaluator, with the row's data and reference, which do not pass through the user's nodes."""
    inner, row = as_evaluator(evaluator), task.whole_input

    def completed(submission: Submission) -> Submission:
        data = {**submission.task["data"], **row["data"]}
        return replace(submission, task={**submission.task, "data": data}, reference=row["reference"])

    async def prepare(submission: Submission) -> Mapping[str, Any] | None:
        if isinstance(inner, BuiltinRole) and inner.prepare:
            return await inner.prepare(completed(submission))
        return None

    return BuiltinRole(lambda submission: call(inner, completed(submission)), prepare)
