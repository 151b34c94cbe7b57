"""Read whatever an evaluator returned as an `Evaluation`. A verdict that could be missed is an error."""

import re
from collections.abc import Mapping
from dataclasses import fields, replace
from numbers import Real
from typing import Any

from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from reflexion_graph.roles import Evaluation

_FEEDBACK_KEYS = ("feedback", "comment", "reason", "reasoning", "explanation")
_KNOWN_KEYS = {*(each.name for each in fields(Evaluation)), *_FEEDBACK_KEYS, "pass", "key"}
# Other libraries' names for "passed". They cannot pass an answer here, but may agree with its score.
_SYNONYMS = re.compile(r"(?:is_?|test_)?(?:pass(?:ed|es|ing)?|success|correct|valid|ok|verdict)", re.I)
_YES = re.compile(r"pass(?:ed)?|y(?:es)?|true|correct|ok|success", re.I)
_NO = re.compile(r"fail(?:ed|ure)?|no?|false|incorrect|wrong|invalid|reject(?:ed)?|error", re.I)


def read_evaluation(result: Any, pass_score: float) -> Evaluation:
    """An evaluator's result, with `passed` as a bool or `None`. Raises `TypeError` if it has no meaning."""
    if isinstance(result, Evaluation):
        return replace(result, passed=_as_passed(result.passed))
    if isinstance(result, BaseModel) and not isinstance(result, BaseMessage):  # Such as LangSmith's result.
        result = dict(result)
    if isinstance(result, list) and result:
        return _from_metrics([read_evaluation(each, pass_score) for each in result])
    if isinstance(result, Mapping):
        return _from_mapping(result, pass_score)
    score = as_score(result)
    return Evaluation(score >= pass_score, score)


def all_passed(verdicts: list[Evaluation]) -> bool | None:
    """`False` if any failed, else `None` if any could not be told, else `True`."""
    outcomes = [each.passed for each in verdicts]
    if False in outcomes:
        return False
    return None if None in outcomes else True


def as_score(value: Any) -> float:
    value = _without_numpy(value)
    if not isinstance(value, Real):
        raise TypeError(
            "An evaluator must return a bool, a score from 0 to 1, an Evaluation or a dictionary "
            f'with "passed" or "score", not {value!r:.100}.'
        )
    if not 0 <= float(value) <= 1:
        raise ValueError(f"An evaluator's score must be from 0 to 1, not {value!r}.")
    return float(value)


def _from_metrics(metrics: list[Evaluation]) -> Evaluation:
    """Each must pass, and the score is their mean."""
    scores = [float(bool(each.passed)) if each.score is None else each.score for each in metrics]
    explained = [each for each in metrics if not each.passed and (each.feedback or each.basis)]
    return Evaluation(
        all_passed(metrics),
        sum(scores) / len(scores),
        "\n".join(each.feedback or f"{each.basis}: failed" for each in explained),
        "; ".join(each.basis for each in metrics if each.basis),
        by_model=any(each.by_model for each in metrics),
    )


def _from_mapping(result: Mapping[str, Any], pass_score: float) -> Evaluation:
    stated = {key: result[key] for key in ("passed", "pass") if key in result}
    for key, value in stated.items():
        if value not in (True, False, None):
            raise TypeError(f'An evaluator\'s "{key}" must be True, False or None, not {value!r:.100}.')
    verdicts = [Evaluation(_as_passed(value)) for value in stated.values()]
    if isinstance(result.get("results"), list) and result["results"]:  # LangSmith's several metrics.
        evaluation = read_evaluation(result["results"], pass_score)
        evaluation = replace(evaluation, passed=all_passed([evaluation, *verdicts]))
    else:
        given = result.get("score")
        score = None if given is None and stated else as_score(result if given is None else given)
        evaluation = Evaluation(
            all_passed(verdicts) if stated else (score or 0) >= pass_score,
            score,
            next((str(result[key]) for key in _FEEDBACK_KEYS if result.get(key)), ""),
            result.get("basis") or result.get("key") or "",
            result.get("rescored"),
            result.get("notes"),
            bool(result.get("by_model")),
        )
    if evaluation.passed and not stated:
        _refuse_other_verdicts(result)
    return evaluation


def _refuse_other_verdicts(result: Mapping[str, Any]) -> None:
    """A score alone passes only if no key that we do not read could be saying the opposite."""
    for key in result.keys() - _KNOWN_KEYS:
        value = _without_numpy(result[key])
        word = value.strip(" .") if isinstance(value, str) else ""
        if _SYNONYMS.fullmatch(str(key)):
            is_harmless = bool(_YES.fullmatch(word) if word else value)
        else:
            is_harmless = not (isinstance(value, bool) or _NO.fullmatch(word))
        if not is_harmless:
            raise TypeError(
                f"The evaluator returned a passing score, and {value!r:.50} under the unknown key {key!r}. "
                'Give the verdict as "passed", or move that key into "metadata".'
            )


def _as_passed(value: Any) -> bool | None:
    """To Python, "FAIL" and 0.2 are true. Here only a count or a match may stand for `True`."""
    value = _without_numpy(value)
    if value is None:
        return None
    if value and value != 1 and not isinstance(value, int | re.Match):
        raise TypeError(f"An evaluator's Evaluation.passed must be True, False or None, not {value!r:.100}.")
    return bool(value)


def _without_numpy(value: Any) -> Any:
    """NumPy's booleans are neither bools nor numbers."""
    return value.item() if hasattr(value, "item") and getattr(value, "size", 1) == 1 else value
