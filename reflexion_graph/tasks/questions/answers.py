"""Evaluators that compare the answer with the task's reference. Their feedback never holds the reference."""

import json
from collections.abc import Callable

from reflexion_graph.engine.runtime.driver import BuiltinRole, blocking, role_factory
from reflexion_graph.prompts import render
from reflexion_graph.roles import Evaluation, Request, Submission
from reflexion_graph.tasks.questions.final_answer import final_answer, without_explanation
from reflexion_graph.tasks.questions.matching import Match, Undecidable
from reflexion_graph.tasks.questions.matching.compare import compare, kind_of
from reflexion_graph.tasks.questions.matching.formulas import require_math
from reflexion_graph.tasks.questions.matching.texts import word_overlap


@role_factory
def exact_match() -> BuiltinRole[Submission, Evaluation]:
    """An evaluator that passes a reply whose final answer equals the task's `reference`, or one of a list.

    The two are compared as what the reference is: a choice, a date, a number, a formula (with the extra
    `math`), JSON or a text. A reply that offers two answers fails. Without a reference the run is
    `unverified`.
    """
    return _against_reference(lambda answer, reference, outcome: 0, 1, "exact match with the reference")


@role_factory
def f1(threshold: float = 1) -> BuiltinRole[Submission, Evaluation]:
    """Like `exact_match`, but a text earns HotpotQA's F1 for the words that it shares with the reference.

    Args:
        threshold: The score from which an answer passes, above 0 and at most 1. A choice, date, number or
            formula scores 0 or 1, and a reply that offers two answers scores 0.
    """
    if not 0 < threshold <= 1:
        raise ValueError(f"threshold must be above 0 and at most 1, not {threshold!r}.")
    return _against_reference(_partial_credit, threshold, "F1 against the reference")


def same_answer(answer: str, reference: str) -> float:
    """1 if `exact_match` would pass this reply, else 0. Raises if a formula needs the extra `math`."""
    try:
        return compare(answer, reference) is Match.RIGHT
    except Undecidable:
        return 0


def best_score(measure: Callable[[str, str], float], answer: str, reference: object) -> float:
    """The answer's score against the reference, or against the best of a list."""
    return float(max((measure(answer, each) for each in _references(reference)), default=0))


def check_reference(reference: object) -> None:
    """Raise an error that names the extra `math`, if the reference is a formula and that is missing."""
    if "formula" in map(kind_of, _references(reference)):
        require_math()


def _references(reference: object) -> list[str]:
    given = reference if isinstance(reference, list) else [reference]
    texts = [_as_text(each) for each in given if each is not None]
    return [text for text in texts if text.strip()]


def _as_text(reference: object) -> str:
    is_object = isinstance(reference, dict)
    return json.dumps(reference, ensure_ascii=False, default=str) if is_object else str(reference)


def _partial_credit(reply: str, reference: str, outcome: Match) -> float:
    if outcome is Match.SEVERAL or kind_of(reference) != "text":
        return 0
    answer = final_answer(reply)
    return max(word_overlap(each, reference) for each in {reply, answer, without_explanation(answer)})


def _against_reference(
    partial_credit: Callable[[str, str, Match], float], threshold: float, basis: str
) -> BuiltinRole[Submission, Evaluation]:
    def check(submission: Submission) -> Evaluation:
        scored: list[tuple[float, Match]] = []
        undecided = ""
        for reference in _references(submission.reference):
            try:
                outcome = compare(submission.answer, reference)
            except (Undecidable, ModuleNotFoundError) as error:
                undecided = str(error).removesuffix(".")
                continue
            score = 1 if outcome is Match.RIGHT else partial_credit(submission.answer, reference, outcome)
            scored.append((score, outcome))
        if not scored:
            return Evaluation(None, basis=undecided or "the task has no reference")
        score, outcome = max(scored, key=lambda pair: (pair[0], pair[1] is not Match.WRONG))
        if score >= threshold:
            return Evaluation(True, score, basis=basis)
        if undecided:
            return Evaluation(None, basis=undecided)
        return Evaluation(False, score, render(submission, outcome.value), basis)

    async def evaluate(submission: Submission) -> Evaluation:
        return await blocking(lambda: check(submission))

    async def prepare(request: Request) -> None:
        await blocking(lambda: check_reference(getattr(request, "reference", None)))

    return BuiltinRole(evaluate, prepare)
