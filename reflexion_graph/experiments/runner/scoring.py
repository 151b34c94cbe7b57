"""The truth about a run's trials. It is found after the graph has ended, so no role sees it."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

from reflexion_graph.experiments.bench.plan import Plan
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.kinds import CODE, kind_named, module_for
from reflexion_graph.experiments.runner.setup import Setup
from reflexion_graph.models.meter import optional
from reflexion_graph.models.missing import MissingModel
from reflexion_graph.prompts import DEFAULTS
from reflexion_graph.roles import Submission, Task, Trial
from reflexion_graph.runtime.driver import call
from reflexion_graph.validation.adapters import as_evaluator
from reflexion_graph.validation.results import as_evaluation
from reflexion_graph.validation.structured import InvalidOutput, ResponseFormat


class Truth(NamedTuple):
    right: bool | None
    by_model: bool = False


@dataclass
class Scoring:
    setup: Setup
    plan: Plan

    def __post_init__(self) -> None:
        self._scorer = None if self.setup.scorer is None else as_evaluator(self.setup.scorer)
        given = self.setup.arguments.get("response_format")
        self._format = None if given is None else ResponseFormat(given)

    def is_oracle(self, task: BenchTask) -> bool:
        """Whether the loop's evaluator knows what the answers are scored by."""
        if "evaluator" not in self.setup.arguments and task.kind == "answer":
            return self.plan.oracle and not self._format
        return not self._scorer and task.hidden_tests is None and (task.kind != "answer" or self.plan.oracle)

    def scores_by_verdict(self, task: BenchTask) -> bool:
        """Whether the verdict of the loop's evaluator is taken as the truth."""
        if self._scorer or task.kind in (*CODE, "game"):
            return False
        return task.kind != "answer" or ("evaluator" in self.setup.arguments and self.plan.oracle)

    def check(self, task: BenchTask) -> None:
        """Raise now if the task's answer could not be compared later."""
        if task.kind != "answer" or self._scorer or self.scores_by_verdict(task):
            return
        if self._format:
            _expected(self._format, task.answer)
        else:
            module_for("answer").check(task)

    async def truth(self, task: BenchTask, trial: Trial) -> Truth:
        if self.scores_by_verdict(task):
            return Truth(trial["passed"], trial.get("by_model", False))
        if self._scorer:
            return Truth(False) if trial["error"] else await self._by_scorer(task, trial)
        if self._format and task.kind == "answer":
            expected = _expected(self._format, task.answer)
            return Truth(not trial["error"] and self._format.parse(trial["answer"]) == expected)
        return Truth(await kind_named(task.kind).is_right(task, trial, self.plan))

    async def _by_scorer(self, task: BenchTask, trial: Trial) -> Truth:
        given, models = task.input, self.setup.models
        submission = Submission(
            task=Task(prompt=given["prompt"], history=given["history"], data=given["data"]),
            model=models.get("judge_model") or models.get("model") or MissingModel(),
            context=self.setup.context,
            prompts=DEFAULTS | self.setup.arguments.get("prompts", {}),
            state=trial.get("state", {}),
            answer=trial["answer"],
            output=self._format.parse(trial["answer"]) if self._format else None,
            steps=trial["steps"],
            details=trial["details"],
            reference=task.answer,
        )
        assert self._scorer
        with optional():  # A provider may refuse a scorer's request too.
            verdict = as_evaluation(await call(self._scorer, submission), submission)
            return Truth(verdict.passed, verdict.by_model)
        return Truth(None)


def _expected(form: ResponseFormat, reference: Any) -> Any:
    try:
        return form.parse(reference if isinstance(reference, str) else json.dumps(reference))
    except InvalidOutput as problems:
        raise ValueError(
            f"The answer {reference!r:.80} does not fit response_format ({problems}). "
            "Give answers as JSON, or pass a scorer that compares them."
        ) from None
