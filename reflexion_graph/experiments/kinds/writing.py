"""Writing to a rubric."""

from typing import Any

from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.kinds import JUDGE_CALLS, Calls, TaskOptions, Variant
from reflexion_graph.roles import Trial
from reflexion_graph.tasks.writing.actor import write_text
from reflexion_graph.tasks.writing.rubric import rubric


def roles(variant: Variant, options: TaskOptions, judge_model: Any) -> dict[str, Any]:
    return {"actor": write_text(show_rubric=not options.hide_rubric), "evaluator": rubric(model=judge_model)}


def calls(task: BenchTask, options: TaskOptions) -> Calls:
    return Calls(1 + JUDGE_CALLS)


async def is_right(task: BenchTask, trial: Trial, options: TaskOptions) -> bool | None:
    return trial["passed"]
