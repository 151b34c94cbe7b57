"""The ground truth about a run's trials. It is found outside the graph, so no role sees it."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeAlias

from langchain_core.language_models import BaseChatModel

from reflexion_graph.engine.models.meter import BudgetSpent, Meter, ends_the_request
from reflexion_graph.engine.models.missing import MissingModel
from reflexion_graph.engine.models.usage import total
from reflexion_graph.engine.runtime.driver import call
from reflexion_graph.engine.validation.adapters import as_evaluator
from reflexion_graph.engine.validation.results import as_evaluation
from reflexion_graph.engine.validation.structured import InvalidOutput, ResponseFormat
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.kinds import CODE, TaskOptions, kind_named, module_for
from reflexion_graph.experiments.runner.reading import has_read_reference, watching_reference
from reflexion_graph.experiments.runner.records import Score, TruthSource
from reflexion_graph.prompts import DEFAULTS
from reflexion_graph.roles import Evaluation, Evaluator, Submission, Task, Trial, Usage
from reflexion_graph.state import Budget

Turn: TypeAlias = Callable[[], AbstractAsyncContextManager[Any]]  # The block in which some code has to run.

_BASES = {"tests": "the row's tests", "game": "the game's outcome", "answer": "the row's answer"}


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """Decides by the scorer if there is one, then by the row, and last by the loop's own evaluator.

    That evaluator goes ahead of the row's answer for each verdict in which it read the answer and called no
    model, since it then knows best how to compare the two.

    Args:
        scorer: An evaluator that gives the ground truth.
        referee: An evaluator that gives the verdict in place of the loop's own, by `pass_score`.
        evaluator: The loop's evaluator, if it is the user's own.
        response_format: The form of the agent's answers. A row's answer is then compared as an object.
        model: Loads the model that the scorer is given.
        prompts: The replaced prompts, for the scorer.
        turn: The block in which a trial is scored.
    """

    options: TaskOptions = field(default_factory=TaskOptions)
    scorer: Evaluator | None = None
    referee: Any = None
    pass_score: float = 1
    evaluator: Any = None
    response_format: ResponseFormat | None = None
    model: Callable[[], BaseChatModel | None] = lambda: None
    prompts: Mapping[str, str] = field(default_factory=dict)
    turn: Turn = nullcontext

    def source(self, task: BenchTask, scores: Sequence[Score] = ()) -> TruthSource:
        """What decided these `scores` of a run. Before any, it is "evaluator" only if nothing else could."""
        if self.scorer:
            return "scorer"
        if task.kind in CODE:
            return "tests"
        if task.kind == "game":
            return "game"
        if task.kind != "answer":
            return "evaluator"
        if self.evaluator is None or not self.options.oracle:
            return "answer"
        return (
            "answer" if self._can_compare(task) and not any(map(has_read_reference, scores)) else "evaluator"
        )

    def is_oracle(self, task: BenchTask, trials: Sequence[Trial] = ()) -> bool:
        """Whether the loop's evaluator knows what the answers are scored by."""
        if task.kind == "answer" and self.evaluator is None:
            return self.options.oracle and not self.response_format
        source = self.source(task)
        if source == "answer":
            return any(map(has_read_reference, trials))
        return source in ("evaluator", "game") or (source == "tests" and task.hidden_tests is None)

    def check(self, task: BenchTask) -> None:
        """Raise now if the task's answer could not be compared later."""
        if self.source(task) == "answer":
            self._check_answer(task)

    async def score(
        self, task: BenchTask, trial: Trial, *, context: Any, state: Mapping[str, Any], meter: Meter
    ) -> Score:
        """Score one trial. `state` is the agent's, and `meter` counts a scorer's model calls."""
        source = self.source(task)
        scorer = as_evaluator(self.referee) if self.referee and source == "evaluator" else self.scorer
        if scorer and trial["error"]:
            return as_score(Evaluation(False, feedback=trial["error"], basis="not scored"))
        if scorer:
            return await self._by_scorer(scorer, self._submission(task, trial, context, state), meter)
        if source == "evaluator":
            return own_verdict(trial)
        if source == "answer":
            if verdict := await self._by_reading_the_answer(task, trial, context, state):
                return verdict
            right = await self.matches_answer(task, trial)
        else:
            right = await kind_named(task.kind).is_right(task, trial, self.options)
        # No feedback, because a folder never holds the hidden tests.
        return as_score(Evaluation(right, basis=_BASES[source]))

    async def matches_answer(self, task: BenchTask, trial: Trial) -> bool | None:
        """Whether the trial gives the row's answer. `None` if there is none to go by."""
        if self.scorer or task.kind != "answer" or not self._can_compare(task):
            return None
        if not (form := self._format_for(task)):
            return await kind_named("answer").is_right(task, trial, self.options)
        try:
            return not trial["error"] and _output(form, trial) == _expected(form, task.answer)
        except InvalidOutput:
            return False

    async def _by_reading_the_answer(
        self, task: BenchTask, trial: Trial, context: Any, state: Mapping[str, Any]
    ) -> Score | None:
        """The evaluator's verdict, if it read the row's answer and is not a model."""
        if self.evaluator is None or not self.options.oracle or trial["error"]:
            return None
        verdict = None
        if self.referee:
            # With nothing to spend, a referee that turns out to be a model is stopped before its call.
            with suppress(BudgetSpent), Meter("scorer", left=Budget(0, 0, 0)).watching():
                submission = self._submission(task, trial, context, state)
                verdict = as_score(await watching_reference(self.referee).work(submission))
        elif not trial["usage"]["evaluator"]["calls"]:
            verdict = own_verdict(trial)
        return verdict if verdict and has_read_reference(verdict) and not verdict["by_model"] else None

    def _format_for(self, task: BenchTask) -> ResponseFormat | None:
        if self.response_format is None and self.evaluator is not None and isinstance(task.answer, dict):
            return _any_object()
        return self.response_format

    def _check_answer(self, task: BenchTask) -> None:
        if form := self._format_for(task):
            _expected(form, task.answer)
        else:
            module_for("answer").check(task)

    def _can_compare(self, task: BenchTask) -> bool:
        try:
            self._check_answer(task)
        except (ValueError, ImportError):
            return False
        return True

    def _submission(
        self, task: BenchTask, trial: Trial, context: Any, state: Mapping[str, Any]
    ) -> Submission:
        try:
            output = _output(self.response_format, trial) if self.response_format else None
        except InvalidOutput:
            output = None
        return Submission(
            task=shown_task(task.whole_input),
            model=self.model() or MissingModel(),
            context=context,
            prompts=DEFAULTS | dict(self.prompts),
            state=trial.get("state", state),
            answer=trial["answer"],
            output=output,
            steps=trial["steps"],
            details=trial["details"],
            reference=task.answer,
            pass_score=self.pass_score,
        )

    async def _by_scorer(self, scorer: Evaluator, submission: Submission, meter: Meter) -> Score:
        try:
            with meter.watching():
                verdict = as_evaluation(await call(scorer, submission), submission)
        except Exception as error:
            if not (problem := ends_the_request(error)):
                raise
            return {**as_score(Evaluation(None), meter.usage), "fault": f"The scorer's request {problem}."}
        return as_score(verdict, meter.usage)


def shown_task(given: Mapping[str, Any]) -> Task:
    """A task without its reference."""
    return Task(prompt=given["prompt"], history=given.get("history", []), data=given.get("data", {}))


def as_score(verdict: Evaluation, usage: Usage | None = None) -> Score:
    score = verdict.passed if verdict.score is None else verdict.score
    return Score(
        passed=verdict.passed,
        score=None if score is None else float(score),
        feedback=verdict.feedback,
        basis=verdict.basis,
        by_model=verdict.by_model,
        usage=usage or total(),
    )


def own_verdict(trial: Trial) -> Score:
    """What the loop's own evaluator made of the trial."""
    by_model = trial.get("by_model", False)
    return as_score(
        Evaluation(trial["passed"], trial["score"], trial["feedback"], trial["basis"], by_model=by_model)
    )


@cache
def _any_object() -> ResponseFormat:
    return ResponseFormat({"type": "object"})


def _output(form: ResponseFormat, trial: Trial) -> Any:
    """An agent may give its structured response beside a spoken answer."""
    structured = trial["details"].get("structured_response")
    return form.output_of(trial) if structured is None else form.parse(json.dumps(structured))


def _expected(form: ResponseFormat, reference: Any) -> Any:
    try:
        return form.parse(reference if isinstance(reference, str) else json.dumps(reference))
    except InvalidOutput as problems:
        raise ValueError(
            f"The answer {reference!r:.80} does not fit response_format ({problems}). "
            "Give answers as JSON, or pass a scorer that compares them."
        ) from None
