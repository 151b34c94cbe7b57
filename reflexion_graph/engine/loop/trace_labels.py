"""What a reviewer finds in a LangSmith trace: the playbook, each trial's verdict, and how the turn ended."""

from collections.abc import Mapping
from typing import Any

from langsmith import RunTree

from reflexion_graph.engine.models.watching import is_watched
from reflexion_graph.engine.records import Trial
from reflexion_graph.engine.runtime.trace_feedback import TRIAL_KEY, TURN_KEY, Feedback, send_feedback
from reflexion_graph.engine.runtime.tracing import node_run, open_run
from reflexion_graph.engine.text import without_secrets
from reflexion_graph.memory.playbook import Playbook
from reflexion_graph.state import best_trial

_VERDICTS = {True: "passed", False: "failed", None: "unverified"}


def trace_trial(trial: Trial) -> None:
    """Put a trial's verdict on the evaluator's run."""
    if run := node_run():
        verdict = _VERDICTS[trial["passed"]]
        run.add_metadata({"verdict": verdict})
        details = {key: trial.get(key) for key in ("basis", "move", "model")}
        send_feedback(
            run, Feedback(TRIAL_KEY, trial["score"], verdict, trial["feedback"], trial["number"], details)
        )


def trace_start(state: Mapping[str, Any], playbook: Playbook | None) -> None:
    """Name the playbook at once, so that a turn that raises or pauses has it too."""
    if agent := _agent_run():
        _label(agent, _known_at_start(state, playbook))


def trace_ending(state: Mapping[str, Any], playbook: Playbook | None) -> None:
    """Put how the turn ended on the agent's run, and on the root of its trace."""
    if not (agent := _agent_run()):
        return
    status, trials = state["status"], state["trials"]
    ending = {"status": status, "trials": len(trials), "rescued": status == "passed" and len(trials) > 1}
    ending["id"] = state.get("record_id")
    _label(agent, _known_at_start(state, playbook) | ending)  # A resumed turn has a new trace.

    best: Mapping[str, Any] = best_trial(trials) if trials else {}
    # An answer that nobody could check, or no answer at all, has no score.
    score = 1 if status == "passed" else 0 if best.get("passed") is False else None
    comment = state.get("reason") or best.get("feedback")
    feedback = Feedback(TURN_KEY, score, status, comment, best.get("number"), on_root=not is_watched())
    send_feedback(agent, feedback)


def _known_at_start(state: Mapping[str, Any], playbook: Playbook | None) -> dict[str, Any]:
    return {
        "playbook": playbook.name if playbook else "none",
        "playbook_hash": playbook.hash if playbook else None,
        "examples": [each["id"] for each in state.get("retrieved_examples", [])] or None,
    }


def _agent_run() -> RunTree | None:
    node = node_run()
    return open_run(node.parent_run_id) if node else None


def _label(agent: RunTree, values: Mapping[str, Any]) -> None:
    labels = without_secrets({f"reflexion_{key}": each for key, each in values.items() if each is not None})
    agent.add_metadata(labels)
    # An agent inside a role or a tool of another does not speak for the turn.
    root = None if is_watched() else open_run(agent.trace_id)
    # If a trace has several agents, one that passes must not hide one that has failed.
    if root and root.metadata.get("reflexion_status", "passed") == "passed":
        root.add_metadata(labels)
