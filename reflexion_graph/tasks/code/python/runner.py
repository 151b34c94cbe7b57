"""Run Python code against tests in the sandbox."""

import ast
import marshal
import math
import os
import re
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from reflexion_graph.engine.extras import require
from reflexion_graph.tasks import sandbox
from reflexion_graph.tasks.code.language import Report, Result, RunOptions, policy_for, why_unfinished
from reflexion_graph.tasks.code.python.beside import files_beside
from reflexion_graph.tasks.code.python.imports import Origin, is_installed, packages, solution_names
from reflexion_graph.tasks.code.python.source import literal, parse_or_raise
from reflexion_graph.tasks.code.python.suite import (
    pytest_file,
    script_steps,
    uses_pytest,
    without_test_runner,
)

HARNESS = Path(__file__).with_name("harness")
MEMORY, FILE_SIZE = 1 << 30, 64 << 20
THREAD_STACK = 2 << 20  # Stacks count as memory. At the usual 8 MB, about 110 threads would fill it.
NO_TEST_RAN = "No test ran: none was found, or all were skipped."

_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    # Each thread of these libraries reserves memory that counts against the limit.
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "MALLOC_ARENA_MAX": "2",
}
# pytest loads no plug-in by itself here. These are loaded for tests that seem to need them.
_PLUGINS = {
    "anyio": (r"mark\.anyio", ["-panyio.pytest_plugin"]),
    "pytest_asyncio": (
        r"(?s)\A(?!.*mark\.anyio).*async def",
        ["-ppytest_asyncio.plugin", "--asyncio-mode=auto", "-oasyncio_default_fixture_loop_scope=function"],
    ),
    "pytest_mock": (r"\bmocker\b", ["-ppytest_mock"]),
}


def check(tests: str | None, origin: Origin | None) -> None:
    """Raise `ValueError` for a test file that does not parse, lacks a module or has no test."""
    if tests is None:
        return
    try:
        tree = parse_or_raise(tests)
    except SyntaxError as error:
        raise ValueError(f"the tests are not valid Python: {error.msg}, at line {error.lineno}.") from None
    solution_names(tree, origin)
    if uses_pytest(tree):
        require("pytest", "Running test functions or classes", "pytest")
    elif not any(step["test"] for step in script_steps(tree)):
        raise ValueError("there are no tests. Write assert statements, or pytest functions named test_...")


def run(code: str, tests: str | Sequence[str], options: RunOptions, origin: Origin | None) -> Report:
    """Run a test file, or a list of separate tests, against the code."""
    separate = not isinstance(tests, str)
    text = without_test_runner(tests if isinstance(tests, str) else "\n".join(tests))
    tree = parse_or_raise(text)
    aliases = [] if separate else _aliases(tree, origin)
    files = files_beside(tree, origin, aliases) if origin else {}
    with_pytest = uses_pytest(tree)
    job: dict[str, Any] = {
        "code": without_test_runner(code),
        "aliases": aliases,
        "pytest_file": pytest_file(tree) if with_pytest else "",
        "pytest_options": _plugin_options(text) if with_pytest else [],
        "steps": [] if with_pytest else script_steps(tree),
        # One separate test that hangs must leave time for the others.
        "seconds_each": options.seconds / 10 if separate else 0,
        "trace": options.trace,
        "token": secrets.token_hex(8),
        "paths": packages(),
        "thread_stack": THREAD_STACK,
        "limits": {
            "RLIMIT_AS": MEMORY,
            "RLIMIT_FSIZE": FILE_SIZE,
            "RLIMIT_CPU": math.ceil(options.seconds * 2) + 5,
        },
    }
    preload = {"REFLEXION_PYTEST_FROM": os.pathsep.join(packages())} if with_pytest else {}
    policy = policy_for(
        options.seconds, options, memory=2 * MEMORY, readable=packages(), environment=_ENVIRONMENT | preload
    )
    files |= {"solution.py": job["code"].encode(errors="replace"), ".job": marshal.dumps(job)}
    return _read_report(sandbox.run_python(HARNESS, files, policy), job, options)


def _aliases(tree: ast.Module, origin: Origin | None) -> list[str]:
    try:
        return solution_names(tree, origin)
    except ValueError:  # `check` refuses such tests. Where it was not asked, the import fails as they run.
        return []


def _plugin_options(tests: str) -> list[str]:
    wanted = (
        options for name, (sign, options) in _PLUGINS.items() if re.search(sign, tests) and is_installed(name)
    )
    return [option for options in wanted for option in options]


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
        if running:
            results.append(Result(running, False, "was running at that moment"))
    elif not problem and count != len(results):
        problem = "Not every test ran."
    elif not problem and not count and job["pytest_file"]:
        problem = NO_TEST_RAN
    results += [Result(names[at] if names else "", False) for at in range(len(results), count)]
    return Report(results, problem, outcome.stdout)
