"""The agent's model calls, as the work of the loop's actor. One trial can take many of them."""

from dataclasses import replace
from typing import Any, cast

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage

from reflexion_graph import nodes
from reflexion_graph.engine.internals.langgraph import end_node_with
from reflexion_graph.engine.loop.spending import is_error
from reflexion_graph.engine.models.meter import Meter, SharedSpending
from reflexion_graph.engine.storage.upgrades import owes_no_model_call
from reflexion_graph.middleware.invocation import UsageEntry
from reflexion_graph.middleware.outer_middleware import ModelDiscovered, pass_on, raise_if_passing_on
from reflexion_graph.middleware.request import (
    additions_for,
    briefed,
    note_additions,
)
from reflexion_graph.middleware.run import AgentRun
from reflexion_graph.middleware.sending import CallModel, outcome_of, send
from reflexion_graph.middleware.starting import turn_and_request, with_latest_messages
from reflexion_graph.middleware.state import TurnState, updated
from reflexion_graph.middleware.usage_entries import (
    add_entry,
    charged_for,
    entry_of,
)
from reflexion_graph.roles import Brief
from reflexion_graph.state import Update, stop_reason

Result = tuple[ModelResponse[Any], Update]  # The agent's response, and our update of the state.


async def call_model(run: AgentRun, request: ModelRequest[Any], handler: CallModel) -> Result:
    """One of the agent's model calls. The first in a turn starts the loop."""
    invocation = run.invocation
    invocation.model = invocation.model or request.model
    invocation.instructions = request.system_prompt or ""
    if invocation.is_probing:
        raise ModelDiscovered
    if "model" in invocation.passing_on:
        return await _in_second_run(run, request, handler)
    if invocation.second_run and invocation.second_run[0] == run.step_id:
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
        run.invocation.second_run = run.step_id, error
        raise
    run.invocation.second_run = run.step_id, result
    return result


async def _call_in_turn(run: AgentRun, request: ModelRequest[Any], handler: CallModel) -> Result:
    run, invocation = run.with_model(request.model), run.invocation
    turn, asked = await turn_and_request(run, request)
    turn = with_latest_messages(turn, run.agent["messages"], asked["id"])

    # Where no call is made, an empty reply takes the agent to `after_agent`, which removes it.
    response = ModelResponse([AIMessage("", id=placeholder_id(turn))])
    if owes_no_model_call(turn):
        response = replace(response, structured_response=run.agent.get("structured_response"))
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
    """The id of the empty reply that stands for a model call that was not made."""
    return f"reflexion-{turn['id']}"


async def _attempt(
    run: AgentRun, turn: TurnState, request: ModelRequest[Any], handler: CallModel, request_id: str
) -> tuple[TurnState, ModelResponse[Any] | None]:
    """Make the call within the budget. There is no response if a limit or an error ends the turn."""
    invocation, brief = run.invocation, await run.brief(turn)
    if brief.previous:  # Its tool calls are in the conversation.
        brief = replace(brief, previous={**brief.previous, "steps": []})

    # A retry or a fallback around us calls us again within one step. The model that it turns to stands.
    step, announce = run.step_id, None
    if invocation.first_choice is None or invocation.first_choice[0] != step:
        invocation.first_choice = step, request.model
        announce = None if turn["current"]["usage"]["calls"] else {"move": brief.move}
    model = brief.model if request.model is invocation.first_choice[1] else request.model
    additions = additions_for(brief, turn, request, request_id)
    errors: list[Exception] = []
    entries: dict[str, UsageEntry] = {}

    async def ask(meter: Meter) -> tuple[ModelResponse[Any], Update]:
        try:
            response, sent, problems = await send(
                run, briefed(request, brief, additions, model), brief, handler
            )
            if not meter.usage["calls"]:  # Another middleware wrote the reply, as a retry does that gives up.
                return response, {}
            outcome = outcome_of(response, sent, brief, problems) | {"model": meter.model}
        except Exception as error:
            errors.append(error)
            raise
        finally:
            entries.update(add_entry(invocation, entry_of(meter)))
        note_additions(response.result[0], additions.hash())
        if model is request.model:  # The reviewers go to the fallback that answered, but do not escalate.
            invocation.model = sent.model
        return response, outcome

    result, meter = await nodes.act(turn, run, brief, ask, announce=announce)
    response, outcome = result or (None, {})
    turn = charged_for(turn, entries)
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
        if not is_error(unhandled):
            raise
        with run.meter("actor", brief.trial, turn) as meter:
            raise
        new = {key: each for key, each in run.invocation.entries.items() if key not in turn["counted"]}
        return updated(charged_for(turn, new), meter.ending)
    # The node has run to its end, through all the middleware, so its output is this step's.
    end_node_with(commands)
