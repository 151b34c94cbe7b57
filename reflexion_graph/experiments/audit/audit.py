"""One audit: check everything, collect the verdicts, and write the summary and the report."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from reflexion_graph.engine.models.prices import require_price
from reflexion_graph.engine.models.usage import total
from reflexion_graph.engine.storage.outputs import write_summary
from reflexion_graph.experiments.audit import audit_text, errors
from reflexion_graph.experiments.audit.errors import Judged
from reflexion_graph.experiments.audit.evaluator import AuditedEvaluator, refuse_lacking
from reflexion_graph.experiments.audit.improving import Improvement, Improver, split_labelled
from reflexion_graph.experiments.audit.report import write_report
from reflexion_graph.experiments.audit.rows import audited_rows
from reflexion_graph.experiments.learn.files import check_folder, notes_on_edits
from reflexion_graph.experiments.learn.learn_text import NOT_QUOTED
from reflexion_graph.experiments.learn.options import Options
from reflexion_graph.experiments.recorded.reader import RecordedRuns
from reflexion_graph.experiments.runner.budget import OutOfBudget
from reflexion_graph.experiments.runner.experiment import Execution, Experiment, open_experiment
from reflexion_graph.experiments.runner.reuse import Inputs
from reflexion_graph.experiments.runner.sampling import Sampling

FALSE_PASS_LIMIT = 0.1  # What the advice measures false passes against, unless the user has a limit.


@dataclass(kw_only=True)
class Audit:
    """Making one checks all the input, and calls no model. `audit_evaluator` explains the fields.

    Without an `evaluator`, the verdicts are those in the file. With `learning`, a playbook is learnt too.
    """

    runs: RecordedRuns
    evaluator: AuditedEvaluator | None
    columns: str | Mapping[str, str] | None = None
    learning: Options | None = None
    max_false_passes: float | None = None
    sampling: Sampling = field(default_factory=Sampling)
    execution: Execution = field(default_factory=Execution)

    def __post_init__(self) -> None:
        if self.max_false_passes is not None and not 0 <= self.max_false_passes <= 1:
            raise ValueError(
                f"max_false_passes is a rate from 0 to 1, such as 0.1, not {self.max_false_passes}."
            )
        evaluator, say = self.evaluator, self.execution.say
        self.rows = audited_rows(self.runs, self.sampling, to_judge=evaluator is not None, say=say)
        if evaluator:
            self._check_evaluator(evaluator)
        self.improver = self._improver(self.learning) if self.learning else None

    async def run(self, out: Path) -> dict[str, Any]:
        if self.improver:
            check_folder(out)
        if self.evaluator:
            await self.evaluator.check(self.rows)
        path = self.runs.name if self.runs.paths or self.runs.is_live else None
        inputs = self.evaluator.inputs() if self.evaluator else Inputs("audit")
        described = {
            "file": path,
            "columns": self.columns,
            "limit": self.sampling.limit,
            "seed": self.sampling.seed,
        }
        async with open_experiment(out, inputs.plus(described=described), self.execution) as experiment:
            improvement, out_of_budget = None, False
            try:
                improvement = await self._work(experiment)
            except OutOfBudget as stop:
                self.execution.say(str(stop))
                out_of_budget = True
            judged = (
                self.evaluator.finished(experiment, self.rows)
                if self.evaluator
                else errors.as_recorded(self.rows)
            )
            summary = self._summary(judged, improvement, out_of_budget=out_of_budget)
            summary |= {"reused": experiment.reused, "settings": experiment.settings}
            summary["warnings"] += notes_on_edits(out, summary.get("playbook"))
            write_summary(out, summary)
            write_report(out / "report.html", summary, judged, improvement)
        return summary

    def _check_evaluator(self, evaluator: AuditedEvaluator) -> None:
        if evaluator.shows_reference and all(row.reference is None for row in self.rows):
            raise ValueError(
                'The judge is to be shown the reference, and no row has a "reference". '
                "Name its column with --columns reference=NAME."
            )
        if evaluator.shares_instructions and any("instructions" in row.lacks for row in self.rows):
            refuse_lacking(["instructions"])
        if self.execution.cost_budget is not None:
            for role in evaluator.models.given:
                if role in (evaluator.model_role, "reflector_model"):
                    require_price(evaluator.models.called(role), evaluator.agent.prices)

    def _improver(self, options: Options) -> Improver:
        evaluator = self.evaluator
        if evaluator is None or evaluator.playbook is None:
            raise ValueError(
                "--improve learns a playbook, and only a judge reads one. "
                "Audit judge() or rubric(), alone or inside all_of(), or pass --rubric."
            )
        if evaluator.retrieves_examples:
            raise ValueError(
                "--improve learns a playbook's text, and this judge's playbook also has examples. "
                "Start from a --playbook without them."
            )
        options.check_room(evaluator.playbook)
        if not options.quote_runs and any(row.from_production for row in self.rows):
            if "rules" not in options.methods:
                raise ValueError(f"{NOT_QUOTED} Add the method rules, or pass --quote-runs.")
            if len(options.methods) > 1:
                self.execution.say(f"{NOT_QUOTED} To make examples of them, pass --quote-runs.")
        split = split_labelled(self.rows, options.seed, self.execution.say)
        return Improver(evaluator, split, options, self.max_false_passes)

    async def _work(self, experiment: Experiment) -> Improvement | None:
        if self.evaluator is None:
            return None
        if self.improver:
            await self.improver.claim(experiment)
        # The labelled rows come first, so that a budget that ends early has bought what matters most.
        labelled_first = sorted(self.rows, key=lambda row: row.label is None)
        await self.evaluator.judge(experiment, labelled_first, "Judging")
        return await self.improver.improve(experiment) if self.improver else None

    def _summary(
        self, judged: Sequence[Judged], improvement: Improvement | None, *, out_of_budget: bool
    ) -> dict[str, Any]:
        labelled = len([each for each in judged if each.row.label is not None])
        limit = FALSE_PASS_LIMIT if self.max_false_passes is None else self.max_false_passes
        has_recorded = self.evaluator and any(row.verdict is not None for row in self.rows)
        summary = {
            "rows": len(judged),
            "labelled": labelled,
            **errors.count_errors(judged),
            **errors.shares_of_all(judged),
            "false_pass_limit": limit,
            "recorded": errors.count_errors(errors.as_recorded([each.row for each in judged]))
            if has_recorded
            else None,
            "models": sorted({each.model for each in judged if each.model}),
            "per_verdict": errors.per_verdict(judged) if self.evaluator else None,
            "usage": total(*(each.usage for each in judged)),
            "out_of_budget": out_of_budget,
            "warnings": list(self._warnings(judged)),
            "improvement": None,
        }
        if self.runs.is_live:  # Feedback is no random sample, so it cannot say how many answers are right.
            summary["true_share"] = None
        summary["labels_needed"] = errors.labels_needed(summary["not_caught"], labelled, limit)
        summary |= {"conclusion": audit_text.conclusion(summary), "advice": list(audit_text.advice(summary))}
        if improvement:
            summary |= improvement.summary
            summary["improvement"] = list(audit_text.improvement_in_words(summary))
        elif self.improver:
            summary["adopted"] = False
        has_judge = self.evaluator is not None and self.evaluator.playbook is not None
        summary["next_step"] = audit_text.next_step(summary, has_judge=has_judge)
        return summary | {"gate": self._gate(summary)}

    def _warnings(self, judged: Sequence[Judged]) -> Iterator[str]:
        rows = f"{len(judged):,}"
        if len(judged) < len(self.rows):
            yield f"The budget ended after {rows} of {len(self.rows):,} rows. The figures are of those."
        if failures := [each.error for each in judged if each.error]:
            yield f"{len(failures):,} of {rows} rows could not be judged: {failures[0]}"
        reasons = [each.reason for each in judged if each.passed is None and not each.error]
        if len(reasons) > len(judged) / 10:
            first = f" The first reason: {reasons[0]:.200}" if reasons[0] else ""
            yield f"{len(reasons):,} of {rows} rows got no verdict.{first}"
        yield from self.runs.warnings
        if errors.labels_look_chosen(judged):
            yield (
                "The labelled rows pass at another rate than the rest, so they do not seem drawn at random. "
                "The error rates and the estimate of right answers may then be off."
            )

    def _gate(self, summary: dict[str, Any]) -> dict[str, Any] | None:
        """An adopted playbook is what ships, so its rate on the untouched rows is the one that counts."""
        if self.max_false_passes is None:
            return None
        counts = summary["test"]["after"] if summary.get("adopted") else summary
        gate = errors.check_limit(counts["not_caught"], self.max_false_passes)
        return gate | {"passed": gate["passed"] and not summary["out_of_budget"]}
