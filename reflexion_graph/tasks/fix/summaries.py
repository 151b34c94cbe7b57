"""Read the summaries that test runners print, for a check that gives no report or hides its exit status."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

_PASSED, _FAILED = ("passed", "passing", "pass"), ("failed", "failing", "fail")
# Any other outcome in a summary, such as "error" or "cancelled", keeps the check from passing.
_HARMLESS = {
    *_PASSED,
    *("skipped", "deselected", "xfailed", "xpassed", "warning", "warnings", "rerun", "subtests passed"),
    *("ignored", "measured", "filtered out", "pending", "todo", "total"),
    *("expected fail", "expected failures"),
}

_COUNT = re.compile(r"\b(\d{1,9}) ([a-z]+(?: (?!in\b)[a-z]+)?)")
_PYTEST = re.compile(r"^=* ?((?:\d+ [a-z]+(?: [a-z]+)?, )*+\d+ [a-z]+(?: [a-z]+)?) in [\d.]+s\b.*", re.M)
_CARGO_JEST_VITEST_MOCHA = re.compile(
    r"^test result: .*|^ *Tests:? +\d+ (?:passed|failed|skipped|todo).*"
    r"|^ +\d+ (?:passing|failing)(?: \(\w+\))?$",
    re.M,
)
_NODE = re.compile(r"^[#\u2139] (pass|fail|cancelled) (\d{1,9})$", re.M)
_UNITTEST = re.compile(r"^Ran (\d{1,9}) tests? in [\d.]+s$\n*(.*)", re.M)
_CARGO_START = re.compile(r"^running \d+ tests?$", re.M)
# Verdicts with no count of tests: unittest's last line, Go's, and a file that Jest or Vitest cannot load.
_FAILING_VERDICT = re.compile(
    r"^FAILED \([a-z ]+=\d+.*|^FAIL(?:\t.*)?$|^ *Test (?:Suites:|Files) +[1-9]\d* failed.*", re.M
)


@dataclass(frozen=True)
class Summary:
    """`is_clean` says that every outcome in it is known to be harmless."""

    passed: int
    failed: int
    is_clean: bool


def summaries_in(output: str, *, with_pytest: bool = True) -> Iterator[Summary]:
    """Each summary of pytest, unittest, cargo, Go, Jest, Vitest, Mocha and `node --test` in an output."""
    output = output.replace("\r\n", "\n")
    for line in _PYTEST.findall(output) if with_pytest else ():
        outcomes = _outcomes(line)
        if outcomes.keys() & {"passed", "failed", "error", "errors"}:  # Not "3 files built in 2s".
            yield _summary(outcomes)
    for line in _CARGO_JEST_VITEST_MOCHA.findall(output):
        yield _summary(_outcomes(line))
    for outcome, number in _NODE.findall(output):
        yield _summary(Counter({outcome: int(number)}))
    for ran, verdict in _UNITTEST.findall(output):
        yield _unittest_summary(int(ran), verdict)
    if _FAILING_VERDICT.search(output):
        yield Summary(0, 0, is_clean=False)


def cargo_was_cut_short(output: str) -> bool:
    return output.count("test result: ") < len(_CARGO_START.findall(output))


def _outcomes(line: str) -> Counter[str]:
    return Counter({outcome: int(number) for number, outcome in _COUNT.findall(line)})


def _summary(outcomes: Counter[str]) -> Summary:
    return Summary(
        passed=sum(outcomes[word] for word in _PASSED),
        failed=sum(outcomes[word] for word in _FAILED),
        is_clean=all(outcome in _HARMLESS for outcome, number in outcomes.items() if number),
    )


def _unittest_summary(ran: int, verdict: str) -> Summary:
    """`verdict` is the line after "Ran 9 tests", such as `FAILED (failures=1, skipped=2)`."""
    if not re.match(r"OK\b|FAILED\b", verdict):
        # No test ran, or this is Twisted's runner, or the output was cut before its verdict.
        return Summary(0, 0, is_clean=ran == 0 or verdict.startswith("PASSED"))
    outcomes = {outcome: int(number) for outcome, number in re.findall(r"(\w[\w ]*)=(\d{1,9})", verdict)}
    tests = max(ran - outcomes.pop("skipped", 0) - outcomes.pop("expected failures", 0), 0)
    failed = min(sum(outcomes.values()), tests)  # Each failing subtest is counted.
    return Summary(tests - failed, failed, is_clean=verdict.startswith("OK"))
