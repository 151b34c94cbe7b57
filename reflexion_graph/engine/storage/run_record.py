"""What the log keeps of a run, and what it leaves out."""

import re
from collections.abc import Mapping
from datetime import UTC, date, datetime
from typing import Any, cast
from uuid import UUID

from langgraph.config import get_config
from langgraph.runtime import get_runtime
from langsmith import get_current_run_tree

from reflexion_graph.engine.messages.conversation import media, text_of
from reflexion_graph.engine.records import STORED_OBSERVATION_LIMIT
from reflexion_graph.engine.storage.log import VERSION, LoggedTask, Record, has_raised
from reflexion_graph.engine.text import clip, is_secret, without_secrets
from reflexion_graph.memory.playbook import Playbook
from reflexion_graph.state import State

LEFT_OUT = "[data left out]"

# A data URL, or the base64 of a PNG, JPEG, GIF, WebP or PDF file. `clip` may have cut its middle out.
_FILE_AS_TEXT = re.compile(
    r"(?:data:[\w.+-]+/[\w.+-]+(?:;[\w=.-]+)*;base64,|(?:iVBORw0KGg|/9j/|R0lGOD|UklGR|JVBERi0)(?=[\w+/]{40}))"
    r"[\w+/=]*(?:\n\[\.\.\. \d+ characters cut \.\.\.\]\n[\w+/=]+)?",
    re.ASCII,
)
# Of a trial. An agent's state may hold anything, which no redaction has seen, and `accepted` is internal.
_NOT_LOGGED = ("state", "accepted")
_KEYS_OF_FILE_DATA = ("base64", "b64_json")
_LIBRARIES_METADATA = re.compile(r"langgraph_|checkpoint_|ls_|lc_|reflexion_|thread_id\Z")
_HEADER_WITH_SECRET = re.compile(r"authori[sz]ation|cookie|\bauth\b|jwt|bearer", re.IGNORECASE)

ON_FAILURE = "__reflexion_on_failure"  # The key of an `OnFailure` in a graph's config.


class OnFailure:
    """The reply of `as_chat` in place of a failed answer. It names the log, since a subagent inherits it."""

    def __init__(self, log: object, text: str | None) -> None:
        self.log, self.text = log, text


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def record_of(id: str, log: object, state: State, playbook: Playbook | None) -> Record:
    step = get_runtime().execution_info
    thread = str(step.thread_id) if step and step.thread_id else None
    record = {
        "version": VERSION,
        "id": id,
        "run": state.get("run_in_log") or thread,  # A run that an earlier release began has only its thread.
        "time": now(),
        "thread_id": thread,
        "playbook": playbook.hash if playbook else None,
        "task": _task_of(state),
        "status": state["status"],
        "reason": state.get("reason"),
        "answer": state["answer"],
        "trials": [
            {key: value for key, value in each.items() if key not in _NOT_LOGGED} for each in state["trials"]
        ],
        "usage": state["usage"],
    }
    if playbook and playbook.name:
        record["playbook_name"] = playbook.name
    if assignment := state.get("playbook_assignment"):
        record["split"] = assignment
    if examples := state.get("retrieved_examples"):
        record["examples"] = [each["id"] for each in examples]
    if trace := get_current_run_tree():
        record["trace_id"] = str(trace.trace_id)
    if metadata := _users_metadata():
        record["metadata"] = metadata
    record |= _seen_by_actor(state) | _sent_instead(log, state)
    return cast(Record, scrubbed(record))


def scrubbed(record: Mapping[str, Any]) -> Any:
    """A copy without keys, images and files."""
    return without_secrets(_without_files(record))


def _seen_by_actor(state: State) -> dict[str, str]:
    """Nothing if an evaluator's new scores have made an earlier trial the best one."""
    seen, trials = state.get("seen_by_actor"), state["trials"]
    if not (seen and trials and seen["trial"] == trials[-1]["best"]):
        return {}
    return {"instructions": seen["instructions"], "evidence": seen["evidence"]}


def _sent_instead(log: object, state: Mapping[str, Any]) -> dict[str, str]:
    of_chat = get_config().get("configurable", {}).get(ON_FAILURE)
    sent = (
        of_chat.text if of_chat and of_chat.log is log and state["status"] != "passed" else state.get("sent")
    )
    return {} if sent is None or has_raised(state) else {"sent": sent}


def _users_metadata() -> dict[str, Any]:
    """The config's metadata as JSON. An object is named by its type, since its text may hold anything."""
    given = get_config().get("metadata", {})
    own = {key: value for key, value in given.items() if not _LIBRARIES_METADATA.match(str(key))}
    return dict(_without_credentials(own))


def _without_credentials(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {
            str(key): LEFT_OUT if _is_credential(str(key)) else _without_credentials(each)
            for key, each in value.items()
        }
    if isinstance(value, list | tuple):
        return [_without_credentials(each) for each in value]
    if isinstance(value, UUID | date):
        return str(value)
    return value if isinstance(value, str | int | float | None) else f"<{type(value).__name__}>"


def _is_credential(name: str) -> bool:
    return is_secret(name) or bool(_HEADER_WITH_SECRET.search(name))


def _task_of(state: State) -> LoggedTask:
    given = state["task"]
    task = LoggedTask(prompt=given["prompt"], history=given.get("history", []), data=given.get("data", {}))
    if given.get("reference") is not None:
        task["reference"] = given["reference"]
    if content := state.get("content"):
        bodies = [content["prompt"], *(message["content"] for message in content["history"])]
        if count := sum(len(media(body)) for body in bodies):
            task["media_left_out"] = count
        if any("tool_calls" in each for each in content["history"]):
            task["content"] = {"prompt": task["prompt"], "history": list(map(_as_text, content["history"]))}
    return task


def _as_text(message: Mapping[str, Any]) -> dict[str, Any]:
    """An earlier message. A tool's result is as short as it is in a step."""
    text = text_of(message["content"])
    return {**message, "content": clip(text, STORED_OBSERVATION_LIMIT) if message["role"] == "tool" else text}


def _without_files(value: Any) -> Any:
    """A copy of some JSON, without the images and files that its text and its content blocks hold."""
    if isinstance(value, str):
        return _FILE_AS_TEXT.sub(LEFT_OUT, value)
    if isinstance(value, list):
        return [_without_files(each) for each in value]
    if not isinstance(value, Mapping):
        return value
    is_base64_block = "base64" in (value.get("type"), value.get("source_type"))
    hidden = ("data",) if is_base64_block else _KEYS_OF_FILE_DATA
    return {key: LEFT_OUT if key in hidden else _without_files(each) for key, each in value.items()}
