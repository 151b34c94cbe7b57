"""Print the seconds that `ours` or `theirs` takes for the canonical HumanEval solutions, on two threads.

Each side gets a fresh, small process: human-eval forks its caller, and a large one would slow it.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

from human_eval.data import read_problems

if sys.argv[1] == "ours":
    from reflexion_graph.tasks.code.languages import PYTHON, RunOptions

    def passes(task: dict[str, str]) -> bool:
        tests = f"{task['test']}\ncheck({task['entry_point']})"
        return PYTHON.run(task["prompt"] + task["canonical_solution"], tests, RunOptions()).passed

else:
    from human_eval.execution import check_correctness

    def passes(task: dict[str, str]) -> bool:
        return bool(check_correctness(task, task["canonical_solution"], 3)["passed"])


tasks, start = read_problems().values(), time.perf_counter()
with ThreadPoolExecutor(2) as pool:
    assert sum(pool.map(passes, tasks)) == 164
print(time.perf_counter() - start)
