"""The judges of openevals whose score is true when they find a problem, such as a leak."""

import re
import sys
from collections.abc import Awaitable, Mapping
from functools import partial
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage

from reflexion_graph.engine.models.meter import PROMPT_START, Meter
from reflexion_graph.engine.models.watching import innermost_callback, watched_by

_TRUE_IS_A_FINDING = (
    *("PII_LEAKAGE_PROMPT", "PROMPT_INJECTION_PROMPT", "CODE_INJECTION_PROMPT", "FAIRNESS_PROMPT"),
    *("LAZINESS_PROMPT", "EXPLICIT_CONTENT_PROMPT", "SENSITIVE_IMAGERY_PROMPT", "AUDIO_QUALITY_PROMPT"),
)
# These look for a problem too, but do not tell the model which score stands for one.
_UNSTATED = ("TOXICITY_PROMPT", "PERCEIVED_ERROR_PROMPT")
_OWN_FUNCTION = (
    "A function of your own can say whether the answer passes, as in "
    '`lambda s: not judge(inputs=s.task["prompt"], outputs=s.answer)["score"]`.'
)


def is_openevals_judge(evaluator: Any) -> bool:
    while isinstance(evaluator, partial):
        evaluator = evaluator.func
    return getattr(evaluator, "__module__", None) == "openevals.llm"


class _Requests(BaseCallbackHandler):
    """Notes the text of each message that a model is sent."""

    run_inline = True

    def __init__(self) -> None:
        self.texts: list[str] = []

    def on_chat_model_start(self, serialized: Any, messages: list[list[BaseMessage]], **_: Any) -> None:
        self.texts += [message.text.strip() for batch in messages for message in batch]


async def right_way_round(judging: Awaitable[Any]) -> Any:
    """The result of a judge of openevals, as a verdict. Only its request tells what its score stands for."""
    requests = _Requests()
    with watched_by(requests, {}, []):
        result = await judging
    if not requests.texts:
        raise ValueError(
            "The judge of openevals calls its model past LangChain, so we cannot see whether a true score "
            f"is a pass or a problem. Give it a LangChain chat model. {_OWN_FUNCTION}"
        )
    for name, prompt in _prompts().items():
        if not (sent := [text for text in requests.texts if prompt[:PROMPT_START] in text]):
            continue
        is_boolean = isinstance(result, Mapping) and "key" in result and isinstance(result["score"], bool)
        if name in _TRUE_IS_A_FINDING and is_boolean and _is_filled_in(prompt, sent[0]):
            return {**result, "score": not result["score"], "passed": not result["score"]}
        raise _unclear(name)
    return result


def _is_filled_in(prompt: str, text: str) -> bool:
    """It must start the text, since an answer that quotes it must not turn another judge's verdict round."""
    first, *others = (part.strip() for part in re.split(r"\{\w+\}", prompt))
    return text.startswith(first) and all(part in text for part in others)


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
        f"scores passes. {_OWN_FUNCTION}"
    )
