"""A pytest plug-in that keeps each JUnit report of a check, or records the lines that chosen tests run."""

from __future__ import annotations

import json
import os
import re
import shutil
import sys
import threading
import time
from collections.abc import Generator
from inspect import CO_OPTIMIZED
from pathlib import Path
from typing import Any

import pytest

MIN_FAILURES = 50  # With -x, one failure would hide which other tests pass.
MAX_LINE_EVENTS = {"first": 200_000, "failing": 2_000_000, "passing": 50_000}
PASSING_SECONDS = 1.5


def pytest_configure(config: Any) -> None:
    # Taken out of the environment, so that a pytest which a test starts does not report to us.
    reports = os.environ.pop("REFLEXION_REPORTS", None)
    os.environ["PYTEST_ADDOPTS"] = os.environ.get("REFLEXION_USERS_ADDOPTS", "")
    if config.option.maxfail:
        config.option.maxfail = max(config.option.maxfail, MIN_FAILURES)
    if plan := os.environ.get("REFLEXION_TRACE"):
        config.pluginmanager.register(Tracer(Path(plan)))
    elif reports and getattr(config.option, "xmlpath", None):
        report = Path(config.option.xmlpath).resolve()
        kept = Path(reports, f"{time.time_ns()}.xml")
        config.add_cleanup(lambda: report.exists() and shutil.copy(report, kept))


def words(name: str) -> str:
    """What a node's id and its name in a JUnit report have in common."""
    place, _, parameters = name.partition("[")
    return re.sub(r"\W+", " ", place.replace(".py::", "::", 1)).strip() + f"[{parameters}"


class Tracer:
    """Runs only the tests of a plan, and writes one line of JSON for each beside it."""

    def __init__(self, plan: Path) -> None:
        self.output = plan.with_name(f"{os.getpid()}.jsonl")
        chosen = json.loads(plan.read_text("utf-8"))
        self.kinds = {words(name): kind for kind in MAX_LINE_EVENTS for name in chosen[kind]}
        self.copy = os.environ["REFLEXION_COPY"] + os.sep
        self.passing_seconds = 0.0

    def pytest_ignore_collect(self, collection_path: Path, config: Any) -> bool | None:
        if config.rootpath not in collection_path.parents:
            return None
        name = collection_path.relative_to(config.rootpath).as_posix()
        start = words(f"{name}::").rstrip("[")
        return None if any(each.startswith(start) for each in self.kinds) else True

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        order = {name: at for at, name in enumerate(self.kinds)}
        chosen = [item for item in items if words(item.nodeid) in order]
        items[:] = sorted(chosen, key=lambda item: order[words(item.nodeid)])

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: Any) -> Generator[None, None, None]:
        kind, began = self.kinds[words(item.nodeid)], time.process_time()
        lines: set[tuple[str, int]] = set()
        left = MAX_LINE_EVENTS[kind]

        def on_line(frame: Any, event: str, argument: Any) -> Any:
            nonlocal left
            lines.add((frame.f_code.co_filename, frame.f_lineno))
            left -= 1
            if left < 0:
                sys.settrace(None)
            return on_line

        def on_call(frame: Any, event: str, argument: Any) -> Any:
            # Only functions: an import would run the first line of every definition in its module.
            name, is_function = frame.f_code.co_filename, frame.f_code.co_flags & CO_OPTIMIZED
            is_own = name.startswith(self.copy) and "site-packages" not in name
            return on_line if is_function and is_own else None

        threading.settrace(on_call)
        sys.settrace(on_call)
        yield
        sys.settrace(None)
        ran = [(name[len(self.copy) :], line) for name, line in lines if line]
        with self.output.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"kind": kind, "lines": ran}) + "\n")
        if kind == "passing":
            self.passing_seconds += time.process_time() - began
        if self.passing_seconds > PASSING_SECONDS:
            item.session.shouldstop = "Enough tests are traced."
