"""Run Python code against tests in the sandbox."""

import ast
import marshal
import math
import secrets
import sys
from collections.abc import Sequence
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from reflexion_graph import sandbox
from reflexion_graph.tasks.code.language import Report, Result, RunOptions, why_unfinished
from reflexion_graph.tasks.code.python.source import literal, parse_or_raise
from reflexion_graph.tasks.code.python.suite import pytest_file, script_steps, uses_pytest

HARNESS = Path(__file__).with_name("harness.py")
MEMORY, FILE_SIZE = 1 << 30, 64 << 20

_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    # Each thread of these libraries reserves memory that counts against the limit.
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "MALLOC_ARENA_MAX": "2",
}


def check(tests: str | None) -> None:
    if tests is None:
        return
    try:
        tree = parse_or_raise(tests)
    except SyntaxError as error:
        raise ValueError(f"the tests are not valid Python: {error.msg}, at line {error.lineno}.") from None
    imported = [alias.name for node in tree.body if isinstance(node, ast.Import) for alias in node.names]
    imported += [node.module or "." for node in tree.body if isinstance(node, ast.ImportFrom)]
    for module in {name.partition(".")[0] for name in imported} - {"solution", *sys.stdlib_module_names}:
        if not module or not PathFinder.find_spec(module, _packages()):
            raise ValueError(
                f"the tests import {module or '.'!r}, which is not installed here. "
                "Install it, or import the code under test from 'solution'."
            )
    if not uses_pytest(tree) and not any(step["test"] for step in script_steps(tree)):
        raise ValueError("there are no tests. Write assert statements, or pytest functions named test_...")


def run(code: str, tests: str | Sequence[str], options: RunOptions) -> Report:
    separate = not isinstance(tests, str)
    tree = parse_or_raise(tests if isinstance(tests, str) else "\n".join(tests))
    with_pytest = uses_pytest(tree)
    job: dict[str, Any] = {
        "code": code,
        "pytest_file": pytest_file(tree) if with_pytest else "",
        "steps": [] if with_pytest else script_steps(tree),
        # One separate test that hangs must leave time for the others.
        "seconds_each": options.seconds / 10 if separate else 0,
        "trace": options.trace,
        "token": secrets.token_hex(8),
        "paths": _packages(),
        "limits": {
            "RLIMIT_AS": MEMORY,
            "RLIMIT_FSIZE": FILE_SIZE,
            "RLIMIT_CPU": math.ceil(options.seconds * 2) + 5,
        },
    }
    policy = sandbox.Policy(
        seconds=options.seconds,
        memory=2 * MEMORY,
        readable=_packages(),
        environment=_ENVIRONMENT,
        unconfined=options.unconfined,
    )
    outcome = sandbox.run_python(HARNESS, {"job": marshal.dumps(job)}, policy)
    return _read_report(outcome, job, options)


def _read_report(outcome: sandbox.Outcome, job: dict[str, Any], options: RunOptions) -> Report:
    prefix = f"{job['token']} "
    lines = [line.removeprefix(prefix) for line in outcome.stderr.split("\n")[:-1] if line.startswith(prefix)]
    if not lines and not outcome.timed_out:
        cause = (outcome.stderr + outcome.stdout).strip()[-300:] or f"exit status {outcome.exit_code}"
        raise sandbox.SandboxError(f"Python does not start in the sandbox: {cause}")
    names = [step["test"] for step in job["steps"] if step["test"]]
    results: list[Result] = []
    count, running, problem, done = len(names), None, "", False
    for kind, *fields in map(literal, lines):
        match kind:
            case "start":
                running = fields[0]
            case "result":
                results.append(Result(running or "", *fields))
                running = None
            case "skipped":
                count, running = count - 1, None
            case "count":
                count = fields[0]
            case "problem":
                problem = problem or fields[0]
            case "done":
                done = True
    if not done:
        problem = why_unfinished(outcome, options)
        results += [Result(running, False, "was running at that moment")] if running else []
    elif not problem and count != len(results):
        problem = "Not every test ran."
    elif not problem and not count and job["pytest_file"]:
        problem = "No test ran: none was found, or all were skipped."
    results += [Result(names[at] if names else "", False) for at in range(len(results), count)]
    return Report(results, problem, outcome.stdout)


@cache
def _packages() -> list[str]:
    """Installed packages only. A project that is installed in editable mode stays out of reach."""
    return [path for path in sys.path if Path(path).name in ("site-packages", "dist-packages")]
