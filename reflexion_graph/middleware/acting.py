"""The agent's model calls, as the work of the loop's actor. One trial can take many of them."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any, cast
from uuid import uuid4

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain.agents.structured_output import StructuredOutputValidationError
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.config import get_config
from langgraph.errors import ParentCommand
from langgraph.types import Command

from reflexion_graph import nodes
from reflexion_graph.lessons.nodes import recall
from reflexion_graph.middleware.conversation import id_of, latest_request, since_last_reply, steps_by_message
from reflexion_graph.middleware.invocation import Receipt
from reflexion_graph.middleware.neighbours import ModelMet, pass_on, raise_if_passing_on
from reflexion_graph.middleware.receipts import (
    charged_for,
    leave_receipt,
    receipt_of,
    receipts_on,
    with_receipts,
)
from reflexion_graph.middleware.request import (
    additions_for,
    briefed,
    has_user_after_tool,
    is_mistral,
    note_additions,
    refuses_the_order,
    with_reply_after_tools,
)
from reflexion_graph.middleware.run import AgentRun
from reflexion_graph.middleware.state import Current, Earlier, TurnState, updated
from reflexion_graph.middleware.tools import check_run_once
from reflexion_graph.models.meter import Meter, SharedSpending
from reflexion_graph.models.replies import read_reply
from reflexion_graph.models.usage import total
from reflexion_graph.prompts import render
from reflexion_graph.roles import Brief
from reflexion_graph.spending import is_fault
from reflexion_graph.state import Update, stop_reason
from reflexion_graph.text import clip
from reflexion_graph.validation.results import STORED_OBSERVATION_LIMIT

CallModel = Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
Result = tuple[ModelResponse[Any], Update]  # The agent's response, and our update of the state.


async def call_model(run: AgentRun, request: ModelRequest[Any], handler: CallModel) -> Result:
    """One of the agent's model calls. The first in a turn starts the loop."""
    invocation = run.invocation
    invocation.model = invocation.model or request.model
    invocation.instructions = request.system_prompt or ""
    if invocation.is_probing:
        raise ModelMet
    if "model" in invocation.passing_on:
        return await _in_second_run(run, request, handler)
    if invocation.second_run and invocation.second_run[0] == _step_id(run):
        # A middleware that catches every exception has caught that run's output, and tries again.
        if isinstance(outcome := invocation.second_run[1], Exception):
            raise outcome
        return cast(Result, outcome)
    return await _call_in_turn(run, request, handler)


async def _in_second_run(run: AgentRun, request: ModelRequest[Any], handler: CallModel) -> Result:
    """A try in the run of the model node that `pass_on` makes."""
    try:
        raise_if_passing_on(run.invocation, "model")
        result = await _call_in_turn(run, request, handler)
    except Exception as error:
        run.invocation.second_run = _step_id(run), error
        raise
    run.invocation.second_run = _step_id(run), result
    return result


async def _call_in_turn(run: AgentRun, request: ModelRequest[Any], handler: CallModel) -> Result:
    run, invocation = run.with_model(request.model), run.invocation
    turn, asked = await _turn_and_request(run, request)
    turn = _with_latest_messages(turn, run.agent["messages"], asked["id"])

    # Where no call is made, an empty reply takes the agent to `after_agent`, which removes it.
    response = ModelResponse([AIMessage("", id=placeholder_id(turn))])
    if turn.get("model_lost"):
        response = replace(response, structured_response=run.agent.get("structured_response"))
        turn["model_lost"] = False
    elif not stop_reason(turn):
        turn, reply = await _attempt(run, turn, request, handler, asked["id"])
        response = reply or response

    invocation.has_called_model, invocation.tool_spending = True, SharedSpending()
    update = run.storing(turn)
    report = run.agent.get("reflexion")
    if report and not report.get("status") and "id" not in update["_reflexion_turn"]:
        del update["reflexion"]  # It is this turn's, and changes again when the trial ends.
    if asked != run.agent.get("_reflexion_request"):
        update["_reflexion_request"] = asked
    return response, update


def placeholder_id(turn: TurnState) -> str:
    return f"reflexion-{turn['id']}"


def new_trial(number: int, after: str | None) -> Current:
    return Current(
        number=number, after=after, usage=total(), model=None, answered=False, error=None, format_call=None
    )


async def _turn_and_request(run: AgentRun, request: ModelRequest[Any]) -> tuple[TurnState, dict[str, Any]]:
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
    check_run_once(run.options.run_once, request)
    fresh = await nodes.start(cast(TurnState, {"task": {"prompt": asked["content"]}}), run)
    own: Update = {
        "id": _step_id(run),
        "heard": None,
        "current": new_trial(1, None),
        "steps": {},
        "drafts": [],
    }
    turn = cast(TurnState, fresh | own)
    if run.options.lessons:
        turn = updated(turn, await recall(run.options.lessons, cast(Any, turn), run))
    # The receipts so far belong to earlier runs, but for those of failed tries of this very call.
    messages, stored = run.agent["messages"], run.stored_turn
    turn["counted"] = [*receipts_on(messages), *(stored.get("counted", []) if stored else [])]
    return with_receipts(turn, run.invocation, messages, asked["id"])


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


def _step_id(run: AgentRun) -> str:
    return run.runtime.execution_info.task_id if run.runtime.execution_info else uuid4().hex


def _with_latest_messages(turn: TurnState, messages: list[Any], request_id: str) -> TurnState:
    """Note what is new before a summary can remove it. Other middleware has redacted it by now."""
    new = steps_by_message(since_last_reply(messages, request_id))
    for steps in new.values():
        for step in steps:
            step["observation"] = clip(step["observation"], STORED_OBSERVATION_LIMIT)
    request = latest_request(messages)
    return {**turn, "steps": turn["steps"] | new, "heard": id_of(request) if request else turn["heard"]}


async def _attempt(
    run: AgentRun, turn: TurnState, request: ModelRequest[Any], handler: CallModel, request_id: str
) -> tuple[TurnState, ModelResponse[Any] | None]:
    """Make the call within the budget. There is no response if a limit or an error ends the turn."""
    invocation, brief = run.invocation, await run.brief(turn)
    if brief.previous:  # Its tool calls are in the conversation.
        brief = replace(brief, previous={**brief.previous, "steps": []})

    # A retry or a fallback around us calls us again within one step. The model that it turns to stands.
    step, announce = _step_id(run), None
    if invocation.first_choice is None or invocation.first_choice[0] != step:
        invocation.first_choice = step, request.model
        announce = None if turn["current"]["usage"]["calls"] else {"move": brief.move}
    model = brief.model if request.model is invocation.first_choice[1] else request.model
    additions = additions_for(brief, turn, request_id)
    errors: list[Exception] = []
    receipts: dict[str, Receipt] = {}

    async def ask(meter: Meter) -> tuple[ModelResponse[Any], Update]:
        try:
            response, sent, problems = await _send(
                run, briefed(request, brief, additions, model), brief, handler
            )
            if not meter.usage["calls"]:  # Another middleware wrote the reply, as a retry does that gives up.
                return response, {}
            outcome = _outcome(response, sent, brief, problems) | {"model": meter.model}
        except Exception as error:
            errors.append(error)
            raise
        finally:
            receipts.update(leave_receipt(invocation, receipt_of(meter)))
        note_additions(response.result[0], additions.hash())
        if model is request.model:  # The reviewers go to the fallback that answered, but do not escalate.
            invocation.model = sent.model
        return response, outcome

    result, meter = await nodes.act(turn, run, brief, ask, announce=announce)
    response, outcome = result or (None, {})
    turn = charged_for(turn, receipts)
    turn = updated(turn, {"current": {**turn["current"], "answered": False, **outcome}})
    if errors:  # The meter would end the turn for it.
        return await _after_error(run, turn, brief, errors[0]), None
    return updated(turn, meter.ending), response


async def _after_error(run: AgentRun, turn: TurnState, brief: Brief, error: Exception) -> TurnState:
    """End the turn with its best answer, unless middleware around ours can deal with the error."""
    if "model" in run.invocation.passing_on:
        raise error
    try:
        commands = await pass_on(error, run.invocation, "model", "model", run.agent)
    except Exception as unhandled:
        if not is_fault(unhandled):
            raise
        with run.meter("actor", brief.trial, turn) as meter:
            raise
        new = {key: each for key, each in run.invocation.receipts.items() if key not in turn["counted"]}
        return updated(charged_for(turn, new), meter.ending)
    # The node has run to its end, through all the middleware, so its output is this step's.
    writes = [write for command in commands for write in command._update_as_tuples()]
    raise ParentCommand(Command(graph=get_config()["configurable"]["checkpoint_ns"], update=writes))


async def _send(
    run: AgentRun, request: ModelRequest[Any], brief: Brief, handler: CallModel
) -> tuple[ModelResponse[Any], ModelRequest[Any], object]:
    """The response, the request as the middleware inside ours sent it, and what is wrong with its format."""
    invocation = run.invocation
    if has_user_after_tool(request) and (invocation.needs_reply_after_tools or is_mistral(request.model)):
        request = with_reply_after_tools(request, brief)
    watched = WatchedRequest(
        **{each.name: getattr(request, each.name) for each in fields(ModelRequest)}, versions=[]
    )
    try:
        return await handler(watched), watched.versions[-1], None
    except StructuredOutputValidationError as error:
        if error.ai_message.tool_calls:  # The agent's owner has turned `handle_errors` off.
            raise
        return ModelResponse([error.ai_message]), watched.versions[-1], error.source
    except Exception as error:
        if not (has_user_after_tool(request) and refuses_the_order(error)):
            raise
    invocation.needs_reply_after_tools = True
    return await _send(run, request, brief, handler)


@dataclass(init=False)
class WatchedRequest(ModelRequest[Any]):
    """Lists each `override` that is made of it, such as for the model that a fallback turns to."""

    versions: list[ModelRequest[Any]] = field(repr=False, compare=False, kw_only=True)

    def __init__(self, *, versions: list[ModelRequest[Any]], **given: Any) -> None:
        super().__init__(**given)
        vars(self)["versions"] = versions  # `ModelRequest` warns of any assignment.
        versions.append(self)


def _outcome(
    response: ModelResponse[Any], request: ModelRequest[Any], brief: Brief, problems: object
) -> Update:
    """Whether a reply is an answer. Its text is left to be read from the state, where it is redacted."""
    reply, *results = response.result
    cannot_be_used = read_reply(reply)["problem"]  # Raises for a refusal.
    outcome: Update = {"reply": reply.id, "error": None, "format_call": None}
    if response.structured_response is not None:
        receipt = next((each for each in results if isinstance(each, ToolMessage)), None)
        return outcome | {"answered": True, "format_call": receipt.tool_call_id if receipt else None}
    if getattr(reply, "tool_calls", None):
        if results:  # LangChain has rejected a structured response. Beside a real call, it then stops.
            outcome["error"] = render(brief, "invalid_output", problems=results[0].text)
        return outcome | {"answered": False}
    if request.response_format and not cannot_be_used:
        problems = problems or render(brief, "no_structured_response")
        outcome["error"] = render(brief, "invalid_output", problems=problems)
    return outcome | {"answered": True}
