"""Measure a lesson by a randomised experiment: first attempts with it, against those it was withheld from."""

import math
import random
from collections.abc import Iterable
from dataclasses import dataclass

from reflexion_graph.memory.lessons.lesson import Lesson, with_status
from reflexion_graph.memory.lessons.store import LessonStore

# Wider than the usual 1.96, because the interval is looked at after every use.
# See benchmarks/replays/lessons.py.
Z = 2.2
MIN_USES_PER_GROUP = 10


@dataclass(frozen=True)
class Credit:
    """How many first attempts were made with a lesson and without it, and how many of each passed."""

    shown: int = 0
    shown_wins: int = 0
    withheld: int = 0
    withheld_wins: int = 0

    def after(self, *, shown: bool, won: bool) -> "Credit":
        """The counts with one more attempt."""
        wins = 1 if won else 0
        if shown:
            return Credit(self.shown + 1, self.shown_wins + wins, self.withheld, self.withheld_wins)
        return Credit(self.shown, self.shown_wins, self.withheld + 1, self.withheld_wins + wins)

    @property
    def effect(self) -> float | None:
        """The pass rate with the lesson, less the rate without it."""
        if not (self.shown and self.withheld):
            return None
        return self.shown_wins / self.shown - self.withheld_wins / self.withheld

    @property
    def interval(self) -> tuple[float, float]:
        """Agresti and Caffo's interval for the effect: each group gets one more win and one more loss."""
        with_it = (self.shown_wins + 1) / (self.shown + 2)
        without = (self.withheld_wins + 1) / (self.withheld + 2)
        variance = with_it * (1 - with_it) / (self.shown + 2) + without * (1 - without) / (self.withheld + 2)
        middle, margin = with_it - without, Z * math.sqrt(variance)
        return max(-1, middle - margin), min(1, middle + margin)

    @property
    def harmful(self) -> bool:
        return min(self.shown, self.withheld) >= MIN_USES_PER_GROUP and self.interval[1] < 0


def is_withheld(rate: float, seed: int, *occasion: object) -> bool:
    """A random choice that is the same for the same occasion, so that a run can be repeated."""
    return random.Random(repr((seed, *occasion))).random() < rate


async def credit_of(lesson_store: LessonStore, lesson: Lesson) -> Credit:
    return _credit_from(lesson, (await lesson_store.all(f"uses-{lesson['id']}-")).values())


def _credit_from(lesson: Lesson, uses: Iterable[dict[str, int]]) -> Credit:
    credit = Credit()
    for use in uses:
        if use["epoch"] == lesson["epoch"]:
            credit = credit.after(shown=bool(use["shown"]), won=bool(use["won"]))
    return credit


async def record_use(
    lesson_store: LessonStore, lesson_id: str, run: str, *, epoch: int, shown: bool, won: bool
) -> bool:
    """Count one first attempt, and retire the lesson if it has proved harmful. Returns whether it did."""
    if not await lesson_store.get("texts", lesson_id):
        return False
    await lesson_store.put(f"uses-{lesson_id}-", run, {"epoch": epoch, "shown": shown, "won": won})
    uses = await lesson_store.all(f"uses-{lesson_id}-")
    # The count only seeds the choice of what to withhold, so a race is harmless.
    await lesson_store.put("counts", lesson_id, {"uses": len(uses)})
    lesson = await lesson_store.get("texts", lesson_id)
    if lesson and lesson["status"] == "active" and _credit_from(lesson, uses.values()).harmful:
        await lesson_store.save(with_status(lesson, "retired"))
        return True
    return False
