"""Run the user's agent with a playbook, and read each record as an outcome."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from textwrap import shorten
from typing import Any

from reflexion_graph.engine.messages.layout import attempt_text, paragraphs
from reflexion_graph.engine.models.usage import total
from reflexion_graph.experiments.datasets.task import BenchTask, media_of
from reflexion_graph.experiments.learn.task_runs import TaskRun
from reflexion_graph.experiments.learn.views import view_of
from reflexion_graph.experiments.runner.agent import MeasuredAgent
from reflexion_graph.experiments.runner.arm import Arm
from reflexion_graph.experiments.runner.experiment import Experiment
from reflexion_graph.experiments.runner.records import Record
from reflexion_graph.experiments.runner.task_data import data_lines
from reflexion_graph.memory.examples.rows import example_steps
from reflexion_graph.memory.playbook import Playbook
from reflexion_graph.memory.privacy import masked, masked_trial, private_values, texts_of_run
from reflexion_graph.prompts import DEFAULTS
from reflexion_graph.roles import Example, Task, Trial, Usage

NOTE_LIMIT = 400  # Characters.


@dataclass
class AgentRuns:
    """Each playbook is one arm of the experiment, named by its hash."""

    agent: MeasuredAgent
    experiment: Experiment
    tasks: Mapping[str, BenchTask]
    max_trials: int
    groups: Mapping[str, str]  # This and the next are by the task's id. See `TaskRun`.
    slices: Mapping[str, tuple[str, ...]]
    judged_by_model: bool = field(default=False, init=False)  # Whether a model decided what is solved.
    by_evaluator: set[str] = field(default_factory=set, init=False)  # The tasks that it decided.
    disputed: set[str] = field(default_factory=set, init=False)  # See `_overrules_the_answer`.
    _spent: dict[tuple[str, str], Usage] = field(default_factory=dict, init=False)
    _arms: dict[str, Arm] = field(default_factory=dict, init=False)

    @property
    def usage(self) -> Usage:
        """Of every run so far, and of its scoring."""
        return total(*self._spent.values())

    async def run(self, playbooks: Sequence[Playbook], ids: Sequence[str], stage: str) -> list[list[TaskRun]]:
        arms, tasks = [self._arm(each) for each in playbooks], [self.tasks[each] for each in ids]
        try:
            await self.experiment.run(arms, tasks, stage=stage)
        finally:  # What was finished before the budget ended has been paid for too.
            finished = [self._finished(arm, tasks) for arm in arms]
        return [
            [self._outcome(task, record, playbook) for task, record in zip(tasks, records, strict=True)]
            for playbook, records in zip(playbooks, finished, strict=True)
        ]

    def _outcome(self, task: BenchTask, record: Record, playbook: Playbook) -> TaskRun:
        instructions = record.get("system_prompt", "")
        for ours in (playbook.text, DEFAULTS["actor"], DEFAULTS["examples_are_turns"]):
            instructions = instructions.replace(ours, "")
        outcome = as_outcome(task, record, self.agent.readable_data(task), instructions.strip())
        return replace(outcome, group=self.groups[task.id], slices=self.slices[task.id])

    def _finished(self, arm: Arm, tasks: Sequence[BenchTask]) -> list[Record]:
        records = self.experiment.records(arm, tasks)
        for record in records:
            self._spent[arm.name, record["task_id"]] = total(record["usage"], record["scoring_usage"])
            self.judged_by_model = self.judged_by_model or _is_judged_by_model(record)
            if record["truth_source"] == "evaluator":
                self.by_evaluator.add(record["task_id"])
            if _overrules_the_answer(record):
                self.disputed.add(record["task_id"])
        return records

    def record(self, playbook: Playbook, task_id: str) -> Record:
        """A finished run."""
        return self.experiment.records(self._arm(playbook), [self.tasks[task_id]])[0]

    def _arm(self, playbook: Playbook) -> Arm:
        given = playbook if playbook.text or playbook.examples else None
        name = f"playbook {playbook.hash}" if given else "no playbook"
        if name not in self._arms:
            self._arms[name] = self.agent.arm(name, playbook=given, max_trials=self.max_trials)
        return self._arms[name]


def as_outcome(task: BenchTask, record: Record, data: Mapping[str, Any], instructions: str) -> TaskRun:
    """`data` and `instructions` are what the actor was given besides the task's text."""
    asked: dict[str, Any] = {
        "id": task.id,
        "task": task.text,
        "data": "\n".join(data_lines(data)),
        "from_production": task.from_production,
        "right_answer": task.answer_text,
        "trials": len(record["trials"]),
        "usage": record["usage"],
    }
    if record["fault"] or record["scorer_fault"] or not record["trials"]:
        return TaskRun(**asked, solved=None, first_solved=None)
    first, truth = record["trials"][0], record["truth"]
    passed = [trial for trial, right in zip(record["trials"], truth, strict=True) if right]
    best = record["trials"][-1]["best"] - 1
    run = TaskRun(
        **asked,
        solved=record["solved"],
        first_solved=truth[0],
        # A fixture may have changed since the best trial was scored.
        score=record["scores"][best]["score"] if truth[best] == record["solved"] else None,
        matches_answer=record["matches_answer"][best] if record["truth_source"] == "evaluator" else None,
        attempt=attempt_text(first),
        feedback=_feedback(record, 0),
        final_feedback=_feedback(record, best),
        final_trial=best + 1,
        view=view_of(
            task.given,
            first,
            data=data,
            instructions=instructions,
            evidence=record.get("first_evidence", ""),
            passed=passed[0] if passed else None,
        ),
        passed_attempt=attempt_text(passed[0]) if passed else None,
    )
    if not passed or _is_judged_by_model(record) or media_of(task.given):
        return run
    return replace(run, example=as_example(run, record["task"], record["trials"], passed[0]))


def _feedback(record: Record, at: int) -> str:
    """What the evaluator and the scorer found wrong with a trial."""
    trial = record["trials"][at]
    said = [trial["feedback"] if trial["passed"] is False else ""]
    if record["truth_source"] != "evaluator":
        said.append(record["scores"][at]["feedback"])
    return paragraphs(*dict.fromkeys(said))


def as_example(run: TaskRun, task: Task, trials: Sequence[Trial], passed: Trial) -> Example | None:
    """A trial that was right, with the reflection that led to it as its note."""
    if not (passed["answer"].strip() and run.task.strip()):
        return None
    # The example alone may not show that a word in it is a password. Once masked, it counts as private.
    private = private_values(texts_of_run(task, trials))
    passed = masked_trial(passed, private)
    example = Example(id=run.id, prompt=run.task_with_data, answer=passed["answer"])
    if steps := example_steps(passed["steps"]):
        example["steps"] = steps
    if passed["number"] > 1 and (reflection := trials[passed["number"] - 2]["reflection"]):
        example["note"] = shorten(masked(reflection, private), NOTE_LIMIT)
    return example


def _is_judged_by_model(record: Record) -> bool:
    """A user's evaluator that calls a model need not say so, but its calls are counted."""
    if record["truth_by_model"] or record["scoring_usage"]["calls"]:
        return True
    evaluations = [trial["usage"]["evaluator"] for trial in record["trials"] if "evaluator" in trial["usage"]]
    return record["truth_source"] == "evaluator" and any(usage["calls"] for usage in evaluations)


def _overrules_the_answer(record: Record) -> bool:
    """Whether the evaluator's verdict counts, although the row's answer says otherwise."""
    verdicts = zip(record["truth"], record["matches_answer"], strict=True)
    return any(None not in (truth, matches) and truth != matches for truth, matches in verdicts)
