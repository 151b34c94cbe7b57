"""`learn` as a Python function."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from langchain_core.runnables import Runnable

from reflexion_graph.engine.extras import require
from reflexion_graph.engine.models.choice import Model
from reflexion_graph.engine.runtime.driver import in_own_loop
from reflexion_graph.experiments.datasets.tasks import Source
from reflexion_graph.experiments.learn.options import DEFAULT_LIMIT, DEFAULT_ROUNDS, Options, method_names
from reflexion_graph.experiments.recorded.times import Since
from reflexion_graph.experiments.runner.arguments import measured_agent
from reflexion_graph.experiments.runner.experiment import Execution
from reflexion_graph.experiments.runner.user_imports import user_imports
from reflexion_graph.memory.playbook import PlaybookSource


@user_imports()
def learn_playbook(
    tasks: Source,
    *,
    out: str | os.PathLike[str],
    agent: Runnable[Any, Any] | str | None = None,
    model: Model | None = None,
    reflector_model: Model | None = None,
    playbook: PlaybookSource | None = None,
    methods: str | Sequence[str] | None = None,
    quote_runs: bool = False,
    playbook_limit: int = DEFAULT_LIMIT,
    rounds: int = DEFAULT_ROUNDS,
    columns: str | Mapping[str, str] | None = None,
    since: Since | None = None,
    by: str | None = None,
    limit: int | None = None,
    seed: int = 0,
    cost_budget: float | None = None,
    concurrency: int = 4,
    reuse: bool = False,
    **arguments: Any,
) -> dict[str, Any]:
    """Learn a playbook from the agent's failures, and test it on tasks that nothing has seen.

        summary = learn_playbook("tasks.csv", agent=agent, out="learnt")
        if summary["adopted"]:
            print(summary["paste"])

    It writes `playbook.md` in `out` if the gain is clear, and else `candidate.md`, with any file of
    examples beside it. It returns what `summary.json` holds. With recorded runs and only a
    `reflector_model`, nothing is run, and the candidate is unproven.

    Args:
        tasks: A task file, a list of rows, or recorded runs: a log, a sheet of labels, a file of
            conversations or `langsmith-project:NAME`. A `split` column is followed.
        out: The folder for the results. The same call resumes there, and a changed one is refused.
        agent: Any agent that `run_benchmark` takes. It runs with its own settings.
        model: The agent's model. Without an agent, it runs the built-in roles.
        reflector_model: The model that writes the rules. The default is the agent's reflector's.
        playbook: A playbook to start from, by default the agent's own. Its learnt rules and examples may
            change, and your own lines stay as they are.
        methods: Any of `rules`, `examples`, `retrieval` and `gepa`. The default is the first three.
        quote_runs: Let text from production become examples. Otherwise only rules are learnt from it.
        playbook_limit: The most characters of the playbook's text, and of the examples that one task gets.
        rounds: Each method may make as many runs as going through the training tasks this often.
        columns: Which column holds which field, such as `{"prompt": "Frage", "answer": "Antwort"}`.
        since: Learn only from the recorded runs since this date, or of an age such as `7d`.
        by: A column. A playbook that clearly hurts the tasks of one of its values is not adopted.
        limit: Use a random sample of so many tasks.
        seed: Decides that sample, and the split.
        cost_budget: The most dollars. The search ends early enough to leave some for the test.
        concurrency: How many tasks run at a time.
        reuse: Keep the results in `out` although your code, or what it reads, may have changed.
        **arguments: `evaluator`, `scorer`, `setup`, `live_tools`, `context`, `task_key`, `answer_key`,
            `max_trials` and
            the other arguments of `run_benchmark` that describe the agent.
    """
    require("bench", "Learning a playbook", "scipy", "jinja2")
    from reflexion_graph.experiments.learn.experiment import Learning

    learning = Learning(
        source=tasks,
        options=Options(method_names(methods), playbook_limit, rounds, seed, quote_runs),
        agent=measured_agent(
            agent, model=model, reflector_model=reflector_model, playbook=playbook, seed=seed, **arguments
        ),
        execution=Execution(concurrency=concurrency, cost_budget=cost_budget, reuse=reuse),
        columns=columns,
        since=since,
        limit=limit,
        by=by,
        out=Path(out),
    )
    return in_own_loop(learning.run(Path(out)))
