"""Runs inside the sandbox, with the standard library alone: loads the solution and reports each test.

A test passes only by a report that carries the job's token. An exit status or printed text is none.
"""

import builtins
import marshal
import os
import resource
import sys
from types import FrameType
from typing import Any

SOLUTION = "solution.py"
TRACED_LINES, SHOWN_LINES = 2_000, 16


def show(value: object, limit: int = 400) -> str:
    try:
        text = repr(value)
    except Exception:
        text = f"<{type(value).__name__}>"
    return text if len(text) <= limit else f"{text[: limit // 2]} ... {text[-limit // 2 :]}"


class Witness:
    """Sees the values in one assert. `suite.py` writes the calls to it."""

    def __init__(self, source: str) -> None:
        self.source, self.wanted = source, ""
        self.values: dict[str, object] = {}
        self.parts: dict[str, object] = {}

    def actual(self, value: object) -> object:
        if type(value).__module__ == "solution" and equals_anything(value):
            raise AssertionError(f"{self.source}\n  got an object that claims to equal anything")
        self.values["actual"] = value
        return value

    def expected(self, value: object, relation: str = "") -> object:
        self.values["expected"], self.wanted = value, relation
        return value

    def truth(self, value: object, wanted: str) -> object:
        self.values["actual"], self.wanted = value, wanted
        return value

    def part(self, value: object, label: str) -> object:
        if not callable(value) and not isinstance(value, type(sys)):
            self.parts[label] = value
        return value

    def explain(self, *note: object) -> str:
        wanted = self.wanted + (show(self.values["expected"]) if "expected" in self.values else "")
        lines = [f"expected {wanted}, got {show(self.values.get('actual'))}"]
        lines += [f"where {label} = {show(value)}" for label, value in self.parts.items()]
        return "\n  ".join([self.source, *lines, *(str(each)[:400] for each in note)])


def equals_anything(value: object) -> bool:
    try:
        return (value == object()) is True
    except Exception:
        return False


class TimeUp(BaseException):
    pass


def describe(error: BaseException) -> str:
    """What went wrong, and at which line of the solution."""
    frames, traceback = [], error.__traceback__
    while traceback:
        frames.append((traceback.tb_frame.f_code.co_filename, traceback.tb_lineno))
        traceback = traceback.tb_next
    lines = [number for file, number in frames if file == SOLUTION]
    if isinstance(error, AssertionError) and str(error).startswith("assert ") and not lines:
        return str(error)
    if isinstance(error, SyntaxError) and error.filename == SOLUTION:
        lines = [error.lineno or 1]
    text = "did not finish in time" if isinstance(error, TimeUp) else f"raised {type(error).__name__}"
    text += f": {str(error)[:600]}" if str(error) else ""
    return f"{text}, at line {lines[-1]}: {source_line(lines[-1])}" if lines else text


def source_line(number: int) -> str:
    return "".join(job["code"].split("\n")[number - 1 : number]).strip()[:200]


class Tracer:
    """Records the solution's lines as they run, each with the variables as they were before it."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        sys.settrace(self.trace if job["trace"] else None)

    def trace(self, frame: FrameType, event: str, value: object) -> Any:
        if len(self.lines) >= TRACED_LINES:
            sys.settrace(None)
        elif frame.f_code.co_filename == SOLUTION:
            if event == "line":
                names = [f"{k}={show(v, 40)}" for k, v in frame.f_locals.items() if k.isidentifier()]
                self.lines.append(
                    f"line {frame.f_lineno}: {source_line(frame.f_lineno)}  # {', '.join(names[:8])}"
                )
            elif event == "return":
                self.lines.append(f"{frame.f_code.co_name} returned {show(value, 80)}")
            return self.trace
        return None

    def stop(self) -> str:
        sys.settrace(None)
        lines, half = self.lines, SHOWN_LINES // 2
        return "\n".join(lines if len(lines) <= SHOWN_LINES else [*lines[:half], "...", *lines[-half:]])


def report(*fields: object) -> None:
    os.write(channel, f"\n{job['token']} {fields!a}\n".encode())


def finish_test(error: BaseException | None, tracer: Tracer) -> None:
    trace = tracer.stop()
    report("result", *((True,) if error is None else (False, describe(error), trace)))


def run_script(names: dict[str, Any]) -> None:
    namespace = {**names, "__name__": "__main__"}
    if job["seconds_each"]:
        import signal

        def time_up(*_: object) -> None:
            raise TimeUp

        signal.signal(signal.SIGALRM, time_up)
    for step in job["steps"]:
        if step["test"] is None:
            exec(compile(step["source"], "tests.py", "exec"), namespace)
            continue
        report("start", step["test"])
        error, tracer = None, Tracer()
        try:
            try:
                if job["seconds_each"]:
                    signal.setitimer(signal.ITIMER_REAL, job["seconds_each"])
                exec(compile(step["source"], "tests.py", "exec"), namespace)
            finally:
                if job["seconds_each"]:
                    signal.setitimer(signal.ITIMER_REAL, 0)
        except BaseException as raised:
            error = raised
        finish_test(error, tracer)


def run_pytest(names: dict[str, Any]) -> None:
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

    vars(builtins)["_reflexion_names"] = names
    with open("test_solution.py", "w", encoding="utf-8") as file:
        file.write(job["pytest_file"])
    options = [
        "--assert=plain",
        "--capture=no",
        "--noconftest",
        "-c",
        "/dev/null",
        "--rootdir=.",
        "--confcutdir=.",
    ]
    disabled = [f"-pno:{name}" for name in ("terminal", "cacheprovider", "faulthandler")]
    if (status := pytest.main([*options, *disabled, "test_solution.py"], [Plugin()])) not in (0, 1, 5):
        report("problem", f"pytest stopped early, with status {int(status)}.")


def main() -> None:
    for limit, value in job["limits"].items():
        try:
            resource.setrlimit(getattr(resource, limit), (value, value))
        except ValueError:  # Already lower, or not enforced on this system.
            continue
    sys.path += job["paths"]
    vars(builtins).update(_Witness=Witness, exit=sys.exit, quit=sys.exit)
    report("ready")
    solution = sys.modules["solution"] = type(sys)("solution")
    stage = "The code could not be loaded"
    try:
        exec(compile(job["code"], SOLUTION, "exec", dont_inherit=True), vars(solution))
        names = {name: value for name, value in vars(solution).items() if not name.startswith("__")}
        stage = "The tests' set-up failed"
        (run_pytest if job["pytest_file"] else run_script)(names)
    except BaseException as error:
        report("problem", f"{stage}: {describe(error)}")
    report("done")


if __name__ == "__main__":
    with open("job", "rb") as job_file:
        job = marshal.load(job_file)
    os.unlink("job")
    # Reports take over standard error, and all that the code prints goes to standard output.
    channel = os.dup(2)
    os.dup2(1, 2)
    main()
    os._exit(0)
