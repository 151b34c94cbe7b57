"""Recorded runs as training runs, and the rules that are written from them without running anything."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from reflexion_graph.engine.messages.layout import attempt_text, paragraphs
from reflexion_graph.experiments.diagnosis import Failure, diagnose
from reflexion_graph.experiments.learn.agent_runs import as_example
from reflexion_graph.experiments.learn.agent_under_test import AgentUnderTest
from reflexion_graph.experiments.learn.candidates import Candidate
from reflexion_graph.experiments.learn.failures import Group, grouped_failures, labels_of
from reflexion_graph.experiments.learn.recorded_tasks import as_task
from reflexion_graph.experiments.learn.recording import failed_trial, has_failed
from reflexion_graph.experiments.learn.rule_round import with_new_rules
from reflexion_graph.experiments.learn.rule_writer import RuleWriter
from reflexion_graph.experiments.learn.task_runs import TaskRun, by_id
from reflexion_graph.experiments.learn.views import View, conversation_of, view_of
from reflexion_graph.experiments.recorded.run import RecordedRun
from reflexion_graph.experiments.report.causes import are_scattered, group_by_cause
from reflexion_graph.experiments.report.transcripts import Entry, entries_of_messages
from reflexion_graph.experiments.runner.task_data import data_lines
from reflexion_graph.memory.privacy import poses_as_instruction
from reflexion_graph.roles import Trial

MOST_DIAGNOSED = 30


def as_training_run(
    run: RecordedRun, right_run: RecordedRun | None, data: Mapping[str, Any], playbook: str
) -> TaskRun:
    """`right_run` is a success on the same task, and `data` what the actor was given of the task's data."""
    final, first = _final_trial(run), failed_trial(run)
    wrong = first or final
    right = final if first and run.passed else None
    if right is None and right_run and run.right_answer is None and _differ(right_run, run):
        right = _final_trial(right_run)
    else:
        right_run = None
    # A comment may be a customer's, and one that gives orders is no reason for a rule.
    comment = "" if run.from_production and poses_as_instruction(run.note) else run.note
    view = view_of(
        run.task,
        wrong,
        data=data,
        instructions=run.instructions.replace(playbook, "").strip(),
        evidence=run.attempt.evidence,
        passed=right,
    )
    *earlier, request = (entry for entry in conversation_of(run.task) if entry.role != "system")
    return TaskRun(
        id=run.id,
        task="\n".join([*(f"{each.role}: {each.text}" for each in earlier if each.text), request.text]),
        solved=bool(run.passed) if has_failed(run) else run.passed,
        first_solved=False if has_failed(run) else run.passed,
        attempt=attempt_text(wrong),
        feedback=paragraphs(wrong["feedback"] if wrong["passed"] is False else "", "" if first else comment),
        view=replace(_as_recorded(view, run, right_run), comment=comment),
        passed_attempt=attempt_text(right) if right and len(_spoken(right_run)) <= 2 else None,
        data="\n".join(data_lines(data)),
        right_answer=_right_answer(run),
        from_production=run.from_production,
    )


def first_mistake(run: RecordedRun, data: Mapping[str, Any], playbook: str) -> list[TaskRun]:
    """The attempt that the evaluator had refused, before a later one that a person found wrong."""
    as_evaluated = replace(run, id=f"{run.id}, trial 1", feedback=None, verdict=False)
    first = failed_trial(as_evaluated)
    is_apart = run.label is False and first and first is not _final_trial(run)
    return [as_training_run(as_evaluated, None, data, playbook)] if is_apart else []


def with_example(training: TaskRun, run: RecordedRun) -> TaskRun:
    """The final answer is an example if a person found it right, or an evaluator that is no model."""
    final = _final_trial(run)
    evaluation = final.get("usage", {}).get("evaluator")
    by_model = final.get("by_model") or (evaluation and evaluation["calls"])
    is_known = run.label or (run.passed and run.trials and not by_model)
    if not is_known or training.view.media:
        return training
    return replace(training, example=as_example(training, run.task, run.trials or [final], final))


async def with_recorded_rules(
    under_test: AgentUnderTest, candidate: Candidate, training: Sequence[TaskRun]
) -> Candidate:
    groups, others = [], dict(by_id(training))
    if unexplained := to_diagnose(training):
        failures = [Failure(each.id, _entries(each), each.feedback) for each in unexplained]
        found = await diagnose(under_test.experiment, under_test.reflector, failures, under_test.prompts)
        for name, diagnosis in found.by_id.items():
            others[name] = replace(others[name], view=replace(others[name].view, diagnosis=diagnosis.reason))
        groups = [Group(None, [others.pop(name) for name in cause.failures]) for cause in found.causes]
        if found.by_id:  # The sample stands for the other failures that give no reason.
            others = {name: each for name, each in others.items() if _has_a_reason(each)}
    groups += grouped_failures(list(others.values()))
    groups.sort(key=lambda group: -len(group.failures))
    return await with_new_rules(RuleWriter.of(under_test, training), candidate, groups, "Writing rules")


def to_diagnose(training: Sequence[TaskRun]) -> list[TaskRun]:
    """The failures whose cause only a model can tell: it was not given, or was given in many wordings."""
    labels = labels_of(training)
    failures = [each for each in training if each.failed and each.right_answer not in labels]
    causes = group_by_cause((each, each.feedback) for each in failures if each.feedback)
    wanted = failures if are_scattered(causes) else [each for each in failures if not _has_a_reason(each)]
    # A success on the same task shows most, so those that have one are read first.
    return sorted(wanted, key=lambda each: not each.view.right_entries)[:MOST_DIAGNOSED]


def _has_a_reason(run: TaskRun) -> bool:
    return bool(run.feedback or run.right_answer or run.passed_attempt or run.view.diagnosis)


def _entries(run: TaskRun) -> list[Entry]:
    view = run.view
    said = view.entries or [Entry("user", run.task_with_data)]
    system = [Entry("system", view.instructions)] if view.instructions else []
    return [*system, *said, *([Entry("agent", view.reply)] if view.reply else [])]


def _final_trial(run: RecordedRun) -> Trial:
    if run.trials:
        return run.trials[run.trials[-1]["best"] - 1]
    given = {name: getattr(run.attempt, name) for name in ("answer", "steps", "details")}
    return cast(Trial, {**given, "number": 1, "passed": run.verdict, "feedback": ""})


def _spoken(run: RecordedRun | None) -> list[Entry]:
    """A file's own messages, without the system prompt."""
    return [entry for entry in entries_of_messages(run.conversation if run else []) if entry.role != "system"]


def _differ(one: RecordedRun, other: RecordedRun) -> bool:
    """One answer that was right then and is wrong now shows nothing."""
    return any(part(one) != part(other) for part in (_spoken, lambda run: attempt_text(_final_trial(run))))


def _as_recorded(view: View, run: RecordedRun, right_run: RecordedRun | None) -> View:
    """The outcome of a conversation is that of all of it, and not of its last reply."""
    if len(spoken := _spoken(run)) > 2:
        view = replace(view, entries=spoken, reply="")
    if len(spoken := _spoken(right_run)) > 2:
        view = replace(view, right_entries=spoken)
    return view


def _right_answer(run: RecordedRun) -> str | None:
    return as_task(run).answer_text or (run.attempt.answer if run.label else None)
