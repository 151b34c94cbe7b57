"""The benchmark as a Python function."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from langchain_core.runnables import Runnable

from reflexion_graph.experiments.bench.benchmark import Benchmark
from reflexion_graph.experiments.datasets.tasks import Source
from reflexion_graph.experiments.runner.setup import Loading, set_up
from reflexion_graph.models.choice import Model
from reflexion_graph.prompts import Replacements
from reflexion_graph.roles import Actor, Evaluator, Reflector
from reflexion_graph.runtime.driver import in_own_loop
from reflexion_graph.validation.adapters import ForeignEvaluator

logger = logging.getLogger("reflexion_graph")


def run_benchmark(
    tasks: Source,
    *,
    out: str | os.PathLike[str],
    agent: Runnable[Any, Any] | str | None = None,
    model: Model | None = None,
    strategies: str | Sequence[str] | None = None,
    actor: Actor | Runnable[Any, Any] | None = None,
    evaluator: Evaluator | Runnable[Any, Any] | ForeignEvaluator | None = None,
    reflector: Reflector | None = None,
    scorer: Evaluator | Runnable[Any, Any] | ForeignEvaluator | None = None,
    reflector_model: Model | None = None,
    judge_model: Model | None = None,
    escalate_to: Model | Sequence[Model] | None = None,
    prompts: Replacements | None = None,
    response_format: type[Any] | Mapping[str, Any] | None = None,
    prices: Mapping[str, Mapping[str, float]] | None = None,
    context: Any = None,
    columns: str | Mapping[str, str] | None = None,
    cost_budget: float | None = None,
    min_solved: float | None = None,
    reuse: bool = False,
    concurrency: int = 4,
    langsmith: bool = True,
    **settings: Any,
) -> dict[str, Any]:
    """Compare strategies on your tasks, and recommend one. Returns what `summary.json` holds.

        summary = run_benchmark("tasks.csv", out="results", agent=graph)
        print(summary["recommendation"]["code"])

    Args:
        tasks: A task file, a folder of games, `"langsmith:NAME"`, or a list of rows or prompts.
        out: The folder for the results. The same call resumes there, and a changed one is refused.
        agent: A graph from `create_reflexion_agent`, or its `"FILE:NAME"`. Its roles, models, prompts and
            settings are measured, except where another argument replaces them.
        strategies: Names such as `"retry"`, or schedules such as `"reflect+escalate"`. The default is
            `single`, `retry`, `feedback`, `reflexion`, the agent's own schedule and, with `escalate_to`,
            `escalate` and `strong`.
        model, actor, evaluator, reflector, reflector_model, escalate_to, prompts, response_format, prices:
            As in `create_reflexion_agent`. A role that is left out is the built-in one for the task's kind.
        scorer: The truth: an evaluator that checks each trial after the graph has ended.
        judge_model: The model of the built-in judge, and of the scorer.
        context: The context of every run.
        columns: Which column holds which field, such as `{"prompt": "Frage", "answer": "Antwort"}`.
        cost_budget: No run starts once the folder's runs have cost this many dollars.
            The summary then has `out_of_budget`, and a higher budget goes on from there.
        min_solved: A share. `summary["gate"]["passed"]` says whether the agent's strategy reached it.
        reuse: Keep the results in `out` although a role or a prompt has changed.
        concurrency: How many tasks run at a time.
        langsmith: With a LangSmith key, upload each strategy as an experiment.
        **settings: `max_trials`, `max_reflections`, `limit`, `seed`, `repeats`, `learn`, `oracle`, `react`,
            `hide_rubric`, `timeout` and `unconfined`, as on the command line.
    """
    setup = set_up(
        Loading(seed=settings.get("seed", 0)),
        agent=agent,
        context=context,
        scorer=scorer,
        model=model,
        actor=actor,
        evaluator=evaluator,
        reflector=reflector,
        reflector_model=reflector_model,
        judge_model=judge_model,
        escalate_to=escalate_to,
        prompts=prompts,
        response_format=response_format,
        prices=prices,
    )
    benchmark = Benchmark(
        source=tasks,
        plan=setup.plan(strategies, **settings),
        setup=setup,
        say=logger.warning,
        columns=columns,
        langsmith=langsmith,
        concurrency=concurrency,
        cost_budget=cost_budget,
        min_solved=min_solved,
        reuse=reuse,
    )
    return in_own_loop(benchmark.run(Path(out)))
