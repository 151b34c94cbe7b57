"""How long runs take."""

import math
from collections.abc import Iterable

from typing_extensions import TypedDict


class Latency(TypedDict):
    """In seconds: half of the runs took at most `median`, and 19 of 20 at most `p95`."""

    median: float
    p95: float


def latency(seconds: Iterable[float]) -> Latency:
    ordered = sorted(seconds) or [0.0]
    return Latency(
        median=ordered[math.ceil(0.5 * len(ordered)) - 1],
        p95=ordered[math.ceil(0.95 * len(ordered)) - 1],
    )
