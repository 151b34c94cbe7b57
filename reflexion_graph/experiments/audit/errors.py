"""Count where an evaluator's verdicts differ from the labels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from scipy import stats
from typing_extensions import TypedDict

from reflexion_graph.engine.models.usage import total
from reflexion_graph.experiments.audit.true_share import Z_95, true_share
from reflexion_graph.experiments.datasets.labels import LabelledAnswer
from reflexion_graph.experiments.statistics import rate_interval
from reflexion_graph.roles import Usage

UNLIKELY = 0.005  # A random sample of labels looks so skewed only this often.


@dataclass(frozen=True, slots=True)
class Judged:
    """A row, and what the evaluator made of it."""

    row: LabelledAnswer
    passed: bool | None
    reason: str = ""
    error: str | None = None  # Why its request was not answered. It then has no verdict.
    usage: Usage = field(default_factory=total)
    model: str | None = None  # The one that the evaluator called.

    @property
    def agrees(self) -> bool | None:
        """Whether the verdict is the label, or `None` if either is missing."""
        if self.passed is None or self.row.label is None:
            return None
        return self.passed == self.row.label

    @property
    def is_false_pass(self) -> bool:
        return self.passed is True and self.row.label is False

    @property
    def is_false_failure(self) -> bool:
        return self.passed is False and self.row.label is True


class Rate(TypedDict):
    count: int
    of: int
    share: float | None
    interval: list[float]


def as_recorded(rows: Sequence[LabelledAnswer]) -> list[Judged]:
    """The rows with the verdicts in their own column."""
    return [Judged(row, row.verdict) for row in rows]


def count_errors(judged: Sequence[Judged]) -> dict[str, Any]:
    """A row without a verdict is in none of the rates."""
    compared = [each for each in judged if each.agrees is not None]
    return {
        "errors": _rate([not each.agrees for each in compared]),
        "false_passes": _rate([each.is_false_pass for each in compared if not each.row.label]),
        "false_failures": _rate([each.is_false_failure for each in compared if each.row.label]),
        "right_passes": _rate([bool(each.agrees) for each in compared if each.passed]),
        "unverified": len([each for each in judged if each.passed is None and not each.error]),
        "faults": len([each for each in judged if each.error]),
    }


def shares_of_all(judged: Sequence[Judged]) -> dict[str, Any]:
    """The evaluator's pass rate, and the rate of answers that are really right."""
    verdicts, labels = [each.passed for each in judged], [each.row.label for each in judged]
    is_labelled = any(label is not None for label in labels)
    return {
        "passed_share": verdicts.count(True) / len(verdicts) if verdicts else None,
        "true_share": true_share(verdicts, labels) if is_labelled else None,
    }


def per_verdict(judged: Sequence[Judged]) -> dict[str, float | None]:
    """What a verdict costs on average. The calls that gave none are paid for too."""
    usage = total(*(each.usage for each in judged))
    read, written = usage["input_tokens"], usage["output_tokens"]
    sums = {
        "cost": usage.get("cost"),
        "tokens": None if read is None or written is None else read + written,
        "calls": usage["calls"],
        "seconds": usage["seconds"],
    }
    verdicts = len([each for each in judged if each.passed is not None])
    return {name: None if value is None or not verdicts else value / verdicts for name, value in sums.items()}


def labels_needed(false_passes: Rate, labelled: int, limit: float) -> int | None:
    """How many more labels would put the interval on one side of `limit`, if the rate stays as it is.

    That is 0 if it is on one side already, and `None` if no number would.
    """
    low, high = false_passes["interval"]
    rate = false_passes["share"]
    if rate is None or rate == limit:
        return None
    if not low <= limit <= high:
        return 0
    # Wilson's interval holds the values that a score test accepts, which gives its size in closed form.
    wrong_answers = Z_95**2 * limit * (1 - limit) / (rate - limit) ** 2
    return max(1, math.ceil(wrong_answers * labelled / false_passes["of"]) - labelled)


def labels_look_chosen(judged: Sequence[Judged]) -> bool:
    """Whether the labelled rows pass so much more or less often than the rest that they cannot be random."""
    labelled = [each.passed for each in judged if each.row.label is not None]
    others = [each.passed for each in judged if each.row.label is None]
    table = [[verdicts.count(True), verdicts.count(False)] for verdicts in (labelled, others)]
    return bool(stats.fisher_exact(table).pvalue < UNLIKELY)


def _rate(hits: Sequence[bool]) -> Rate:
    count = hits.count(True)
    return Rate(
        count=count, of=len(hits), share=count / len(hits) if hits else None, interval=rate_interval(hits)
    )
