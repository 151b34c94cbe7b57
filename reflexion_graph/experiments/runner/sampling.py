"""Which of the tasks an experiment runs, and how often."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.runner.records import Unit

T = TypeVar("T")

MAX_REPEATS = 10_000


@dataclass(frozen=True, kw_only=True)
class Sampling:
    limit: int | None = None
    seed: int = 0
    repeats: int = 1

    def __post_init__(self) -> None:
        require_count("repeats", self.repeats)
        require_count("limit", self.limit)
        if self.repeats > MAX_REPEATS:
            raise ValueError(f"repeats can be at most {MAX_REPEATS:,}, not {self.repeats:,}.")

    def sample(self, tasks: Sequence[T]) -> list[T]:
        """The order is random even without a limit, because it decides what a spent budget leaves out."""
        shuffled = list(tasks)
        random.Random(self.seed).shuffle(shuffled)
        return shuffled[: self.limit]

    def units(self, tasks: Sequence[BenchTask]) -> list[Unit]:
        return [(task.id, repeat) for repeat in range(self.repeats) for task in tasks]


def require_count(name: str, value: int | None) -> None:
    if value is not None and not (type(value) is int and value > 0):
        raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}.")
