"""Learn a playbook for a judge. To `learn`, a row is a task whose right answer is its label."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from langchain_core.language_models import BaseChatModel

from reflexion_graph.engine.models.usage import total
from reflexion_graph.engine.text import clip
from reflexion_graph.experiments.audit.errors import (
    Judged,
    as_recorded,
    check_limit,
    count_errors,
    per_verdict,
)
from reflexion_graph.experiments.audit.evaluator import AuditedEvaluator
from reflexion_graph.experiments.audit.rows import judged_task
from reflexion_graph.experiments.datasets.splitting import Split, related_groups, split_rows
from reflexion_graph.experiments.learn.agent_under_test import AgentUnderTest
from reflexion_graph.experiments.learn.files import write_playbook
from reflexion_graph.experiments.learn.findings import summarize
from reflexion_graph.experiments.learn.learning import learn
from reflexion_graph.experiments.learn.options import Options
from reflexion_graph.experiments.learn.plan import plan_for
from reflexion_graph.experiments.learn.sizes import SHARES, check_sizes
from reflexion_graph.experiments.learn.task_runs import TaskRun
from reflexion_graph.experiments.learn.views import View, view_of
from reflexion_graph.experiments.recorded.run import RecordedRun
from reflexion_graph.experiments.report.transcripts import MOST_ROOM, Entry, transcript
from reflexion_graph.experiments.runner.experiment import Experiment
from reflexion_graph.experiments.runner.fingerprint import digest
from reflexion_graph.experiments.runner.models import name_of
from reflexion_graph.memory.playbook import Playbook
from reflexion_graph.prompts import DEFAULTS, fill

EVIDENCE_LIMIT = 1000  # Characters that an example has of a row's evidence, and of all its tool results.

_WORDS = {True: "PASS", False: "FAIL", None: ""}


@dataclass(frozen=True)
class Improvement:
    """`summary` has the keys that `--improve` adds. `after` is how the untouched rows were then judged."""

    summary: dict[str, Any]
    playbook: str
    after: list[Judged]


def split_labelled(
    rows: Sequence[RecordedRun], seed: int, say: Callable[[str], object]
) -> Split[RecordedRun]:
    """Raises if no playbook could be proved better on these rows."""
    labelled = [row for row in rows if row.label is not None]
    split = split_rows(labelled, shares=SHARES, seed=seed, say=say)
    check_sizes(split, related_groups(labelled), say)
    if len({row.label for row in split.test}) == 1:
        raise ValueError(
            "The rows to test on all have the same label, so they cannot tell a better judge from one that "
            "always gives that verdict. Label more rows."
        )
    return split


@dataclass(frozen=True)
class Improver:
    """`max_false_passes` is a rate up to which the user accepts more false passes than before."""

    evaluator: AuditedEvaluator
    split: Split[RecordedRun]
    options: Options
    max_false_passes: float | None

    @property
    def reflector(self) -> BaseChatModel:
        return self.evaluator.models.loaded.get("reflector_model") or self.evaluator.model

    @property
    def _prompts(self) -> dict[str, str]:
        return DEFAULTS | dict(self.evaluator.agent.arguments.get("prompts", {}))

    async def claim(self, experiment: Experiment) -> None:
        """Raise if the folder has tried another playbook, since test rows prove something only once.

        This is not among the folder's settings, so that a plain audit's verdicts serve `--improve` too.
        """
        rows = [[_as_claimed(row) for row in side] for side in vars(self.split).values()]
        options = {name: value for name, value in asdict(self.options).items() if value is not False}
        wanted = digest([options, name_of(self.reflector), rows])

        async def first() -> str:
            return wanted

        if await experiment.remember("learning", first) != wanted:
            raise ValueError(
                f"{experiment.folder}: --improve has run here with other rows or settings. "
                "Use another --out, and new rows if you can: those that tested one playbook prove less now."
            )

    async def improve(self, experiment: Experiment) -> Improvement:
        rows = {row.id: row for side in vars(self.split).values() for row in side}
        plan = plan_for(self.split, related_groups(list(rows.values())))
        spent = {}

        async def run(
            playbooks: Sequence[Playbook], wanted: Sequence[str], stage: str
        ) -> list[list[TaskRun]]:
            texts, asked = [each.text for each in playbooks], [rows[each] for each in wanted]
            await self.evaluator.judge(experiment, asked, stage, *texts)
            judged = {text: self.evaluator.finished(experiment, asked, text) for text in texts}
            spent.update({(text, each.row.id): each.usage for text in texts for each in judged[text]})
            return [
                [self._outcome(each, plan.groups[each.row.id]) for each in judged[text]] for text in texts
            ]

        own = Playbook(self.evaluator.playbook or "")
        under_test = AgentUnderTest(experiment, run, self.reflector, own, self.options, self._prompts)
        learnt = await learn(under_test, plan)
        summary = summarize(learnt, under_test, total(*spent.values(), experiment.remembered_usage()))
        summary |= {"learning_usage": summary.pop("usage"), "split": asdict(plan.runs)}
        del (
            summary["first_attempts"],
            summary["per_task"],
        )  # A judge has one attempt, and `test` has its cost.
        if learnt.chosen is None:
            return Improvement(summary | {"test": None, "more_false_passes": False, "playbook": None}, "", [])

        tested = [rows[each.id] for each in learnt.proof.before]
        before = self.evaluator.finished(experiment, tested)
        after = self.evaluator.finished(experiment, tested, learnt.chosen.text)
        summary |= self._decide(before, after, is_better=learnt.adopted)
        path = write_playbook(experiment.folder, learnt.chosen.text, adopted=summary["adopted"])
        return Improvement(summary | {"playbook": str(path)}, learnt.chosen.text, after)

    def _decide(self, before: list[Judged], after: list[Judged], *, is_better: bool) -> dict[str, Any]:
        """A false pass ends a loop on a wrong answer, while a false failure only costs a trial."""
        old, new = count_errors(before), count_errors(after)
        more_false_passes = new["false_passes"]["count"] > old["false_passes"]["count"]
        is_allowed = not more_false_passes or (
            self.max_false_passes is not None
            and check_limit(new["not_caught"], self.max_false_passes)["passed"]
        )
        has_verdicts = any(row.verdict is not None for row in self.split.test)
        return {
            "adopted": is_better and is_allowed,
            "more_false_passes": more_false_passes,
            "test": {
                "rows": len(before),
                "before": {**old, "per_verdict": per_verdict(before)},
                "after": {**new, "per_verdict": per_verdict(after)},
                "recorded": count_errors(as_recorded([each.row for each in before]))
                if has_verdicts
                else None,
            },
        }

    def _outcome(self, judged: Judged, group: str) -> TaskRun:
        row, verdict = judged.row, judged.reason or _WORDS[judged.passed]
        view = view_of(
            row.task,
            asdict(row.attempt),
            data={},
            instructions=row.instructions if self.evaluator.shares_instructions else "",
            evidence=row.attempt.evidence,
        )
        return TaskRun(
            id=row.id,
            task=self._as_task(row, view),
            group=group,
            slices=("the right answers",) if row.label else (),  # `_decide` guards the wrong ones.
            solved=judged.agrees,
            first_solved=judged.agrees,
            attempt=verdict,
            view=self._as_judged(row, view, verdict),
            feedback=row.note,
            passed_attempt=f"{_WORDS[row.label]}: {row.note}" if row.note else None,
            right_answer=_WORDS[row.label],
            from_production=row.from_production,
            usage=judged.usage,
            example_prompt="audit_example",  # A judge that copies the usual form gives no readable verdict.
        )

    def _as_task(self, row: RecordedRun, view: View) -> str:
        """What the judge was shown. Only the evidence and the tools' results are shortened."""
        results = len([entry for entry in view.entries if entry.role == "tool"])
        entries = [
            entry._replace(text=clip(entry.text, max(EVIDENCE_LIMIT // results, 100)))
            if entry.role == "tool"
            else entry
            for entry in view.entries
        ]
        lines = [transcript(entries, MOST_ROOM) if entries else row.prompt]
        if view.evidence:
            lines.append(fill(self._prompts["audit_evidence"], evidence=clip(view.evidence, EVIDENCE_LIMIT)))
        return "\n".join([*lines, *self._to_judge(row)])

    def _as_judged(self, row: RecordedRun, view: View, verdict: str) -> View:
        """To the reflector, the row's answer is part of the task, and the verdict is the attempt."""
        entries = view.entries or ([Entry("user", row.prompt)] if len(view.evidence) > EVIDENCE_LIMIT else [])
        if not entries:
            return View(instructions=view.instructions, media=view.media)
        return replace(view, entries=entries, data="\n".join(self._to_judge(row)), details="", reply=verdict)

    def _to_judge(self, row: RecordedRun) -> list[str]:
        answer = fill(self._prompts["audit_answer"], answer=row.attempt.answer)
        if not self.evaluator.shows_reference:
            return [answer]
        reference = json.dumps(row.reference, ensure_ascii=False)
        return [fill(self._prompts["audit_reference"], reference=reference), answer]


def _as_claimed(row: RecordedRun) -> dict[str, Any]:
    """What a folder's digest of its rows is made from, so this must never change."""
    names = ("id", "label", "reference", "note", "verdict", "split")
    return {name: getattr(row, name) for name in names} | {
        "task": judged_task(row),
        "attempt": asdict(row.attempt),
    }
