"""Questions with a known answer."""

from typing import Any

from reflexion_graph.engine.runtime.driver import blocking
from reflexion_graph.engine.tables.cells import texts_in
from reflexion_graph.evaluators.judge import judge
from reflexion_graph.experiments.datasets.columns import answer_inside
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.kinds import JUDGE_CALLS, Calls, TaskOptions, Variant
from reflexion_graph.roles import Trial
from reflexion_graph.tasks.questions.actors import chain_of_thought, react
from reflexion_graph.tasks.questions.answers import best_score, check_reference, exact_match, same_answer

REACT_STEPS = 6


def roles(variant: Variant, options: TaskOptions, judge_model: Any) -> dict[str, Any]:
    return {
        "actor": react(max_steps=REACT_STEPS) if options.react else chain_of_thought(),
        "evaluator": exact_match() if options.oracle else judge(model=judge_model),
    }


def calls(task: BenchTask, options: TaskOptions) -> Calls:
    return Calls((REACT_STEPS if options.react else 1) + (0 if options.oracle else JUDGE_CALLS))


def check(task: BenchTask) -> None:
    if isinstance(task.answer, dict) and (inner := answer_inside(task.answer)):
        raise ValueError(
            f'Task {task.id}: its answer is an object, of which "{inner}" alone may be meant. If so, pass '
            f"--columns answer=NAME.{inner}. To ask for the whole object, give your agent a response_format."
        )
    check_reference(task.answer)


async def is_right(task: BenchTask, trial: Trial, options: TaskOptions) -> bool:
    if trial["error"]:
        return False
    # For an evaluator of the user's own, a cell that lists several right answers was left as text.
    listed = texts_in(task.answer) if isinstance(task.answer, str) else None
    answers = [task.answer, *listed] if listed else task.answer
    return await blocking(lambda: best_score(same_answer, trial["answer"], answers)) == 1
