"""Evaluators made of other evaluators."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

from langchain_core.runnables import Runnable

from reflexion_graph.engine.models.saved_calls import saved
from reflexion_graph.engine.runtime.driver import BuiltinRole, call, role_factory
from reflexion_graph.engine.validation.adapters import ForeignEvaluator, as_evaluator
from reflexion_graph.engine.validation.evaluations import all_passed
from reflexion_graph.engine.validation.results import as_evaluation
from reflexion_graph.evaluators.judge import JudgingEvaluator, judges_in, with_judges_changed
from reflexion_graph.roles import Evaluation, Evaluator, Submission


@role_factory
def all_of(
    *evaluators: Evaluator | ForeignEvaluator | Runnable[Any, Any],
) -> BuiltinRole[Submission, Evaluation]:
    """Ask each evaluator in turn and stop at the first that fails, so put the cheap ones first.

    An attempt that gets further scores higher. Each evaluator has notes of its own, and none can
    rescore earlier trials.

    Args:
        *evaluators: Anything that `evaluator=` accepts.
    """
    if not evaluators:
        raise ValueError("all_of() needs at least one evaluator.")
    members = [as_evaluator(each) for each in evaluators]

    async def prepare(submission: Submission) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for member in members:
            if isinstance(member, BuiltinRole) and member.prepare:
                found |= await member.prepare(submission) or {}
        return found

    async def evaluate(submission: Submission) -> Evaluation:
        notes = list(submission.notes or [None] * len(evaluators))
        verdicts: list[Evaluation] = []
        for at, evaluator in enumerate(members):
            work = partial(_verdict, evaluator, replace(submission, notes=notes[at]))
            # A later evaluator may pause the run, so save the verdict. Built-in roles save their own calls.
            saves_itself = isinstance(evaluator, BuiltinRole) and not evaluator.foreign
            verdict = Evaluation(**await (work() if saves_itself else saved("evaluate", work)))
            notes[at] = notes[at] if verdict.notes is None else verdict.notes
            verdicts.append(verdict)
            if verdict.passed is False:
                break
        passed = all_passed(verdicts)
        deciding = verdicts[-1:] if passed is False else verdicts
        return Evaluation(
            passed,
            sum(1 if each.passed else each.score or 0 for each in verdicts) / len(evaluators),
            "\n".join(each.feedback for each in verdicts if each.feedback),
            "; ".join(each.basis for each in verdicts if each.basis),
            notes=notes,
            by_model=any(each.by_model for each in deciding),
        )

    def rebuild(**changes: Any) -> BuiltinRole[Submission, Evaluation]:
        return all_of(*(with_judges_changed(member, **changes) for member in members))

    if judges := tuple(judge for member in members for judge in judges_in(member)):
        return JudgingEvaluator(evaluate, prepare, judges=judges, rebuild=rebuild)
    return BuiltinRole(evaluate, prepare)


async def _verdict(evaluator: Evaluator, submission: Submission) -> dict[str, Any]:
    return asdict(as_evaluation(await call(evaluator, submission), submission))
