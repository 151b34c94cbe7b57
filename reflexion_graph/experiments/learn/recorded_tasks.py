"""The tasks of recorded runs, and whether the agent can be run and scored on them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.learn.failures import are_labels
from reflexion_graph.experiments.learn.recording import Recording
from reflexion_graph.experiments.recorded.run import RecordedRun
from reflexion_graph.experiments.runner.agent import MeasuredAgent
from reflexion_graph.state import TaskInput


def why_unscorable(agent: MeasuredAgent, recording: Recording) -> str | None:
    """Why running the agent could not show whether a playbook prevents the recorded failures."""
    if agent.graph is None and not {"model", "actor"} & agent.arguments.keys():
        return "No agent was given, so nothing is run."
    failures = [each.run for each in recording.failures]
    if any(run.right_answer is not None for run in failures or recording.sample):
        return None
    if not agent.checks_any_row:
        return "The agent has no evaluator and the failures have no right answers, so no run can be scored."
    is_blind = (
        "evaluator" not in agent.given
        and failures
        and all(run.verdict and run.label is False for run in failures)
    )
    if is_blind and not agent.scorer:
        return (
            "Your evaluator passed every run that was found wrong, so it cannot tell what a playbook gains."
        )
    return None


def runnable_tasks(
    agent: MeasuredAgent, recording: Recording, say: Callable[[str], object]
) -> tuple[list[BenchTask], list[BenchTask]]:
    """The tasks of the sample and the further ones, as far as they can be scored."""
    runs = {run.id: run for run in (*recording.sample, *recording.further)}
    answers = {name: run.right_answer for name, run in runs.items() if run.right_answer is not None}
    confirmed = {name: run.attempt.answer for name, run in runs.items() if run.label and name not in answers}
    # Prose that a person found right is one of many right answers, so an evaluator knows better.
    if not agent.checks_any_row or (
        answers and are_labels([*map(str, answers.values()), *confirmed.values()])
    ):
        answers |= {name: answer for name, answer in confirmed.items() if answer.strip()}
    rows = [
        _as_row(run, answers.get(name))
        for name, run in runs.items()
        if agent.checks_any_row or name in answers
    ]
    tasks = [_marked(task, runs[task.id]) for task in agent.read_tasks(rows, None, say)] if rows else []
    sampled = {run.id for run in recording.sample}
    return [task for task in tasks if task.id in sampled], [task for task in tasks if task.id not in sampled]


def as_task(run: RecordedRun) -> BenchTask:
    """A task that is only learnt from."""
    given = cast(TaskInput, {**run.task, "reference": run.right_answer})
    return _marked(BenchTask(run.id, "custom", given, answer=run.right_answer), run)


def _as_row(run: RecordedRun, answer: Any) -> dict[str, Any]:
    whole: Any = run.task.get("content", run.task)
    row = {"id": run.id, "prompt": whole["prompt"], "history": whole["history"], "data": run.task["data"]}
    if answer is not None:
        row["answer"] = answer
    if run.attempt.evidence and not (run.trials or run.attempt.steps):  # A sheet's passages.
        row["context"] = run.attempt.evidence
    return row


def _marked(task: BenchTask, run: RecordedRun) -> BenchTask:
    """The cells serve `--by`, and reach no model."""
    cells = {**run.metadata, **run.withheld}
    return replace(task, group=run.group, split=run.split, cells=cells, from_production=run.from_production)
