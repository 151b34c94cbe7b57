"""Measure a lesson by a randomised experiment: first attempts with it, against those it was withheld from."""

import math
import random
from collections.abc import Iterable
from dataclasses import dataclass

from reflexion_graph.lessons.lesson import Lesson, with_status
from reflexion_graph.lessons.store import LessonStore

# Wider than the usual 1.96, because the interval is looked at after every use.
# See benchmarks/replays/lessons.py.
Z = 2.2
MIN_USES_PER_GROUP = 10


@dataclass(frozen=True)
class Credit:
    shown: int = 0
    shown_wins: int = 0
    withheld: int = 0
    withheld_wins: int = 0

    def after(self, *, shown: bool, won: bool) -> "Credit":
        if shown:
            return Credit(self.shown + 1, self.shown_wins + won, self.withheld, self.withheld_wins)
        return Credit(self.shown, self.shown_wins, self.withheld + 1, self.withheld_wins + won)

    @property
    def effect(self) -> float | None:
        if not (self.shown and self.withheld):
            return None
        return self.shown_wins / self.shown - self.withheld_wins / self.withheld

    @property
    def interval(self) -> tuple[float, float]:
        """Agresti and Caffo's: each group gets one more win and one more loss."""
        groups = [
            ((wins + 1) / (n + 2), n + 2)
            for wins, n in ((self.shown_wins, self.shown), (self.withheld_wins, self.withheld))
        ]
        middle, margin = groups[0][0] - groups[1][0], Z * math.sqrt(sum(p * (1 - p) / n for p, n in groups))
        return max(-1, middle - margin), min(1, middle + margin)

    @property
    def harmful(self) -> bool:
        return min(self.shown, self.withheld) >= MIN_USES_PER_GROUP and self.interval[1] < 0


def is_withheld(rate: float, seed: int, *occasion: object) -> bool:
    return random.Random(repr((seed, *occasion))).random() < rate


async def credit_of(lesson_store: LessonStore, lesson: Lesson) -> Credit:
    return _added(lesson, (await lesson_store.all(f"uses-{lesson['id']}-")).values())


def _added(lesson: Lesson, uses: Iterable[dict[str, int]]) -> Credit:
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
    if retire := bool(lesson and lesson["status"] == "active" and _added(lesson, uses.values()).harmful):
        await lesson_store.save(with_status(lesson, "retired"))
    return retire
