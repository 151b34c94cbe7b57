"""Check a rubric: by code where that is possible, then by the judge."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from langchain_core.language_models import BaseChatModel

from reflexion_graph.engine.runtime.driver import BuiltinRole, blocking
from reflexion_graph.evaluators.combine import all_of
from reflexion_graph.evaluators.criteria import criteria_in, read_criteria
from reflexion_graph.evaluators.judge import BuiltinEvaluator, Judge, asking, judging_evaluator, with_model
from reflexion_graph.memory.playbook import PlaybookSource, read_playbook
from reflexion_graph.roles import Evaluation, Submission
from reflexion_graph.tasks.writing.rules import checking, read_rule


def rubric(
    criteria: str | Sequence[str] | None = None,
    *,
    model: str | BaseChatModel | None = None,
    playbook: PlaybookSource | None = None,
    show_reference: bool = False,
) -> BuiltinRole[Submission, Evaluation]:
    """Check a rubric. Code checks criteria such as `At most 100 words`, and if they pass, `judge` the rest.

    Args:
        criteria: A list of criteria, or a text with one in each line or table row. The default is
            the task's `data["rubric"]`, and without that, whether the answer does what the task asks.
        model: The judge's own model, as a name or a chat model. The default is the run's model.
        playbook: The path of a Markdown file with advice for the judge, as for `judge`.
        show_reference: Show the judge the task's `reference`, as for `judge`.
    """
    settings = Judge(model, read_playbook(playbook), show_reference)
    if criteria is None:
        return judging_evaluator(_checking_each_task, settings, (rubric, {}))
    fixed = read_criteria(criteria)
    if not all(map(read_rule, fixed)):
        return judging_evaluator(partial(_evaluator_for, fixed), settings, (rubric, {"criteria": fixed}))
    if playbook is not None or show_reference:
        raise ValueError(
            "Code checks every criterion of this rubric, so no judge would read a playbook or the "
            "reference. Leave them out, or use judge()."
        )
    return replace(with_model(_evaluator_for(fixed, settings), model), made_by=(rubric, {"criteria": fixed}))


def _checking_each_task(settings: Judge) -> BuiltinEvaluator:
    """An evaluator that takes its criteria from the task."""

    async def from_task(submission: Submission) -> BuiltinEvaluator:
        return await blocking(lambda: _evaluator_for(criteria_in(submission.task), settings))

    async def prepare(submission: Submission) -> None:
        await from_task(submission)  # Raises for a bad pattern or schema.

    async def evaluate(submission: Submission) -> Evaluation:
        return await (await from_task(submission)).work(submission)

    return BuiltinRole(evaluate, prepare)


def _evaluator_for(criteria: list[str], settings: Judge) -> BuiltinEvaluator:
    if not criteria:
        return asking(settings, None)
    checks = {criterion: read_rule(criterion) for criterion in criteria}
    by_code = [(criterion, check) for criterion, check in checks.items() if check]
    by_model = [criterion for criterion, check in checks.items() if not check]
    stages = []
    if by_code:
        stages.append(checking(by_code))
    if by_model:
        stages.append(asking(settings, by_model))
    return all_of(*stages)
