"""What the examples are worth on the test tasks, found after the decision and without a model call."""

import random
from collections.abc import Sequence
from statistics import fmean
from typing import Any, cast

from reflexion_graph.engine.models.meter import UNLIMITED, BudgetSpent, Meter
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.learn.retrieval import likeness
from reflexion_graph.experiments.learn.task_runs import TaskRun
from reflexion_graph.experiments.runner.agent import MeasuredAgent
from reflexion_graph.memory.examples.search import ListedExamples, query_for
from reflexion_graph.roles import Example, Trial

FEWEST_EXAMPLES, MOST_POINTS = 8, 7
FEWEST_HITS = 10  # With fewer test tasks that found a like answer, its worth is unknown.


async def copying_the_nearest(
    agent: MeasuredAgent, examples: ListedExamples, tasks: Sequence[BenchTask]
) -> float | None:
    """The rate at which the nearest example's answer solves the tasks.

    It is `None` where an answer alone cannot be scored: the agent's tools change something, or only the
    agent's own evaluator or a model could tell.
    """
    if agent.tools or agent.setup:
        return None
    solved = []
    for task in tasks:
        nearest = examples.search(query_for(task.input), 1)
        verdict = await _is_right(agent, task, nearest[0]["answer"]) if nearest else False
        if verdict is None:
            return None
        solved.append(verdict)
    return fmean(solved)


async def _is_right(agent: MeasuredAgent, task: BenchTask, answer: str) -> bool | None:
    trial = cast(Trial, {"answer": answer, "steps": [], "details": {}, "error": None})
    if agent.scorer is None:
        return await agent.scoring.matches_answer(task, trial)
    no_calls = Meter("scorer", left=UNLIMITED._replace(tokens=0))
    try:
        score = await agent.scoring.score(task, trial, context=agent.context, state={}, meter=no_calls)
    except (BudgetSpent, Exception):  # The scorer calls a model, or needs more of a run than its answer.
        return None
    return None if score["by_model"] else score["passed"]


def curve(
    examples: ListedExamples, count: int, tasks: Sequence[BenchTask], pairs: Sequence[tuple[TaskRun, TaskRun]]
) -> list[dict[str, Any]]:
    """The accuracy by the number of examples, the fewest first. Only its last point was run.

    A task has a `match` if it retrieves an example with an answer like its own. With fewer examples fewer
    tasks have one, and they are taken to be solved as often as the test tasks with and without one were.
    """
    if any(task.answer is None for task in tasks):
        return []
    asked = [Example(id=task.id, prompt=task.text, answer=task.answer_text or "") for task in tasks]

    def matches(among: ListedExamples) -> list[bool]:
        return [
            any(likeness(example, each) == 1 for each in among.search(query_for(task.input), count))
            for example, task in zip(asked, tasks, strict=True)
        ]

    with_all = matches(examples)
    hits = [bool(new.solved) for (_, new), hit in zip(pairs, with_all, strict=True) if hit]
    misses = [bool(new.solved) for (_, new), hit in zip(pairs, with_all, strict=True) if not hit]
    if len(hits) < FEWEST_HITS:
        return []
    with_match, without = fmean(hits), fmean(misses or [bool(old.solved) for old, _ in pairs])

    rows = random.Random(0).sample(list(examples.rows), len(examples.rows))
    sizes = [len(rows) >> halvings for halvings in range(1, MOST_POINTS)]
    rates = {
        size: fmean(matches(ListedExamples(rows[:size], examples.searched_with)))
        for size in reversed(sizes)
        if size >= FEWEST_EXAMPLES
    }
    return [
        {"examples": size, "match": rate, "solved": rate * with_match + (1 - rate) * without}
        for size, rate in (rates | {len(rows): fmean(with_all)}).items()
    ]
