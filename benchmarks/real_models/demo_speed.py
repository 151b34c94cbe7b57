"""Time the demo with the real embedded model. Run the demo once beforehand, so that the model is ready.

The first token is timed from the command's start to its first attempt on the terminal, in a run that stops
after one token. Memory is the sum over all processes.
"""

import math
import os
import subprocess
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from tempfile import TemporaryDirectory

import psutil

from benchmarks.real_models.demo_seeds import DEMO


def seconds_to_first_attempt(output: Iterable[str], start: float) -> float:
    """Passes the output on. An attempt's heading appears with its first token."""
    first = math.inf
    for line in output:
        if line.startswith("Attempt"):
            first = min(first, time.perf_counter() - start)
        sys.stderr.write(line)
    return first


def measure(*flags: str) -> tuple[float, float, float]:
    """The seconds to the first attempt and to the end, and the peak gigabytes, of one run."""
    with TemporaryDirectory() as home, ThreadPoolExecutor() as reader:
        environment = os.environ | {"REFLEXION_HOME": home}
        start, peak = time.perf_counter(), 0
        run = subprocess.Popen(
            [sys.executable, DEMO, *flags],
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        first = reader.submit(seconds_to_first_attempt, run.stdout or [], start)
        while run.poll() is None:
            with suppress(psutil.NoSuchProcess):
                parent = psutil.Process(run.pid)
                peak = max(peak, sum(p.memory_info().rss for p in [parent, *parent.children(recursive=True)]))
            time.sleep(0.2)
        if run.returncode not in (0, 1):  # 1: no attempt passed.
            raise SystemExit(f"The demo ended with status {run.returncode}.")
        return first.result(), time.perf_counter() - start, peak / 1e9


if __name__ == "__main__":
    first_token, _, _ = measure("--max-trials=1", "--max-tokens=1")
    _, whole, memory = measure()
    print(f"First token {first_token:.1f} s, whole demo {whole:.1f} s, peak {memory:.2f} GB")
