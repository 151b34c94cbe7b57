"""Recorded runs as an export takes them. Only feedback verifies an answer, and never an evaluator."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from reflexion_graph.engine.defaults.graph_actor import as_text
from reflexion_graph.engine.messages.layout import paragraphs
from reflexion_graph.experiments.datasets.task import media_of
from reflexion_graph.experiments.export.sources import ScoredRun
from reflexion_graph.experiments.export.tool_calls import calls_tools
from reflexion_graph.experiments.recorded.reader import RecordedRuns
from reflexion_graph.experiments.recorded.run import RecordedRun
from reflexion_graph.roles import Trial


@dataclass(frozen=True)
class ExportedRuns:
    """It streams, and can be read more than once."""

    runs: RecordedRuns
    for_training: bool

    def __iter__(self) -> Iterator[ScoredRun]:
        for run in self.runs:
            scored = _as_scored(run)
            if self.for_training:
                yield _for_training(scored, run)
            elif self.runs.is_live:  # Its feedback would spoil a sheet's random sample of labels.
                yield scored
            else:
                yield replace(scored, label=run.label, note=run.note)


def _as_scored(run: RecordedRun) -> ScoredRun:
    is_unanswered = run.status and not run.attempt.answer
    trials = list(run.trials) if run.trials or is_unanswered else [_only_trial(run)]
    return ScoredRun(
        id=run.id,
        task=run.task,
        kind="custom",
        trials=trials,
        truth=[None] * len(trials),
        reference=run.right_answer,
        lacks_media=bool(run.media_left_out or media_of(run.task)),
        has_raised=run.crashed,
        thread=run.group,
        withheld=dict(run.withheld),
        instructions=run.instructions,
        evidence=run.attempt.evidence,
    )


def _only_trial(run: RecordedRun) -> Trial:
    attempt = run.attempt
    return Trial(
        number=1,
        answer=attempt.answer,
        steps=attempt.steps,
        details=attempt.details,
        error=attempt.error,
        passed=run.verdict,
        score=None,
        feedback="",
        basis="",
        reflection=None,
        usage={},
        best=1,
    )


def _for_training(scored: ScoredRun, run: RecordedRun) -> ScoredRun:
    """The final answer with its label, and any correction as a further trial that is right."""
    if run.crashed or run.label is None or scored.lacks_media or not run.prompt:
        return replace(scored, trials=[], truth=[])
    # Only a comment can tell a model what was wrong.
    final: Trial = {**_only_trial(run), "passed": False if run.note else None, "feedback": run.note}
    trials, truth = [final], [run.label if run.sent is None else None]  # The user never saw that answer.
    # A correction does not say which tools should have been called, and without them it would teach guessing.
    if run.feedback and run.feedback.correction is not None and not calls_tools(final):
        trials.insert(0, {**final, "answer": as_text(run.feedback.correction), "steps": [], "error": None})
        truth.insert(0, True)
    task = run.task.copy()
    if not calls_tools(final):
        task["prompt"] = paragraphs(run.prompt, run.attempt.evidence)
    request = {"system": run.instructions} if run.instructions or run.conversation else None
    return replace(scored, task=task, trials=trials, truth=truth, request=request)
