"""Check what callers and parts hand us, and bring it into the one form that the state holds."""

import json
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, cast

from langchain_core.messages import BaseMessage, convert_to_openai_messages

from reflexion_graph.prompts import render
from reflexion_graph.roles import Attempt, Brief, Evaluation, Step, Submission, Trial, Turn, Usage
from reflexion_graph.runtime.meter import total
from reflexion_graph.runtime.replies import Reply, read_reply
from reflexion_graph.state import Pending, TaskInput
from reflexion_graph.text import MAX_CHARACTERS, clip, storable

FEEDBACK_LIMIT = 6_000
STORED_OBSERVATION_LIMIT = 8_000
MAX_JSON = 300_000_000


def as_json(value: Any, name: str) -> Any:
    try:
        text = json.dumps(value, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"{name} must be plain JSON, so that it can be checkpointed: {error}") from None
    if len(text) > MAX_JSON:
        raise ValueError(f"{name} has {len(text):,} characters as JSON, and the limit is {MAX_JSON:,}.")
    return json.loads(storable(text))


def as_task(task: object) -> TaskInput:
    fields = {"prompt": task} if isinstance(task, str) else task
    if not isinstance(fields, Mapping):
        raise ValueError('The input needs a "task": a string, or a dictionary with a "prompt".')
    if unknown := sorted(set(fields) - set(TaskInput.__annotations__)):
        raise ValueError(f'The task has the unknown key {unknown[0]!r}. Put values of your own under "data".')
    prompt, data = fields.get("prompt"), fields.get("data") or {}
    if not isinstance(prompt, str) or not prompt.strip():
        raise ValueError("The task is empty: its prompt must be some text.")
    if len(prompt) > MAX_CHARACTERS:
        raise ValueError(f"The task has {len(prompt):,} characters, and the limit is {MAX_CHARACTERS:,}.")
    if not isinstance(data, Mapping):
        raise ValueError('The task\'s "data" must be a dictionary.')
    return TaskInput(
        prompt=storable(prompt),
        history=_as_turns(fields["history"]) if fields.get("history") else [],
        data=as_json(dict(data), "The task's data"),
        reference=as_json(fields.get("reference"), "The task's reference"),
    )


def _as_turns(history: Any) -> list[Turn]:
    """The spoken turns. Tool calls and their results are left out: no provider takes half of a pair."""
    try:
        messages = convert_to_openai_messages(list(history), text_format="string")
    except (TypeError, ValueError, NotImplementedError):
        raise ValueError('The task\'s "history" must be a list of {"role": ..., "content": ...}.') from None
    turns = [
        Turn(role=each["role"], content=BaseMessage(each["content"] or "", type="").text) for each in messages
    ]
    return [turn for turn in as_json(turns, "The history") if turn["role"] != "tool" and turn["content"]]


def as_evaluation(result: object, earlier_trials: int) -> Evaluation:
    if isinstance(result, Mapping) and "score" in result:
        score = _as_score(result["score"])
        result = Evaluation(score == 1, score, result.get("comment") or "", result.get("key") or "")
    elif not isinstance(result, Evaluation):
        score = _as_score(result)
        result = Evaluation(score == 1, score)
    passed = None if result.passed is None else bool(result.passed)
    given = passed if result.score is None else result.score
    rescored = result.rescored
    if rescored is not None and (isinstance(rescored, Mapping) or len(rescored) != earlier_trials):
        raise ValueError(
            f"Evaluation.rescored must list a score for each of {earlier_trials} earlier trials."
        )
    return replace(
        result,
        passed=passed,
        score=None if given is None else _as_score(given),
        feedback=storable(clip(str(result.feedback or ""), FEEDBACK_LIMIT)),
        basis=storable(str(result.basis or "")),
        rescored=rescored and [_as_score(score) for score in rescored],
        notes=as_json(result.notes, "Evaluation.notes"),
    )


def _as_score(value: Any) -> float:
    if hasattr(value, "item"):  # NumPy's booleans are not numbers.
        value = value.item()
    if not isinstance(value, Real):
        raise TypeError(
            "An evaluator must return a bool, a score from 0 to 1, an Evaluation or a dictionary "
            f'with a "score", not {value!r:.100}.'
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
    if not isinstance(result, Attempt) or not isinstance(result.answer, str):
        raise TypeError(
            f"An actor must return text, or an Attempt whose answer is text, not {result!r:.100}."
        )
    steps = [
        Step(
            thought=storable(str(step.get("thought", ""))),
            action=storable(str(step.get("action", ""))),
            observation=storable(clip(str(step.get("observation", "")), STORED_OBSERVATION_LIMIT)),
        )
        for step in result.steps
    ]
    error = storable(clip(result.error, FEEDBACK_LIMIT)) if result.error else None
    return Attempt(
        storable(str(result.answer)), steps, as_json(result.details or {}, "Attempt.details"), error
    )


def as_trial(attempt: Pending, submission: Submission, evaluation: Evaluation, usage: Usage) -> Trial:
    no_feedback = render(submission, "no_feedback") if evaluation.passed is False else ""
    trial = {
        "number": len(submission.trials) + 1,
        **attempt,
        **{key: getattr(evaluation, key) for key in ("passed", "score", "basis", "by_model")},
        "feedback": evaluation.feedback or no_feedback,
        "reflection": None,
        "usage": {"actor": attempt["usage"], "evaluator": usage, "reflector": total()},
    }
    return cast(Trial, trial)
