"""Check a rubric: by code where that is possible, then by the judge."""

from collections.abc import Sequence

from langchain_core.language_models import BaseChatModel

from reflexion_graph.evaluators.combine import all_of
from reflexion_graph.evaluators.criteria import read_criteria
from reflexion_graph.evaluators.judge import judge, with_model
from reflexion_graph.roles import Evaluation, Submission
from reflexion_graph.runtime.driver import BuiltinRole, blocking
from reflexion_graph.tasks.writing.rules import checking, read_rule


def rubric(
    criteria: str | Sequence[str] | None = None, *, model: str | BaseChatModel | None = None
) -> BuiltinRole[Submission, Evaluation]:
    """Check `criteria`, else the task's `data["rubric"]`: by code where it can, then by the judge."""
    fixed = None if criteria is None else _composed(criteria)

    async def evaluate(submission: Submission) -> Evaluation:
        given = submission.task["data"].get("rubric")
        evaluator = fixed or await blocking(lambda: _composed(given) if given else judge())
        return await evaluator.work(submission)

    return with_model(BuiltinRole(evaluate), model)


def _composed(criteria: str | Sequence[str]) -> BuiltinRole[Submission, Evaluation]:
    checks = {criterion: read_rule(criterion) for criterion in read_criteria(criteria)}
    by_code = [(criterion, check) for criterion, check in checks.items() if check]
    by_model = [criterion for criterion, check in checks.items() if not check]
    return all_of(*([checking(by_code)] if by_code else []), *([judge(by_model)] if by_model else []))
