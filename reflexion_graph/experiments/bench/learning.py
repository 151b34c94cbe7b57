"""Notice that a benchmark has lost what `lessons` learnt, which is stored among its checkpoints."""

from collections.abc import Sequence

from reflexion_graph.experiments.bench.results import Key, Results, Unit
from reflexion_graph.lessons.store import LessonStore


async def lessons_are_lost(learnt: Results, store: LessonStore) -> bool:
    """A run that got a verdict is stored even if it gave no lesson."""
    judged = (
        run.verdicts[0][0] is not None for run in learnt.runs.values() if run.verdicts and not run.fault
    )
    return any(judged) and not await store.all("runs")


def refuse_unless_finished(results: Results, units: Sequence[Unit]) -> None:
    if any(Key(*unit, "lessons") not in results.runs for unit in units):
        raise ValueError(
            f"{results.folder / 'checkpoints'}: the lessons that were learnt are no longer there. "
            "Put that folder back, or start afresh with another --out."
        )
