"""What `reflexion fix` does before its first request, beyond running the check, in ever larger projects."""

import contextlib
import io
import os
import statistics
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from reflexion_graph import sandbox
from reflexion_graph.cli import main

sys.path.insert(0, str(Path(__file__).parent))
servers: Any = import_module("stand_ins").servers

SIZES, REPEATS = (1_000, 10_000), 3


def make_project(root: Path, files: int) -> None:
    """Modules of about 4 KB, one of them with a bug that a test catches."""
    for n in range(files - 1):
        (folder := root / f"app/part_{n // 100}").mkdir(parents=True, exist_ok=True)
        functions = (
            f"def scale_{n}_{k}(value, offset):\n    return value * {k} + offset\n\n\n" for k in range(60)
        )
        (folder / f"module_{n}.py").write_text("".join(functions))
    test = (
        "from app.part_0.module_7 import scale_7_3\n\n\ndef test_scale():\n    assert scale_7_3(2, 1) == 5\n"
    )
    (root / "test_scale.py").write_text(test)
    subprocess.run("git init -q && git add -A", shell=True, cwd=root, check=True)


def measure(root: Path) -> tuple[float, float]:
    """Seconds until the first request less the check's own run, and the tracing run's part of them."""
    runs, asked, run = [], [], sandbox.run

    def timed(*arguments: Any) -> sandbox.Outcome:
        began = time.monotonic()
        outcome = run(*arguments)
        runs.append(time.monotonic() - began)
        return outcome

    def reply(request: str) -> str:
        assert "def scale_7_3(" in request
        asked.append(time.monotonic())
        return "No edit."

    with servers.Provider() as provider, contextlib.chdir(root), patch.object(sandbox, "run", timed):
        provider.replies, began = reply, time.monotonic()
        with contextlib.redirect_stderr(io.StringIO()):
            main(["fix", "--check", f"{sys.executable} -m pytest -q", "--max-trials", "1", *provider.flags])
    return asked[0] - began - runs[0], runs[1]


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        os.environ |= {"REFLEXION_HOME": f"{name}/home", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        for size in SIZES:
            make_project(Path(name, str(size)), size)
        first, _ = measure(Path(name, str(SIZES[0])))
        print(f"First run, with the imports, {SIZES[0]:,} files: {first:.2f} s")
        rounds = [[measure(Path(name, str(size))) for size in SIZES] for _ in range(REPEATS)]
    medians = []
    for size, results in zip(SIZES, zip(*rounds, strict=True), strict=True):
        own, tracing = map(statistics.median, zip(*results, strict=True))
        medians.append(own)
        print(f"{size:,} files: {own:.2f} s, of which {tracing:.2f} s for the tracing run")
    print(f"Ten times the files take {medians[1] / medians[0]:.1f} times as long")
