"""The job, and reports about it to the process outside: each test's error, values and lines run."""

import marshal
import os
import sys
from pathlib import Path
from types import FrameType
from typing import Any

SOLUTION, TESTS = "solution.py", "test_solution.py"
TRACED_LINES, SHOWN_LINES = 2_000, 16

job: dict[str, Any] = {}


def take_job() -> None:
    job.update(marshal.loads(Path(".job").read_bytes()))
    Path(".job").unlink()
    # Reports take over standard error, and all that the code prints goes to standard output.
    job.update(channel=os.dup(2), pid=os.getpid())
    os.dup2(1, 2)


def report(*fields: object) -> None:
    if os.getpid() != job["pid"]:  # A fork of the code has run on into the harness.
        os._exit(0)
    os.write(job["channel"], f"\n{job['token']} {fields!a}\n".encode())


def show(value: object, limit: int = 400) -> str:
    try:
        text = repr(value)
    except Exception:
        text = f"<{type(value).__name__}>"
    return text if len(text) <= limit else f"{text[: limit // 2]} ... {text[-limit // 2 :]}"


class TimeUp(BaseException):
    """A separate test has used its time. The code's own `except Exception` must not catch this."""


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
    if type(error).__name__ == "FixtureLookupError":
        return f"needs the fixture {getattr(error, 'argname', '')!r}, which is not defined"
    text = "did not finish in time" if isinstance(error, TimeUp) else f"raised {type(error).__name__}"
    if str(error):
        text += f": {str(error)[:600]}"
    return f"{text}, at line {lines[-1]}: {source_line(lines[-1])}" if lines else text


def source_line(number: int) -> str:
    return "".join(job["code"].split("\n")[number - 1 : number]).strip()[:200]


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

    def condition(self, value: object, wanted: str) -> object:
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

    def finish(self, error: BaseException | None) -> None:
        """Stop, and report the test's result."""
        sys.settrace(None)
        if error is None:
            report("result", True)
            return
        lines, half = self.lines, SHOWN_LINES // 2
        shown = lines if len(lines) <= SHOWN_LINES else [*lines[:half], "...", *lines[-half:]]
        report("result", False, describe(error), "\n".join(shown))
