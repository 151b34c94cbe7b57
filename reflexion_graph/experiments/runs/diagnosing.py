"""`runs report --model`: which failed runs the model reads, what that may cost, and where it is kept."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from reflexion_graph.engine.models.prices import cost_of, require_price
from reflexion_graph.experiments.diagnosis import Failure, diagnose, failure_of, most_calls, token_range
from reflexion_graph.experiments.report.transcripts import MOST_ROOM, room_for
from reflexion_graph.experiments.runner.budget import OutOfBudget
from reflexion_graph.experiments.runner.estimate import LONG_REPLY
from reflexion_graph.experiments.runner.experiment import Execution, open_experiment
from reflexion_graph.experiments.runner.fingerprint import digest
from reflexion_graph.experiments.runner.models import ModelSet, name_of
from reflexion_graph.experiments.runner.reuse import Inputs
from reflexion_graph.experiments.runs.diagnosed import Diagnosed
from reflexion_graph.experiments.runs.log_figures import Log, LoggedRun

SAMPLE = 200  # With so many runs, a cause's part of the failures is known to within 7 points.


@dataclass(frozen=True, kw_only=True)
class Diagnosing:
    log: Log
    models: ModelSet
    prompts: Mapping[str, str]
    prices: Mapping[str, Mapping[str, float]]
    limit: int | None
    seed: int
    execution: Execution
    home: Path  # Where its folder is.

    def __post_init__(self) -> None:
        if self.execution.cost_budget:
            require_price(self.models.called("model"), self.prices)

    @property
    def folder(self) -> Path:
        """`runs.diagnoses` for `runs.jsonl`. A reply is kept by its model and request, so none goes stale."""
        name = re.sub(r"[^\w-]+", "-", Path(self.log.source.name).name.partition(".")[0]).strip("-")
        return self.home / f"{name or 'runs'}.diagnoses"

    @cached_property
    def wrong(self) -> list[LoggedRun]:
        """The runs that are known to have a wrong answer. An error or a missing verdict is not that."""
        failed = (run for run in self.log.runs if run.trouble == "failures")
        return [run for run in failed if False in (run.label, run.verdict)]

    @cached_property
    def failures(self) -> list[Failure]:
        """A random sample by the runs' ids, so that most of it stays the same while the log grows."""
        drawn = sorted((run.id for run in self.wrong), key=lambda name: digest([self.seed, name]))
        order = {name: place for place, name in enumerate(drawn[: self.limit or SAMPLE])}
        found = [failure_of(run, self.prompts) for run in self.log.source if run.id in order]
        return sorted(found, key=lambda failure: order[failure.id])

    def estimate(self) -> dict[str, Any]:
        """The `most_calls`, and their `cost` as a range of dollars, or `None` if the model has no price."""
        try:
            room = room_for(self.models.loaded["model"])
        except ValueError:  # A dry run needs no key.
            room = MOST_ROOM
        reply = self.models.loading.max_tokens or LONG_REPLY
        tokens = token_range(self.failures, self.prompts, room, reply)
        cost = [cost_of(each, self.models.called("model"), self.prices) for each in tokens]
        return {
            "failed": len(self.wrong),
            "sampled": len(self.failures),
            "most_calls": most_calls(len(self.failures)),
            "cost": None if None in cost else cost,
        }

    async def run(self) -> Diagnosed | None:
        """`None` if no run has a wrong answer."""
        model = self.models.loaded["model"]
        if not self.failures:
            return None
        inputs = Inputs("runs report", described={"prices": self.prices})
        async with open_experiment(self.folder, inputs, self.execution) as experiment:
            try:
                found = await diagnose(experiment, model, self.failures, self.prompts)
            except OutOfBudget:
                found = None
            usage = experiment.remembered_usage()
        runs = {run.id: run for run in self.wrong}
        return Diagnosed(
            model=name_of(model) or "",
            folder=self.folder,
            usage=usage,
            failed=len(self.wrong),
            sample={failure.id: runs[failure.id] for failure in self.failures},
            found=found,
        )
