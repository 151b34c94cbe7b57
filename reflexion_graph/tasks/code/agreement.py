"""Rank attempts when no test can be trusted, by their agreement with the tests and with each other.

After CodeT (Chen et al. 2022): wrong programs tend to be wrong in different ways, so attempts that
behave alike and pass many tests are more likely right than either sign alone suggests.
"""

import math
from collections.abc import Sequence

from typing_extensions import TypedDict

from reflexion_graph.tasks.code.language import Result


class Behaviour(TypedDict):
    """Which of the examples and of the self-written tests an attempt passed."""

    examples: list[bool]
    tests: list[bool]


def behaviour_of(examples: Sequence[Result], tests: Sequence[Result]) -> Behaviour:
    return Behaviour(
        examples=[result.passed for result in examples],
        tests=[result.passed for result in tests],
    )


def scores(behaviours: Sequence[Behaviour | None]) -> list[float]:
    """A score below 1 for each attempt; `None` stands for one that never ran.

    One more example outweighs any number of self-written tests. The earlier attempt wins a tie,
    because a later one may have been bent to fit a wrong test.
    """
    ran = [each for each in behaviours if each]

    def score(attempt: Behaviour, later_attempts: int) -> float:
        alike = sum(other["tests"] == attempt["tests"] for other in ran) / len(ran)
        consensus = sum(attempt["tests"]) / (len(attempt["tests"]) or 1) * math.sqrt(alike)
        rank = sum(attempt["examples"]) + 0.9 * consensus + 1e-5 * (later_attempts + 1)
        return rank / (len(attempt["examples"]) + 1)

    return [score(each, len(behaviours) - at) if each else 0.0 for at, each in enumerate(behaviours, 1)]
