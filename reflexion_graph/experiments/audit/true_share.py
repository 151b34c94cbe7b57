"""Estimate the rate of right answers from verdicts on all rows and labels on a random few."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
from typing_extensions import TypedDict

Z_95 = NormalDist().inv_cdf(0.975)


class TrueShare(TypedDict):
    estimate: float
    interval: list[float]


def true_share(
    verdicts: Sequence[bool | None], labels: Sequence[bool | None], unrelated: int | None = None
) -> TrueShare:
    """Prediction-powered inference (Angelopoulos et al. 2023), in the form that suits a yes-or-no verdict.

    The rows are grouped by verdict: passed, failed or none. Each group's labels say how much of it is
    right, and the groups are weighted by their sizes among all rows. At least one row must have a label.
    If some of the labelled rows are related, they count as `unrelated` rows in the interval.
    """
    group = np.array([(True, False, None).index(verdict) for verdict in verdicts])
    weights = np.bincount(group) / len(group)
    labelled = np.bincount(group, [label is not None for label in labels])
    right = np.bincount(group, [label is True for label in labels])
    overall = right.sum() / labelled.sum()
    estimate = float(weights @ np.where(labelled, right / np.maximum(labelled, 1), overall))
    worth = 1 if unrelated is None else float(unrelated / labelled.sum())
    if None not in labels:
        return TrueShare(estimate=estimate, interval=_interval(estimate, worth * len(labels)))

    # Half an imagined row of each kind keeps a group whose few labels all agree from looking certain.
    rates = (right + 0.5) / (labelled + 1)
    mean = weights @ rates
    error_of_labels = weights**2 @ (rates * (1 - rates) / np.maximum(labelled, 1))
    error_of_weights = weights @ (rates - mean) ** 2 / len(group)
    effective_labels = mean * (1 - mean) / (error_of_labels + error_of_weights)
    return TrueShare(estimate=estimate, interval=_interval(estimate, worth * float(effective_labels)))


def _interval(rate: float, rows: float) -> list[float]:
    """Agresti and Coull's 95% interval, which holds near 0 and 1, and takes a fraction of a row."""
    padded_rows = rows + Z_95**2
    centre = (rate * rows + Z_95**2 / 2) / padded_rows
    reach = Z_95 * (centre * (1 - centre) / padded_rows) ** 0.5
    return [max(0.0, centre - reach), min(1.0, centre + reach)]
