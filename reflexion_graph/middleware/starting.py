"""Which turn a model call belongs to: one under way, a new one, or one that another hook has reopened."""

from typing import Any, cast

from langchain.agents.middleware import ModelRequest

from reflexion_graph import nodes
from reflexion_graph.engine.models.usage import total
from reflexion_graph.engine.records import STORED_OBSERVATION_LIMIT, Assignment
from reflexion_graph.engine.text import clip
from reflexion_graph.memory.lessons.nodes import recall
from reflexion_graph.middleware.conversation import id_of, latest_request, since_last_reply, steps_by_message
from reflexion_graph.middleware.run import AgentRun
from reflexion_graph.middleware.state import Current, Earlier, TurnState, updated
from reflexion_graph.middleware.tools import check_run_once
from reflexion_graph.middleware.usage_entries import (
    entries_on,
    with_usage_entries,
)
from reflexion_graph.state import Update


def new_trial(number: int, after: str | None) -> Current:
    return Current(
        number=number, after=after, usage=total(), model=None, answered=False, error=None, format_call=None
    )


def assignment_of(run: AgentRun) -> Assignment | None:
    """The playbook of a new turn. It is the same in each try of the turn's first call, and if that raises."""
    return run.assignment(run.agent.get("_reflexion_assignment"), run.invocation.id)


async def turn_and_request(run: AgentRun, request: ModelRequest[Any]) -> tuple[TurnState, dict[str, Any]]:
    """The turn that this call belongs to, and the `id` and `content` of the message that it answers."""
    stored = run.stored_turn
    if stored and stored.get("finished"):  # `before_agent` has not cleared it, so this is no new input.
        asked = run.agent["_reflexion_request"]
        return _sent_back(stored, await _start(run, request, asked)), asked
    if turn := run.current_turn():
        asked = run.agent["_reflexion_request"]
        if edited := run.edited_request():  # By other middleware, since the user cannot within one `invoke`.
            asked = {**asked, "content": edited.content}
        return await run.refreshed(turn), asked
    if (message := latest_request(run.agent["messages"]) or request.system_message) is None:
        raise ValueError("There is no human message to answer.")
    asked = {"id": id_of(message), "content": message.content}
    return await _start(run, request, asked), asked


async def _start(run: AgentRun, request: ModelRequest[Any], asked: dict[str, Any]) -> TurnState:
    """Not in `before_agent`, which would see the request before it is redacted."""
    check_run_once(run.config.run_once, request)
    given = {"task": {"prompt": asked["content"]}, "playbook_assignment": assignment_of(run)}
    fresh = await nodes.start(cast(TurnState, given), run)
    own: Update = {
        "id": run.step_id,
        "heard": None,
        "current": new_trial(1, None),
        "steps": {},
        "drafts": [],
        "once_results": [],
    }
    turn = cast(TurnState, fresh | own)
    if run.config.lessons:
        turn = updated(turn, await run.as_own_run(recall, turn, "recall"))
    # The entries so far belong to earlier runs, but for those of failed tries of this very call.
    messages, stored = run.agent["messages"], run.stored_turn
    turn["counted"] = [*entries_on(messages), *(stored.get("counted", []) if stored else [])]
    return with_usage_entries(turn, run.invocation, messages, asked["id"])


def _sent_back(finished: TurnState, fresh: TurnState) -> TurnState:
    """Another middleware has rejected our result. The trials start afresh, but the spending goes on."""
    return {
        **fresh,
        "usage": total(finished["usage"], fresh["usage"]),
        "charged_tokens": finished["charged_tokens"] + fresh["charged_tokens"],
        "charged_cost": finished["charged_cost"] + fresh["charged_cost"],
        "steps": finished["steps"],
        "once_results": [{**each, "trial": 0} for each in finished.get("once_results", [])],
        "earlier": Earlier(answer=finished["answer"], usage=finished["usage"]),
    }


def with_latest_messages(turn: TurnState, messages: list[Any], request_id: str) -> TurnState:
    """Note what is new before a summary can remove it. Other middleware has redacted it by now."""
    new = steps_by_message(since_last_reply(messages, request_id))
    for steps in new.values():
        for step in steps:
            step["observation"] = clip(step["observation"], STORED_OBSERVATION_LIMIT)
    request = latest_request(messages)
    return {**turn, "steps": turn["steps"] | new, "heard": id_of(request) if request else turn["heard"]}
