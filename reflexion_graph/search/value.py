"""The value of a partial attempt, for a tree search."""

import re

from reflexion_graph.engine.messages.layout import reviewer_messages, trajectory
from reflexion_graph.engine.models.replies import ask
from reflexion_graph.engine.runtime.driver import BuiltinRole, call
from reflexion_graph.engine.validation.results import as_evaluation
from reflexion_graph.prompts import render
from reflexion_graph.roles import Evaluation, Evaluator, Submission


@BuiltinRole
async def model_value(submission: Submission) -> float:
    """The model's guess, from 0 to 10, that the steps so far lead to the goal. An unreadable one is 5."""
    request = render(submission, "value_request", steps=trajectory(submission.steps) or submission.answer)
    reply = await ask(submission.model, reviewer_messages(submission, "value", request))
    text = re.sub(r"(?:/|out of) ?10\b|\b0 (?:to|-) 10\b", "", reply["text"])
    marks = re.findall(r"(?i)score\W+(\d+(?:\.\d+)?)", text) or re.findall(r"\A\W*(\d+(?:\.\d+)?)\b", text)
    return float(marks[-1]) / 10 if marks and float(marks[-1]) <= 10 else 0.5


def never_passing(value: Evaluator) -> BuiltinRole[Submission, Evaluation]:
    """The value as an evaluator. It scores a partial attempt, which cannot pass however good it looks."""

    async def evaluate(submission: Submission) -> Evaluation:
        verdict = as_evaluation(await call(value, submission), submission)
        return Evaluation(
            False,
            verdict.score,
            verdict.feedback or render(submission, "unfinished"),
            "an estimate",
            by_model=True,
        )

    return BuiltinRole(evaluate)
