"""Read which tests a check ran, and compare that with the run before the edit."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from typing_extensions import TypedDict

from reflexion_graph.text import clip

FAILURES_IN_FULL, FAILURES_NAMED, FAILURE_LIMIT = 2, 6, 1_200
DAY = 86_400

# The summaries of pytest, cargo, Jest, Vitest and Mocha, and those of `node --test`.
_SUMMARY = re.compile(
    r"^(?:test result: | *Tests:? |=* ?(?=\d+ \w+.* in [\d.]+s)| +(?=\d+ \w+ing\b)).*", re.M
)
_COUNT = re.compile(r"\b(\d+) (pass|fail)(?:ed|ing)\b")
_NODE_COUNT = re.compile(r"^[#\u2139] (pass|fail) (\d+)$", re.M)
_UNITTEST = re.compile(r"^Ran (\d+) tests? in .*\n+(?:OK|FAILED)(.*)", re.M)
_UNITTEST_FRAME = re.compile(r'^Traceback .*\n  File "(.+)", line \d+, in test', re.M)
_TRACEBACK_LINE = re.compile(r"[>E] |\S+:\d+:|\w+ = ")


@dataclass(frozen=True)
class Case:
    """One test in a JUnit report. An expected failure counts as skipped."""

    name: str
    outcome: Literal["passed", "failed", "skipped"]
    file: str = ""
    line: int = 0
    seconds: float = 0
    message: str = ""
    text: str = ""

    @property
    def is_module(self) -> bool:
        """pytest reports a file that it could not import, or skipped whole, as a test without a class."""
        return self.name.startswith("::")

    @property
    def title(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return place if self.is_module and place else f"{place} {self.name.partition('::')[2]}".strip()


class Baseline(TypedDict):
    """The check before any edit, as JSON."""

    ran: list[str]  # The tests that passed or failed, where there was a JUnit report.
    failed: list[str]
    skipped: list[str]
    count: int  # How many passed or failed, also where only a summary was printed.
    test_files: list[str]


def read_reports(reports: Iterable[Path], copy: Path) -> list[Case]:
    from junitparser import JUnitXml, JUnitXmlError, Skipped
    from junitparser.junitparser import Attr

    cases: dict[str, Case] = {}
    for report in reports:
        try:
            suites = JUnitXml.fromstring(report.read_bytes().replace(f"{copy}/".encode(), b""))
        except (JUnitXmlError, SyntaxError):  # Cut short. Its tests then count as not run.
            continue
        for test in (test for suite in suites for test in suite if test.name):
            name = f"{test.classname or ''}::{test.name}"
            file, line = (Attr(key).__get__(test, None) for key in ("file", "line"))  # type: ignore[no-untyped-call]
            result = min(test.result, key=lambda each: isinstance(each, Skipped), default=None)
            case = Case(
                name,
                "passed" if result is None else "skipped" if isinstance(result, Skipped) else "failed",
                file or "",
                int(line) + 1 if line and line.isdigit() else 0,
                seconds if 0 < (seconds := test.time or 0) < DAY else 0,  # A test may have faked the clock.
                *(() if result is None else (result.message or "", result.text or "")),
            )
            if name not in cases or cases[name].outcome != "failed":
                cases[name] = case
    return list(cases.values())


def counts(cases: Sequence[Case], output: str) -> tuple[int, int]:
    """How many tests passed and failed: by the report, else by the summaries that were printed."""
    if cases:
        outcomes = Counter(case.outcome for case in cases)
        return outcomes["passed"], outcomes["failed"]
    found = [each for line in _SUMMARY.findall(output) for each in _COUNT.findall(line)]
    found += [(number, kind) for kind, number in _NODE_COUNT.findall(output)]
    passed, failed = (sum(int(number) for number, kind in found if kind == each) for each in ("pass", "fail"))
    for ran, rest in _UNITTEST.findall(output):
        others = {kind: int(number) for kind, number in re.findall(r"(\w[\w ]*)=(\d+)", rest)}
        tests = max(int(ran) - others.pop("skipped", 0) - others.pop("expected failures", 0), 0)
        wrong = min(sum(others.values()), tests)  # Each failing subtest is counted.
        passed, failed = passed + tests - wrong, failed + wrong
    return passed, failed


def baseline_of(cases: Sequence[Case], output: str) -> Baseline:
    # A doctest's file is source, and its name is that of a module or a definition.
    files = {case.file for case in cases if re.search(r"::test[^.\[]*(?:\[|$)", case.name)}
    files |= set(_UNITTEST_FRAME.findall(output))
    return Baseline(
        ran=[case.name for case in cases if case.outcome != "skipped"],
        failed=[case.name for case in cases if case.outcome == "failed"],
        skipped=[case.name for case in cases if case.outcome == "skipped"],
        count=sum(counts(cases, output)),
        test_files=sorted(files),
    )


def lost_tests(before: Baseline, cases: Sequence[Case]) -> list[str]:
    """The tests that ran before the edit, and are now skipped or gone, each with the reason."""
    now = {case.name: case for case in cases}
    ran = [case.name for case in cases if case.outcome != "skipped"]
    # The ids of a test's parameters can differ between runs, so their number decides.
    had, has = (Counter(name.partition("[")[0] for name in names) for names in (before["ran"], ran))
    groups = {name.partition("::")[0] for name in ran}
    lost = []
    for name in before["ran"]:
        if name in now:
            if now[name].outcome == "skipped":
                lost.append(f"{now[name].title}: skipped, or expected to fail ({now[name].message[:100]})")
        elif name.startswith("::"):
            if not any(f"{group}.".startswith(f"{name[2:]}.") for group in groups):
                lost.append(f"{name[2:]}: none of its tests ran")
        elif has[name.partition("[")[0]] < had[name.partition("[")[0]]:
            lost.append(f"{name}: did not run")
    return lost


def varied(failures: Sequence[Case]) -> list[Case]:
    """The first failure of each test function, then the second of each, and so on."""
    seen: Counter[str] = Counter()
    turns = []
    for case in failures:
        seen[function := case.name.partition("[")[0]] += 1
        turns.append(seen[function])
    return [case for _, case in sorted(zip(turns, failures, strict=True), key=lambda pair: pair[0])]


def digest(failures: Sequence[Case]) -> str:
    """A few failures without the source that pytest prints around them, and the names of some more."""
    lines = []
    for at, case in enumerate(varied(failures)[:FAILURES_NAMED]):
        lines.append(f"FAILED {case.title[:200]}")
        if at < FAILURES_IN_FULL:
            every = case.text.splitlines()
            marked = any(line.startswith("E ") for line in every)
            kept = [line[:200] for line in every if not marked or _TRACEBACK_LINE.match(line)]
            lines += [clip("\n".join(kept) or case.message, FAILURE_LIMIT), ""]
    if len(failures) > FAILURES_NAMED:
        lines.append(f"... and {len(failures) - FAILURES_NAMED} more")
    return "\n".join(lines).strip()
