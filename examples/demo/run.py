"""`make demo`: a task that leaves a rule unsaid, and a check that enforces it.

Flags go to the `reflexion` command, as in `python examples/demo/run.py --seed 2`. With `--writing`, or
where no sandbox can start, the task is a text, so no program that the model wrote is run.
"""

import sys
from pathlib import Path

from reflexion_graph import SandboxError, code_tests
from reflexion_graph.cli import main

HERE = Path(__file__).parent
CODE = ["code", str(HERE / "spec.md"), "--tests", str(HERE / "tests.py"), "--hide-tests"]
WRITING = ["write", str(HERE / "notice.md"), "--rubric", str(HERE / "rubric.md"), "--hide-rubric"]
SEED = "1"
NOT_PASSED = 1  # The command's exit status.


def choose_task(flags: list[str]) -> list[str]:
    if "--writing" in flags:
        return WRITING
    if "--unconfined" not in flags:
        try:
            code_tests()  # Raises where no sandbox can start.
        except SandboxError as error:
            print(f"{error}\nSo the demo is a writing task, which runs no code.\n", file=sys.stderr)
            return WRITING
    return CODE


def demo(flags: list[str]) -> int:
    task = choose_task(flags)
    print(f"The task: {Path(task[1]).read_text().strip()}", file=sys.stderr)
    status = main([*task, "--seed", SEED, *(flag for flag in flags if flag != "--writing")])
    return 0 if status == NOT_PASSED else status  # A model that fails is no error for make.


if __name__ == "__main__":
    sys.exit(demo(sys.argv[1:]))
