"""Evaluators made of other evaluators."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

from reflexion_graph.roles import Evaluation, Evaluator, Submission
from reflexion_graph.runtime.driver import BuiltinRole, call
from reflexion_graph.runtime.meter import saved
from reflexion_graph.runtime.results import as_evaluation


def all_of(*evaluators: Evaluator) -> BuiltinRole[Submission, Evaluation]:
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
            verdict = Evaluation(
                **await (work() if isinstance(evaluator, BuiltinRole) else saved("evaluate", work))
            )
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
            by_model=any(each.by_model for each in (verdicts[-1:] if False in outcomes else verdicts)),
        )

    return BuiltinRole(evaluate)


async def _verdict(evaluator: Evaluator, submission: Submission) -> dict[str, Any]:
    return asdict(as_evaluation(await call(evaluator, submission), len(submission.trials)))
