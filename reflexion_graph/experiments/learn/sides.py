"""Which tasks `learn` trains, validates and tests on, and which of them count as one."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from reflexion_graph.experiments.datasets.splitting import Split, related_groups, split_rows
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.learn.sizes import SHARES
from reflexion_graph.experiments.runner.fingerprint import digest
from reflexion_graph.experiments.runner.reuse import SETTINGS, read_settings


def split_tasks(
    tasks: Sequence[BenchTask], seed: int, out: Path | None, say: Callable[[str], object]
) -> tuple[Split[BenchTask], dict[str, str]]:
    """The split, and each task's group. A folder `out` keeps to the split that it was started with."""
    stored = read_settings(out).get("split_sha256") if out and (out / SETTINGS).is_file() else None
    if stored and stored != split_digest(split_rows(tasks, shares=SHARES, seed=seed)):
        unrelated = [replace(task, group=None, answer=None) for task in tasks]  # As up to release 0.2.0.
        earlier = split_rows(unrelated, shares=SHARES, seed=seed)
        if stored == split_digest(earlier):
            say(
                f"{out} keeps the split that it was started with, which parts related tasks, so its gain "
                "may be too high. For a result to rely on, use another --out."
            )
            whole = {task.id: task for task in tasks}
            sides = ([whole[task.id] for task in side] for side in vars(earlier).values())
            return Split(*sides), related_groups(unrelated)
    return split_rows(tasks, shares=SHARES, seed=seed, say=say), related_groups(tasks)


def split_digest(split: Split[BenchTask]) -> str:
    return digest([{side: [task.id for task in tasks] for side, tasks in vars(split).items()}])
