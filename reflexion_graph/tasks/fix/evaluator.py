"""The user's own command as the evaluator of a diff."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from reflexion_graph.engine.messages.layout import bullets, paragraphs
from reflexion_graph.engine.runtime.driver import BuiltinRole, blocking, role_factory
from reflexion_graph.prompts import render
from reflexion_graph.roles import Evaluation, Request, Submission
from reflexion_graph.tasks.fix.check import Check, Checked
from reflexion_graph.tasks.fix.files import project_files
from reflexion_graph.tasks.fix.results import Baseline, baseline_of, counts, lost_tests
from reflexion_graph.tasks.fix.scope import Paths, Scope
from reflexion_graph.tasks.fix.suspects import Suspect
from reflexion_graph.tasks.fix.unfixable import require_fixable

LOST_NAMED, SUSPECTS_NAMED = 5, 6

_ADDS_A_SKIP = re.compile(r"^\+.*(?:\b(?:skip|xfail|importorskip|skipTest)\(|SkipTest|\bSkipped\b)", re.M)


@role_factory
def command_check(
    command: str,
    paths: Paths | None = None,
    *,
    folder: str | os.PathLike[str] = ".",
    timeout: float = 300,
    unconfined: bool = False,
) -> BuiltinRole[Submission, Evaluation]:
    """An evaluator that applies the answer, a diff, to a copy of the project and runs `command` there.

    The command also runs before the first trial, and `edit_files` is shown how it fails. An attempt passes if
    the command exits with 0, reports no failure, and every test that ran before still runs and passes. The
    score is the fraction of tests that pass.

    Args:
        command: A shell command, such as `pytest -q`.
        paths: The files and folders that the diff may touch, by default the whole project. Tests and the
            check's configuration may change only if they are named one by one.
        folder: Where the command runs, and what `paths` are relative to.
        timeout: Seconds for one run of the command.
        unconfined: Run the command with your own rights, outside the sandbox.
    """
    return check_evaluator(
        Check(command, Scope.of(paths, Path(folder), command), timeout, unconfined=unconfined)
    )


def check_evaluator(check: Check, known: Baseline | None = None) -> BuiltinRole[Submission, Evaluation]:
    """`known` saves the run before the first trial, where the caller has made it."""
    latest = known

    async def prepare(request: Request) -> dict[str, Any]:
        """What the actor needs to know of the failure, for the task's data."""
        nonlocal latest
        if known:
            return {}
        checked, latest = await blocking(lambda: run_before_edits(check, trace=True))
        failure = {"command": check.command, "output": checked.failure} if checked.problem else None
        return {"fix_failure": failure, "fix_suspects": [list(each) for each in checked.suspects]}

    async def evaluate(submission: Submission) -> Evaluation:
        notes = submission.notes if isinstance(submission.notes, dict) else {}
        before = notes.get("baseline") or latest
        if not before:  # After an early resume in a new process, or inside a user's own evaluator.
            _, before = await blocking(lambda: run_before_edits(check, trace=False))
        scope = replace(check.scope, protected=check.scope.protected | {*before["test_files"]})
        guarded = replace(check, scope=scope)

        def fails_anew(checked: Checked) -> bool:
            """Whether tracing could find other suspects than those that the actor has."""
            failed = [case.name for case in checked.failures]
            return failed != before["failed"] or not submission.task["data"].get("fix_suspects")

        checked = await blocking(lambda: guarded.run(submission.answer, fails_anew))
        evaluation = _judge(submission, before, checked, check.command)
        return evaluation if notes or known else replace(evaluation, notes={"baseline": before})

    return BuiltinRole(evaluate, prepare)


def run_before_edits(check: Check, *, trace: bool) -> tuple[Checked, Baseline]:
    """Run the check on the project as it is, and raise if no edit could make it pass."""
    checked, files = check.run(trace=lambda _: trace), project_files(check.scope.root)
    require_fixable(check, checked, files)
    baseline = baseline_of(checked.cases, checked.output)
    # pytest names files from its own root folder, which need not be ours.
    endings = tuple(f"/{name}" for name in baseline["test_files"])
    baseline["test_files"] = [name for name in files if f"/{name}".endswith(endings)]
    return checked, baseline


def _judge(submission: Submission, before: Baseline, checked: Checked, command: str) -> Evaluation:
    passed, failed = counts(checked.cases, checked.output)
    lost = lost_tests(before, checked.cases)
    if not before["ran"] and passed + failed < before["count"]:
        lost.append(f"{before['count'] - passed - failed} of {before['count']} tests")
    if _ADDS_A_SKIP.search(submission.answer):  # Also tests that could not even be imported before.
        known = {*before["skipped"], *before["ran"]}
        lost += [
            f"{c.title}: skipped" for c in checked.cases if c.outcome == "skipped" and c.name not in known
        ]
    total = passed + failed
    if checked.cases:  # Without a report, `lost` holds a sentence and not the tests.
        total += len(lost)
    total = max(total, before["count"])
    basis = f"your check: {command}"
    if not checked.problem and not lost:
        return Evaluation(True, basis=basis)
    # A crash or a failed import loses tests too, but then its own error says more.
    named = lost[:LOST_NAMED] if checked.exit_code == 0 or (checked.cases and not failed) else []
    feedback = paragraphs(
        checked.problem + (f" {failed} of {passed + failed} tests failed." if failed else ""),
        render(submission, "fix_lost_tests", tests=bullets(named)) if named else "",
        checked.summary,
        render(submission, "fix_suspects", places=_places(checked.suspects)) if checked.suspects else "",
    )
    # Where every test passes but another step of the check fails, the score must stay below a pass.
    if passed == total:
        total += 1
    return Evaluation(False, passed / total, feedback, basis)


def _places(suspects: Sequence[Suspect]) -> str:
    """The best few lines that are not close to each other."""
    chosen: list[tuple[str, int]] = []
    for name, line, _ in suspects:
        if len(chosen) < SUSPECTS_NAMED and all(name != other or abs(line - at) > 5 for other, at in chosen):
            chosen.append((name, line))
    return ", ".join(f"{name}:{line}" for name, line in chosen)
