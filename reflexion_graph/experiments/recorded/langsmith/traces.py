"""What the inputs and outputs of a trace say about its run."""

import json
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from reflexion_graph.engine.defaults.agent import steps_in
from reflexion_graph.engine.messages.conversation import system_prompt
from reflexion_graph.engine.storage.log import RAISED
from reflexion_graph.engine.tables import Columns
from reflexion_graph.engine.tables.cells import field_name
from reflexion_graph.engine.tables.names import names_of
from reflexion_graph.engine.text import clip, without_secrets
from reflexion_graph.experiments.datasets.columns import is_likely_answer
from reflexion_graph.experiments.datasets.messages import messages_in
from reflexion_graph.experiments.datasets.traced import unbatched, with_reply
from reflexion_graph.experiments.recorded.conversations import checked_task, last_turn
from reflexion_graph.experiments.recorded.langsmith.copy import ModelCalls
from reflexion_graph.experiments.recorded.logs import final_attempt
from reflexion_graph.experiments.recorded.run import RecordedRun
from reflexion_graph.experiments.recorded.times import as_time
from reflexion_graph.roles import Attempt, Step, Task, Usage

_THREAD_KEYS = ("thread_id", "session_id", "conversation_id")  # As LangSmith groups traces into threads.
_COLUMNS = {field: Columns(None, names_of(field)) for field in ("prompt", "answer")}


def thread_of(root: Mapping[str, Any]) -> str | None:
    metadata = root.get("metadata") or {}
    thread = root.get("thread_id") or next(filter(None, map(metadata.get, _THREAD_KEYS)), None)
    return str(thread) if thread else None


def is_pending(root: Mapping[str, Any]) -> bool:
    return bool(root.get("status") == "PENDING" or not (root.get("end_time") or root.get("status")))


def has_no_ending(root: Mapping[str, Any]) -> bool:
    """Whether it goes on, was cancelled, or waits for a person. A resumed run has a trace of its own."""
    outputs = root.get("outputs") or {}
    report = _report_in(outputs)
    is_paused = "__interrupt__" in outputs or bool(report and not report["status"] and not root.get("error"))
    return is_pending(root) or is_paused or root.get("status") in ("INTERRUPTED", "CANCELLED")


def seen_in_call(call: Mapping[str, Any]) -> tuple[str, list[Step]]:
    """The system prompt of a model call, and the tool calls since the user last spoke. Not a judge's."""
    metadata, inputs = call.get("metadata") or {}, call.get("inputs") or {}
    if metadata.get("role") in ("evaluator", "reflector") or metadata.get("ls_message_view_exclude"):
        return "", []
    messages = messages_in(unbatched(inputs.get("messages"))) or []
    asked = max((at for at, each in enumerate(messages) if each.type == "human"), default=0)
    return system_prompt(messages), steps_in(messages[asked:])


def as_run(root: Mapping[str, Any], number: int, calls: ModelCalls, named: Mapping[str, Any]) -> RecordedRun:
    """`named` has the values that `--columns` points to."""
    inputs, outputs, metadata = (root.get(key) or {} for key in ("inputs", "outputs", "metadata"))
    report, has_failed = _report_in(outputs), bool(root.get("error")) or root.get("status") == "ERROR"
    status = RAISED if has_failed else report.get("status") or metadata.get("reflexion_status")
    if not report:
        outputs = with_reply(inputs, outputs, needs_answer=False)[1]
    reply = "" if has_failed else answer_in(named.get("answer", outputs))

    messages = [] if "prompt" in named else _conversation(inputs, outputs, named, reply)
    task, attempt = last_turn(messages) if messages else (_task(inputs, named), Attempt(reply))
    attempt = Attempt() if has_failed else replace(attempt, steps=attempt.steps or calls.steps)
    trials, sent = report.get("trials", []), None
    if trials and not has_failed:
        said, attempt = attempt.answer, final_attempt(trials)
        sent = said if messages and status != "passed" and said.strip() != attempt.answer.strip() else None
    if messages and calls.instructions and not system_prompt(messages):
        messages = [SystemMessage(calls.instructions), *messages]

    instructions = system_prompt(messages) or calls.instructions
    is_judged = status not in (None, RAISED, "unverified") and bool(
        trials or metadata.get("reflexion_trials")
    )
    error = (root.get("error") or "").strip().partition("\n")[0]
    return RecordedRun(
        id=root["id"],
        number=number,
        task=task,
        attempt=attempt,
        instructions=instructions,
        conversation=messages,
        sent=sent,
        verdict=status == "passed" if is_judged else None,
        reference=inputs["task"].get("reference") if isinstance(inputs.get("task"), dict) else None,
        status=status,
        reason=f"The run raised {clip(without_secrets(error), 300)}" if error else report.get("reason"),
        trials=trials,
        usage=report.get("usage") or _usage(root, calls),
        time=as_time(root.get("end_time") or root["start_time"]),
        playbook=metadata.get("reflexion_playbook_hash"),
        playbook_name=metadata.get("reflexion_playbook") if metadata.get("reflexion_playbook_hash") else None,
        examples=metadata.get("reflexion_examples") or (),
        trace_id=root.get("trace_id") or root["id"],
        metadata=metadata,
        lacks=frozenset({"state", "evidence", *([] if instructions else ["instructions"])}),
    )


def answer_in(outputs: Any) -> str:
    """The reply in a run's outputs, or in a correction of them. What has no one answer is given as JSON."""
    if isinstance(outputs, dict) and "messages" in outputs:
        outputs = outputs["messages"]
    elif isinstance(outputs, dict) and not messages_in(outputs):
        outputs = outputs[key] if (key := _key_of("answer", outputs)) else outputs or None
    if not isinstance(outputs, str) and (messages := messages_in(outputs)):
        return messages[-1].text if messages[-1].type == "ai" else ""
    return "" if outputs is None else _as_text(outputs)


def _report_in(outputs: Mapping[str, Any]) -> Mapping[str, Any]:
    """How the loop went, if the run is of one of our agents."""
    for report in (outputs.get("reflexion"), outputs):
        if isinstance(report, dict) and report.keys() >= {"status", "trials", "reflections"}:
            return report
    return {}


def _conversation(
    inputs: dict[str, Any], outputs: Mapping[str, Any], named: Mapping[str, Any], reply: str
) -> list[BaseMessage]:
    """A graph returns the whole thread. Anything else returns only what it adds to its input."""
    asked = messages_in(unbatched(inputs.get("messages"))) or []
    if isinstance(inputs.get("messages"), str):
        asked = [HumanMessage(inputs["messages"])]
    returned = messages_in(named.get("messages", outputs.get("messages"))) or []
    is_whole = any(each.type == "human" for each in returned)
    whole = returned if is_whole else [*asked, *returned]
    if not any(each.type == "human" for each in whole):
        return []
    return [*whole, AIMessage(reply)] if reply and whole[-1].type == "human" else whole


def _task(inputs: Mapping[str, Any], named: Mapping[str, Any]) -> Task:
    """The prompt is empty if the project hides its inputs, or if the run only resumed another."""
    match inputs:
        case {"task": {"prompt": prompt} as task} if "prompt" not in named:
            return checked_task(prompt, task.get("history"), task.get("data"))
        case {"input": None | {"resume": _}}:
            inputs = {}
    inputs = {key: value for key, value in inputs.items() if not is_likely_answer(key, has_answer=True)}
    key = _key_of("prompt", inputs)
    prompt = named.get("prompt", inputs[key] if key else inputs)
    if not prompt or not _as_text(prompt).strip():
        return Task(prompt="", history=[], data={})
    data = {key: value for key, value in inputs.items() if value != prompt} if prompt is not inputs else {}
    return checked_task(_as_text(prompt), [], data)


def _key_of(field: str, values: Mapping[str, Any]) -> str | None:
    """The only key, or the one whose name fits the field."""
    if len(values) == 1:
        return next(iter(values))
    keys = {field_name(key): key for key in values}
    found = _COLUMNS[field].find(dict.fromkeys(keys))
    return keys[found[field]] if found else None


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _usage(root: Mapping[str, Any], calls: ModelCalls) -> Usage:
    start, end = (as_time(root.get(key) or root["start_time"]) for key in ("start_time", "end_time"))
    return Usage(
        calls=calls.number,
        input_tokens=root.get("prompt_tokens"),
        output_tokens=root.get("completion_tokens"),
        cached_tokens=None,
        cost=None if root.get("total_cost") is None else float(root["total_cost"]),
        seconds=(datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds(),
    )
