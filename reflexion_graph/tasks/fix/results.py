"""Read which tests a check ran, and compare that with the run before the edit."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from typing_extensions import TypedDict

from reflexion_graph.engine.text import clip
from reflexion_graph.tasks.fix.summaries import summaries_in

FAILURES_IN_FULL, FAILURES_NAMED, FAILURE_LIMIT = 2, 6, 1_200
DAY = 86_400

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
    """The tests in JUnit reports. One that ran more than once has failed if it ever did."""
    cases: dict[str, Case] = {}
    for report in reports:
        try:
            root = ElementTree.fromstring(report.read_bytes().replace(f"{copy}/".encode(), b""))
        except ElementTree.ParseError:  # Cut short. Its tests then count as not run.
            continue
        for case in (_case(test) for test in root.iter("testcase") if test.get("name")):
            if case.name not in cases or cases[case.name].outcome != "failed":
                cases[case.name] = case
    return list(cases.values())


def _case(test: ElementTree.Element) -> Case:
    line = test.get("line", "")
    seconds = float(test.get("time", "").replace(",", "") or 0)
    case = Case(
        name=f"{test.get('classname', '')}::{test.get('name')}",
        outcome="passed",
        file=test.get("file", ""),
        line=int(line) + 1 if line.isdigit() else 0,
        seconds=seconds if 0 < seconds < DAY else 0,  # A test may have faked the clock.
    )
    failures = [each for each in test.iter() if each.tag in ("failure", "error")]
    result = failures[0] if failures else test.find("skipped")
    if result is None:
        return case
    return replace(
        case,
        outcome="failed" if failures else "skipped",
        message=result.get("message", ""),
        text=result.text or "",
    )


def counts(cases: Sequence[Case], output: str) -> tuple[int, int]:
    """How many tests passed and failed: by the report, else by the summaries that were printed."""
    if cases:
        outcomes = Counter(case.outcome for case in cases)
        return outcomes["passed"], outcomes["failed"]
    summaries = list(summaries_in(output))
    return sum(each.passed for each in summaries), sum(each.failed for each in summaries)


def shows_failure(cases: Sequence[Case], output: str) -> bool:
    """Whether a report or a summary contradicts an exit status of 0."""
    # A report covers each pytest of the check. Any other such summary was printed by a test.
    summaries = summaries_in(output, with_pytest=not cases)
    return any(case.outcome == "failed" for case in cases) or not all(each.is_clean for each in summaries)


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
        function = case.name.partition("[")[0]
        seen[function] += 1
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
