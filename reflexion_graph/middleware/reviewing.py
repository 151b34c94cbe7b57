"""The rest of the loop, once the agent is about to answer: evaluate, then end the turn or send it back."""

from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from pydantic_core import to_json

from reflexion_graph import nodes
from reflexion_graph.engine.defaults.graph_actor import attempt_in
from reflexion_graph.engine.loop.spending import is_error
from reflexion_graph.engine.validation.tasks import as_task
from reflexion_graph.graph import route
from reflexion_graph.memory.lessons.nodes import learn
from reflexion_graph.middleware.acting import placeholder_id
from reflexion_graph.middleware.conversation import (
    changes,
    end_of,
    id_of,
    split_answer,
    steps_by_message,
    task_in,
)
from reflexion_graph.middleware.ending import (
    Stop,
    end_turn,
    ended_by_another,
    never_started,
    without_old_answer,
)
from reflexion_graph.middleware.outer_middleware import discover_agent_model
from reflexion_graph.middleware.run import AgentRun
from reflexion_graph.middleware.starting import new_trial
from reflexion_graph.middleware.state import Draft, TurnState, updated
from reflexion_graph.roles import Attempt, Brief
from reflexion_graph.state import Pending, Update, next_move, stop_reason


async def review(run: AgentRun) -> Update:
    """The step `after_agent`."""
    if error := run.invocation.error:
        run.invocation.error = None
        raise error
    turn = run.current_turn()
    if turn is None:
        if run.edited_request() and run.agent.get("jump_to") != "end":  # During a pause before this step.
            return without_old_answer(run) | {"_reflexion_turn": {}, "jump_to": "model"}
        return await never_started(run)
    if turn.get("finished"):  # Another middleware has jumped back here.
        return {}

    if run.invocation.model is None:
        await discover_agent_model(run)
    stored = run.agent["messages"]
    messages = [each for each in stored if each.id != placeholder_id(turn)]
    run = replace(run.with_model(run.invocation.model), agent={**run.agent, "messages": messages})
    turn = _with_task(await run.refreshed(turn), run)
    turn, stop = _why_it_stopped(turn, run, stored)

    trials_before = len(turn["trials"])
    try:
        if _awaits_evaluation(turn) and not turn["status"]:
            turn = {**turn, "attempt": await _attempt(run, turn, stop)}
            turn = updated(turn, await run.as_own_run(nodes.evaluator, turn, "evaluator"))
        if route(turn) == "reflector" and not turn["reflected"]:
            turn = updated(turn, await run.as_own_run(nodes.reflector, turn, "reflector"))
        if stop_reason(turn) and run.config.lessons:
            turn = updated(turn, await run.as_own_run(learn, turn, "learn"))
    except Exception as error:
        if not is_error(error) or len(turn["trials"]) == trials_before:
            raise
        # The evaluation is paid for. Store it, and raise the error when the jump brings us back here.
        run.invocation.error = error
        return run.storing(turn) | {"jump_to": "end"}

    if stop_reason(turn):
        return await end_turn(run, turn, stop)
    return _send_back(run, turn, stop)


def _with_task(turn: TurnState, run: AgentRun) -> TurnState:
    """The turn with its task as the conversation now has it, after any redaction."""
    task: Any = task_in(run.agent["messages"], run.agent["_reflexion_request"])
    if task["history"] or task["prompt"] != turn["task"]["prompt"]:  # Otherwise it has been checked.
        task = dict(as_task(task))
    content = task.pop("content", {})
    return updated(turn, {"task": {**task, "data": turn["task"].get("data", {})}, "content": content})


def _awaits_evaluation(turn: TurnState) -> bool:
    return turn["current"]["answered"] and len(turn["trials"]) < turn["current"]["number"]


def _why_it_stopped(turn: TurnState, run: AgentRun, stored: list[BaseMessage]) -> tuple[TurnState, Stop]:
    """The agent has answered, or we have stopped it, or another middleware has."""
    current, messages = turn["current"], run.agent["messages"]
    last = stored[-1] if stored else None
    status = "stalled" if turn["trials"] else "unverified"
    if _is_stopped_by_guard(turn, run):
        ending = {"status": status, "reason": ended_by_another(messages, "after")}
        return updated(turn, ending), Stop(stored, messages, [], stands=True)

    if not current["answered"] and last and last.type == "tool" and current["usage"]["calls"]:
        current = {**current, "answered": True}  # A tool with `return_direct` has the last word.
    if current["answered"]:
        return {**turn, "current": current}, Stop(stored, *split_answer(messages, current["format_call"]))
    if last and last.id == placeholder_id(turn):
        return updated(turn, {"status": stop_reason(turn) or "stalled"}), Stop(stored, messages, [])

    # A notice such as "Model call failed" is no attempt. It gives way to an earlier answer, if there is one.
    ending = {"status": status, "reason": ended_by_another(messages, "before")}
    is_notice = isinstance(last, AIMessage) and not last.tool_calls and last.id != current["after"]
    rest = messages[:-1] if is_notice else messages
    return updated(turn, ending), Stop(stored, rest, [], stands=not turn["trials"])


def _is_stopped_by_guard(turn: TurnState, run: AgentRun) -> bool:
    """Whether another middleware has seen the model's reply, and has ended the turn in its place."""
    messages, reply_id = run.agent["messages"], turn["current"].get("reply")
    at = next((at for at in reversed(range(len(messages))) if messages[at].id == reply_id), None)
    following = [] if at is None or reply_id is None else messages[at + 1 :]
    if _awaits_evaluation(turn):
        return run.agent.get("jump_to") == "end" or any(each.type == "ai" for each in following)
    # It has blocked the reply's tool calls.
    return (
        bool(following) and following[0].type == "ai" and bool(getattr(messages[at or 0], "tool_calls", None))
    )


async def _attempt(run: AgentRun, turn: TurnState, stop: Stop) -> Pending:
    """The agent's answer. Its trajectory is every tool call of the turn, since it builds on them all."""
    current, brief = turn["current"], Brief(**await run.request("actor", turn), move=next_move(turn))
    if current["format_call"]:
        attempt = Attempt(to_json(run.agent.get("structured_response"), by_alias=True).decode())
    elif current["error"] and not stop.answer:  # The last word is a tool's, beside a rejected response.
        attempt = Attempt()
    else:
        attempt = attempt_in((stop.answer or stop.rest)[-1], brief)
    steps = turn["steps"] | steps_by_message(stop.rest[end_of(stop.rest, run.request_id) :])
    attempt = replace(
        attempt,
        steps=[step for each in steps.values() for step in each],
        error=attempt.error or current["error"],
    )
    return run.pending(attempt, brief, turn, current["usage"], current["model"])


def _send_back(run: AgentRun, turn: TurnState, stop: Stop) -> Update:
    """Take the rejected answer out of the conversation, and start the next trial."""
    structured = run.agent.get("structured_response")
    turn = {
        **turn,
        "drafts": [*turn["drafts"], Draft(messages=stop.answer, structured_response=structured)],
        "current": new_trial(len(turn["trials"]) + 1, id_of(stop.rest[-1]) if stop.rest else None),
    }
    update = run.storing(turn) | {"messages": changes(stop.stored, stop.rest), "jump_to": "model"}
    if structured is not None:
        update["structured_response"] = None
    return update
