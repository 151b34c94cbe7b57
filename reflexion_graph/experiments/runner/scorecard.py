"""Collect the ground truth about one run's trials, and make its record."""

from dataclasses import dataclass, field
from typing import Any

from reflexion_graph.engine.models.meter import Meter
from reflexion_graph.engine.models.usage import total
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.runner.arm import Arm, Job, RunState
from reflexion_graph.experiments.runner.records import Record, Score
from reflexion_graph.experiments.runner.scoring import own_verdict, shown_task
from reflexion_graph.roles import Trial

# The state that a run needs to go on from its last trial, besides its task, trials and usage.
_CARRIED = (
    "settings",
    "reflections",
    "notes",
    "charged_tokens",
    "charged_cost",
    "lessons",
    "retrieved_examples",
)


@dataclass
class Scorecard:
    """Where tools change a fixture, an answer's score holds only for the moment at which it is taken."""

    arm: Arm
    job: Job
    scores: list[Score] = field(default_factory=list)
    solved_after: list[Score] = field(default_factory=list)  # The best trial's score, after each trial.
    paid: list[Score] = field(default_factory=list)  # Every score that was asked for.
    dollars: float = 0  # What the scorer has been charged.
    _scored: list[str] = field(default_factory=list)  # The identities of the trials that `scores` are of.
    _known: dict[str, Score] = field(default_factory=dict)
    _request: dict[str, Any] | None = None

    def take_over(self, record: Record) -> None:
        """Keep the scores of the trials that a run goes on from."""
        self._known = dict(zip(map(_identity, record["trials"]), record["scores"], strict=True))
        self.paid = list(self._known.values())
        self._request = record.get("request")

    async def update(self, state: RunState) -> None:
        """Score the trials that are new in this state."""
        trials = state.get("trials", [])
        # Another middleware may send an agent back after its turn, which then starts its trials again.
        while self._scored != [_identity(trial) for trial in trials[: len(self._scored)]]:
            del self._scored[-1], self.scores[-1], self.solved_after[-1]
        for trial in trials[len(self._scored) :]:
            self._forget_if_the_fixture_has_changed()
            own, of_best = (
                await self._score(trial, state),
                await self._score(trials[trial["best"] - 1], state),
            )
            self._scored.append(_identity(trial))
            self.scores.append(own)
            self.solved_after.append(of_best)

    async def record(self, state: RunState) -> Record:
        await self.update(state)
        trials: list[Trial] = state.get("trials", [])
        best = trials[trials[-1]["best"] - 1] if trials else None
        if best and self.arm.setup and state.get("status") not in ("passed", "out_of_trials", "unverified"):
            self._forget_if_the_fixture_has_changed()  # A trial that never ended may have called tools.
            self.solved_after[-1] = await self._score(best, state)
        task, scoring = self.job.task, self.arm.scoring
        given = task.input if isinstance(task, BenchTask) else {"prompt": getattr(task, "prompt", "")}
        record = Record(
            task_id=task.id,
            repeat=self.job.repeat,
            strategy=self.arm.name,
            version=self.arm.version,
            kind=task.kind if isinstance(task, BenchTask) else "custom",
            task=shown_task(given),
            status=state.get("status"),
            answer=best["answer"] if best else None,
            solved=self.solved_after[-1]["passed"] if best else None,
            fault=state.get("reason"),
            oracle=scoring.is_oracle(task, trials) if scoring else True,
            usage=total(state.get("usage") or total()),
            trials=trials,
            truth=[score["passed"] for score in self.scores],
            scores=self.scores,
            solved_after=[score["passed"] for score in self.solved_after],
            matches_answer=await self._matches_answer(trials),
            truth_source=scoring.source(task, self.scores) if scoring else "evaluator",
            truth_by_model=any(score["by_model"] for score in self.scores),
            scorer_fault=next((score["fault"] for score in self.paid if "fault" in score), None),
            scoring_usage=total(*(score["usage"] for score in self.paid)),
            state={name: state[name] for name in _CARRIED if name in state},
        )
        if request := state.get("request") or self._request:
            record["request"] = request
        if "system_prompt" in state:
            record["system_prompt"] = state["system_prompt"]
        if "first_evidence" in state:
            record["first_evidence"] = state["first_evidence"]
        if isinstance(task, BenchTask) and task.withheld:
            record["withheld"] = task.withheld
        data = state.get("task", {}).get("data", {})
        if prepared := {key: value for key, value in data.items() if key not in record["task"]["data"]}:
            record["prepared"] = prepared
        return record

    def _forget_if_the_fixture_has_changed(self) -> None:
        if self.arm.setup:
            self._known.clear()

    async def _score(self, trial: Trial, state: RunState) -> Score:
        if self.arm.scoring is None:
            return own_verdict(trial)
        if (identity := _identity(trial)) not in self._known:
            meter = Meter("scorer", trial["number"], prices=self.job.prices)
            async with self.arm.scoring.turn():
                self._known[identity] = await self.arm.scoring.score(
                    self.job.task, trial, context=self.job.context, state=state.get("agent", {}), meter=meter
                )
            self.paid.append(self._known[identity])
            self.dollars += meter.charged_cost
        return self._known[identity]

    async def _matches_answer(self, trials: list[Trial]) -> list[bool | None]:
        if (scoring := self.arm.scoring) is None:
            return [None] * len(trials)
        if scoring.source(self.job.task, self.scores) == "answer":
            return [score["passed"] for score in self.scores]
        return [await scoring.matches_answer(self.job.task, trial) for trial in trials]


def _identity(trial: Trial) -> str:
    """All of a trial that a scorer may look at. A trial that repeats another is not scored again."""
    return repr([trial.get(key) for key in ("answer", "error", "passed", "steps", "details", "state")])
