"""Check what the roles return, and bring it into the one form that the state holds."""

import json
from collections.abc import Mapping
from numbers import Real
from typing import Any, cast

from langchain_core.messages import BaseMessage
from pydantic import BaseModel
from pydantic_core import to_json

from reflexion_graph.models.replies import Reply, read_reply
from reflexion_graph.models.usage import total
from reflexion_graph.prompts import render
from reflexion_graph.roles import Attempt, Brief, Evaluation, Step, Submission, Trial, Usage
from reflexion_graph.state import Pending
from reflexion_graph.text import clip, storable

FEEDBACK_LIMIT = 6_000
STORED_OBSERVATION_LIMIT = 8_000
MAX_JSON = 300_000_000


_FEEDBACK_KEYS = ("feedback", "comment", "reason", "reasoning", "explanation")


def as_json(value: Any, name: str) -> Any:
    try:
        if len(text := json.dumps(value, ensure_ascii=False)) <= MAX_JSON:
            return _DECODER.decode(storable(text))
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"{name} must be plain JSON, so that it can be checkpointed: {error}") from None
    raise ValueError(f"{name} has {len(text):,} characters as JSON, and the limit is {MAX_JSON:,}.")


def _storable_int(digits: str) -> int:
    if not -(2**63) <= (number := int(digits)) < 2**64:
        raise ValueError(f"{digits:.30} needs more than 64 bits. Give it as text.")
    return number


_DECODER = json.JSONDecoder(parse_int=_storable_int)


def _without_nul(text: str) -> str:
    """Postgres cannot store a NUL in a state key whose value is a string."""
    return text.replace("\0", "\ufffd")


def as_evaluation(result: object, submission: Submission) -> Evaluation:
    """Any result that an evaluator may return, checked."""
    earlier = len(submission.trials)
    verdict = _read_verdict(result, submission.pass_score)
    passed = None if verdict.passed is None else bool(verdict.passed)
    given = passed if verdict.score is None else verdict.score
    rescored = verdict.rescored
    notes = None if verdict.notes is None else as_json(verdict.notes, "Evaluation.notes")
    if rescored is not None and (isinstance(rescored, Mapping) or len(rescored) != earlier):
        raise ValueError(f"Evaluation.rescored must list a score for each of {earlier} earlier trials.")
    return Evaluation(
        passed,
        None if given is None else _as_score(given),
        storable(clip(str(verdict.feedback or ""), FEEDBACK_LIMIT)),
        storable(str(verdict.basis or "")),
        rescored and [_as_score(score) for score in rescored],
        _without_nul(notes) if isinstance(notes, str) else notes,
        bool(verdict.by_model),
    )


def all_passed(verdicts: list[Evaluation]) -> bool | None:
    """One failure fails them all. Otherwise one that cannot be told leaves the whole untold."""
    outcomes = [each.passed for each in verdicts]
    return False if False in outcomes else None if None in outcomes else True


def _read_verdict(result: Any, pass_score: float) -> Evaluation:
    if isinstance(result, Evaluation):
        return result
    if isinstance(result, BaseModel) and not isinstance(result, BaseMessage):  # Such as LangSmith's result.
        result = dict(result)
    if isinstance(result, Mapping) and isinstance(result.get("results"), list):
        result = result["results"]
    if isinstance(result, list) and result:  # Several metrics: each must pass.
        each = [_read_verdict(one, pass_score) for one in result]
        return Evaluation(
            all_passed(each),
            sum(bool(one.passed) if one.score is None else one.score for one in each) / len(each),
            "\n".join(
                one.feedback or f"{one.basis}: failed"
                for one in each
                if not one.passed and one.basis + one.feedback
            ),
            "; ".join(one.basis for one in each if one.basis),
        )
    if not isinstance(result, Mapping) or not result.keys() & {"passed", "score"}:
        return Evaluation(_as_score(result) >= pass_score, _as_score(result))
    if result.get("passed") not in (True, False, None):
        raise TypeError(
            f'An evaluator\'s "passed" must be True, False or None, not {result["passed"]!r:.100}.'
        )
    score = None if result.get("score") is None and "passed" in result else _as_score(result["score"])
    return Evaluation(
        result.get("passed", (score or 0) >= pass_score),
        score,
        next((str(result[key]) for key in _FEEDBACK_KEYS if result.get(key)), ""),
        result.get("basis") or result.get("key") or "",
        result.get("rescored"),
        result.get("notes"),
        bool(result.get("by_model")),
    )


def _as_score(value: Any) -> float:
    if hasattr(value, "item"):  # NumPy's booleans are not numbers.
        value = value.item()
    if not isinstance(value, Real):
        raise TypeError(
            "An evaluator must return a bool, a score from 0 to 1, an Evaluation or a dictionary "
            f'with "passed" or "score", not {value!r:.100}.'
        )
    if not 0 <= float(value) <= 1:
        raise ValueError(f"An evaluator's score must be from 0 to 1, not {value!r}.")
    return float(value)


def attempt_from(reply: Reply, brief: Brief) -> Attempt:
    return Attempt(reply["text"].strip(), error=render(brief, reply["problem"]) if reply["problem"] else None)


def as_attempt(result: object, brief: Brief) -> Attempt:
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
    observed = [str(step.get("observation", "")) for step in result.steps]
    cut = any(len(text) > STORED_OBSERVATION_LIMIT for text in observed)
    return Attempt(
        _without_nul(storable(str(result.answer))),
        steps,
        as_json(result.details, "Attempt.details") if result.details else {},
        error,
        storable(result.evidence or ("\n\n".join(filter(None, observed)) if cut else "")),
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
    if isinstance(given.get("args"), Mapping):
        # A model chose these values, so one that cannot be checkpointed becomes text, and is no fault.
        text = json.dumps(dict(given["args"]), default=str, ensure_ascii=False)
        step["args"] = json.loads(storable(text), parse_int=_int_or_text)
    return step


def _int_or_text(digits: str) -> int | str:
    try:
        return _storable_int(digits)
    except ValueError:
        return digits


def as_trial(attempt: Pending, submission: Submission, evaluation: Evaluation, usage: Usage) -> Trial:
    no_feedback = render(submission, "no_feedback") if evaluation.passed is False else ""
    trial = {
        "number": len(submission.trials) + 1,
        **{key: value for key, value in attempt.items() if key != "evidence"},
        **{key: getattr(evaluation, key) for key in ("passed", "score", "basis", "by_model")},
        "feedback": evaluation.feedback or no_feedback,
        "reflection": None,
        "usage": {"actor": attempt["usage"], "evaluator": usage, "reflector": total()},
    }
    return cast(Trial, trial)
