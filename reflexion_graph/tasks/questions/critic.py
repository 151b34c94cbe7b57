"""CRITIC (Gou et al. 2023): a judge that checks the answer's claims with tools."""

from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.tools import BaseTool

from reflexion_graph.evaluators.verdicts import read_verdicts
from reflexion_graph.prompts import render
from reflexion_graph.prompts.layout import paragraphs, reviewer_messages, trajectory
from reflexion_graph.roles import Evaluation, Submission
from reflexion_graph.runtime.driver import BuiltinRole
from reflexion_graph.tasks.questions.documents import Documents
from reflexion_graph.tasks.questions.tools import Toolbox


def critic(
    tools: Sequence[BaseTool | Callable[..., Any]] = (),
    *,
    documents: Documents | None = None,
    max_steps: int = 6,
) -> BuiltinRole[Submission, Evaluation]:
    """Have the model verify the answer with the same kinds of tools as `react`. No check, no pass."""
    toolbox = Toolbox.of(tools, documents, max_steps)

    async def evaluate(submission: Submission) -> Evaluation:
        inquiry = await toolbox.inquire(
            submission,
            lambda actions: reviewer_messages(
                submission,
                "critic",
                render(submission, "critic_request", answer=submission.answer),
                render(submission, "react", actions=actions),
            ),
        )
        if not (verdicts := read_verdicts(inquiry.answer or "", [""])):
            return Evaluation(None, basis="the critic gave no readable verdict")
        passed, reason = verdicts[0]
        if passed and not inquiry.tools_used:
            return Evaluation(None, basis="the critic agreed, but checked nothing")
        feedback = paragraphs(reason, "" if passed else trajectory(inquiry.steps[:-1]))
        return Evaluation(
            passed,
            feedback=feedback,
            basis=f"a model's check with {inquiry.tools_used} tool call(s)",
            by_model=True,
        )

    return BuiltinRole(evaluate)
