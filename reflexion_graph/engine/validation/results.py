"""Check what the roles return, and bring it into the one form that the state holds."""

import json
from collections.abc import Mapping
from typing import Any, cast

from langchain_core.messages import BaseMessage
from pydantic_core import to_json

from reflexion_graph.engine.models.replies import Reply, read_reply
from reflexion_graph.engine.models.usage import total
from reflexion_graph.engine.records import STORED_OBSERVATION_LIMIT
from reflexion_graph.engine.text import clip, storable
from reflexion_graph.engine.validation.evaluations import as_score, read_evaluation
from reflexion_graph.engine.validation.findings import refuse_unread_findings
from reflexion_graph.prompts import render
from reflexion_graph.roles import Attempt, Brief, Evaluation, Step, Submission, Trial, Usage
from reflexion_graph.state import Pending

FEEDBACK_LIMIT = 6_000
MAX_JSON = 300_000_000


def as_json(value: Any, name: str) -> Any:
    """A copy that any checkpointer can store. Otherwise a `ValueError` calls the value by this name."""
    try:
        text = json.dumps(value, ensure_ascii=False)
        if len(text) <= MAX_JSON:
            return _DECODER.decode(storable(text))
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"{name} must be plain JSON, so that it can be checkpointed: {error}") from None
    raise ValueError(f"{name} has {len(text):,} characters as JSON, and the limit is {MAX_JSON:,}.")


def _storable_int(digits: str) -> int:
    number = int(digits)
    if not -(2**63) <= number < 2**64:
        raise ValueError(f"{digits:.30} needs more than 64 bits. Give it as text.")
    return number


_DECODER = json.JSONDecoder(parse_int=_storable_int)


def _without_nul(text: str) -> str:
    """Postgres cannot store a NUL in a state key whose value is a string."""
    return text.replace("\0", "\ufffd")


def as_evaluation(result: object, submission: Submission) -> Evaluation:
    """Check whatever an evaluator returned, and make it fit for a checkpoint."""
    refuse_unread_findings(result)
    earlier = len(submission.trials)
    verdict = read_evaluation(result, submission.pass_score)
    score = verdict.passed if verdict.score is None else verdict.score
    rescored = verdict.rescored
    notes = None if verdict.notes is None else as_json(verdict.notes, "Evaluation.notes")
    if rescored is not None and (isinstance(rescored, Mapping) or len(rescored) != earlier):
        raise ValueError(f"Evaluation.rescored must list a score for each of {earlier} earlier trials.")
    return Evaluation(
        verdict.passed,
        None if score is None else as_score(score),
        storable(clip(str(verdict.feedback or ""), FEEDBACK_LIMIT)),
        storable(str(verdict.basis or "")),
        None if rescored is None else [as_score(each) for each in rescored],
        _without_nul(notes) if isinstance(notes, str) else notes,
        bool(verdict.by_model),
    )


def attempt_from(reply: Reply, brief: Brief) -> Attempt:
    """A model's reply as an attempt. One that is empty or cut off has an `error`."""
    return Attempt(reply["text"].strip(), error=render(brief, reply["problem"]) if reply["problem"] else None)


def as_attempt(result: object, brief: Brief) -> Attempt:
    """Check whatever an actor returned, and make it fit for a checkpoint."""
    if isinstance(result, BaseMessage):
        result = attempt_from(read_reply(result), brief)
    elif isinstance(result, str):
        result = Attempt(result)
    elif brief.response_schema and not isinstance(result, Attempt | None):  # The object itself.
        result = Attempt(to_json(result, by_alias=True).decode())
    if not isinstance(result, Attempt) or not isinstance(result.answer, str):
        raise TypeError(
            f"An actor must return text, or an Attempt whose answer is text, not {result!r:.100}."
        )
    steps = [_as_step(step) for step in result.steps]
    error = storable(clip(result.error, FEEDBACK_LIMIT)) if result.error else None
    evidence = result.evidence
    observed = [str(step.get("observation", "")) for step in result.steps]
    if not evidence and any(len(text) > STORED_OBSERVATION_LIMIT for text in observed):
        evidence = "\n\n".join(filter(None, observed))  # The steps lose their middles, which a judge needs.
    return Attempt(
        _without_nul(storable(str(result.answer))),
        steps,
        as_json(result.details, "Attempt.details") if result.details else {},
        error,
        storable(evidence),
        dict(result.state),
    )


def _as_step(given: Mapping[str, Any]) -> Step:
    step = Step(
        thought=storable(str(given.get("thought", ""))),
        action=storable(str(given.get("action", ""))),
        observation=storable(clip(str(given.get("observation", "")), STORED_OBSERVATION_LIMIT)),
    )
    if given.get("tool"):
        step["tool"] = storable(str(given["tool"]))
    if given.get("parallel"):
        step["parallel"] = True
    if isinstance(given.get("args"), Mapping):
        # A model chose these values, so one that cannot be checkpointed becomes text, and is no error.
        text = json.dumps(dict(given["args"]), default=str, ensure_ascii=False)
        step["args"] = json.loads(storable(text), parse_int=_int_or_text)
    return step


def _int_or_text(digits: str) -> int | str:
    try:
        return _storable_int(digits)
    except ValueError:
        return digits


def as_trial(attempt: Pending, submission: Submission, evaluation: Evaluation, usage: Usage) -> Trial:
    """The record of an evaluated attempt. `usage` is the evaluator's."""
    no_feedback = render(submission, "no_feedback") if evaluation.passed is False else ""
    trial = {
        "number": len(submission.trials) + 1,
        **{key: value for key, value in attempt.items() if key not in ("evidence", "instructions")},
        **{key: getattr(evaluation, key) for key in ("passed", "score", "basis", "by_model")},
        "feedback": evaluation.feedback or no_feedback,
        "reflection": None,
        "usage": {"actor": attempt["usage"], "evaluator": usage, "reflector": total()},
    }
    return cast(Trial, trial)
