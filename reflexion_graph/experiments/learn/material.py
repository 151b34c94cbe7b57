"""What one run of `learn` works with: the tasks, their sides, and any training runs that were recorded."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from reflexion_graph.experiments.datasets.splitting import Split, related_groups
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.learn.candidates import Candidate
from reflexion_graph.experiments.learn.corrections import Corrections
from reflexion_graph.experiments.learn.options import Options
from reflexion_graph.experiments.learn.plan import Plan, kept_for_testing, plan_for
from reflexion_graph.experiments.learn.proof import slices_of
from reflexion_graph.experiments.learn.recorded_runs import as_training_run, first_mistake, with_example
from reflexion_graph.experiments.learn.recorded_tasks import as_task, runnable_tasks, why_unscorable
from reflexion_graph.experiments.learn.recording import Recording, has_failed
from reflexion_graph.experiments.learn.sides import split_tasks
from reflexion_graph.experiments.learn.sizes import TooFewTasks, are_few_for_being_related, check_sizes
from reflexion_graph.experiments.learn.task_runs import TaskRun
from reflexion_graph.experiments.runner.agent import MeasuredAgent
from reflexion_graph.experiments.runner.task_data import data_lines
from reflexion_graph.memory.playbook import Playbook

MOST_SUCCESSES = 200  # They tell a convention from a copy. More are kept only to be examples.


@dataclass(frozen=True, kw_only=True)
class Material:
    """The tasks of a task file or of recorded runs.

    Args:
        tasks: By their ids.
        split: All of them, of which the `plan` runs some.
        slices: For each task, the sets of tasks that a playbook must not harm.
        text_of: Gives all that the actor is shown of a task.
        recorded: The training runs. If `None`, the agent makes them.
        unproven: Why no playbook can be tested, if so.
    """

    tasks: Mapping[str, BenchTask]
    split: Split[BenchTask]
    plan: Plan
    slices: Mapping[str, tuple[str, ...]]
    corrections: Corrections
    text_of: Callable[[BenchTask], str]
    recorded: list[TaskRun] | None = None
    unproven: str | None = None

    @property
    def runs_the_agent(self) -> bool:
        return self.unproven is None or self.recorded is None

    @property
    def to_run(self) -> Split[BenchTask]:
        return Split(*([self.tasks[each] for each in side] for side in vars(self.plan.runs).values()))


@dataclass(frozen=True, kw_only=True)
class Preparation:
    """`start` is the text of the playbook `own` in its parts. `out` may have been started with a split."""

    agent: MeasuredAgent
    options: Options
    own: Playbook
    start: Candidate
    by: str | None
    out: Path | None
    say: Callable[[str], object]

    def of_tasks(self, tasks: list[BenchTask]) -> Material:
        corrections = self._corrections(tasks, self.agent.readable_data)
        try:
            return self._divided(tasks, [], corrections)
        except TooFewTasks as problem:
            if not are_few_for_being_related(tasks):
                raise
            return self._undivided(tasks, corrections, str(problem))

    def of_recording(self, recording: Recording) -> Material:
        material = self._tasks_in(recording)
        training = self._training_runs(recording, material)
        failed = [each for each in training if each.failed]
        if failed:  # Examples need right answers, which further trials may find.
            is_enough = "rules" in self.options.methods or any(each.solution for each in failed)
        else:  # A scorer may find failures that nothing in production has.
            is_known = any(each.solved for each in training)
            is_enough = is_known and not (recording.failures or self.agent.scorer)
        return replace(material, recorded=training) if is_enough or material.unproven else material

    def _tasks_in(self, recording: Recording) -> Material:
        runs = [*recording.sample, *recording.further]
        corrected = {run.id for run in runs if run.feedback and run.feedback.correction is not None}
        if (reason := why_unscorable(self.agent, recording)) is None:
            sample, further = runnable_tasks(self.agent, recording, self.say)
            may_quote = self.options.quote_runs or not all(run.from_production for run in runs)
            try:
                return self._divided(
                    sample,
                    further,
                    self._corrections([*sample, *further], self.agent.readable_data, corrected),
                    chooses=may_quote and set(self.options.methods) != {"rules"},
                )
            except TooFewTasks as problem:
                reason = str(problem)
        tasks = [as_task(run) for run in runs]
        return self._undivided(tasks, self._corrections(tasks, self._recorded_data, corrected), reason)

    def _divided(
        self,
        tasks: list[BenchTask],
        further: list[BenchTask],
        corrections: Corrections,
        *,
        chooses: bool = True,
    ) -> Material:
        """The `further` tasks are no random sample, so they are only learnt from."""
        split, groups = split_tasks(tasks, self.options.seed, self.out, self.say)
        if further:
            groups = related_groups([*tasks, *further])
        # A task that the playbook has as an example is not unseen, and its correction is to be learnt.
        moved = {groups[each] for each in corrections.task_ids}
        if not chooses:
            moved |= {groups[task.id] for task in split.validation} - {groups[task.id] for task in split.test}
        later = [*split.validation, *split.test]
        unseen = {groups[task.id] for task in later} - moved
        split = Split(
            [task for task in (*split.train, *later, *further) if groups[task.id] not in unseen],
            *(
                [task for task in side if groups[task.id] not in moved]
                for side in (split.validation, split.test)
            ),
        )
        material = self._material([*tasks, *further], split, groups, corrections)
        check_sizes(material.to_run, groups, self.say, chooses=chooses)
        if spare := len(material.tasks) - sum(map(len, vars(material.plan.runs).values())):
            self.say(f"The other {spare:,} are not run. They can be examples, unless kept for testing.")
        return material

    def _undivided(self, tasks: list[BenchTask], corrections: Corrections, reason: str) -> Material:
        self.say(f"{reason} The playbook will be an unproven candidate.")
        groups = related_groups(tasks)
        unseen = {groups[each] for each in kept_for_testing(tasks)}
        split = Split[BenchTask]([task for task in tasks if groups[task.id] not in unseen], [], [])
        return replace(self._material(tasks, split, groups, corrections), unproven=reason)

    def _material(
        self,
        tasks: list[BenchTask],
        split: Split[BenchTask],
        groups: Mapping[str, str],
        corrections: Corrections,
    ) -> Material:
        slices = slices_of(tasks, self.by)
        return Material(
            tasks={task.id: task for task in tasks},
            split=split,
            plan=plan_for(split, groups, slices),
            slices=slices,
            corrections=corrections,
            text_of=corrections.text_of,
        )

    def _corrections(
        self,
        tasks: Sequence[BenchTask],
        data_of: Callable[[BenchTask], Mapping[str, Any]],
        by_a_person: Collection[str] = (),
    ) -> Corrections:
        def text_of(task: BenchTask) -> str:
            return "\n".join([task.text, *data_lines(data_of(task))])

        unseen = set(kept_for_testing(tasks))
        allowed = [task for task in tasks if task.id not in unseen]
        return Corrections(self.start, self.own, allowed, text_of, by_a_person)

    def _recorded_data(self, task: BenchTask) -> Mapping[str, Any]:
        """An unknown actor may have read all of it."""
        is_known = self.agent.graph is not None or "actor" in self.agent.arguments
        return self.agent.readable_data(task) if is_known else task.input["data"]

    def _training_runs(self, recording: Recording, material: Material) -> list[TaskRun]:
        """The failures and some other runs, of the tasks that are not related to one that is run later."""
        plan, tasks = material.plan, material.tasks
        later = [tasks[each] for each in (*plan.runs.validation, *plan.runs.test)]
        groups, threads = {plan.groups[task.id] for task in later}, {task.group for task in later} - {None}
        closed = {each for each in tasks if plan.groups[each] in groups} | (
            tasks.keys() - set(plan.for_examples)
        )
        others = [(run, run.id, None) for run in recording.sample if not has_failed(run)]
        training = []
        for run, task_id, right_run in (*recording.failures, *others[: self._most_successes]):
            if task_id not in closed and run.group not in threads:
                data = self._recorded_data(as_task(run))
                found = as_training_run(run, right_run, data, self.own.text)
                may_quote = self.options.quote_runs or not run.from_production
                training.append(with_example(found, run) if may_quote else found)
                training += first_mistake(run, data, self.own.text)
        return training

    @property
    def _most_successes(self) -> int | None:
        return None if self.options.quote_runs else MOST_SUCCESSES
