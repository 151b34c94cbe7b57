"""Compare an answer with the task's reference, as HotpotQA does. The feedback never holds the reference."""

import re
import string
from collections import Counter
from collections.abc import Callable

from reflexion_graph.prompts import render
from reflexion_graph.roles import Evaluation, Submission
from reflexion_graph.runtime.driver import BuiltinRole

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def exact_match() -> BuiltinRole[Submission, Evaluation]:
    """Pass an answer that equals the reference, or one of a list, but for case, punctuation and articles."""
    return _against_reference(same_answer, 1, "exact match with the reference")


def f1(threshold: float = 1) -> BuiltinRole[Submission, Evaluation]:
    """Score an answer by the words that it shares with the reference, and pass it from `threshold`."""
    if not 0 < threshold <= 1:
        raise ValueError(f"threshold must be above 0 and at most 1, not {threshold!r}.")
    return _against_reference(word_overlap, threshold, "F1 against the reference")


def normalised(text: str) -> list[str]:
    words = re.sub(r"\b(?:a|an|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split()
    # Otherwise the option "A" would equal an empty answer, and "+" would equal "-".
    return words or text.lower().rstrip(". ").split()


def same_answer(answer: str, reference: str) -> float:
    return normalised(answer) == normalised(reference)


def word_overlap(answer: str, reference: str) -> float:
    ours, theirs = normalised(answer), normalised(reference)
    if ours != theirs and any(side in (["yes"], ["no"], ["noanswer"]) for side in (ours, theirs)):
        return 0
    return 2 * (Counter(ours) & Counter(theirs)).total() / (len(ours) + len(theirs) or 1)


def best_score(measure: Callable[[str, str], float], answer: str, reference: object) -> float:
    references = reference if isinstance(reference, list) else [reference]
    return float(max(measure(answer, str(each)) for each in references))


def _against_reference(
    measure: Callable[[str, str], float], threshold: float, basis: str
) -> BuiltinRole[Submission, Evaluation]:
    async def evaluate(submission: Submission) -> Evaluation:
        if submission.reference in (None, "", []):
            return Evaluation(None, basis="the task has no reference")
        score = best_score(measure, submission.answer, submission.reference)
        return Evaluation(
            score >= threshold, score, "" if score >= threshold else render(submission, "wrong_answer"), basis
        )

    return BuiltinRole(evaluate)
