"""Time the demo of one or more checkouts, with the real embedded model. Run each demo once beforehand.

    git worktree add ../release a34a3a6
    python -m benchmarks.demo_speed . ../release

The first token is timed as a whole run that stops after one token. Memory is the sum over all processes.
"""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil


def demo_command(checkout: Path) -> list[str]:
    if (checkout / "examples/demo/run.py").exists():
        return [sys.executable, "examples/demo/run.py"]
    task = ["code", "examples/demo/spec.md", "--tests", "examples/demo/tests.py"]
    return [sys.executable, "-m", "reflexion_graph.cli", *task]


def measure(checkout: Path, *flags: str) -> tuple[float, float]:
    """The seconds and the peak gigabytes of one run."""
    with TemporaryDirectory() as home:
        environment = os.environ | {"PYTHONPATH": str(checkout), "REFLEXION_HOME": home}
        start, peak = time.perf_counter(), 0
        run = subprocess.Popen(
            [*demo_command(checkout), *flags], cwd=checkout, env=environment, stdout=sys.stderr
        )
        while run.poll() is None:
            with suppress(psutil.NoSuchProcess):
                parent = psutil.Process(run.pid)
                peak = max(peak, sum(p.memory_info().rss for p in [parent, *parent.children(recursive=True)]))
            time.sleep(0.2)
        if run.returncode not in (0, 1):  # 1: no attempt passed.
            raise SystemExit(f"The demo of {checkout} ended with status {run.returncode}.")
        return time.perf_counter() - start, peak / 1e9


if __name__ == "__main__":
    for name in sys.argv[1:] or ["."]:
        for what, flags in {"first token": ["--max-trials=1", "--max-tokens=1"], "whole demo": []}.items():
            seconds, memory = measure(Path(name).resolve(), *flags)
            print(f"{name}, {what}: {seconds:.1f} s, peak {memory:.2f} GB", flush=True)
