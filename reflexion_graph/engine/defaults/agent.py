"""An existing agent, or any `Runnable` over messages, as the actor."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from uuid import NAMESPACE_OID, uuid4, uuid5

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages
from langchain_core.runnables import Runnable
from langgraph.config import get_config
from langgraph.errors import GraphRecursionError
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.pregel.protocol import PregelProtocol
from pydantic_core import to_jsonable_python

from reflexion_graph.engine.defaults.graph_actor import GraphActor, GraphKeys, attempt_in
from reflexion_graph.engine.internals.tool_runs import intercepting
from reflexion_graph.engine.messages.conversation import joined, whole_history
from reflexion_graph.engine.messages.examples import can_be_turns, example_turns
from reflexion_graph.engine.messages.layout import (
    actor_messages,
    advice,
    experience,
    reply_format,
    standing_advice,
    task_body,
)
from reflexion_graph.engine.models.meter import current_meter
from reflexion_graph.engine.models.replies import read_reply
from reflexion_graph.engine.runtime.driver import BuiltinRole, either, role_factory
from reflexion_graph.engine.tools.results import REALLY_RAN, note_what_ran, observation_in
from reflexion_graph.engine.validation.adapters import invoked
from reflexion_graph.prompts import render
from reflexion_graph.roles import Actor, Attempt, Brief, Step

_NOT_ITS_OWN = ("messages", "structured_response")


@dataclass(frozen=True, kw_only=True)
class AgentActor(BuiltinRole[Brief, Attempt]):
    """Keeps the agent, so that the factory can add its state keys and show it as a subgraph."""

    graph: Runnable[Any, Any]

    @property
    def state_keys(self) -> list[str]:
        keys = GraphKeys.of(self.graph)
        return [key for key in keys.input | keys.output if key not in _NOT_ITS_OWN] if keys else []


def as_actor(actor: Any) -> Actor:
    """Also take a compiled agent, or a `Runnable` that maps messages to a reply."""
    if isinstance(getattr(actor, "bound", actor), PregelProtocol):
        return agent_actor(actor)
    if isinstance(actor, Runnable):
        return BuiltinRole[Brief, Any](
            lambda brief: invoked(actor, actor_messages(brief)),
            foreign=True,
            made_by=(as_actor, {"actor": actor}),
        )
    if not callable(actor):
        raise TypeError(f"The actor must be a callable, a compiled agent or a Runnable, not {actor!r:.100}.")
    return actor  # type: ignore[no-any-return]


def has_own_model(actor: Actor) -> bool:
    """Whether the actor is a user's agent or `Runnable`, which takes no notice of `Brief.model`."""
    return isinstance(actor, AgentActor | GraphActor) or (isinstance(actor, BuiltinRole) and actor.foreign)


@role_factory
def agent_actor(graph: Runnable[Any, Any]) -> AgentActor:
    """Let an existing agent make the attempts. Its tool calls are the trajectory.

    Each trial starts from the original messages and state, plus the feedback and reflections, so the
    agent calls its tools again. The loop's `run_once` keeps their side effects from being repeated.

    Args:
        graph: An agent whose state has `messages`. Its other state keys become input and output of the loop.
    """

    _require_messages(graph)
    nodes = getattr(getattr(graph, "builder", None), "nodes", {}).values()
    has_tools = any(isinstance(node.runnable, ToolNode) for node in nodes)

    async def act(brief: Brief) -> Attempt:
        given = _messages_for(brief, has_tools=has_tools)
        try:
            with intercepting(note_what_ran):
                states = await _states(graph, {**brief.state, "messages": given}, brief.context)
        except GraphRecursionError:
            return Attempt(error=render(brief, "agent_step_limit"))

        messages, result = _new_messages(states, given), states[-1]
        _count_calls_before_resume([each for each in messages if isinstance(each, AIMessage)])
        # A tool with `return_direct` has the last word.
        last = result["messages"][-1] if messages else AIMessage("")
        attempt = attempt_in(last, brief)
        if (structured := result.get("structured_response")) is not None:
            value = to_jsonable_python(structured)
            spoken = last.type == "ai" and not brief.response_schema and attempt.answer
            attempt = Attempt(spoken or json.dumps(value), details={"structured_response": value})
        own = {key: value for key, value in result.items() if key not in (*_NOT_ITS_OWN, "__interrupt__")}
        return replace(attempt, steps=steps_in(messages), state=own)

    return AgentActor(act, graph=graph)


def _require_messages(graph: Runnable[Any, Any]) -> None:
    if (keys := GraphKeys.of(graph)) and not ("messages" in keys.input and "messages" in keys.output):
        raise keys.not_named()


def _messages_for(brief: Brief, *, has_tools: bool) -> list[BaseMessage]:
    # Not a system message: the agent has its own, and many chat templates refuse a second.
    history = convert_to_messages(whole_history(brief))
    as_turns = can_be_turns(brief) and not has_tools
    standing, learnt = (
        standing_advice(brief, examples_are_turns=as_turns),
        advice(brief, examples_are_turns=as_turns),
    )
    said: list[tuple[str, Any]] = [*(example_turns(brief, brief.examples) if as_turns else [])]
    said.append(("user", joined(task_body(brief), learnt, reply_format(brief), experience(brief))))
    said[0] = "user", joined(standing, said[0][1])
    messages = [*history, *convert_to_messages(said)]
    # The same ids when this node is resumed, so that the agent's own messages can still be told apart.
    step = get_config()["metadata"].get("langgraph_checkpoint_ns") if current_meter.get() else uuid4()
    for position, message in enumerate(messages):
        message.id = str(uuid5(NAMESPACE_OID, f"{step} {position}"))
    return messages


async def _states(graph: Runnable[Any, Any], given: dict[str, Any], context: Any) -> list[Mapping[str, Any]]:
    """The state after each step, because a summary can remove earlier tool calls from the last one."""
    if not isinstance(graph, Pregel):
        return [await invoked(graph, given, context=context)]

    async def waiting() -> list[Any]:
        return [state async for state in graph.astream(given, context=context, stream_mode="values")]

    states: list[Any] = await either(
        lambda: list(graph.stream(given, context=context, stream_mode="values")), waiting
    )
    shown = set(graph.output_channels) | {"messages"}
    return [{key: state[key] for key in state if key in shown} for state in states if "messages" in state]


def _new_messages(states: Iterable[Mapping[str, Any]], given: Sequence[BaseMessage]) -> list[BaseMessage]:
    """What followed the request, each message in its latest form."""
    seen = {each.id or at: each for state in states for at, each in enumerate(state["messages"])}
    ours, keys = {each.id for each in given}, list(seen)
    asked = max((at for at, key in enumerate(keys) if key == given[-1].id), default=-1)
    return [seen[key] for key in keys[asked + 1 :] if key not in ours]


def _count_calls_before_resume(replies: list[AIMessage]) -> None:
    """A resumed agent repeats no call, so the meter has not seen those before the pause."""
    if meter := current_meter.get():
        from_models = [reply for reply in replies if reply.usage_metadata or reply.tool_calls]
        unseen = min(len(replies) - meter.usage["calls"], len(from_models))
        for reply in from_models[: max(unseen, 0)]:
            meter.count(reply)


def steps_in(messages: Sequence[BaseMessage]) -> list[Step]:
    """The tool calls among these messages, as they really ran, with their results."""
    steps: list[Step] = []
    waiting: dict[str | None, Step] = {}
    for message in messages:
        for place, call in enumerate(getattr(message, "tool_calls", [])):
            steps.append(_as_step(call, read_reply(message)["text"], ""))
            if place:
                steps[-1]["parallel"] = True
            waiting[call["id"]] = steps[-1]
        if isinstance(message, ToolMessage) and (step := waiting.get(message.tool_call_id)):
            step["observation"] = observation_in(message)
            if ran := message.response_metadata.get(REALLY_RAN):
                step.update(_as_step(ran, step["thought"], step["observation"]))
    return steps


def _as_step(call: Mapping[str, Any], thought: str, observation: str) -> Step:
    action = f"{call['name']}({json.dumps(call['args'], ensure_ascii=False, default=str)})"
    args = to_jsonable_python(call["args"], fallback=str)
    return Step(thought=thought, action=action, observation=observation, tool=call["name"], args=args)
