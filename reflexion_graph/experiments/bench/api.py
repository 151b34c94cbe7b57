"""The benchmark as a Python function."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from langchain_core.runnables import Runnable

from reflexion_graph.engine.models.choice import Model
from reflexion_graph.engine.runtime.driver import in_own_loop
from reflexion_graph.engine.validation.adapters import ForeignEvaluator
from reflexion_graph.experiments.bench.benchmark import Benchmark
from reflexion_graph.experiments.bench.plan import plan_for
from reflexion_graph.experiments.datasets.tasks import Source
from reflexion_graph.experiments.runner.arguments import measured_agent
from reflexion_graph.experiments.runner.experiment import Execution
from reflexion_graph.experiments.runner.fixtures import Setup
from reflexion_graph.experiments.runner.user_imports import user_imports
from reflexion_graph.prompts import Replacements
from reflexion_graph.roles import Actor, Evaluator, Reflector


@user_imports()
def run_benchmark(
    tasks: Source,
    *,
    out: str | os.PathLike[str],
    agent: Runnable[Any, Any] | Callable[..., Runnable[Any, Any]] | str | None = None,
    model: Model | None = None,
    strategies: str | Sequence[str] | None = None,
    actor: Actor | Runnable[Any, Any] | None = None,
    evaluator: Evaluator | Runnable[Any, Any] | ForeignEvaluator | str | None = None,
    reflector: Reflector | None = None,
    scorer: Evaluator | Runnable[Any, Any] | ForeignEvaluator | str | None = None,
    setup: Setup | str | None = None,
    live_tools: bool = False,
    reflector_model: Model | None = None,
    judge_model: Model | None = None,
    escalate_to: Model | Sequence[Model] | None = None,
    prompts: Replacements | None = None,
    playbook: str | os.PathLike[str] | None = None,
    response_format: type[Any] | Mapping[str, Any] | None = None,
    prices: Mapping[str, Mapping[str, float]] | None = None,
    context: Any = None,
    task_key: str | None = None,
    answer_key: str | None = None,
    columns: str | Mapping[str, str] | None = None,
    cost_budget: float | None = None,
    min_solved: float | None = None,
    worth: float | None = None,
    by: str | None = None,
    reuse: bool = False,
    concurrency: int = 4,
    langsmith: bool | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Compare strategies on your tasks, and recommend one. Returns what `summary.json` holds.

        summary = run_benchmark("tasks.csv", out="results", agent=graph)
        print(summary["recommendation"]["code"])

    Args:
        tasks: A task file, a folder of games, `"langsmith:NAME"`, or a list of rows or prompts.
        out: The folder for the results. The same call resumes there, and a changed one is refused.
        agent: Any compiled graph, with or without a Reflexion loop, or the `"FILE:NAME"` of one. Its roles,
            models, prompts and settings are measured, except where another argument replaces them.
        task_key, answer_key: For a graph that is not over `messages`: the keys of its task and its answer.
        strategies: Names such as `"retry"`, or schedules such as `"reflect+escalate"`. The default is
            `single`, `retry`, `feedback`, `reflexion`, the agent's own schedule and, with `escalate_to`,
            `escalate` and `strong`.
        model, actor, evaluator, reflector, reflector_model, escalate_to, prompts, playbook, response_format,
            prices: As in `create_reflexion_agent`. A role that is left out is the built-in one for the
            task's kind.
        scorer: The ground truth: an evaluator that checks each trial, and that no role hears from.
        setup: A function of the task that returns a context manager. It is entered once for each run, what
            it yields is that run's context, and the scorer runs inside it.
        live_tools: Let tools that are not safe to repeat really run. Without it or `setup`, they are refused.
        judge_model: The model of the built-in judge, and of the scorer.
        context: The context of every run.
        columns: Which column holds which field, such as `{"prompt": "Frage", "answer": "Antwort"}`.
        cost_budget: No run starts once the folder's runs have cost this many dollars.
            The summary then has `out_of_budget`, and a higher budget goes on from there.
        min_solved: From 0 to 1. `summary["gate"]["passed"]` says whether the agent's strategy reached it.
        worth: The dollars that one solved task is worth. The recommendation is then the most profitable.
        by: A column of the tasks. Each of its values is also reported.
        reuse: Keep the results in `out` although your code, or what it reads, may have changed.
        concurrency: How many tasks run at a time.
        langsmith: Upload each strategy to LangSmith as an experiment. The default is only while tracing.
        **settings: `max_trials`, `max_reflections`, `limit`, `seed`, `repeats`, `learn`, `oracle`, `react`,
            `hide_rubric`, `timeout`, `unconfined`, `base_url`, `temperature` and `max_tokens`, as on the
            command line.
    """
    planned = {name: settings.pop(name) for name in ("limit", "repeats", "learn") if name in settings}
    seed = settings.setdefault("seed", 0)
    measured = measured_agent(
        agent,
        context=context,
        task_key=task_key,
        answer_key=answer_key,
        scorer=scorer,
        setup=setup,
        live_tools=live_tools,
        model=model,
        actor=actor,
        evaluator=evaluator,
        reflector=reflector,
        reflector_model=reflector_model,
        judge_model=judge_model,
        escalate_to=escalate_to,
        prompts=prompts,
        playbook=playbook,
        response_format=response_format,
        prices=prices,
        **settings,
    )
    benchmark = Benchmark(
        source=tasks,
        out=Path(out),
        plan=plan_for(measured, strategies, seed=seed, **planned),
        agent=measured,
        execution=Execution(concurrency=concurrency, cost_budget=cost_budget, reuse=reuse),
        columns=columns,
        langsmith=langsmith,
        min_solved=min_solved,
        worth=worth,
        by=by,
    )
    return in_own_loop(benchmark.run())
