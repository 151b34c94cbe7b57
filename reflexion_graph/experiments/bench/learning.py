"""The tasks that the strategy `lessons` learns from, and what becomes of what it has learnt."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, TypeAlias

from reflexion_graph.experiments.bench.plan import Plan
from reflexion_graph.experiments.bench.results import Results
from reflexion_graph.experiments.bench.strategies import strategy_named
from reflexion_graph.experiments.datasets.splitting import related_groups, take
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.runner.records import Key, Unit
from reflexion_graph.experiments.runner.reuse import SETTINGS, read_settings
from reflexion_graph.memory.lessons.store import LessonStore

# What stays on one side: related tasks, or in folders of earlier releases, those of one prompt or none.
Together: TypeAlias = Literal["related"] | bool


def keeps_duplicates_together(out: Path | None) -> Together:
    """A folder keeps to the split that it was started with."""
    if out is None or not (out / SETTINGS).is_file():
        return "related"
    together: Together = read_settings(out).get("duplicates_together", "related")
    return together


def split_for_lessons(
    tasks: list[BenchTask], plan: Plan, *, together: Together
) -> tuple[list[BenchTask], list[BenchTask]]:
    """The tasks to learn from, and those to score."""
    if not any(strategy_named(name).lessons for name in plan.strategies):
        return [], tasks
    count = plan.learn or len(tasks) // 3
    if together == "related":
        firsts, prompts = related_groups(tasks), {task.id: task.prompt for task in tasks}
        learning, scored = take(tasks, count, lambda task: prompts[firsts[task.id]])
    elif together:
        learning, scored = take(tasks, count, lambda task: task.prompt)
    else:
        learning, scored = tasks[:count], tasks[count:]
    if not (0 < count < len(tasks) and learning and scored):
        raise ValueError(
            f"`lessons` cannot learn on {count} of {len(tasks)} tasks and be scored on the rest. "
            "Related tasks, such as those that differ only in a number, stay on one side."
        )
    return learning, scored


async def lessons_are_lost(learnt: Results, store: LessonStore) -> bool:
    """They are stored among the checkpoints, as is each run that got a verdict."""
    judged = (
        run.verdicts[0][0] is not None for run in learnt.runs.values() if run.verdicts and not run.fault
    )
    return any(judged) and not await store.all("runs")


def refuse_unless_finished(results: Results, units: Sequence[Unit]) -> None:
    if any(Key(*unit, "lessons") not in results.runs for unit in units):
        raise ValueError(
            f"{results.folder / 'checkpoints'}: the lessons that were learnt are no longer there. "
            "Put that folder back, or start afresh with another --out."
        )
