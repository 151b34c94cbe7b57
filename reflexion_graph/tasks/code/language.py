"""What the code actor and the code evaluator need to know of a programming language."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from reflexion_graph.tasks.sandbox import Outcome, Policy


@dataclass(frozen=True)
class RunOptions:
    """The `timeout`, `trace` and `unconfined` that `code_tests` was given."""

    seconds: float = 10
    trace: bool = False
    unconfined: bool = False


@dataclass(frozen=True)
class Result:
    """One test's result. A test that never ran has not passed, and has no message."""

    test: str
    passed: bool
    message: str = ""
    trace: str = ""
    usable: bool = True  # False for a separate test that does not compile, while others do.


@dataclass(frozen=True)
class Report:
    """`problem` says why the code did not load or the tests did not all run."""

    results: list[Result] = field(default_factory=list)
    problem: str = ""
    output: str = ""

    @property
    def passed(self) -> bool:
        verdicts = [result.passed for result in self.results if result.usable]
        return bool(verdicts) and all(verdicts) and not self.problem


@dataclass(frozen=True, kw_only=True)
class Language:
    """A language. Only `name`, `extract` and `run` are needed to check code against the user's tests."""

    name: str
    extract: Callable[[str, str], str]
    """(reply, specification) to a whole source file; empty if the reply holds no code."""
    run: Callable[[str, str | Sequence[str], RunOptions], Report]
    """Run code against a test file, or against a list of separate tests, with a result for each."""
    check: Callable[[str | None], object] = lambda tests: None
    """Raise if the toolchain is missing, or if this test file cannot be used."""
    rehearse: Callable[[str, RunOptions], object] = lambda tests, options: None
    """Try a test file without any code, and raise `ValueError` if no code could make it run."""
    examples: Callable[[str], list[str]] = lambda specification: []
    """The specification's examples, as tests."""
    signatures: Callable[[str], list[str]] = lambda code: []
    """The first line of each function or class in some code."""
    usable_tests: Callable[[str, str, Sequence[str]], list[str]] = lambda reply, code, examples: []
    """The tests in a model's reply that parse, call the code and contradict no example."""
    test_form: str = ""
    """How one test looks, for the model that writes them."""

    def source_of(self, answer: str, specification: str) -> str:
        """The answer as it is, unless it is a model's whole reply, as from an actor that extracts nothing."""
        is_reply = answer.startswith("```") or ("```" in answer and not self.signatures(answer))
        return self.extract(answer, specification) if is_reply else answer


def policy_for(seconds: float, options: RunOptions, **rights: Any) -> Policy:
    """A policy with `seconds` of CPU time. Code that sleeps uses none, and is stopped much later."""
    return Policy(cpu_seconds=seconds, seconds=3 * seconds + 3, unconfined=options.unconfined, **rights)


def why_unfinished(outcome: Outcome, options: RunOptions) -> str:
    """The feedback on a program that ended before its last test."""
    if outcome.timed_out:
        return f"Stopped at the time limit of {options.seconds:g} s. Is there an endless loop?"
    if outcome.exit_code < 0:
        return "The process was killed before the tests finished: it crashed or used too much memory."
    return f"The process exited with status {outcome.exit_code} before the tests finished."
