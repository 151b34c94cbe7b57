"""Evaluators made of other evaluators."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from reflexion_graph.calls.driver import Part, blocking, call
from reflexion_graph.calls.meter import saved
from reflexion_graph.calls.results import as_evaluation
from reflexion_graph.evaluators.judge import judge, read_criteria
from reflexion_graph.evaluators.rules import checking, read_rule
from reflexion_graph.roles import Evaluation, Evaluator, Submission


def all_of(*evaluators: Evaluator) -> Part[Submission, Evaluation]:
    """Ask each evaluator in turn and stop at the first that fails, so put the cheap ones first.

    An attempt that gets further scores higher. Each evaluator has notes of its own.
    """
    if not evaluators:
        raise ValueError("all_of() needs at least one evaluator.")

    async def evaluate(submission: Submission) -> Evaluation:
        notes = list(submission.notes or [None] * len(evaluators))
        verdicts: list[Evaluation] = []
        for at, evaluator in enumerate(evaluators):
            work = partial(_verdict, evaluator, replace(submission, notes=notes[at]))
            # A later evaluator may pause the run. Built-in parts save their own calls.
            verdict = Evaluation(**await (work() if isinstance(evaluator, Part) else saved("evaluate", work)))
            notes[at] = notes[at] if verdict.notes is None else verdict.notes
            verdicts.append(verdict)
            if verdict.passed is False:
                break
        outcomes = [each.passed for each in verdicts]
        return Evaluation(
            False if False in outcomes else None if None in outcomes else True,
            sum(1 if each.passed else each.score or 0 for each in verdicts) / len(evaluators),
            "\n".join(each.feedback for each in verdicts if each.feedback),
            "; ".join(each.basis for each in verdicts if each.basis),
            notes=notes,
        )

    return Part(evaluate)


async def _verdict(evaluator: Evaluator, submission: Submission) -> dict[str, Any]:
    return asdict(as_evaluation(await call(evaluator, submission), len(submission.trials)))


def rubric(criteria: str | Sequence[str] | None = None) -> Part[Submission, Evaluation]:
    """Check `criteria`, else the task's `data["rubric"]`: by code where it can, then by the judge."""
    fixed = None if criteria is None else _composed(criteria)

    async def evaluate(submission: Submission) -> Evaluation:
        given = submission.task["data"].get("rubric")
        evaluator = fixed or await blocking(lambda: _composed(given) if given else judge())
        return await evaluator.work(submission)

    return Part(evaluate)


def _composed(criteria: str | Sequence[str]) -> Part[Submission, Evaluation]:
    checks = {criterion: read_rule(criterion) for criterion in read_criteria(criteria)}
    by_code = [(criterion, check) for criterion, check in checks.items() if check]
    by_model = [criterion for criterion, check in checks.items() if not check]
    return all_of(*([checking(by_code)] if by_code else []), *([judge(by_model)] if by_model else []))
