"""The judges of openevals whose score is true when they find a problem, such as a leak."""

from collections.abc import Mapping
from functools import partial
from importlib import import_module
from typing import Any

from reflexion_graph.engine.internals.openevals import judge_arguments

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
    prompt, known = arguments["prompt"], import_module("openevals.prompts")
    text = prompt.pretty_repr() if hasattr(prompt, "pretty_repr") else str(prompt)
    for name in (*_TRUE_IS_A_FINDING, *_UNSTATED):
        whole = getattr(known, name, "").strip()
        if not whole or whole.splitlines()[0] not in text:
            continue
        is_boolean = not any(arguments[each] for each in ("continuous", "choices", "schema"))
        if name in _TRUE_IS_A_FINDING and whole in text and is_boolean:
            return True
        raise ValueError(
            f"This judge is built on openevals' {name}, which looks for a problem, and it is not clear which "
            "of its scores passes. Say so in a function of your own, such as "
            '`lambda s: not judge(inputs=s.task["prompt"], outputs=s.answer)["score"]`.'
        )
    return False


def passing_without_finding(result: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(result["score"], bool):
        raise TypeError(f"The judge's score must be true or false, not {result['score']!r:.100}.")
    return {**result, "score": not result["score"]}
