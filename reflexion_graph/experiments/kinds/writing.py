"""Writing to a rubric."""

from typing import Any

from reflexion_graph.evaluators.criteria import read_criteria
from reflexion_graph.experiments.bench.plan import Plan
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.kinds import JUDGE_CALLS, Calls, Variant
from reflexion_graph.roles import Trial
from reflexion_graph.tasks.writing.actor import write_text
from reflexion_graph.tasks.writing.rubric import rubric


def roles(variant: Variant, plan: Plan, judge_model: Any) -> dict[str, Any]:
    return {"actor": write_text(show_rubric=not plan.hide_rubric), "evaluator": rubric(model=judge_model)}


def calls(task: BenchTask, plan: Plan) -> Calls:
    return Calls(1 + JUDGE_CALLS)


async def is_right(task: BenchTask, trial: Trial, plan: Plan) -> bool | None:
    return trial["passed"]


def checked_criteria(text: str) -> list[str]:
    criteria = read_criteria(text)
    rubric(criteria)  # Refuses a bad pattern or schema now.
    return criteria
