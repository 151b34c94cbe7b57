"""The audit as a Python function."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from langchain_core.runnables import Runnable

from reflexion_graph.engine.extras import require
from reflexion_graph.engine.models.choice import Model
from reflexion_graph.engine.runtime.driver import in_own_loop
from reflexion_graph.engine.validation.adapters import ForeignEvaluator
from reflexion_graph.experiments.recorded.reader import RecordedRuns, Source
from reflexion_graph.experiments.recorded.times import Since
from reflexion_graph.experiments.runner.arguments import measured_agent
from reflexion_graph.experiments.runner.experiment import Execution
from reflexion_graph.experiments.runner.fixtures import Setup
from reflexion_graph.experiments.runner.sampling import Sampling
from reflexion_graph.experiments.runner.user_imports import user_imports
from reflexion_graph.prompts import Replacements
from reflexion_graph.roles import Evaluator

if TYPE_CHECKING:
    from reflexion_graph.experiments.audit.audit import Audit

_OF_THE_JUDGE = ("rubric", "playbook", "show_reference", "pass_score")
_OF_LEARNING = ("methods", "playbook_limit", "rounds", "quote_runs")
_OF_THE_MODELS = ("model", "judge_model", "reflector_model", "base_url", "temperature", "max_tokens")
_OF_THE_AGENT = ("agent", "evaluator", "prompts", "prices", "context", "setup", *_OF_THE_MODELS)


@user_imports()
def audit_evaluator(
    examples: Source,
    *,
    out: str | os.PathLike[str],
    evaluator: Evaluator | Runnable[Any, Any] | ForeignEvaluator | str | None = None,
    agent: Runnable[Any, Any] | str | None = None,
    rubric: str | Sequence[str] | None = None,
    model: Model | None = None,
    judge_model: Model | None = None,
    reflector_model: Model | None = None,
    playbook: str | os.PathLike[str] | None = None,
    show_reference: bool = False,
    improve: bool = False,
    max_false_passes: float | None = None,
    columns: str | Mapping[str, str] | None = None,
    since: Since | None = None,
    prompts: Replacements | None = None,
    prices: Mapping[str, Mapping[str, float]] | None = None,
    context: Any = None,
    setup: Setup | str | None = None,
    cost_budget: float | None = None,
    reuse: bool = False,
    concurrency: int = 4,
    **settings: Any,
) -> dict[str, Any]:
    """Measure an evaluator against labelled answers. Returns what `summary.json` holds.

        summary = audit_evaluator("labels.csv", out="audit", agent=graph)
        print(summary["false_passes"], summary["conclusion"])

    With no evaluator, agent, rubric or model, the verdicts that the log or the file holds are audited.

    Args:
        examples: A file or a list of rows, with `prompt`, `answer` and `label`. It can also be a log with
            feedback, conversations with their scores, or `langsmith-project:NAME`.
        out: The folder for the results. It keeps each verdict, so that more labels cost no further call.
        evaluator: Any evaluator that the loop takes, or its `"FILE:NAME"`.
        agent: An agent, or its `"FILE:NAME"`. Its evaluator is audited, with its model, prompts and settings.
        rubric: Criteria for the built-in `rubric` evaluator.
        model, judge_model: The evaluator's model, unless it has its own. With nothing else, the built-in
            judge is audited. The second wins over the first, and over the agent's.
        reflector_model: With `improve`, the model that writes the rules. The default is the judge's.
        playbook: A Markdown file that the judge reads in place of its own playbook.
        show_reference: Show each row's `reference` to the built-in judge.
        improve: Also learn a playbook for the judge, and prove it on untouched rows.
        max_false_passes: The highest rate of false passes. `summary["gate"]["passed"]` says whether it holds.
        columns: Which column holds which field, such as `{"label": "ok", "verdict": "gpt4"}`.
        since: Leave out the runs before this date, or older than an age such as `"7d"`.
        prompts, prices, context, setup, cost_budget, reuse, concurrency: As in `run_benchmark`.
        **settings: `limit`, `seed`, `pass_score`, `base_url`, `temperature` and `max_tokens`, and for
            `improve`, `methods`, `playbook_limit`, `rounds` and `quote_runs`, as on the command line.
    """
    audit = plan_audit(
        examples,
        Execution(concurrency=concurrency, cost_budget=cost_budget, reuse=reuse),
        evaluator=evaluator,
        agent=agent,
        rubric=rubric,
        model=model,
        judge_model=judge_model,
        reflector_model=reflector_model,
        playbook=playbook,
        show_reference=show_reference,
        improve=improve,
        max_false_passes=max_false_passes,
        columns=columns,
        since=since,
        prompts=prompts,
        prices=prices,
        context=context,
        setup=setup,
        **settings,
    )
    return in_own_loop(audit.run(Path(out)))


def plan_audit(
    examples: Source,
    execution: Execution,
    *,
    improve: bool = False,
    max_false_passes: float | None = None,
    columns: str | Mapping[str, str] | None = None,
    since: Since | None = None,
    limit: int | None = None,
    seed: int = 0,
    **given: Any,
) -> "Audit":
    """Check the arguments of `audit_evaluator`, and read the rows. `None` means not given."""
    require("bench", "An audit", "scipy", "jinja2")
    from reflexion_graph.experiments.audit.audit import Audit
    from reflexion_graph.experiments.audit.evaluator import audited_evaluator
    from reflexion_graph.experiments.learn.options import Options, method_names

    if unknown := given.keys() - {*_OF_THE_JUDGE, *_OF_LEARNING, *_OF_THE_AGENT}:
        raise TypeError(f"There is no argument named {min(unknown)!r}.")
    given = {name: value for name, value in given.items() if value is not None and value is not False}
    if "rubric" in given and given.keys() & {"evaluator", "agent"}:
        raise ValueError("Audit only one of a rubric and an evaluator or agent of your own.")
    if not improve and (idle := given.keys() & {*_OF_LEARNING, "reflector_model"}):
        raise ValueError(f"{min(idle)} has an effect only with --improve.")

    def those(names: Sequence[str]) -> dict[str, Any]:
        return {name: given[name] for name in names if name in given}

    evaluator = learning = None
    if given.keys() & {"evaluator", "agent", "rubric", "model", "judge_model", "playbook", "show_reference"}:
        agent = those(_OF_THE_AGENT)
        if "agent" in agent and "model" in agent:  # Its actor never runs here, so the model is the judge's.
            agent.setdefault("judge_model", agent.pop("model"))
        evaluator = audited_evaluator(measured_agent(**agent, seed=seed), **those(_OF_THE_JUDGE))
    elif given and not improve:
        raise ValueError(f"{min(given)} has no effect on the verdicts in a column. Name an evaluator too.")
    if improve:
        learning = Options(
            method_names(given.get("methods"), ("rules", "examples")),
            seed=seed,
            **those(["playbook_limit", "rounds", "quote_runs"]),
        )
        if "retrieval" in learning.methods:
            raise ValueError("--improve has no method retrieval. Choose from rules, examples and gepa.")
    return Audit(
        runs=RecordedRuns(examples, columns=columns, since=since, say=execution.say),
        evaluator=evaluator,
        columns=columns,
        learning=learning,
        max_false_passes=max_false_passes,
        sampling=Sampling(limit=limit, seed=seed),
        execution=execution,
    )
