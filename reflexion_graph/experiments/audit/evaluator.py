"""The evaluator under audit, which is called as the loop would call it."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import NamedTuple

from langchain_core.language_models import BaseChatModel

from reflexion_graph.engine.defaults.actor import well_formed
from reflexion_graph.engine.defaults.listing import factory_calls
from reflexion_graph.engine.models.choice import Model
from reflexion_graph.engine.models.missing import MissingModel
from reflexion_graph.engine.runtime.driver import BuiltinRole, call
from reflexion_graph.engine.settings.context import DEFAULT_SETTINGS, check_settings
from reflexion_graph.engine.validation.adapters import as_evaluator
from reflexion_graph.engine.validation.results import as_evaluation
from reflexion_graph.engine.validation.structured import InvalidOutput, ResponseFormat
from reflexion_graph.engine.validation.tasks import as_task
from reflexion_graph.engine.variants import declared
from reflexion_graph.evaluators.criteria import read_criteria
from reflexion_graph.evaluators.judge import judge, judges_in, with_judges_changed
from reflexion_graph.experiments.audit.errors import Judged
from reflexion_graph.experiments.audit.rows import judged_task
from reflexion_graph.experiments.datasets.optional import needs_folder
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.recorded.run import RecordedRun
from reflexion_graph.experiments.runner.agent import MeasuredAgent
from reflexion_graph.experiments.runner.arm import Arm
from reflexion_graph.experiments.runner.experiment import Experiment
from reflexion_graph.experiments.runner.fingerprint import digest
from reflexion_graph.experiments.runner.fixtures import fresh_fixture
from reflexion_graph.experiments.runner.models import ModelSet
from reflexion_graph.experiments.runner.parts import prompt_folders_of
from reflexion_graph.experiments.runner.reading import watched
from reflexion_graph.experiments.runner.records import Record
from reflexion_graph.experiments.runner.reuse import Inputs
from reflexion_graph.memory.playbook import Playbook, read_playbook
from reflexion_graph.prompts import DEFAULTS
from reflexion_graph.roles import Evaluation, Evaluator, Submission


class _Question(NamedTuple):
    """A row as the runner gets it. Its id comes from what the evaluator sees, so labels can change freely."""

    id: str
    row: RecordedRun

    @classmethod
    def of(cls, row: RecordedRun) -> "_Question":
        seen = [judged_task(row), asdict(row.attempt), row.reference]
        return cls(digest([*seen, row.instructions] if row.instructions else seen)[:24], row)

    @property
    def prompt(self) -> str:
        return self.row.prompt


@dataclass(frozen=True)
class AuditedEvaluator:
    """An evaluator, and the `agent` that supplies its model, prompts and context."""

    evaluator: Evaluator
    agent: MeasuredAgent
    pass_score: float

    @property
    def playbook(self) -> str | None:
        """The text of its judges' playbooks, which may be empty, or `None` if it has no built-in judge."""
        judges = judges_in(self.evaluator)
        texts = [each.playbook.text for each in judges if each.playbook and each.playbook.text]
        return "\n\n".join(dict.fromkeys(texts)) if judges else None

    @property
    def retrieves_examples(self) -> bool:
        return any(each.playbook and each.playbook.examples for each in judges_in(self.evaluator))

    @property
    def shows_reference(self) -> bool:
        return any(each.show_reference for each in judges_in(self.evaluator))

    @cached_property
    def shares_instructions(self) -> bool:
        """Whether the agent shows its system prompt to a built-in judge in this evaluator."""
        declaration = declared(self.agent.graph) if self.agent.shape == "middleware" else None
        return bool(declaration and declaration.shares_instructions and judges_in(self.evaluator))

    @property
    def own_model(self) -> Model | None:
        """The model that the evaluator was made with, which it keeps."""
        given = (arguments.get("model") for _, arguments in factory_calls(self.evaluator))
        return next(filter(None, given), None)

    @cached_property
    def models(self) -> ModelSet:
        """A judge is audited at the temperature that it ships with, and not at a benchmark's."""
        models = self.agent.models
        given = {role: model for role, model in models.given.items() if role not in models.stronger_roles}
        if self.own_model and not models.loading.base_url:
            given.setdefault("reflector_model", self.own_model)
        return ModelSet(given, models.loading._replace(default_temperature=None))

    @property
    def model_role(self) -> str | None:
        return next((role for role in ("judge_model", "model") if role in self.models.given), None)

    @property
    def model(self) -> BaseChatModel:
        return self.models.loaded[self.model_role] if self.model_role else MissingModel()

    def inputs(self) -> Inputs:
        """All that produces its verdicts. The rows are not among it, since each is found by its content."""
        agent = self.agent
        return Inputs(
            "audit",
            settings={"pass_score": self.pass_score, "prices": agent.prices or None},
            parts={
                "evaluator": self.evaluator,
                "model": self.model,
                "prompts": agent.arguments.get("prompts") or None,
                "response_format": agent.arguments.get("response_format"),
                "context": agent.context,
                "setup": agent.setup,
            },
            prompt_folders=["audit", *prompt_folders_of(self.evaluator)],
            described=self.models.described(),
        )

    async def check(self, rows: Sequence[RecordedRun]) -> None:
        """Raise for what a built-in evaluator can tell is wrong before any call, such as a row's rubric."""
        if isinstance(self.evaluator, BuiltinRole) and self.evaluator.prepare:
            for row in rows:
                try:
                    await self.evaluator.prepare(self._submission(row))
                except ValueError as error:
                    raise ValueError(f"Row {row.id}: {error}") from None

    async def judge(
        self, experiment: Experiment, rows: Sequence[RecordedRun], stage: str, *playbooks: str
    ) -> list[Judged]:
        """The verdict on each row. Any `playbooks` take turns, and the verdicts are the first one's."""
        questions = {each.id: each for each in map(_Question.of, rows)}
        await experiment.run(
            [self._arm(each) for each in playbooks] or [self._arm(None)],
            list(questions.values()),
            stage=stage,
        )
        return self.finished(experiment, rows, *playbooks[:1])

    def finished(
        self, experiment: Experiment, rows: Sequence[RecordedRun], playbook: str | None = None
    ) -> list[Judged]:
        """Those of the rows that have been judged so far."""
        arm = self._arm(playbook)
        return [
            _judged(row, record) for row in rows for record in experiment.records(arm, [_Question.of(row)])
        ]

    def _arm(self, playbook: str | None) -> Arm:
        evaluator, version = self.evaluator, ""
        if playbook is not None and playbook != self.playbook:
            other = Playbook(playbook)
            evaluator, version = with_judges_changed(evaluator, playbook=other), other.hash
        evaluator = with_judges_changed(evaluator, keep_reasons=True)  # No actor reads them.
        return Arm("evaluator", lambda question: self._evaluate(evaluator, question.row), version=version)

    async def _evaluate(self, evaluator: Evaluator, row: RecordedRun) -> Evaluation:
        try:
            output = self._format.parse(row.attempt.answer) if self._format else None
        except InvalidOutput as problems:  # The loop fails such an answer before its evaluator sees it.
            return Evaluation(False, feedback=str(problems), basis="response_format")
        setup = self.agent.setup
        fixture = (
            fresh_fixture(setup, BenchTask(row.id, "custom", as_task(judged_task(row))))
            if setup
            else nullcontext()
        )
        async with fixture as context:
            submission = replace(self._submission(row), output=output)
            if context is not None:
                submission = replace(submission, context=context)
            lacking: list[str] = []
            try:
                verdict = await call(evaluator, watched(submission, row.lacks, lacking.append))
            finally:  # The evaluator may have raised for want of the field, or have caught that itself.
                refuse_lacking(lacking)
            return as_evaluation(verdict, submission)

    @cached_property
    def _format(self) -> ResponseFormat | None:
        return self.agent.scoring.response_format

    def _submission(self, row: RecordedRun) -> Submission:
        """Neither the label nor the labeller's note is in it."""
        return Submission(
            task=judged_task(row),
            model=self.model,
            context=self.agent.context,
            prompts=DEFAULTS | self.agent.arguments.get("prompts", {}),
            state=row.attempt.state,
            shared_instructions=row.instructions if self.shares_instructions else "",
            answer=row.attempt.answer,
            steps=row.attempt.steps,
            details=row.attempt.details,
            evidence=row.attempt.evidence,
            reference=row.reference,
            pass_score=self.pass_score,
            instructions=row.instructions,
        )


def audited_evaluator(
    agent: MeasuredAgent,
    *,
    rubric: str | Sequence[str] | None = None,
    playbook: str | os.PathLike[str] | None = None,
    show_reference: bool = False,
    pass_score: float | None = None,
) -> AuditedEvaluator:
    """The `agent`'s evaluator, or else the built-in judge. `audit_evaluator` explains the arguments."""
    own = agent.arguments.get("evaluator", well_formed if agent.shape in ("loop", "wired") else None)
    if own is None and agent.graph is not None:
        raise ValueError("The agent has no evaluator to audit. Name one with --evaluator or --rubric.")
    if own is not None and show_reference:
        raise ValueError(
            "An evaluator of your own decides what it sees: use judge(show_reference=True) in it."
        )
    evaluator = _built_in(rubric, show_reference) if own is None else as_evaluator(own)
    if advice := read_playbook(playbook):
        if not judges_in(evaluator):
            raise ValueError("Only judge() and rubric() take a playbook, alone or inside all_of().")
        evaluator = with_judges_changed(evaluator, playbook=advice)
    if pass_score is None:
        pass_score = agent.arguments.get("pass_score", DEFAULT_SETTINGS["pass_score"])
    check_settings({**DEFAULT_SETTINGS, "pass_score": pass_score})
    audited = AuditedEvaluator(evaluator, agent, pass_score)
    if audited.playbook is not None and not (audited.own_model or audited.model_role):
        raise ValueError("The judge needs a model. Name one with model= or --model.")
    return audited


def refuse_lacking(fields: Sequence[str]) -> None:
    """Without a field that it reads, an evaluator gives other verdicts than it would in a run."""
    if fields:
        raise ValueError(
            f'The evaluator reads `submission.{fields[0]}`, and the rows have no "{fields[0]}", so the audit '
            f"would not show what it does in a run. Add that column, or name it with --columns "
            f"{fields[0]}=NAME. If the runs had none either, leave the column empty."
        )


def _built_in(criteria: str | Sequence[str] | None, show_reference: bool) -> Evaluator:
    if criteria is None:
        return judge(show_reference=show_reference)
    with needs_folder("writing"):
        from reflexion_graph.tasks.writing.rubric import rubric

    return rubric(read_criteria(criteria), show_reference=show_reference)


def _judged(row: RecordedRun, record: Record) -> Judged:
    if not record["trials"]:
        return Judged(row, None, error=record["fault"], usage=record["usage"])
    trial = record["trials"][0]
    return Judged(
        row,
        trial["passed"],
        trial["feedback"] or trial["basis"],
        usage=record["usage"],
        model=trial.get("model"),
    )
