"""Print the seconds that our sandbox or human-eval takes for HumanEval's solutions, on two threads.

`speed` runs each side in a new, small process: human-eval forks its caller, and a large one would slow it.
"""

import argparse
import gzip
import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeAlias

Runner: TypeAlias = Callable[[dict[str, str]], bool]


def ours() -> Runner:
    from reflexion_graph.tasks.code.language import RunOptions
    from reflexion_graph.tasks.code.python import PYTHON

    def passes(task: dict[str, str]) -> bool:
        tests = f"{task['test']}\ncheck({task['entry_point']})"
        return PYTHON.run(task["prompt"] + task["canonical_solution"], tests, RunOptions()).passed

    return passes


def theirs() -> Runner:
    from human_eval.execution import check_correctness

    return lambda task: bool(check_correctness(task, task["canonical_solution"], 3)["passed"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("side", choices=("ours", "theirs"))
    parser.add_argument("tasks", type=Path, help="HumanEval.jsonl.gz")
    arguments = parser.parse_args()
    passes = ours() if arguments.side == "ours" else theirs()
    with gzip.open(arguments.tasks) as file:
        tasks = [json.loads(line) for line in file]
    start = time.perf_counter()
    with ThreadPoolExecutor(2) as pool:
        if not all(pool.map(passes, tasks)):
            raise SystemExit("A canonical solution failed.")
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
