"""The job, and reports about it to the process outside."""

import marshal
import os
from pathlib import Path
from typing import Any

SOLUTION, TESTS = "solution.py", "test_solution.py"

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
