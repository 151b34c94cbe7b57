"""How often the gate of `compare` passes a worse version, and an equal one. Simulated.

python -m benchmarks.replays.gate [SIMULATIONS]
"""

import random
import sys
from typing import Any

from reflexion_graph.engine.models.usage import total
from reflexion_graph.experiments.compare.comparison import MAX_DROP
from reflexion_graph.experiments.compare.outcomes import Outcomes
from reflexion_graph.experiments.compare.summary import summarize
from reflexion_graph.experiments.datasets.tasks import read_tasks

TASKS = 60
# The chance that a task is solved by both versions, by the old one alone, and by the new one alone.
CASES = {
    "equal, and disagree on a tenth": (0.7, 0.05, 0.05),
    "equal, and disagree on three tenths": (0.6, 0.15, 0.15),
    "a loss of 20 points, and nothing fixed": (0.6, 0.2, 0),
    "a loss of 20 points: 25 broken and 5 fixed": (0.55, 0.25, 0.05),
    "a loss of 20 points: 80% and 60%, independently": (0.48, 0.32, 0.12),
}


def record(task_id: str, name: str, solved: bool) -> Any:
    usual = {"repeat": 0, "usage": total(), "trials": [], "truth_source": "scorer", "truth_by_model": False}
    return usual | {
        "status": None,
        "fault": None,
        "scorer_fault": None,
        "task_id": task_id,
        "strategy": name,
        "solved": solved,
    }


def pass_rate(case: str, simulations: int) -> float:
    chance = random.Random(0)
    tasks = read_tasks([{"prompt": f"Double {n}.", "answer": str(2 * n)} for n in range(TASKS)])
    pairs = [(True, True), (True, False), (False, True), (False, False)]
    passed = 0
    for _ in range(simulations):
        drawn = chance.choices(pairs, [*CASES[case], 1 - sum(CASES[case])], k=TASKS)
        records = {
            name: [record(task.id, name, pair[at]) for task, pair in zip(tasks, drawn, strict=True)]
            for at, name in enumerate(("old", "new"))
        }
        passed += summarize(Outcomes(records, tasks, 1), None, {}, MAX_DROP)["gate"]["passed"]
    return passed / simulations


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    for each in CASES:
        print(f"{each}: passes {pass_rate(each, count):.1%} of {count:,}")
