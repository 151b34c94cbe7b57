"""Any compiled graph as the actor, given the keys of its task and of its answer."""

import copy
import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, get_type_hints

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage, convert_to_messages
from langgraph.config import get_config
from langgraph.constants import START
from langgraph.errors import GraphRecursionError
from langgraph.pregel.protocol import PregelProtocol
from langgraph.types import StateSnapshot
from pydantic_core import to_jsonable_python

from reflexion_graph.engine.messages.advice import advising
from reflexion_graph.engine.messages.conversation import whole_history
from reflexion_graph.engine.messages.layout import task_body
from reflexion_graph.engine.models.replies import read_reply
from reflexion_graph.engine.runtime.driver import BuiltinRole, either, role_factory
from reflexion_graph.engine.validation.results import attempt_from
from reflexion_graph.prompts import render
from reflexion_graph.roles import Attempt, Brief, Step

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class GraphKeys:
    """The keys of a `StateGraph`, each with its annotation."""

    input: dict[str, Any]
    output: dict[str, Any]
    state: dict[str, Any]  # All of them.

    @classmethod
    def of(cls, graph: Any) -> Self | None:
        """`None` for a graph that has no builder, such as a remote one."""
        if not (builder := getattr(graph, "builder", None)):
            return None

        def keys_in(*schemas: type[Any]) -> dict[str, Any]:
            hints = [
                each for schema in schemas for each in get_type_hints(schema, include_extras=True).items()
            ]
            return {key: hint for key, hint in hints if key in builder.channels}

        given, returned = builder.input_schema, builder.output_schema
        return cls(keys_in(given), keys_in(returned), keys_in(*builder.schemas, builder.state_schema))

    def not_named(self) -> ValueError:
        keys = ", ".join(self.input | self.output)
        return ValueError(
            f"The graph does not take and return `messages` (its keys: {keys}). "
            "Name the keys of its task and of its answer with task_key= and answer_key=, or on the command "
            "line with --task-key and --answer-key. Its nodes read the feedback with get_advice()."
        )


@dataclass(frozen=True, kw_only=True)
class GraphActor(BuiltinRole[Brief, Attempt]):
    """Keeps the graph, so that the loop can take on its keys and show it as a subgraph."""

    graph: Any
    keys: GraphKeys
    task_key: str
    answer_key: str


@role_factory
def graph_actor(graph: Any, task_key: str | None, answer_key: str | None) -> GraphActor:
    """Each trial runs the graph from the same state. What each of its nodes writes is a step."""
    if not isinstance(graph, PregelProtocol):
        raise TypeError(f"task_key and answer_key need a compiled graph as actor=, not {graph!r:.100}.")
    if not (task_key and answer_key):
        raise ValueError("Give both task_key and answer_key (--task-key and --answer-key).")
    keys = GraphKeys.of(graph) or GraphKeys(
        {task_key: Any}, {answer_key: Any}, {task_key: Any, answer_key: Any}
    )
    for name, key, known in (("task_key", task_key, keys.input), ("answer_key", answer_key, keys.output)):
        if key not in known:
            raise ValueError(f"{name} is {key!r}, and must be one of: {', '.join(known)}.")
    runnable = _as_subgraph(graph) if hasattr(graph, "builder") else graph

    async def act(brief: Brief) -> Attempt:
        # A row of an experiment comes as a task, and a caller's input as the state.
        from_the_row = {key: value for key, value in brief.task["data"].items() if key in keys.input}
        from_the_row.pop(answer_key, None)  # A column of that name has the right answer.
        given = {**from_the_row, task_key: _task_value(brief, keys.input[task_key]), **brief.state}
        try:
            with advising(brief) as advice:
                writes, final = await _run(runnable, given, brief.context)
        except GraphRecursionError:
            return Attempt(error=render(brief, "agent_step_limit"))
        if not advice.was_read and brief.trial == 2 and brief.previous:
            logger.warning("The actor's graph did not call get_advice(), so it saw no feedback.")
        steps = [Step(thought="", action=node, observation=_as_lines(written)) for node, written in writes]
        # An answer that no node wrote is that of an earlier turn on the thread.
        has_answered = any(answer_key in written for _, written in writes)
        has_answered |= final.get(answer_key) != given.get(answer_key)
        attempt = _as_attempt(final.get(answer_key) if has_answered else None, brief)
        return replace(attempt, steps=steps, state={key: final[key] for key in keys.state if key in final})

    return GraphActor(act, foreign=True, graph=graph, keys=keys, task_key=task_key, answer_key=answer_key)


def _as_subgraph(graph: Any) -> Any:
    """The loop's thread holds all of the graph's keys between turns, so it takes them all as its input."""
    builder = copy.copy(graph.builder)
    builder.input_schema = builder.state_schema
    builder.schemas = {**builder.schemas, builder.state_schema: builder.channels}
    return graph.copy({"nodes": {**graph.nodes, START: builder.compile().nodes[START]}, "checkpointer": None})


async def _run(
    graph: Any, given: dict[str, Any], context: Any
) -> tuple[list[tuple[str, Mapping[str, Any]]], Mapping[str, Any]]:
    """What each node wrote, and the final state."""
    options = {"context": context, "stream_mode": ["values", "updates"]}

    async def waiting() -> list[Any]:
        return [part async for part in graph.astream(given, **options)]

    earlier = await _steps_before_resume(graph)
    parts = await either(lambda: list(graph.stream(given, **options)), waiting)
    results = [(task.name, task.result) for snapshot in earlier for task in snapshot.tasks]
    results += [each for mode, update in parts if mode == "updates" for each in update.items()]
    writes = [
        (node, written)
        for node, result in results
        for written in (result if isinstance(result, list) else [result])
        if isinstance(written, Mapping) and not node.startswith("__")
    ]
    states = [value for mode, value in parts if mode == "values" and isinstance(value, Mapping)]
    return writes, states[-1] if states else {}


async def _steps_before_resume(graph: Any) -> list[StateSnapshot]:
    """A resumed graph does not stream again the steps that it finished before its pause."""
    if not hasattr(graph, "builder"):
        return []
    config = get_config()

    async def waiting() -> list[StateSnapshot]:
        return [snapshot async for snapshot in graph.aget_state_history(config)]

    try:
        latest_first = await either(lambda: list(graph.get_state_history(config)), waiting)
    except ValueError:  # There is no checkpointer.
        return []
    return latest_first[:0:-1]


def is_conversation(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(each, BaseMessage) for each in value)


def as_text(value: Any) -> str:
    """A value of a graph's state, as a model is shown it."""
    if isinstance(value, str):
        return value
    return json.dumps(to_jsonable_python(_without_metadata(value), fallback=str), ensure_ascii=False)


def _without_metadata(value: Any) -> Any:
    """Of a message, what was said and called. Its id would make every trial look new."""
    if isinstance(value, BaseMessage):
        calls = [{"name": each["name"], "args": each["args"]} for each in getattr(value, "tool_calls", [])]
        return {value.type: read_reply(value)["text"], **({"tool_calls": calls} if calls else {})}
    return [_without_metadata(each) for each in value] if isinstance(value, list | tuple) else value


def _as_lines(written: Mapping[str, Any]) -> str:
    return "\n".join(f"{key}: {as_text(value)}" for key, value in written.items())


def _task_value(brief: Brief, annotation: Any) -> Any:
    if "Message" in str(annotation) or "add_messages" in str(annotation):
        return [*convert_to_messages(whole_history(brief)), HumanMessage(task_body(brief))]
    return brief.task["prompt"]


def attempt_in(last: BaseMessage, brief: Brief) -> Attempt:
    """An agent's last message as an attempt. A tool's error, or text beside a malformed call, is none."""
    if isinstance(last, ToolMessage) and last.status == "error":
        return Attempt(error=render(brief, "failed_tool_call", name=last.name, error=last.text))
    attempt = attempt_from(read_reply(last), brief)
    if malformed := getattr(last, "invalid_tool_calls", None):
        name, arguments = malformed[0]["name"], malformed[0]["args"]
        return Attempt(error=render(brief, "malformed_tool_call", name=name, arguments=arguments))
    return attempt


def _as_attempt(answer: Any, brief: Brief) -> Attempt:
    answer = answer[-1] if is_conversation(answer) else answer
    if isinstance(answer, BaseMessage):
        return attempt_in(answer, brief)
    if answer is None or answer == "":
        return Attempt(error=render(brief, "reply_empty"))
    return Attempt(as_text(answer))
