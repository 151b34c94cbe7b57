"""Run the tests, as plain statements or with pytest, with the solution's names in reach."""

import builtins
import re
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from .reports import TESTS, TimeUp, Tracer, describe, job, report


def run_script(solution: ModuleType) -> None:
    namespace = module_for_tests("__main__", solution)
    for step in job["steps"]:
        if step["test"] is None:
            exec(compile(step["source"], "tests.py", "exec"), namespace)
            continue
        report("start", step["test"])
        error, tracer = None, Tracer()
        try:
            with time_limit(job["seconds_each"]):
                exec(compile(step["source"], "tests.py", "exec"), namespace)
        except BaseException as raised:
            error = raised
        tracer.finish(error)


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raise `TimeUp` after so much CPU time, or once the test has been asleep for much longer."""
    used, pause = time.process_time(), max(3 * seconds, 1.0)

    def time_up(number: int, _: object) -> None:
        nonlocal used
        before, used = used, time.process_time()
        if number == signal.SIGPROF or used - before < 0.002:
            raise TimeUp

    try:
        if seconds:
            signal.signal(signal.SIGPROF, time_up)
            signal.signal(signal.SIGALRM, time_up)
            signal.setitimer(signal.ITIMER_PROF, seconds)
            signal.setitimer(signal.ITIMER_REAL, pause, pause)
        yield
    finally:
        if seconds:
            signal.setitimer(signal.ITIMER_PROF, 0)
            signal.setitimer(signal.ITIMER_REAL, 0)


def run_pytest(solution: ModuleType) -> None:
    import pytest

    class Plugin:
        error: BaseException | None = None
        skipped = False

        def pytest_collection_modifyitems(self, items: list[Any]) -> None:
            # The solution's own `test_...` functions are not the user's tests.
            items[:] = [item for item in items if getattr(item.obj, "__module__", "") != "solution"]
            report("count", len(items))

        def pytest_exception_interact(self, node: object, call: Any) -> None:
            if isinstance(node, pytest.Collector):
                error = call.excinfo.value
                report("problem", f"The tests could not be loaded: {describe(error.__cause__ or error)}")

        @pytest.hookimpl(wrapper=True)
        def pytest_runtest_makereport(self, item: Any, call: Any) -> Any:
            made = yield
            if made.failed:
                self.error = self.error or (
                    call.excinfo.value if call.excinfo else Exception(made.longreprtext)
                )
            self.skipped = self.skipped or made.skipped
            return made

        def pytest_runtest_logstart(self, nodeid: str) -> None:
            report("start", nodeid.partition("::")[2])
            self.error, self.skipped, self.tracer = None, False, Tracer()

        def pytest_runtest_logfinish(self) -> None:
            if self.skipped and not self.error:
                report("skipped")
            else:
                self.tracer.finish(self.error)

    Path(TESTS).write_text(job["pytest_file"], encoding="utf-8")
    namespace = module_for_tests("test_solution", solution)  # pytest finds it already imported.
    try:
        exec(compile(job["pytest_file"], namespace["__file__"], "exec"), namespace)
    except BaseException as error:
        report("problem", f"The tests could not be loaded: {describe(error)}")
        return
    options = ["--assert=plain", "--capture=no", "--noconftest", "-c", "/dev/null"]
    options += ["--rootdir=.", "--confcutdir=."]
    options += [f"-pno:{name}" for name in ("terminal", "cacheprovider", "faulthandler")]
    status = pytest.main([*options, *job["pytest_options"], TESTS], [Plugin()])
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED):
        report("problem", f"pytest stopped early, with status {int(status)}.")


def module_for_tests(name: str, solution: ModuleType) -> dict[str, Any]:
    """A module that starts with the solution's names. What the tests assign never reaches the solution."""
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(Path.cwd() / TESTS)
    declared = re.findall(r"\bglobal +([\w, ]+)", job["code"])
    rebound = {name.strip() for names in declared for name in names.split(",")}

    class Live(dict[str, Any]):
        """A copy of a global that the solution rebinds would go stale, so those are looked up each time."""

        def __getitem__(self, name: str) -> Any:
            return (vars(solution) if name in rebound and name in vars(solution) else vars(builtins))[name]

    names = vars(module)
    names.update({k: v for k, v in vars(solution).items() if not k.startswith("__") and k not in rebound})
    if rebound:
        names["__builtins__"] = Live(vars(builtins))
    return names


def register(name: str, module: ModuleType) -> None:
    """Make a dotted name importable, with empty packages above it unless they are beside the tests."""
    sys.modules[name] = module
    parent, _, last = name.rpartition(".")
    if parent:
        if parent not in sys.modules:
            register(parent, package := ModuleType(parent))
            package.__path__ = [str(Path.cwd().joinpath(*parent.split(".")))]
        setattr(sys.modules[parent], last, module)
