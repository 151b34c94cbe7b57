"""Runs inside the sandbox, with the standard library alone: loads the solution and reports each test.

A test passes only by a report that carries the job's token. An exit status or printed text is none.
"""

import _thread
import builtins
import os
import resource
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType

from .reports import SOLUTION, Witness, describe, job, report, take_job
from .running import register, run_pytest, run_script

# Importing pytest takes longer than most tests, so a supervisor for them does it once, before it forks.
if folders := os.environ.get("REFLEXION_PYTEST_FROM"):
    before = sys.path[:]
    sys.path[:] = [*before[:-1], *folders.split(os.pathsep)]
    with suppress(ImportError):
        import_module("pytest")
    sys.path[:] = before


def main() -> None:
    take_job()
    for limit, value in job["limits"].items():
        try:
            resource.setrlimit(getattr(resource, limit), (value, value))
        except ValueError:  # Already lower, or not enforced on this system.
            continue
    _thread.stack_size(job["thread_stack"])
    sys.path += [str(Path.cwd()), *job["paths"]]
    sys.argv[:] = [SOLUTION]
    vars(builtins).update(_Witness=Witness, exit=sys.exit, quit=sys.exit)
    report("ready")
    solution = sys.modules["solution"] = ModuleType("solution")
    solution.__file__ = str(Path.cwd() / SOLUTION)
    stage = "The code could not be loaded"
    try:
        exec(compile(job["code"], SOLUTION, "exec", dont_inherit=True), vars(solution))
        for name in job["aliases"]:
            register(name, solution)
        stage = "The tests' set-up failed"
        (run_pytest if job["pytest_file"] else run_script)(solution)
    except BaseException as error:
        report("problem", f"{stage}: {describe(error)}")
    report("done")
