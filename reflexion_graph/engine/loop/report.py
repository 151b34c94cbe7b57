"""The state key `reflexion`, in which an agent with the middleware, or a wrapped graph, reports on a turn.

It holds every trial. Stored whole at each step it would grow with the square of the trials, so a step writes
only what has changed.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NotRequired

from langgraph.channels import DeltaChannel
from typing_extensions import TypedDict

from reflexion_graph.engine.records import Trial, Usage
from reflexion_graph.state import Status, Update, as_list, merge_trials

# In a write of the report: its `trials` are only those that are new or have changed.
ONLY_NEW_TRIALS = "only_new_trials"


class Report(TypedDict):
    """The state key `reflexion`: how the latest turn went."""

    status: Status | None  # `None` while the turn goes on.
    trials: list[Trial]  # Every answer, with its evaluation and the reflection on it.
    reflections: list[str]  # The agent reads these. A person may edit them during a pause.
    usage: Usage  # What the agent, its tools, the evaluator and the reflector have spent.
    id: NotRequired[str]  # With `log=`: the id of the turn's record, which `add_feedback` takes.
    reason: NotRequired[str]  # Only if an error, a provider or another middleware ended the turn.
    examples: NotRequired[
        list[str]
    ]  # With a playbook that has examples: the ids of those that were retrieved.
    lessons: NotRequired[list[dict[str, Any]]]  # With `lessons=`: those that were retrieved.


def merge_report(report: Mapping[str, Any], writes: Sequence[Mapping[str, Any]]) -> Mapping[str, Any]:
    """A whole report replaces the old one. A part of one, as a person may write it, edits it."""
    for write in writes:
        merged = (
            dict(write)
            if write.keys() >= {"status", "trials", "reflections", "usage"}
            else {**report, **write}
        )
        if merged.pop(ONLY_NEW_TRIALS, False):
            merged["trials"] = with_trials(report.get("trials", []), write["trials"])
        report = {**merged, "reflections": as_list([], merged.get("reflections", []))}
    return report


class TurnChannel(DeltaChannel[Any]):
    """Stores changes while a turn goes on, and the whole value once it has a status.

    Loading a thread replays the changes since the last snapshot, which is then never far back.
    """

    @property
    def snapshot_frequency(self) -> int:
        return 1 if isinstance(self.value, dict) and self.value.get("status") else 1000

    @snapshot_frequency.setter
    def snapshot_frequency(self, given: int) -> None:
        pass


def report_of(turn: Mapping[str, Any]) -> Update:
    values = {**turn, "id": turn.get("record_id")}  # The middleware's turn has an `id` of its own.
    report = {key: values[key] for key in Report.__annotations__ if values.get(key) is not None}
    return {**report, "status": turn["status"] if turn.get("finished") else None}


def report_changes(stored: Mapping[str, Any] | None, turn: Mapping[str, Any]) -> Update:
    """The write that brings the report up to date. A finished one is whole, for those who stream it."""
    report = report_of(turn)
    if not stored or stored.get("status") or report["status"] or len(stored["trials"]) > len(turn["trials"]):
        return report
    return {**report, "trials": new_trials(stored["trials"], turn["trials"]), ONLY_NEW_TRIALS: True}


def with_trials(trials: list[Trial], changed: list[Trial]) -> list[Trial]:
    return merge_trials(trials, [changed]) if changed else trials


def new_trials(old: list[Trial], new: list[Trial]) -> list[Trial]:
    return [trial for at, trial in enumerate(new) if at >= len(old) or old[at] != trial]
