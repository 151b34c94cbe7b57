"""What an actor saw and did in a run, beyond the texts of the task and the answer."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import convert_to_messages

from reflexion_graph.experiments.datasets.task import media_of
from reflexion_graph.experiments.report.transcripts import Entry, entries_of_messages, entries_of_trial
from reflexion_graph.experiments.runner.task_data import data_lines


@dataclass(frozen=True, kw_only=True)
class View:
    """Only the reflector and the page read it.

    Args:
        instructions: The actor's system prompt, without the playbook.
        entries: The conversation and the steps that led to `reply`. Empty if there was only a prompt.
        reply: The answer that ended them.
        right_entries: The steps and the answer of a run of the same task that was right, if it took steps.
        data: The task's data that the actor was given.
        evidence: What the actor worked from.
        details: What else it returned.
        media: The task's images and files.
        comment: What a person said about a recorded run.
        diagnosis: What a model made of the failure.
    """

    instructions: str = ""
    entries: Sequence[Entry] = ()
    reply: str = ""
    right_entries: Sequence[Entry] = ()
    data: str = ""
    evidence: str = ""
    details: str = ""
    media: Sequence[dict[str, Any]] = ()
    comment: str = ""
    diagnosis: str = ""

    def texts(self) -> Iterator[str]:
        yield from (self.instructions, self.data, self.evidence, self.details)
        yield from (f"{entry.text} {entry.calls}" for entry in (*self.entries, *self.right_entries))


def view_of(
    task: Mapping[str, Any],
    trial: Mapping[str, Any],
    *,
    data: Mapping[str, Any],
    instructions: str = "",
    evidence: str = "",
    passed: Mapping[str, Any] | None = None,
) -> View:
    """`passed` is another trial of the task, which was right."""
    before = conversation_of(task)
    spoken = [entry for entry in before if entry.role != "system"]
    steps, results = _steps(trial), [step["observation"] for step in trial["steps"] if step["observation"]]
    if results and all(result in evidence for result in results):
        evidence = ""  # It only repeats the steps.
    return View(
        instructions=instructions or "\n\n".join(each.text for each in before if each.role == "system"),
        entries=[*spoken, *steps] if steps or len(before) > 1 else (),
        reply=trial["answer"],
        right_entries=[*_steps(passed), Entry("agent", passed["answer"])]
        if passed and _steps(passed)
        else (),
        data="\n".join(data_lines({key: data[key] for key in data if not (evidence and key == "documents")})),
        evidence=evidence,
        details=json.dumps(trial["details"], ensure_ascii=False, default=str) if trial.get("details") else "",
        media=media_of(task),
    )


def conversation_of(task: Mapping[str, Any]) -> list[Entry]:
    """The task's prompt and what was said before it, with the tool calls and their results."""
    history = task["content"]["history"] if "content" in task else task.get("history") or []
    return [*entries_of_messages(convert_to_messages(history)), Entry("user", task["prompt"])]


def _steps(trial: Mapping[str, Any]) -> list[Entry]:
    """Empty if the actor took no action."""
    has_acted = any(step["action"] for step in trial["steps"])
    return entries_of_trial({"prompt": ""}, trial)[1:-1] if has_acted else []
