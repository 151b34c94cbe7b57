"""Run tests with pytest."""

from pathlib import Path
from types import ModuleType
from typing import Any

from .modules import module_for_tests
from .reports import TESTS, describe, job, report
from .tracer import Tracer, finish_test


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
                finish_test(self.error, self.tracer)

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
