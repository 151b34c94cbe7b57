"""The lines that a test ran, for `trace=True`."""

import sys
from types import FrameType
from typing import Any

from .reports import SOLUTION, describe, job, report, show, source_line

TRACED_LINES, SHOWN_LINES = 2_000, 16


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


def finish_test(error: BaseException | None, tracer: Tracer) -> None:
    trace = tracer.stop()
    if error is None:
        report("result", True)
    else:
        report("result", False, describe(error), trace)
