"""The judges of openevals whose score is true when they find a problem, such as a leak."""

import sys
from collections.abc import Mapping
from functools import partial
from typing import Any

from reflexion_graph.engine.internals.openevals import judge_arguments
from reflexion_graph.engine.models.meter import PROMPT_START, Meter
from reflexion_graph.engine.models.watching import innermost_callback

_TRUE_IS_A_FINDING = (
    *("PII_LEAKAGE_PROMPT", "PROMPT_INJECTION_PROMPT", "CODE_INJECTION_PROMPT", "FAIRNESS_PROMPT"),
    *("LAZINESS_PROMPT", "EXPLICIT_CONTENT_PROMPT", "SENSITIVE_IMAGERY_PROMPT", "AUDIO_QUALITY_PROMPT"),
)
# These look for a problem too, but do not tell the model which score stands for one.
_UNSTATED = ("TOXICITY_PROMPT", "PERCEIVED_ERROR_PROMPT")


def reports_findings(evaluator: Any) -> bool:
    """Whether a true score of this evaluator fails the answer. Raises if its score could mean either."""
    while isinstance(evaluator, partial):
        evaluator = evaluator.func
    if (arguments := judge_arguments(evaluator)) is None:
        return False
    prompt = arguments["prompt"]
    text = prompt.pretty_repr() if hasattr(prompt, "pretty_repr") else str(prompt)
    for name, whole in _prompts().items():
        if whole[:PROMPT_START] not in text:
            continue
        is_boolean = not any(arguments[each] for each in ("continuous", "choices", "schema"))
        if name in _TRUE_IS_A_FINDING and whole in text and is_boolean:
            return True
        raise _unclear(name)
    return False


def passing_without_finding(result: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(result["score"], bool):
        raise TypeError(f"The judge's score must be true or false, not {result['score']!r:.100}.")
    return {**result, "score": not result["score"], "passed": not result["score"]}


def refuse_unread_findings(result: object) -> None:
    """Raise if an evaluator has just asked a model for a finding, and hands on openevals' result for it."""
    if not isinstance(meter := innermost_callback(), Meter):
        return
    sent, meter.prompt_starts = meter.prompt_starts, set()  # The next evaluator has its own.
    parts = result.get("results", [result]) if isinstance(result, Mapping) else result
    if isinstance(parts, list) and any(map(_is_only_a_score, parts)):
        for name, whole in _prompts().items():
            if whole[:PROMPT_START] in sent:
                raise _unclear(name)


def _is_only_a_score(result: object) -> bool:
    return isinstance(result, Mapping) and "score" in result and not {"passed", "pass"} & result.keys()


def _prompts() -> dict[str, str]:
    """A program that uses one of them has imported it."""
    known = sys.modules.get("openevals.prompts")
    return {
        name: getattr(known, name).strip()
        for name in (*_TRUE_IS_A_FINDING, *_UNSTATED)
        if hasattr(known, name)
    }


def _unclear(name: str) -> ValueError:
    return ValueError(
        f"The evaluator uses openevals' {name}, which looks for a problem, and it is not clear which of its "
        "scores passes. Return whether the answer passes from a function of your own, such as "
        '`lambda s: not judge(inputs=s.task["prompt"], outputs=s.answer)["score"]`.'
    )
