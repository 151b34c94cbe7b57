"""A pytest plug-in that lets the suite pass on a system where no sandbox can start.

There it skips the tests marked `confinement`, and says so. All other tests run only code that the suite
itself scripts, so they run that unconfined. `pytest --without-landlock` shows this on any Linux.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from reflexion_graph.tasks.sandbox import SandboxError, require_sandbox
from reflexion_graph.tasks.sandbox.supervisor import call, seccomp

LANDLOCK_CALLS = (444, 445, 446)
SANDBOX_ERROR = "TEST_SUITE_SANDBOX_ERROR"  # A variable, so that pytest-xdist's workers see it too.

# The product has no such switch, so the interpreters that tests start get this as `sitecustomize`.
UNCONFINE = """
try:
    from reflexion_graph.tasks.sandbox import probe, workers
except ImportError:
    pass
else:
    probe._try_sandbox = lambda *_: None
    workers.job_for = lambda *given, job_for=workers.job_for: {**job_for(*given), "confined": False}
"""


def deny(calls, action):
    """Make these system calls fail in this thread, and in all that it starts, as a container does."""
    call("prctl", 38, 1, 0, 0, 0)  # PR_SET_NO_NEW_PRIVS
    seccomp.install(seccomp.assemble([(each, action) for each in calls], newer_calls=seccomp.ALLOW))


def pytest_addoption(parser):
    parser.addoption("--without-landlock", action="store_true", help="have the kernel report no Landlock")


def pytest_configure(config):
    config.addinivalue_line("markers", "confinement: needs a sandbox; with 'linux', that of Linux")
    if config.getoption("without_landlock", False):
        deny(LANDLOCK_CALLS, seccomp.ABSENT)
    try:
        require_sandbox()
    except SandboxError as error:
        os.environ[SANDBOX_ERROR] = str(error).partition(" To run such")[0]
        folder = tempfile.mkdtemp()
        config.add_cleanup(lambda: shutil.rmtree(folder))
        Path(folder, "sitecustomize.py").write_text(UNCONFINE)
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
        exec(UNCONFINE, {})


def pytest_runtest_setup(item):
    for mark in item.iter_markers("confinement"):
        if SANDBOX_ERROR in os.environ:
            pytest.skip("no sandbox can start here")
        if "linux" in mark.args and sys.platform != "linux":
            pytest.skip("only Linux confines this")


def pytest_terminal_summary(terminalreporter):
    if SANDBOX_ERROR in os.environ:
        terminalreporter.write_line(
            f"{os.environ[SANDBOX_ERROR]} The tests of confinement were skipped, "
            "and the others ran their scripted code unconfined.",
            yellow=True,
        )
