"""A model as the evaluator, with a verdict and a reason for each criterion of a rubric."""

from collections.abc import Sequence
from dataclasses import replace

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage

from reflexion_graph.evaluators.criteria import read_criteria
from reflexion_graph.evaluators.verdicts import read_verdicts
from reflexion_graph.models import load_model
from reflexion_graph.prompts import render
from reflexion_graph.prompts.layout import numbered, reviewer_messages, trajectory
from reflexion_graph.roles import Evaluation, Submission
from reflexion_graph.runtime.driver import BuiltinRole, blocking
from reflexion_graph.runtime.replies import ask


def judge(
    rubric: str | Sequence[str] | None = None, *, model: str | BaseChatModel | None = None
) -> BuiltinRole[Submission, Evaluation]:
    """Have the model judge the answer against `rubric`, else the task's `data["rubric"]`.

    A rubric is a list of criteria, or a text with one on each line. Without any, the judge asks
    whether the answer does what the task asks.
    """
    fixed = None if rubric is None else read_criteria(rubric)

    async def evaluate(submission: Submission) -> Evaluation:
        given = submission.task["data"].get("rubric") or render(submission, "judge_default")
        return await judge_criteria(submission, fixed or read_criteria(given))

    return with_model(BuiltinRole(evaluate), model)


def with_model(
    evaluator: BuiltinRole[Submission, Evaluation], model: str | BaseChatModel | None
) -> BuiltinRole[Submission, Evaluation]:
    """The evaluator, calling `model` in place of the run's model. With `None` it is unchanged."""
    if model is None:
        return evaluator

    async def evaluate(submission: Submission) -> Evaluation:
        chosen = await blocking(lambda: load_model(model)) if isinstance(model, str) else model
        return await evaluator.work(replace(submission, model=chosen))

    return BuiltinRole(evaluate)


async def judge_criteria(submission: Submission, criteria: list[str], *material: str) -> Evaluation:
    request = render(submission, "judge_request", criteria=numbered(criteria), answer=submission.answer)
    steps = render(submission, "judge_steps", steps=trajectory(submission.steps)) if submission.steps else ""
    messages = reviewer_messages(submission, "judge", *material, steps, request)
    reply = await ask(submission.model, messages, save_as="judge")
    if (verdicts := read_verdicts(reply["text"], criteria)) is None:
        again = render(submission, "judge_again", count=len(criteria))
        messages += [AIMessage(reply["text"] or "..."), HumanMessage(again)]
        verdicts = read_verdicts((await ask(submission.model, messages, save_as="judge"))["text"], criteria)
    if verdicts is None:
        return Evaluation(None, basis="the judge gave no readable verdict")

    met = sum(passed for passed, _ in verdicts)
    lines = [
        f"{'PASS' if passed else 'FAIL'}: {criterion}" + (f" ({reason})" if reason else "")
        for criterion, (passed, reason) in zip(criteria, verdicts, strict=True)
    ]
    basis = f"a model's judgement: {met} of {len(criteria)} criteria"
    return Evaluation(met == len(criteria), met / len(criteria), "\n".join(lines), basis, by_model=True)
