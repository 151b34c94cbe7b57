"""A model as the evaluator, with a verdict and a reason for each criterion of a rubric."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage

from reflexion_graph.evaluators.criteria import criteria_in, read_criteria
from reflexion_graph.evaluators.verdicts import read_verdicts, verdict_schema
from reflexion_graph.messages.layout import numbered, reviewer_messages
from reflexion_graph.models import ModelCache
from reflexion_graph.models.replies import ask, check_inputs, has_structured_output
from reflexion_graph.prompts import DEFAULTS, fill, render
from reflexion_graph.roles import Evaluation, Submission
from reflexion_graph.runtime.driver import BuiltinRole, blocking
from reflexion_graph.text import clip

MAX_STRUCTURED_CRITERIA = 20  # Providers refuse large schemas.
STEPS_LIMIT = 200_000
REMINDER_LIMIT = 200  # Of an observation that the evidence already holds whole.


def judge(
    rubric: str | Sequence[str] | None = None, *, model: str | BaseChatModel | None = None
) -> BuiltinRole[Submission, Evaluation]:
    """Have a model judge the answer. It must meet every criterion, or the share that `pass_score` sets.

    The judge sees the task, the evidence that the actor worked from, its steps and its answer. If the
    verdict is unclear, the judge is asked once more, and after that the run ends as `unverified`.

    Args:
        rubric: A list of criteria, or a text with one in each line or table row. The default is the
            task's `data["rubric"]`, and without that, whether the answer does what the task asks.
        model: The judge's own model, as a name or a chat model. The default is the run's model.
    """
    fixed = None if rubric is None else read_criteria(rubric)

    def criteria_for(submission: Submission) -> list[str]:
        return fixed or criteria_in(submission.task) or read_criteria(render(submission, "judge_default"))

    async def prepare(submission: Submission) -> None:
        await blocking(lambda: criteria_for(submission))

    async def evaluate(submission: Submission) -> Evaluation:
        return await judge_criteria(submission, criteria_for(submission))

    return with_model(BuiltinRole(evaluate, None if fixed else prepare), model)


def with_model(
    evaluator: BuiltinRole[Submission, Evaluation], model: str | BaseChatModel | None
) -> BuiltinRole[Submission, Evaluation]:
    """The evaluator, calling `model` in place of the run's model. With `None` it is unchanged."""
    if model is None:
        return evaluator
    models = ModelCache()

    async def redirected(submission: Submission) -> Submission:
        chosen = await models.get(model) if isinstance(model, str) else model
        return replace(submission, model=chosen)

    async def prepare(submission: Submission) -> None:
        # A wrong name, or a model that cannot see the task's image, fails before the actor is paid for.
        submission = await redirected(submission)
        check_inputs(submission.model, reviewer_messages(submission, "judge"))
        if evaluator.prepare:
            await evaluator.prepare(submission)

    async def evaluate(submission: Submission) -> Evaluation:
        return await evaluator.work(await redirected(submission))

    return BuiltinRole(evaluate, prepare)


async def judge_criteria(submission: Submission, criteria: list[str], *material: str) -> Evaluation:
    """Ask for a verdict on each criterion. `material` is anything else that the judge should read."""
    # A user's own request says in what form it wants the verdicts.
    is_structured = (
        has_structured_output(submission.model)
        and len(criteria) <= MAX_STRUCTURED_CRITERIA
        and submission.prompts.get("judge_request", DEFAULTS["judge_request"]) == DEFAULTS["judge_request"]
    )
    prompt = "judge_request_json" if is_structured else "judge_request"
    request = render_with_answer(submission, prompt, criteria=numbered(criteria))
    messages = reviewer_messages(
        submission, "judge", *material, _steps(submission), request, evidence=submission.evidence
    )
    schema = verdict_schema(len(criteria)) if is_structured else None
    reply = await ask(submission.model, messages, save_as="judge", schema=schema)
    if (rulings := read_verdicts(reply["text"], criteria, submission.answer)) is None:
        again = render(submission, "judge_again", count=len(criteria))
        messages += [AIMessage(reply["text"] or "..."), HumanMessage(again)]
        reply = await ask(submission.model, messages, save_as="judge")
        rulings = read_verdicts(reply["text"], criteria, submission.answer)
    if rulings is None:
        return Evaluation(None, basis="the judge gave no readable verdict")

    met = sum(ruling.passed for ruling in rulings)
    lines = [
        f"{'PASS' if passed else 'FAIL'}: {criterion}" + (f" ({reason})" if reason else "")
        for criterion, (passed, reason) in zip(criteria, rulings, strict=True)
    ]
    basis = f"a model's judgement: {met} of {len(criteria)} criteria"
    score = met / len(criteria)
    return Evaluation(score >= submission.pass_score, score, "\n".join(lines), basis, by_model=True)


def render_with_answer(submission: Submission, prompt: str, /, **fields: object) -> str:
    """Render a prompt that quotes `{answer}` in `<answer>` tags, renamed if the answer could close them."""
    template = submission.prompts.get(prompt, DEFAULTS[prompt])
    if taken := set(re.findall(r"</\s*+answer(-\d+)?", submission.answer, re.I)):
        suffix = next(f"-{number}" for number in count(1) if f"-{number}" not in taken)
        template = template.replace("answer>", f"answer{suffix}>")
    return fill(template, task=submission.task["prompt"], answer=submission.answer, **fields)


def _steps(submission: Submission) -> str:
    """The actor's steps with whole observations, since a claim may rest on any part of one."""
    lines = [
        f"{key.capitalize()}: {clip(text, REMINDER_LIMIT) if text in submission.evidence else text}"
        for step in submission.steps
        for key, value in step.items()
        if (text := str(value))
    ]
    return render(submission, "judge_steps", steps=clip("\n".join(lines), STEPS_LIMIT)) if lines else ""
