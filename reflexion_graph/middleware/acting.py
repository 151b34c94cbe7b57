"""The agent as the loop's actor: its model calls are shown the earlier trials, and all it does is metered."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, cast
from uuid import uuid4

from langchain.agents.middleware import ModelRequest, ModelResponse, ToolCallRequest
from langchain.agents.structured_output import StructuredOutputValidationError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, SystemMessage, ToolMessage
from langchain_core.tracers.context import register_configure_hook

from reflexion_graph import nodes
from reflexion_graph.lessons.nodes import recall
from reflexion_graph.messages.caching import with_cache_mark
from reflexion_graph.messages.conversation import joined
from reflexion_graph.messages.layout import ENDS_WITH_PLAYBOOK, advice, experience, paragraphs
from reflexion_graph.middleware.conversation import end_of, id_of, latest_request, steps_by_message, with_note
from reflexion_graph.middleware.run import (
    AgentRun,
    Spent,
    live_turns,
    open_turn,
    placeholder_id,
    with_spending,
)
from reflexion_graph.middleware.state import Current, TurnState, report_of, updated
from reflexion_graph.models.meter import BudgetSpent, Meter
from reflexion_graph.models.replies import read_reply
from reflexion_graph.models.usage import total
from reflexion_graph.prompts import DEFAULTS, render
from reflexion_graph.roles import Brief
from reflexion_graph.state import Update, budget_left, shown_to_actor, stop_reason
from reflexion_graph.text import clip
from reflexion_graph.validation.results import STORED_OBSERVATION_LIMIT

CallModel = Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]

# A tool is handed its config, past ours, so its model calls find their meter through this hook.
_tool_meter: ContextVar[Meter | None] = ContextVar("tool_meter", default=None)
register_configure_hook(_tool_meter, inheritable=True)


async def call_model(
    run: AgentRun, request: ModelRequest[Any], handler: CallModel
) -> tuple[ModelResponse[Any], Update]:
    """One of the agent's model calls. The first in a turn starts the loop."""
    step = run.runtime.execution_info.task_id if run.runtime.execution_info else uuid4().hex
    turn, update = open_turn(run.agent), dict[str, Any](_reflexion_awake=True)
    if turn is None:
        turn, update["_reflexion_request"] = await _start(run, request, step)
    else:
        turn = await run.brought_up_to_date(turn)
    asked = (update.get("_reflexion_request") or run.agent["_reflexion_request"])["id"]
    turn = _with_latest_messages(turn, run.agent["messages"], asked)

    live, response = live_turns.of(turn["id"]), None
    live.model = live.model or request.model
    if not (turn["model_lost"] or stop_reason(turn)):
        turn, response = await _attempt(run, turn, request, handler, step, asked)
    if response is None:
        kept = run.agent.get("structured_response") if turn["model_lost"] else None
        response = ModelResponse([AIMessage("", id=placeholder_id(turn))], kept)
    live.tools = []
    update |= {"_reflexion_turn": {**turn, "model_lost": False}}
    if not (report := run.agent.get("reflexion")) or report["status"] or "_reflexion_request" in update:
        update["reflexion"] = report_of(turn) | {"status": None}
    return response, update


async def _start(run: AgentRun, request: ModelRequest[Any], turn_id: str) -> tuple[TurnState, dict[str, Any]]:
    """Not in `before_agent`, which would cost a step, and see the request before it is redacted."""
    if (asked := latest_request(run.agent["messages"]) or request.system_message) is None:
        raise ValueError("There is no human message to answer.")
    fresh = await nodes.start(cast(TurnState, {"task": {"prompt": asked.content}}), run)
    turn = cast(
        TurnState, fresh | {"id": turn_id, "heard": None, "model_lost": False, "steps": {}, "drafts": []}
    )
    turn["current"] = new_trial(1, None)
    if run.lessons:
        turn = updated(turn, await recall(run.lessons, cast(Any, turn), run))
    return {**turn, "content": cast(Any, {})}, {"id": id_of(asked), "content": asked.content}


def new_trial(number: int, after: str | None) -> Current:
    return Current(
        number=number, after=after, usage=total(), model=None, answered=False, error=None, format_call=None
    )


def _with_latest_messages(turn: TurnState, messages: list[Any], asked: str | None) -> TurnState:
    """Note what is new before a summary can remove it. Other middleware has redacted it by now."""
    last_reply = max((at for at, each in enumerate(messages) if each.type == "ai"), default=0)
    new = {} if turn["model_lost"] else steps_by_message(messages[max(last_reply, end_of(messages, asked)) :])
    for step in (step for steps in new.values() for step in steps):
        step["observation"] = clip(step["observation"], STORED_OBSERVATION_LIMIT)
    request = latest_request(messages)
    return {**turn, "steps": turn["steps"] | new, "heard": id_of(request) if request else turn["heard"]}


async def _attempt(
    run: AgentRun,
    turn: TurnState,
    request: ModelRequest[Any],
    handler: CallModel,
    step: str,
    asked: str | None,
) -> tuple[TurnState, ModelResponse[Any] | None]:
    live, number = live_turns.of(turn["id"]), turn["current"]["number"]
    shown = shown_to_actor(turn)
    if shown["previous"]:  # Its tool calls are in the conversation.
        shown["previous"] = {**shown["previous"], "steps": []}
    brief = Brief(**await run.request("actor", turn), **shown, **run.config.advice(turn), trial=number)

    # A retry or a fallback around this middleware calls it again within one step.
    if live.tried is None or live.tried[0] != step:
        live.tried = step, request.model
        if not turn["current"]["usage"]["calls"]:
            run.emit("trial_started", trial=number, move=brief.move)
    model = brief.model if request.model is live.tried[1] else request.model
    sent = [_briefed(request, brief, turn, asked, model)]

    response, outcome = None, dict[str, Any](answered=False)
    with run.meter("actor", number, turn, move=brief.move) as meter:
        meter.check()
        try:
            reply, problems = await handler(_followed(sent)), None
        except StructuredOutputValidationError as error:
            if error.ai_message.tool_calls:  # The agent's owner has turned `handle_errors` off.
                raise
            reply, problems = ModelResponse([error.ai_message]), error.source
        if meter.usage[
            "calls"
        ]:  # Otherwise another middleware wrote the reply, as a retry does that gives up.
            outcome = _outcome(reply, sent[-1], brief, problems) | {"model": meter.model}
            live.model = sent[-1].model if model is request.model else live.model
        response = reply
    turn = with_spending(turn, [Spent(*meter.snapshot())])
    return updated(turn, {**meter.ending, "current": {**turn["current"], **outcome}}), response


def _briefed(
    request: ModelRequest[Any], brief: Brief, turn: TurnState, asked: str | None, model: BaseChatModel
) -> ModelRequest[Any]:
    """The request with the lessons and what the move shows. The agent's own messages never hold these."""
    changes: dict[str, Any] = {}
    if learnt := advice(brief):
        changes["messages"] = with_note(request.messages, asked, learnt)
    if note := experience(brief):
        called_tools = bool(turn["trials"] and turn["trials"][-1]["steps"])
        note = paragraphs(note, render(brief, "tools_done") if called_tools else "")
        messages = changes.get("messages", request.messages)
        changes["messages"] = with_note(messages, turn["current"]["after"], note)
    if brief.prompts["actor"] != DEFAULTS["actor"]:
        own = request.system_message.content if request.system_message else ""
        changes["system_message"] = SystemMessage(joined(own, render(brief, "actor")))
    if brief.playbook:
        system = changes.get("system_message", request.system_message)
        content = joined(system.content if system else "", brief.playbook)
        system = SystemMessage(content, response_metadata={ENDS_WITH_PLAYBOOK: True})
        [changes["system_message"]] = with_cache_mark(model, [system])
    if model is not request.model:
        changes["model"] = model
        if type(model) is not type(request.model):  # Only the provider that it is meant for takes this.
            changes["model_settings"] = {
                k: v for k, v in request.model_settings.items() if k != "cache_control"
            }
    return request.override(**changes) if changes else request


class _Followed(ModelRequest[Any]):
    """Notes what the middleware inside ours makes of it, such as the model that a fallback turns to."""

    def override(self, **overrides: Any) -> ModelRequest[Any]:
        versions = vars(self).get("versions", [])
        versions.append(super().override(**overrides))
        return _followed(versions)


def _followed(versions: list[ModelRequest[Any]]) -> ModelRequest[Any]:
    request = object.__new__(_Followed)
    vars(request).update(vars(versions[-1]), versions=versions)
    return request


def _outcome(
    response: ModelResponse[Any], request: ModelRequest[Any], brief: Brief, problems: object
) -> Update:
    """Whether a reply is an answer. Its text is left to be read from the state, where it is redacted."""
    reply, *results = response.result
    cannot_be_used = read_reply(reply)["problem"]  # Raises for a refusal.
    if response.structured_response is not None:
        receipt = next((each for each in results if isinstance(each, ToolMessage)), None)
        return {"answered": True, "error": None, "format_call": receipt and receipt.tool_call_id}
    error = None
    if request.response_format and not cannot_be_used:
        error = render(brief, "invalid_output", problems=problems or render(brief, "no_structured_response"))
    return {"answered": not getattr(reply, "tool_calls", None), "error": error, "format_call": None}


async def call_tool(request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]) -> Any:
    """One tool call. Its time counts, and so do its own model calls, such as a subagent's."""
    if not (turn := request.state.get("_reflexion_turn")):
        return await handler(request)
    prices, context = turn["settings"]["prices"] or {}, request.runtime.context
    meter = Meter("actor", turn["current"]["number"], budget_left(turn), prices, context)
    token = _tool_meter.set(meter)
    try:
        with meter.watching():
            return await handler(request)
    except BudgetSpent as error:
        call = request.tool_call
        return ToolMessage(str(error), tool_call_id=call["id"], name=call["name"], status="error")
    finally:
        _tool_meter.reset(token)
        live_turns.of(turn["id"]).tools.append(Spent(*meter.snapshot()))
