"""The versions' records, and which of them count."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import fmean

from reflexion_graph.experiments.datasets.splitting import related_groups
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.report.cases import natural_order
from reflexion_graph.experiments.runner.records import Record, Unit


def solved(run: Record) -> float:
    return float(bool(run["solved"]))


def score(run: Record) -> float:
    """The ground truth's score of the run's best trial. Without a verdict it is 0."""
    if run["solved"] is None or not run["trials"]:
        return solved(run)
    found = run["scores"][run["trials"][-1]["best"] - 1]["score"]
    return solved(run) if found is None else found


class Outcomes:
    """A repeat of a task counts for all versions or for none.

    It is left out if no version could be scored on it, or if the scorer gave no verdict on the first
    version's answer. Otherwise a run without a verdict is not solved, so no version gains from one.
    """

    def __init__(self, records: Mapping[str, list[Record]], tasks: Sequence[BenchTask], repeats: int) -> None:
        self.records, self.tasks = records, sorted(tasks, key=lambda task: natural_order(task.id))
        self.related = related_groups(tasks)
        by_unit: dict[Unit, dict[str, Record]] = defaultdict(dict)
        for name, runs in records.items():
            for run in runs:
                by_unit[run["task_id"], run["repeat"]][name] = run
        self.finished = [runs for runs in by_unit.values() if len(runs) == len(records)]
        self.unfinished = len(tasks) * repeats - len(self.finished)
        counted = list(filter(counts, self.finished))
        self.counted = {name: [runs[name] for runs in counted] for name in records}
        self.left_out = {
            run["task_id"] for runs in self.finished if not counts(runs) for run in runs.values()
        }

    @property
    def is_graded(self) -> bool:
        """Whether the scores say more than the verdicts do."""
        return any(score(run) != solved(run) for runs in self.counted.values() for run in runs)

    def shares(self, name: str, measure: Callable[[Record], float] = solved) -> dict[str, float]:
        """For each task that counts, this version's mean over the repeats."""
        return self.by_task((run["task_id"], measure(run)) for run in self.counted[name])

    def by_task(self, values: Iterable[tuple[str, float]]) -> dict[str, float]:
        repeats = defaultdict(list)
        for task_id, value in values:
            repeats[task_id].append(value)
        return {task.id: fmean(repeats[task.id]) for task in self.tasks if task.id in repeats}


def counts(runs: Mapping[str, Record]) -> bool:
    """Whether the versions can be compared on these runs of one task."""
    first = next(iter(runs.values()))
    if first["solved"] is None and first["scorer_fault"]:
        return False
    return any(run["solved"] is not None for run in runs.values())
