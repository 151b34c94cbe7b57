"""CRITIC (Gou et al. 2023): a judge that checks the answer's claims with tools."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.tools import BaseTool

from reflexion_graph.engine.messages.layout import paragraphs, reviewer_messages, trajectory
from reflexion_graph.engine.runtime.driver import BuiltinRole, role_factory
from reflexion_graph.engine.validation.adapters import unread
from reflexion_graph.evaluators.judge import render_with_answer, with_model
from reflexion_graph.evaluators.verdicts import read_verdicts
from reflexion_graph.prompts import render
from reflexion_graph.roles import Evaluation, Submission
from reflexion_graph.tasks.questions.documents import Documents
from reflexion_graph.tasks.questions.tools import Toolbox

# A reply's last action is its own. One that it mentions in a sentence, or before more words, may be a quote.
_ENDS_WITH_FINISH = re.compile(
    r"(?:^|\bAction ?\d?:)[ *`]*+Finish(?:[\[(].*[\])][\s*`.]*+|[\s*]*+Action Input.*)\Z", re.M | re.S | re.I
)


@role_factory
def critic(
    tools: Sequence[BaseTool | Callable[..., Any]] = (),
    *,
    documents: Documents | None = None,
    max_steps: int = 6,
    model: str | BaseChatModel | None = None,
) -> BuiltinRole[Submission, Evaluation]:
    """An evaluator in which a model checks the answer with tools before it gives its verdict.

    The verdict is the first word in `Finish[...]`. If that is unclear twice, or if the model agrees
    without having used a tool, the run ends as `unverified`.

    Args:
        tools: LangChain tools, or functions with a docstring.
        documents: What the actions `Search` and `Lookup` read, as for `react`.
        max_steps: The most model calls for one verdict.
        model: The critic's own model, as a name or a chat model. The default is the run's model.
    """
    toolbox = Toolbox.of(tools, documents, max_steps)

    async def evaluate(submission: Submission) -> Evaluation:
        def opening(actions: str) -> list[BaseMessage]:
            request = render_with_answer(submission, "critic_request")
            steps = render(submission, "react", actions=actions)
            evidence = unread(submission, "evidence")
            return reviewer_messages(submission, "critic", request, steps, evidence=evidence)

        def objection(verdict: str, reply: str) -> str:
            return "" if _is_clear(verdict, reply, submission.answer) else render(submission, "critic_again")

        inquiry = await toolbox.inquire(submission, opening, objection)
        verdicts = read_verdicts(inquiry.answer or "", [""], submission.answer)
        if not verdicts:
            return Evaluation(None, basis="the critic gave no readable verdict")
        passed, reason = verdicts[0]
        if passed and not inquiry.results:
            return Evaluation(None, basis="the critic agreed, but checked nothing")
        feedback = paragraphs(reason, "" if passed else trajectory(inquiry.steps[:-1]))
        basis = f"a model's check with {len(inquiry.results)} tool call(s)"
        return Evaluation(passed, feedback=feedback, basis=basis, by_model=True)

    return with_model(BuiltinRole(evaluate), model)


def _is_clear(verdict: str, reply: str, answer: str) -> bool:
    """A pass must be the reply's only verdict and its last words, and not copied from the answer."""
    verdicts = read_verdicts(verdict, [""], answer)
    if not verdicts:
        return False
    if not verdicts[0].passed:
        return True
    finishes = re.findall(r"\bFinish ?[\[(]", reply, re.I)
    alone = len(finishes) <= 1 and "FAIL" not in reply and bool(_ENDS_WITH_FINISH.search(reply))
    return alone and f"[{verdict}]" not in answer
