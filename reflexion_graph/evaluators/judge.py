"""A model as the evaluator, with a verdict and a reason for each criterion of a rubric."""

import re
from collections.abc import Sequence

from langchain_core.messages import AIMessage, HumanMessage

from reflexion_graph.evaluators.verdicts import read_verdicts
from reflexion_graph.prompts import render
from reflexion_graph.prompts.layout import numbered, reviewer_messages, trajectory
from reflexion_graph.roles import Evaluation, Submission
from reflexion_graph.runtime.driver import BuiltinRole
from reflexion_graph.runtime.replies import ask

MAX_CRITERIA = 100

_BULLET = re.compile(r"\s*(?:[-*+•]|\d+[.)])\s+(?:\[[ xX]\]\s*)?")


def judge(rubric: str | Sequence[str] | None = None) -> BuiltinRole[Submission, Evaluation]:
    """Have the model judge the answer against `rubric`, else the task's `data["rubric"]`.

    A rubric is a list of criteria, or a text with one on each line. Without any, the judge asks
    whether the answer does what the task asks.
    """
    fixed = None if rubric is None else read_criteria(rubric)

    async def evaluate(submission: Submission) -> Evaluation:
        given = submission.task["data"].get("rubric") or render(submission, "judge_default")
        return await judge_criteria(submission, fixed or read_criteria(given))

    return BuiltinRole(evaluate)


def read_criteria(rubric: str | Sequence[str]) -> list[str]:
    """Split a rubric. Where it has a list, headings and the lines that introduce it are no criteria."""
    if isinstance(rubric, str):
        lines = [line for line in rubric.splitlines() if re.search(r"\w", line) and not line.startswith("#")]
        listed = any(map(_BULLET.match, lines))
        criteria: list[str] = []
        for line in lines:
            if bullet := _BULLET.match(line):
                criteria.append(line[bullet.end() :].strip())
            elif listed and criteria and line[0].isspace():
                criteria[-1] += f" {line.strip()}"
            elif not listed or (
                not line.rstrip().endswith(":") and (criteria or line.rstrip().endswith("."))
            ):
                criteria.append(line.strip())
    else:
        criteria = [str(each).strip() for each in rubric if str(each).strip()]
    if not 0 < len(criteria) <= MAX_CRITERIA:
        raise ValueError(
            f"The rubric has {len(criteria)} criteria. Give from 1 to {MAX_CRITERIA}, one a line."
        )
    return criteria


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
