"""The end of a turn: its report, its record in the log, and a last message that says how it went."""

from dataclasses import dataclass, replace
from typing import Any, cast
from uuid import uuid4

from langchain_core.messages import AIMessage, BaseMessage

from reflexion_graph import nodes
from reflexion_graph.engine.loop.report import Report
from reflexion_graph.engine.loop.spending import side_by_side
from reflexion_graph.engine.loop.trace_labels import trace_ending
from reflexion_graph.engine.messages.conversation import closing_message
from reflexion_graph.engine.text import clip
from reflexion_graph.middleware.conversation import changes, latest_request, split_answer
from reflexion_graph.middleware.records import log_turn
from reflexion_graph.middleware.request import note_additions
from reflexion_graph.middleware.run import AgentRun
from reflexion_graph.middleware.starting import assignment_of
from reflexion_graph.middleware.state import TurnState, updated
from reflexion_graph.state import State, Update, best_trial


@dataclass(frozen=True)
class Stop:
    """The conversation where the agent stopped."""

    stored: list[BaseMessage]  # All of it, as the state holds it.
    rest: list[BaseMessage]  # Without the agent's last word.
    answer: list[BaseMessage]  # That word. There is none if a tool or another middleware had it.
    stands: bool = False  # Another middleware has ended the turn, and its messages must stay.


async def end_turn(run: AgentRun, turn: TurnState, stop: Stop) -> Update:
    """Finish the loop, and leave one answer as the last message."""
    if run.config.log is not None:
        turn = {**turn, "record_id": run.step_id}
    result = await nodes.finish(turn, replace(run, config=replace(run.config, log=None)))
    turn = updated(turn, result | {"finished": True})
    is_replaced = not stop.stands and turn["status"] != "passed"
    await log_turn(run, {**turn, "sent": run.options.on_failure if is_replaced else None})

    messages, structured = _final_conversation(run, turn, stop)
    update = run.storing(turn) | {"messages": changes(stop.stored, _with_status(messages, result["status"]))}
    if structured is not run.agent.get("structured_response"):
        update["structured_response"] = structured
    return update


def _final_conversation(run: AgentRun, turn: TurnState, stop: Stop) -> tuple[list[BaseMessage], Any]:
    """The messages that the turn leaves, and its structured response."""
    as_it_is = run.agent["messages"], run.agent.get("structured_response")
    best = best_trial(turn["trials"]) if turn["trials"] else None

    def closing_with(text: str | None) -> tuple[list[BaseMessage], None]:
        return [*stop.rest, _as_new(closing_message(text, str(turn["status"])))], None

    if stop.stands:
        return as_it_is
    if run.options.on_failure is not None and turn["status"] != "passed":
        return closing_with(run.options.on_failure)
    if best is None:
        if turn["current"]["answered"]:  # The budget did not last for its evaluation.
            return as_it_is
        return closing_with(turn["earlier"]["answer"] if "earlier" in turn else None)
    if not best["answer"]:
        return closing_with(None)
    if best["number"] > len(turn["drafts"]):
        return as_it_is
    draft = turn["drafts"][best["number"] - 1]
    again = [_as_new(each) for each in draft["messages"] or [AIMessage(best["answer"])]]
    return [*stop.rest, *again], draft["structured_response"]


def _as_new(message: BaseMessage) -> BaseMessage:
    """With a new id, because clients have been told that a rejected answer is removed."""
    copy = message.model_copy(update={"id": str(uuid4())})
    note_additions(copy, "moved")  # Its thinking was bound to another place in the conversation.
    return copy


def _with_status(messages: list[BaseMessage], status: str) -> list[BaseMessage]:
    if not messages or messages[-1].id is None:  # Without an id, a message cannot be replaced.
        return messages
    *earlier, last = messages
    return [
        *earlier,
        last.model_copy(update={"response_metadata": {**last.response_metadata, "status": status}}),
    ]


async def never_started(run: AgentRun) -> Update:
    """Another middleware has ended the turn, and no reply of a model has come through ours."""
    invocation, messages = run.invocation, run.agent["messages"]
    if invocation.has_reported:  # It has jumped back here.
        return {}
    invocation.has_reported = True
    run.config.stronger_models(run.settings())  # A retry around us may have swallowed these checks' errors.
    usage = side_by_side(list(invocation.entries.values()))["usage"]
    reason = ended_by_another(messages, "before")
    report = Report(status="unverified", trials=[], reflections=[], usage=usage, reason=reason)
    if run.config.log is not None:
        report["id"] = run.step_id
    # Until the request has come as far as the model, it may not have been redacted.
    request = latest_request(messages) if invocation.model else None
    ended = {**report, "task": {"prompt": str(request.text) if request else ""}, "answer": None}
    ended["record_id"] = report.get("id")
    await log_turn(run, ended)
    trace_ending(ended, run.playbook(cast(State, {"playbook_assignment": assignment_of(run)})))
    last_says_so = changes(messages, _with_status(messages, "unverified"))
    return {"reflexion": report, "_reflexion_turn": {}, "_reflexion_request": None, "messages": last_says_so}


def ended_by_another(messages: list[BaseMessage], when: str) -> str:
    """The `reason` for a turn that another middleware ended "before" or "after" the model's answer."""
    said = f": {clip(messages[-1].text, 300)}" if messages and messages[-1].type == "ai" else "."
    return f"Another middleware ended the turn {when} the model answered{said}"


def without_old_answer(run: AgentRun) -> Update:
    """If the question of an unfinished turn has been edited, remove the answer that awaited its verdict."""
    turn, messages = run.stored_turn, run.agent["messages"]
    if not turn or turn.get("finished") or not turn["current"]["answered"] or not run.edited_request():
        return {}
    rest, _ = split_answer(messages, turn["current"]["format_call"])
    return {"messages": changes(messages, rest)}
