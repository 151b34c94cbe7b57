"""Count where an evaluator's verdicts differ from the labels."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from scipy import stats
from typing_extensions import TypedDict

from reflexion_graph.engine.models.usage import total
from reflexion_graph.experiments.audit.true_share import Z_95, true_share
from reflexion_graph.experiments.datasets.splitting import related_groups
from reflexion_graph.experiments.recorded.run import RecordedRun
from reflexion_graph.experiments.statistics import rate_interval
from reflexion_graph.roles import Usage

UNLIKELY = 0.005  # A random sample of labels looks so skewed only this often.
ENOUGH_WRONG_ANSWERS = 10  # For any limit on false passes.


@dataclass(frozen=True, slots=True)
class Judged:
    """A row, and what the evaluator made of it."""

    row: RecordedRun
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
    """`count` and `of` are rows. In the rate and its interval, each group of related rows counts once."""

    count: int
    of: int
    groups: int
    share: float | None
    interval: list[float]


def as_recorded(rows: Sequence[RecordedRun]) -> list[Judged]:
    """The rows with the verdicts in their own column."""
    return [Judged(row, row.verdict) for row in rows]


def count_errors(judged: Sequence[Judged]) -> dict[str, Any]:
    """A row without a verdict is in none of the rates but `not_caught`, which is what a limit applies to."""
    labelled = [each for each in judged if each.row.label is not None]
    compared = [each for each in labelled if each.passed is not None]
    groups = related_groups([each.row for each in labelled])

    def rate(among: Iterable[Judged], is_hit: Callable[[Judged], object]) -> Rate:
        return _rate([(groups[each.row.id], bool(is_hit(each))) for each in among])

    return {
        "errors": rate(compared, lambda each: not each.agrees),
        "false_passes": rate((each for each in compared if not each.row.label), lambda each: each.passed),
        "false_failures": rate((each for each in compared if each.row.label), lambda each: not each.passed),
        "right_passes": rate((each for each in compared if each.passed), lambda each: each.agrees),
        "not_caught": rate((each for each in labelled if not each.row.label), lambda each: not each.agrees),
        "unverified": len([each for each in judged if each.passed is None and not each.error]),
        "faults": len([each for each in judged if each.error]),
    }


def shares_of_all(judged: Sequence[Judged]) -> dict[str, Any]:
    """The evaluator's pass rate, and the rate of answers that are really right."""
    verdicts, labels = [each.passed for each in judged], [each.row.label for each in judged]
    groups = related_groups([each.row for each in judged if each.row.label is not None])
    return {
        "passed_share": verdicts.count(True) / len(verdicts) if verdicts else None,
        "true_share": true_share(verdicts, labels, len(set(groups.values()))) if groups else None,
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
    return max(1, math.ceil(wrong_answers * labelled / false_passes["groups"]) - labelled)


def labels_look_chosen(judged: Sequence[Judged]) -> bool:
    """Whether the labelled rows pass so much more or less often than the rest that they cannot be random."""
    labelled = [each.passed for each in judged if each.row.label is not None]
    others = [each.passed for each in judged if each.row.label is None]
    table = [[verdicts.count(True), verdicts.count(False)] for verdicts in (labelled, others)]
    return bool(stats.fisher_exact(table).pvalue < UNLIKELY)


def check_limit(not_caught: Rate, limit: float) -> dict[str, Any]:
    """Whether few enough of the wrong answers got past the evaluator, and whether they are enough to tell."""
    # Copies must not lower the rate, and a large group of false passes must not count as only one.
    rate = max(not_caught["share"] or 0, not_caught["count"] / not_caught["of"]) if not_caught["of"] else None
    # With fewer than 1 / limit, an evaluator that is well over the limit would often show no false pass.
    needed = math.ceil(1 / max(limit, 1 / ENOUGH_WRONG_ANSWERS))
    return {
        "false_passes": rate,
        "max_false_passes": limit,
        "wrong_answers": not_caught["groups"],
        "wrong_answers_needed": needed,
        "passed": rate is not None and rate <= limit and not_caught["groups"] >= needed,
    }


def _rate(hits: Sequence[tuple[str, bool]]) -> Rate:
    """Each hit or miss comes with its row's group."""
    groups: dict[str, list[bool]] = {}
    for group, hit in hits:
        groups.setdefault(group, []).append(hit)
    rates = [fmean(each) for each in groups.values()]
    return Rate(
        count=sum(hit for _, hit in hits),
        of=len(hits),
        groups=len(rates),
        share=fmean(rates) if rates else None,
        interval=rate_interval(rates),
    )
