"""The comparison as a Python function."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from langchain_core.runnables import Runnable

from reflexion_graph.engine.runtime.driver import in_own_loop
from reflexion_graph.engine.validation.adapters import ForeignEvaluator
from reflexion_graph.experiments.compare.comparison import MAX_DROP, AgentComparison
from reflexion_graph.experiments.compare.versions import versions_of
from reflexion_graph.experiments.datasets.tasks import Source
from reflexion_graph.experiments.runner.experiment import Execution
from reflexion_graph.experiments.runner.fixtures import Setup
from reflexion_graph.experiments.runner.sampling import Sampling
from reflexion_graph.experiments.runner.user_imports import user_imports
from reflexion_graph.roles import Evaluator


@user_imports()
def compare_agents(
    tasks: Source,
    *,
    out: str | os.PathLike[str],
    agents: Mapping[str, Any] | None = None,
    agent: Any = None,
    playbook: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None = None,
    max_drop: float = MAX_DROP,
    scorer: Evaluator | Runnable[Any, Any] | ForeignEvaluator | str | None = None,
    setup: Setup | str | None = None,
    columns: str | Mapping[str, str] | None = None,
    by: str | None = None,
    limit: int | None = None,
    seed: int = 0,
    repeats: int = 1,
    cost_budget: float | None = None,
    reuse: bool = False,
    concurrency: int = 4,
    **arguments: Any,
) -> dict[str, Any]:
    """Run versions of an agent on the same tasks. Returns what `summary.json` holds.

        summary = compare_agents("tasks.csv", agents={"old": old, "new": new}, out="comparison")
        assert summary["gate"]["passed"]

    Args:
        tasks, out, scorer, setup, columns, by, limit, seed, repeats, cost_budget, reuse, concurrency:
            As in `run_benchmark`.
        agents: The versions by name, each as `run_benchmark` takes its `agent`. Each runs with its own
            settings, and each later one is compared with the first.
        agent: The one agent that is compared without and with a `playbook`. With neither `agent` nor
            `agents`, it is the built-in roles on `model`.
        playbook: The path of a Markdown file, or a list of them, each of which makes a version.
        max_drop: The `gate` fails if a later version solves this much less, whether that is proven or not.
        **arguments: Those of `run_benchmark` that describe an agent, such as `model`, `evaluator`,
            `context`, `task_key`, `answer_key` and `max_trials`. Each applies to every version.
    """
    if agents is not None and (agent is not None or not isinstance(agents, Mapping)):
        raise ValueError('Give the versions as agents={"old": a, "new": b}, and then leave out agent=.')
    named = {"agent": agent} if agents is None else agents
    playbooks: list[Any] = list(playbook) if isinstance(playbook, list | tuple) else [playbook]
    comparison = AgentComparison(
        source=tasks,
        versions=versions_of(
            named, list(filter(None, playbooks)), scorer=scorer, setup=setup, seed=seed, **arguments
        ),
        sampling=Sampling(limit=limit, seed=seed, repeats=repeats),
        execution=Execution(concurrency=concurrency, cost_budget=cost_budget, reuse=reuse),
        columns=columns,
        by=by,
        max_drop=max_drop,
    )
    return in_own_loop(comparison.run(Path(out)))
