"""Any LangGraph agent whose state is `messages`, as an actor."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.runnables import Runnable
from langgraph.errors import GraphRecursionError
from pydantic_core import to_jsonable_python

from reflexion_graph.prompts import render
from reflexion_graph.prompts.layout import advised_task, experience, history, paragraphs
from reflexion_graph.roles import Attempt, Brief, Step
from reflexion_graph.runtime.driver import BuiltinRole, either
from reflexion_graph.runtime.meter import current_meter
from reflexion_graph.runtime.replies import read_reply
from reflexion_graph.runtime.results import attempt_from


def agent_actor(graph: Runnable[Any, Any]) -> BuiltinRole[Brief, Attempt]:
    """Let an existing agent make the attempts. Its tool calls are the trajectory.

    Each trial starts from the original messages plus the feedback and reflections, so it runs the
    agent's tools again, side effects included.
    """

    async def act(brief: Brief) -> Attempt:
        request = HumanMessage(paragraphs(advised_task(brief), experience(brief)))
        given = {"messages": [*history(brief), request]}
        try:
            result = await either(
                lambda: graph.invoke(given, context=brief.context),
                lambda: graph.ainvoke(given, context=brief.context),
            )
        except GraphRecursionError:
            return Attempt(error=render(brief, "agent_step_limit"))

        messages = result["messages"]
        asked = max((at for at, each in enumerate(messages) if each.text == request.text), default=-1)
        replies = [each for each in messages[asked + 1 :] if isinstance(each, AIMessage)]
        _count_calls_before_resume(replies)
        # A tool with `return_direct` has the last word.
        last = messages[-1] if len(messages) > asked + 1 else AIMessage("")
        attempt = replace(attempt_from(read_reply(last), brief), steps=_steps(replies, messages))
        if (structured := result.get("structured_response")) is not None:
            value = to_jsonable_python(structured)
            answer = attempt.answer if last.type == "ai" and attempt.answer else json.dumps(value)
            return Attempt(answer, attempt.steps, {"structured_response": value})
        return attempt

    return BuiltinRole(act)


def _count_calls_before_resume(replies: list[AIMessage]) -> None:
    """A resumed agent repeats no call, so the meter has not seen those before the pause."""
    if meter := current_meter.get():
        from_models = [reply for reply in replies if reply.usage_metadata or reply.tool_calls]
        unseen = min(len(replies) - meter.usage["calls"], len(from_models))
        for reply in from_models[: max(unseen, 0)]:
            meter.count(reply)


def _steps(replies: list[AIMessage], messages: Sequence[BaseMessage]) -> list[Step]:
    results = {each.tool_call_id: each.text for each in messages if isinstance(each, ToolMessage)}
    return [
        Step(
            thought=read_reply(reply)["text"],
            action=f"{call['name']}({json.dumps(call['args'], ensure_ascii=False, default=str)})",
            observation=results.get(call["id"] or "", ""),
        )
        for reply in replies
        for call in reply.tool_calls
    ]
