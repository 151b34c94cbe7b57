"""Check code by the best evidence there is: the user's tests, else examples and self-written tests."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from reflexion_graph.engine.messages.layout import paragraphs, reviewer_messages
from reflexion_graph.engine.models.replies import ask
from reflexion_graph.engine.runtime.driver import BuiltinRole, blocking, role_factory
from reflexion_graph.engine.text import clip, read_text
from reflexion_graph.evaluators.judge import judge_criteria
from reflexion_graph.prompts import render
from reflexion_graph.roles import Evaluation, Submission
from reflexion_graph.tasks.code.agreement import Behaviour, behaviour_of, scores
from reflexion_graph.tasks.code.language import Language, Report, Result, RunOptions
from reflexion_graph.tasks.code.registry import LANGUAGES, for_test_file, language_named
from reflexion_graph.tasks.sandbox import require_sandbox

MAX_SELF_TESTS = 20
MAX_FAILURES_SHOWN = 20

# How Python and Rust say that they were refused a thread, a process or memory.
_AT_A_LIMIT = re.compile(
    r"can't start new thread|failed to spawn thread|raised MemoryError|memory allocation of \d+ bytes failed"
    r"|raised BlockingIOError: \[Errno 11\]"
)


@role_factory
def code_tests(
    tests: str | Path | Sequence[str] | None = None,
    *,
    language: str | Language = "python",
    timeout: float = 10,
    examples: bool = True,
    self_tests: bool = True,
    trace: bool = False,
    explain: bool = False,
    unconfined: bool = False,
) -> BuiltinRole[Submission, Evaluation]:
    """An evaluator that runs the answer against tests, in the sandbox.

    Args:
        tests: Asserts or a test file's text, which the actor sees only as failures. With a `Path`, Python
            tests can also use the files beside them. Without any, the task's `data["tests"]` are used,
            and without those, examples and self-written tests.
        language: "python", "rust" or a `Language`. Give `write_code` the same.
        timeout: Seconds of CPU time for all the tests of one attempt.
        examples: Whether to read tests from the examples in the task.
        self_tests: Whether to have the model write tests.
        trace: Add the lines that a failing Python test ran to the feedback.
        explain: Have the model explain code that nothing can test, and judge the explanation.
        unconfined: Run the code with your own rights, outside the sandbox.

    Raises:
        ValueError: The tests cannot be used. Some errors show only as a run starts, before any model call.
        SandboxError: This system has no sandbox, or lacks the language's toolchain.
    """
    if not 0 < timeout <= 86_400:
        raise ValueError(f"timeout must be above 0 seconds and at most a day, not {timeout!r}.")
    chosen = language_named(language)
    if isinstance(tests, Path):
        chosen, tests = for_test_file(chosen, tests), read_text(tests)
    verifier = Verifier(chosen, RunOptions(timeout, trace, unconfined), examples, self_tests, explain)
    fixed = None if tests is None else _as_file(tests)
    chosen.check(fixed)
    if not unconfined or chosen.name in LANGUAGES:  # A user's own language may need no sandbox.
        require_sandbox(unconfined=unconfined)

    def tests_for(submission: Submission) -> str | None:
        given = submission.task["data"].get("tests")
        return _as_file(given) if given and fixed is None else fixed

    async def prepare(submission: Submission) -> None:
        if (given := tests_for(submission)) is not None:
            await blocking(lambda: chosen.check(given))
            await blocking(lambda: chosen.rehearse(given, verifier.options))

    async def evaluate(submission: Submission) -> Evaluation:
        if (given := tests_for(submission)) is None:
            return await verifier.by_weaker_evidence(submission)
        if fixed is None:  # A user's own evaluator can call this one, and then nothing has prepared it.
            await blocking(lambda: chosen.check(given))
        return await verifier.by_tests(submission, given)

    return BuiltinRole(evaluate, prepare)


def _as_file(tests: str | Sequence[str]) -> str:
    return tests if isinstance(tests, str) else "\n".join(tests)


@dataclass(frozen=True)
class Verifier:
    """The ways to check an attempt, with the settings of `code_tests`."""

    language: Language
    options: RunOptions
    examples: bool
    self_tests: bool
    explain: bool

    async def run(self, submission: Submission, tests: str | Sequence[str]) -> Report:
        code = self.language.source_of(submission.answer, submission.task["prompt"])
        return await blocking(lambda: self.language.run(code, tests, self.options))

    async def by_tests(self, submission: Submission, tests: str) -> Evaluation:
        report = await self.run(submission, tests)
        passed, count = sum(result.passed for result in report.results), len(report.results)
        if report.problem and passed == count:  # The score must stay below that of a pass.
            count += 1
        score = passed / count if count else 0.0
        feedback = paragraphs(report.problem, _failures(submission, "tests_failed", report.results))
        return Evaluation(report.passed, score, _with_output(submission, feedback, report), _basis(report))

    async def by_weaker_evidence(self, submission: Submission) -> Evaluation:
        notes = submission.notes or {"tests": None, "behaviours": {}}
        examples = self.language.examples(submission.task["prompt"]) if self.examples else []
        own: list[str] | None = notes["tests"]
        if own is None and self.self_tests:
            own = await self.write_tests(submission, examples)
        report = await self.run(submission, [*examples, *(own or [])])
        if not report.results and not report.problem:
            return await self.without_tests(submission)

        given, doubtful = report.results[: len(examples)], report.results[len(examples) :]
        behaviours: dict[str, Behaviour] = dict(notes["behaviours"])
        behaviours[str(len(submission.trials))] = behaviour_of(given, doubtful)
        *rescored, score = scores([behaviours.get(str(at)) for at in range(len(submission.trials) + 1)])
        feedback = paragraphs(
            report.problem,
            _failures(submission, "examples_failed", given),
            _failures(submission, "self_tests_failed", doubtful),
        )
        basis = [_tally(given, "example"), _tally(doubtful, "self-written test")]
        return Evaluation(
            report.passed,
            1.0 if report.passed else score,
            _with_output(submission, feedback, report),
            " and ".join(filter(None, basis)) or "the code does not load",
            rescored,
            {"tests": own, "behaviours": behaviours},
            by_model=any(result.usable for result in doubtful),
        )

    async def write_tests(self, submission: Submission, examples: list[str]) -> list[str] | None:
        """The model sees the attempt's signatures but not its body, so that it cannot copy a mistake."""
        code = self.language.source_of(submission.answer, submission.task["prompt"])
        if not (signatures := "\n".join(self.language.signatures(code))):
            return None
        request = render(submission, "write_tests", signatures=signatures, form=self.language.test_form)
        reply = await ask(
            submission.model, reviewer_messages(submission, "tester", request), save_as="write_tests"
        )
        return self.language.usable_tests(reply["text"], code, examples)[:MAX_SELF_TESTS]

    async def without_tests(self, submission: Submission) -> Evaluation:
        notes: dict[str, object] = {"tests": [], "behaviours": {}}
        if self.explain:
            messages = reviewer_messages(submission, "explain", submission.answer)
            explanation = (await ask(submission.model, messages, save_as="explain"))["text"]
            verdict = await judge_criteria(submission, [render(submission, "explain_criterion")], explanation)
            if verdict.passed is False:
                feedback = paragraphs(explanation, verdict.feedback)
                basis = "the model's own explanation of the code"
                return Evaluation(False, 0.0, feedback, basis, notes=notes, by_model=True)
        return Evaluation(None, basis="no tests, no examples and no usable self-written test", notes=notes)


def _basis(report: Report) -> str:
    if not any(result.passed or result.message for result in report.results):
        return "the tests could not run"
    if report.problem and all(result.passed for result in report.results):
        return "the tests did not finish"
    return _tally(report.results, "test")


def _tally(results: Sequence[Result], noun: str) -> str:
    """For example, "1 of 4 tests failed" or "all 4 tests passed"."""
    verdicts = [result.passed for result in results if result.usable]
    count, failed = len(verdicts), verdicts.count(False)
    if count <= 1:
        return f"1 {noun} {'failed' if failed else 'passed'}" if count else ""
    return f"{failed} of {count} {noun}s failed" if failed else f"all {count} {noun}s passed"


def _failures(submission: Submission, prompt: str, results: Sequence[Result]) -> str:
    failed = [result for result in results if not result.passed and result.message]
    if not failed:
        return ""
    lines = [
        each.message if each.message.startswith(each.test) else f"{each.test}\n  {each.message}"
        for each in failed[:MAX_FAILURES_SHOWN]
    ]
    if len(failed) > len(lines):
        lines.append(f"... and {len(failed) - len(lines)} more")
    trace = render(submission, "trace", trace=failed[0].trace) if failed[0].trace else ""
    return paragraphs(render(submission, prompt, failures="\n".join(lines)), trace)


def _with_output(submission: Submission, feedback: str, report: Report) -> str:
    """The feedback on a failure, with any limit of the sandbox that caused it, and what the code printed."""
    if not feedback:
        return ""
    limits = render(submission, "sandbox_limits") if _AT_A_LIMIT.search(feedback) else ""
    output = clip(report.output.strip(), 800)
    return paragraphs(feedback, limits, render(submission, "printed", output=output) if output else "")
