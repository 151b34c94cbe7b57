"""How long `reflexion fix` works before its first request, beyond the check, as a project grows tenfold."""

import argparse
import contextlib
import io
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from benchmarks.fake_models import servers
from reflexion_graph.cli import main as reflexion
from reflexion_graph.tasks import sandbox

FAILING_TEST = """from app.part_0.module_0 import scale_0_3


def test_scale():
    assert scale_0_3(2, 1) == 5
"""


def make_project(root: Path, files: int) -> Path:
    """Modules of about 4 KB, one of them with a bug that a test catches."""
    for module in range(files - 1):
        folder = root / f"app/part_{module // 100}"
        folder.mkdir(parents=True, exist_ok=True)
        functions = (
            f"def scale_{module}_{factor}(value, offset):\n    return value * {factor} + offset\n\n\n"
            for factor in range(60)
        )
        (folder / f"module_{module}.py").write_text("".join(functions))
    (root / "test_scale.py").write_text(FAILING_TEST)
    subprocess.run("git init -q && git add -A", shell=True, cwd=root, check=True)
    return root


def own_seconds(root: Path) -> float:
    """The seconds until the first request, less those of the check's first run."""
    check_seconds: list[float] = []
    asked: list[tuple[float, str]] = []
    run_in_sandbox = sandbox.run

    def timed(*arguments: Any, **options: Any) -> sandbox.Outcome:
        began = time.monotonic()
        outcome = run_in_sandbox(*arguments, **options)
        check_seconds.append(time.monotonic() - began)
        return outcome

    def reply(request: str) -> str:
        asked.append((time.monotonic(), request))
        return "No edit."

    with (
        servers.Provider() as provider,
        contextlib.chdir(root),
        patch.object(sandbox, "run", timed),
        contextlib.redirect_stderr(io.StringIO()) as errors,
    ):
        provider.replies = reply
        start = time.monotonic()
        reflexion(["fix", "--check", f"{sys.executable} -m pytest -q", "--max-trials", "1", *provider.flags])
    if not asked or "def scale_0_3(" not in asked[0][1]:
        raise SystemExit(f"No request showed the buggy function. {errors.getvalue()}")
    return asked[0][0] - start - check_seconds[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    sizes = arguments.files // 10, arguments.files
    with TemporaryDirectory() as folder:
        os.environ |= {"REFLEXION_HOME": f"{folder}/home", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        small, large = (make_project(Path(folder, str(size)), size) for size in sizes)
        print(f"First run, with the imports, {sizes[0]:,} files: {own_seconds(small):.2f} s")
        rounds = [(own_seconds(small), own_seconds(large)) for _ in range(arguments.rounds)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    for size, median in zip(sizes, medians, strict=True):
        print(f"{size:,} files: {median:.2f} s")
    print(f"Ten times the files take {medians[1] / medians[0]:.1f} times as long")


if __name__ == "__main__":
    main()
