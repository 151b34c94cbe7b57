"""The rest of the loop, once the agent is about to answer: evaluate, then finish or send it back."""

from dataclasses import replace
from typing import Any, cast
from uuid import uuid4

from langchain_core.messages import AIMessage, BaseMessage
from langgraph.errors import GraphBubbleUp
from pydantic_core import to_json

from reflexion_graph import nodes
from reflexion_graph.graph import route
from reflexion_graph.lessons.nodes import learn
from reflexion_graph.middleware.acting import new_trial
from reflexion_graph.middleware.conversation import (
    changes,
    end_of,
    id_of,
    split_answer,
    steps_by_message,
    task_in,
)
from reflexion_graph.middleware.run import AgentRun, ModelNeeded, live_turns, placeholder_id
from reflexion_graph.middleware.state import Draft, Report, TurnState, report_of, updated
from reflexion_graph.models.replies import read_reply
from reflexion_graph.models.usage import total
from reflexion_graph.roles import Attempt, Brief
from reflexion_graph.state import Pending, Update, best_trial, next_move, stop_reason
from reflexion_graph.text import clip
from reflexion_graph.validation.results import attempt_from
from reflexion_graph.validation.tasks import as_task


async def review(run: AgentRun, turn: TurnState) -> Update:
    live, stored = live_turns.of(turn["id"]), run.agent["messages"]
    if fault := live.fault:
        live.fault = None
        raise fault
    messages = [each for each in stored if each.id != placeholder_id(turn)]
    if len(messages) < len(stored):
        run = replace(run, agent={**run.agent, "messages": messages})
    task: Any = task_in(messages, run.agent["_reflexion_request"])
    if task["history"] or task["prompt"] != turn["task"]["prompt"]:  # Otherwise it has been checked.
        task = dict(as_task(task))
    turn = {**await run.brought_up_to_date(turn), "content": task.pop("content", {}), "task": task}
    turn, rest, answer = _with_last_word(turn, messages, stored[-1] if stored else None)

    before = len(turn["trials"])
    try:
        if turn["current"]["answered"] and before < turn["current"]["number"] and not turn["status"]:
            turn = {**turn, "attempt": await _attempt(run, turn, rest, answer)}
            turn = updated(turn, await nodes.evaluator(turn, run))
        if route(turn) == "reflect" and not turn["reflected"]:
            turn = updated(turn, await nodes.reflector(turn, run))
        if stop_reason(turn) and run.lessons:
            turn = updated(turn, await learn(run.lessons, cast(Any, turn), run))
    except ModelNeeded:  # A pass through the model node, without a call, brings it.
        return _going_on({**turn, "model_lost": True}, "model")
    except Exception as error:
        if isinstance(error, GraphBubbleUp) or len(turn["trials"]) == before:
            raise
        live.fault = error
        return _going_on(turn, "end")

    if stop_reason(turn):
        turn = updated(turn, await nodes.finish(turn, run))
        live_turns.forget(turn["id"])
        ended = {"reflexion": report_of(turn), "_reflexion_turn": None, "_reflexion_request": None}
        return ended | _best_answer(run, turn, stored, rest)
    draft = Draft(messages=answer, structured_response=run.agent.get("structured_response"))
    turn["drafts"] = [*turn["drafts"], draft]
    turn["current"] = new_trial(len(turn["trials"]) + 1, id_of(rest[-1]) if rest else None)
    return _going_on(turn, "model") | {"messages": changes(stored, rest)} | _structured(run, None)


def never_started(run: AgentRun) -> Update:
    """Another middleware has ended the turn, and no reply of a model has come through ours."""
    run.config.models.stronger(run.settings())  # A retry around us may have swallowed these checks' errors.
    report = Report(status="unverified", trials=[], reflections=[], usage=total())
    report["reason"] = _ended_by_another(run.agent["messages"])
    return {"reflexion": report, "_reflexion_turn": None, "_reflexion_request": None}


def _with_last_word(
    turn: TurnState, messages: list[BaseMessage], last: BaseMessage | None
) -> tuple[TurnState, list[BaseMessage], list[BaseMessage]]:
    """Why the agent stopped: the turn, the conversation without the agent's last word, and that word."""
    current = turn["current"]
    if not current["answered"] and last and last.type == "tool" and current["usage"]["calls"]:
        current = {**current, "answered": True, "error": None}  # By a tool with `return_direct`.
    if current["answered"]:
        return {**turn, "current": current}, *split_answer(messages, current["format_call"])
    if last and last.id == placeholder_id(turn):
        return updated(turn, {"status": stop_reason(turn) or "stalled"}), messages, []
    # A notice such as "Model call failed" is no attempt, and is never scored.
    ending = {"status": "stalled" if turn["trials"] else "unverified", "reason": _ended_by_another(messages)}
    is_notice = isinstance(last, AIMessage) and not last.tool_calls and last.id != current["after"]
    return updated(turn, ending), messages[: -1 if is_notice else None], []


def _ended_by_another(messages: list[BaseMessage]) -> str:
    said = f": {clip(messages[-1].text, 300)}" if messages and messages[-1].type == "ai" else "."
    return f"Another middleware ended the turn before the model answered{said}"


async def _attempt(
    run: AgentRun, turn: TurnState, rest: list[BaseMessage], answer: list[BaseMessage]
) -> Pending:
    """The agent's answer. Its trajectory is every tool call of the turn, since it builds on them all."""
    current, brief = turn["current"], Brief(**await run.request("actor", turn), move=next_move(turn))
    if current["format_call"]:
        attempt = Attempt(to_json(run.agent.get("structured_response"), by_alias=True).decode())
    else:
        attempt = attempt_from(read_reply((answer or rest)[-1]), brief)
    steps = turn["steps"] | steps_by_message(rest[end_of(rest, run.agent["_reflexion_request"]["id"]) :])
    attempt = replace(
        attempt,
        steps=[step for each in steps.values() for step in each],
        error=current["error"] or attempt.error,
    )
    return run.pending(attempt, brief, turn, current["usage"], current["model"])


def _going_on(turn: TurnState, node: str) -> Update:
    """The conversation is in `messages`, so the stored turn holds no second copy of it."""
    live_turns.of(turn["id"]).tools = []
    kept = {**turn, "task": {"prompt": turn["task"]["prompt"]}, "content": {}, "attempt": None}
    return {"reflexion": report_of(turn) | {"status": None}, "_reflexion_turn": kept, "jump_to": node}


def _best_answer(
    run: AgentRun, turn: TurnState, stored: list[BaseMessage], rest: list[BaseMessage]
) -> Update:
    """The update that makes the best trial's answer the last message, and the only answer."""
    best, messages = best_trial(turn["trials"]) if turn["trials"] else None, run.agent["messages"]
    if best and best["number"] <= len(turn["drafts"]):
        draft = turn["drafts"][best["number"] - 1]
        again = draft["messages"] or [AIMessage(best["answer"])]
        # New ids, because clients have been told that the old ones are removed.
        messages = [*rest, *(each.model_copy(update={"id": str(uuid4())}) for each in again)]
        return {"messages": changes(stored, messages)} | _structured(run, draft["structured_response"])
    if not best and len(messages) < len(stored) and not turn["current"]["answered"]:
        messages = [*messages, AIMessage(f"No answer was reached ({turn['status']}).", id=str(uuid4()))]
    return {"messages": update} if (update := changes(stored, messages)) else {}


def _structured(run: AgentRun, response: Any) -> Update:
    return {} if response is run.agent.get("structured_response") else {"structured_response": response}
