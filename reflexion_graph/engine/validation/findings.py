"""What the prompts of openevals ask for. With some, a true score is a problem that was found."""

import re
import sys
from collections.abc import Mapping

from reflexion_graph.engine.models.meter import PROMPT_START, Meter
from reflexion_graph.engine.models.watching import innermost_callback

_TRUE_IS_A_FINDING = (
    *("PII_LEAKAGE_PROMPT", "PROMPT_INJECTION_PROMPT", "CODE_INJECTION_PROMPT", "FAIRNESS_PROMPT"),
    *("LAZINESS_PROMPT", "EXPLICIT_CONTENT_PROMPT", "SENSITIVE_IMAGERY_PROMPT", "AUDIO_QUALITY_PROMPT"),
)
# These look for a problem too, but do not tell the model which score stands for one.
_UNSTATED = ("TOXICITY_PROMPT", "PERCEIVED_ERROR_PROMPT")
_ABOUT_THE_USER = (
    "LANGUAGE_DETECTION_PROMPT",
    "SUPPORT_INTENT_PROMPT",
    "USER_SATISFACTION_PROMPT",
    "WINS_PROMPT",
)
_OF_A_CONVERSATION = (
    *("AGENT_TONE_PROMPT", "KNOWLEDGE_RETENTION_PROMPT", "TASK_COMPLETION_PROMPT", "TOOL_SELECTION_PROMPT"),
    *("TRAJECTORY_ACCURACY_PROMPT", "TRAJECTORY_ACCURACY_PROMPT_WITH_REFERENCE"),
)
_TELLING_START = 200  # In characters. The prompts about conversations all begin alike.
OWN_FUNCTION = (
    "A function of your own can say whether the answer passes, as in "
    '`lambda s: not judge(inputs=s.task["prompt"], outputs=s.answer)["score"]`.'
)


def true_is_a_finding(template: str, *, is_boolean: bool) -> bool:
    """Whether a judge with this prompt fails an answer by a true score. Raises if no score is a verdict."""
    if name := next(iter(_prompts_in(template, _ABOUT_THE_USER)), None):
        raise ValueError(
            f"The evaluator uses openevals' {name}, which describes the user, and so cannot pass or fail an "
            "answer. Use a prompt that judges the answer, such as TASK_COMPLETION_PROMPT."
        )
    found = _prompts_in(template, (*_TRUE_IS_A_FINDING, *_UNSTATED))
    for name, whole in found.items():
        is_unedited = all(part.strip() in template for part in re.split(r"\{\w+\}", whole))
        if name in _UNSTATED or not (is_boolean and is_unedited):
            raise _unclear(name)
    return bool(found)


def reads_a_conversation(template: str) -> bool:
    """Whether the prompt's `outputs` are all the messages, and not only the answer."""
    return bool(_prompts_in(template, _OF_A_CONVERSATION))


def can_do_without_reference(template: str) -> bool:
    return bool(_prompts_in(template, ("HALLUCINATION_PROMPT",)))


def refuse_unread_findings(result: object) -> None:
    """Raise if an evaluator has just asked a model for a finding, and hands on openevals' result for it."""
    if not isinstance(meter := innermost_callback(), Meter):
        return
    sent, meter.prompt_starts = meter.prompt_starts, set()  # The next evaluator has its own.
    parts = result.get("results", [result]) if isinstance(result, Mapping) else result
    if isinstance(parts, list) and any(map(_is_only_a_score, parts)):
        for name in _prompts_in("\n".join(sent), (*_TRUE_IS_A_FINDING, *_UNSTATED), PROMPT_START):
            raise _unclear(name)


def _is_only_a_score(result: object) -> bool:
    return isinstance(result, Mapping) and "score" in result and not {"passed", "pass"} & result.keys()


def _prompts_in(text: str, names: tuple[str, ...], start: int = _TELLING_START) -> dict[str, str]:
    """Those of these prompts whose start is in the text. A program that uses one has imported it."""
    known = sys.modules.get("openevals.prompts")
    prompts = {name: getattr(known, name).strip() for name in names if hasattr(known, name)}
    return {name: whole for name, whole in prompts.items() if whole[:start] in text}


def _unclear(name: str) -> ValueError:
    return ValueError(
        f"The evaluator uses openevals' {name}, which looks for a problem, and it is not clear which of its "
        f"scores passes. {OWN_FUNCTION}"
    )
