"""Start many runs at once on one core, each with right code that needs some CPU time, and one endless loop.

Linux only. The model is scripted: this measures the sandbox.
"""

import argparse
import os
import time
from concurrent.futures import ThreadPoolExecutor

from reflexion_graph import code_tests, create_reflexion_agent, write_code
from reflexion_graph.testing import ScriptedModel

RIGHT = "import time\ndef f():\n    while time.process_time() < 0.2:\n        pass\n    return 1"
ENDLESS = "def f():\n    while True:\n        pass"


def first_trial(code: str, timeout: float) -> tuple[bool, str]:
    evaluator = code_tests("assert f() == 1", timeout=timeout)
    agent = create_reflexion_agent(
        ScriptedModel([code]), actor=write_code(), evaluator=evaluator, max_trials=1
    )
    trial = agent.invoke({"task": "Write f()."})["trials"][0]
    return bool(trial["passed"]), trial["feedback"].partition("\n")[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--timeout", type=float, default=1)
    arguments = parser.parse_args()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    programs = [ENDLESS, *[RIGHT] * arguments.runs]
    start = time.monotonic()
    with ThreadPoolExecutor(len(programs)) as pool:
        endless, *right = pool.map(lambda code: first_trial(code, arguments.timeout), programs)
    print(f"{sum(passed for passed, _ in right)} of {len(right)} passed in {time.monotonic() - start:.0f} s")
    print(f"The endless loop: {endless[1]}")


if __name__ == "__main__":
    main()
