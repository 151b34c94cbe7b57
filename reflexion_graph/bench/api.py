"""The benchmark as a Python function."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel

from reflexion_graph.bench.benchmark import Benchmark
from reflexion_graph.bench.plan import TEMPERATURE, Plan
from reflexion_graph.bench.strategies import DEFAULT_STRATEGIES, strategy_names
from reflexion_graph.bench.tasks import Source
from reflexion_graph.models import load_model
from reflexion_graph.prompts import Replacements, load_prompts
from reflexion_graph.roles import Actor, Evaluator, Reflector
from reflexion_graph.runtime.driver import in_own_loop


def run_benchmark(
    tasks: Source,
    *,
    out: str | os.PathLike[str],
    model: str | BaseChatModel | None = None,
    strategies: str | Sequence[str] = DEFAULT_STRATEGIES,
    actor: Actor | None = None,
    evaluator: Evaluator | None = None,
    reflector: Reflector | None = None,
    reflector_model: str | BaseChatModel | None = None,
    prompts: Replacements | None = None,
    concurrency: int = 4,
    langsmith: bool = True,
    **settings: Any,
) -> dict[str, Any]:
    """Compare `strategies` on `tasks`, a file or a list of rows, and return what `summary.json` holds.

    `settings` are `max_trials`, `max_reflections`, `limit`, `seed`, `repeats`, `learn`, `oracle`, `react`,
    `timeout` and `unconfined`, as on the command line. The same call resumes an unfinished `out`.
    """
    models = {
        role: load_model(each, temperature=TEMPERATURE) if isinstance(each, str) else each
        for role, each in {"model": model, "reflector_model": reflector_model}.items()
        if each is not None
    }
    parts = {
        name: part
        for name, part in {"actor": actor, "evaluator": evaluator, "reflector": reflector}.items()
        if part
    }
    benchmark = Benchmark(
        tasks,
        Plan(strategies=strategy_names(strategies), **settings),
        models,
        load_prompts(prompts),
        parts,
        langsmith=langsmith,
    )
    work = benchmark.run(Path(out), concurrency)
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return asyncio.run(work)  # In this thread, where Ctrl-C reaches it.
    return in_own_loop(work)
