"""Choose what to learn from among recorded runs. What is kept is bounded, however many there are."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from reflexion_graph.experiments.recorded.reader import RecordedRuns
from reflexion_graph.experiments.recorded.run import RecordedRun
from reflexion_graph.experiments.report.formatting import counted
from reflexion_graph.experiments.runner.fingerprint import digest
from reflexion_graph.experiments.runner.sampling import Sampling
from reflexion_graph.memory.playbook import Playbook
from reflexion_graph.roles import Trial

MOST_TASKS, MOST_CORRECTIONS, MOST_FAILURES = 2000, 2000, 400


class Failure(NamedTuple):
    run: RecordedRun
    task_id: str  # That of the run which stands for its task.
    right_run: RecordedRun | None  # A run of the same task that succeeded.


class Extent(NamedTuple):
    """How far a source went when it was read. A log grows, and a resume must learn from the same runs."""

    number: int = 0  # Of the last run.
    feedback: str = ""  # The time of the last feedback.


class _Seen(NamedTuple):
    """What the first reading keeps of a run."""

    when: tuple[str, int]
    id: str
    task: str  # A hash.
    variants: str  # The same for all the runs of one task, though a conversation goes differently each time.
    reason: int  # A hash of the comment.
    label: bool | None
    verdict: bool | None
    failed: bool
    authority: int  # How much it says about the right answer: 2 if a person gave that, 1 for a reference.
    playbook: str | None
    feedback_time: str


@dataclass(frozen=True)
class Recording:
    """Of each task, the run that says most about its right answer stands for it.

    Args:
        sample: The runs that stand for a random sample of the tasks.
        further: Those that stand for other tasks, which failed or were corrected.
        failures: Those that a person found come first, and then the latest.
        notes: What was left out, for the user.
    """

    sample: list[RecordedRun]
    further: list[RecordedRun]
    failures: list[Failure]
    extent: Extent
    notes: list[str]

    @classmethod
    def read(cls, runs: RecordedRuns, own: Playbook, sampling: Sampling, until: Extent | None) -> Self:
        """`own` is the playbook to start from. What has been added after `until` is ignored."""
        seen, notes, extent = _read_once(runs, own, until)
        if not seen:
            raise ValueError(" ".join([f"{runs.name}: there is no run to learn from.", *notes]))
        by_task = {each.task: each for each in sorted(seen, key=lambda each: each.authority)}
        sample = sampling.sample(sorted(by_task.values()))[: sampling.limit or MOST_TASKS]
        sampled = {each.task for each in sample}
        allowed = [each for each in reversed(seen) if each.task in sampled or not sampling.limit]
        failed = _different_failures(allowed)
        corrected = [each for each in allowed if each.authority == 2 and not each.label][:MOST_CORRECTIONS]
        others = dict.fromkeys(each.task for each in (*failed, *corrected) if each.task not in sampled)
        further = [by_task[task] for task in others]
        right = dict(_right_runs(failed, seen))

        wanted = {each.id for each in (*sample, *further, *failed, *right.values())}
        whole = {run.id: run for run in _up_to(runs, extent) if run.id in wanted}
        if len(whole) < len(wanted):
            raise ValueError(f"{runs.name} changed while it was read. Run the command again.")
        failures = [
            Failure(whole[each.id], by_task[each.task].id, whole[right[each].id] if each in right else None)
            for each in failed
        ]
        sampled_runs, further_runs = ([whole[each.id] for each in some] for some in (sample, further))
        return cls(sampled_runs, further_runs, failures, extent, notes)


def failed_trial(run: RecordedRun) -> Trial | None:
    """The first attempt, if the evaluator refused it and no person has overruled that evaluator."""
    first = run.trials[0] if run.trials else None
    is_open = run.label is None or (run.label and run.verdict is True)
    return first if first and first["passed"] is False and is_open else None


def has_failed(run: RecordedRun) -> bool:
    return run.passed is False or failed_trial(run) is not None


def _up_to(runs: Iterable[RecordedRun], until: Extent | None) -> Iterator[RecordedRun]:
    for run in runs:
        if until is None or run.number <= until.number:
            is_later = until and _feedback_time(run) > until.feedback
            yield replace(run, feedback=None) if is_later else run


def _feedback_time(run: RecordedRun) -> str:
    return (run.feedback and run.feedback.time) or ""


def _read_once(
    runs: RecordedRuns, own: Playbook, until: Extent | None
) -> tuple[list[_Seen], list[str], Extent]:
    """The runs that can be learnt from, the oldest first; notes on the others; and how far they go."""
    seen, names, extent = [], {}, Extent()
    errors = incomplete = 0
    for run in _up_to(runs, until):
        extent = Extent(max(extent.number, run.number), max(extent.feedback, _feedback_time(run)))
        if run.crashed or (run.status and not (run.trials or run.attempt.answer)):
            errors += 1
        elif run.media_left_out or not (run.prompt.strip() or "content" in run.task):
            incomplete += 1
        else:
            seen.append(_as_seen(run))
            names[run.playbook] = run.playbook_name or run.playbook
    seen.sort()

    notes = list(runs.warnings)
    if errors:
        notes.append(f"Nothing is learnt from {counted(errors, 'run')} that ended in an error.")
    if incomplete:
        notes.append(
            f"Left out {counted(incomplete, 'run')} whose prompt, images or files were not recorded."
        )
    first = next((at for at, each in enumerate(seen) if each.playbook == own.hash), 0)
    if first and runs.since is None:
        # What was right then may be wrong now. Feedback that has come in since is news all the same.
        with_news = [each for each in seen[:first] if each.feedback_time > seen[first].when[0]]
        seen = [*with_news, *seen[first:]]
        if old := first - len(with_news):
            notes.append(
                f"Left out {counted(old, 'run')} from before this playbook. To use them, pass --since."
            )
    if seen and seen[-1].playbook and own.hash not in names:
        notes.append(
            f"The latest run had the playbook {names[seen[-1].playbook]}, and no run had the one that this "
            "round starts from. To build on that playbook, name it with --playbook."
        )
    return seen, notes, extent


def _as_seen(run: RecordedRun) -> _Seen:
    task = digest([run.task])[:24]
    is_corrected = run.feedback is not None and run.feedback.correction is not None
    return _Seen(
        when=(run.time or "", run.number),
        id=run.id,
        task=task,
        variants=run.group if run.group and run.group != run.thread else task,
        reason=hash(run.note),
        label=run.label,
        verdict=run.verdict,
        failed=has_failed(run),
        authority=2 if is_corrected or run.label else int(run.reference is not None),
        playbook=run.playbook,
        feedback_time=_feedback_time(run),
    )


def _different_failures(latest_first: Iterable[_Seen]) -> list[_Seen]:
    different: dict[tuple[str, int], _Seen] = {}
    failed = (each for each in latest_first if each.failed)
    for each in sorted(failed, key=lambda each: each.label is not False):
        different.setdefault((each.task, each.reason), each)
    return list(different.values())[:MOST_FAILURES]


def _right_runs(failed: Sequence[_Seen], seen: Iterable[_Seen]) -> Iterator[tuple[_Seen, _Seen]]:
    """Each failure with the latest success on its task, one that a person has confirmed if there is any."""
    confirmed, passed = {}, {}
    for each in seen:
        if each.label:
            confirmed[each.variants] = each
        elif each.label is None and each.verdict:
            passed[each.variants] = each
    for failure in failed:
        # An evaluator that passed the failure cannot vouch for another run.
        right = confirmed.get(failure.variants) or (None if failure.verdict else passed.get(failure.variants))
        if right and right.id != failure.id:
            yield failure, right
