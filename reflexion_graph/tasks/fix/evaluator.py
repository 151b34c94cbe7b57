"""The user's own command as the evaluator of a diff."""

import os
from collections.abc import Iterable
from pathlib import Path

from reflexion_graph.prompts.layout import paragraphs
from reflexion_graph.roles import Evaluation, Submission
from reflexion_graph.runtime.driver import BuiltinRole, blocking
from reflexion_graph.sandbox import require_confinement
from reflexion_graph.tasks.fix.check import Check
from reflexion_graph.tasks.fix.files import editable_files, project_root
from reflexion_graph.text import clip

OUTPUT_LIMIT = 5_000


def command_check(
    command: str,
    paths: Iterable[str | os.PathLike[str]],
    *,
    folder: str | os.PathLike[str] = ".",
    timeout: float = 300,
    unconfined: bool = False,
) -> BuiltinRole[Submission, Evaluation]:
    """Apply the answer, a diff that may touch only `paths`, to a copy of the project, and run `command`."""
    check = prepare_check(command, paths, Path(folder), timeout, unconfined)

    async def evaluate(submission: Submission) -> Evaluation:
        checked = await blocking(lambda: check.run(submission.answer))
        feedback = paragraphs(checked.problem, clip(checked.output, OUTPUT_LIMIT)) if checked.problem else ""
        return Evaluation(not checked.problem, feedback=feedback, basis=f"your check: {command}")

    return BuiltinRole(evaluate)


def prepare_check(
    command: str, paths: Iterable[str | os.PathLike[str]], folder: Path, timeout: float, unconfined: bool
) -> Check:
    if not command.strip() or not timeout > 0:
        raise ValueError("The check needs a command, and a timeout above 0 seconds.")
    if not unconfined:
        require_confinement()
    root = project_root(folder)
    return Check(command, root, folder.resolve(), editable_files(paths, folder, root), timeout, unconfined)
