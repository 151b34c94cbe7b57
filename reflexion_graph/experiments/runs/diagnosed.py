"""What a model found in a log's failed runs, and what that says of those that it did not read."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from reflexion_graph.experiments.report.causes import Cause
from reflexion_graph.experiments.runs.log_figures import LoggedRun
from reflexion_graph.roles import Usage

if TYPE_CHECKING:
    from reflexion_graph.experiments.diagnosis import Diagnoses


@dataclass(frozen=True, kw_only=True)
class Diagnosed:
    model: str
    folder: Path
    usage: Usage  # Of all the calls that the folder holds.
    failed: int  # How many runs the sample was drawn from.
    sample: dict[str, LoggedRun]  # By their ids.
    found: "Diagnoses | None"  # `None` if the budget ended first.

    @property
    def is_sampled(self) -> bool:
        return len(self.sample) < self.failed

    @property
    def causes(self) -> list[Cause[LoggedRun]]:
        return [each.shown_as(self.runs(each.failures)) for each in self.found.causes] if self.found else []

    def runs(self, ids: list[str]) -> list[LoggedRun]:
        return [self.sample[each] for each in ids]

    def in_all(self, count: int) -> tuple[int, list[int]]:
        """How many of all the failed runs are like `count` of the sample, with a 95% interval."""
        from reflexion_graph.experiments.statistics import rate_interval

        size = len(self.sample)
        rates = [count / size, *rate_interval([1] * count + [0] * (size - count))]
        # Only the runs outside the sample are in doubt, and the doubt shrinks as the sample nears the whole.
        doubt = (1 - size / self.failed) ** 0.5
        likely, low, high = (round(self.failed * (rates[0] + doubt * (rate - rates[0]))) for rate in rates)
        return likely, [max(low, count), min(high, self.failed - size + count)]
