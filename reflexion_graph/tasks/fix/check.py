"""Run the user's own check on a patched copy of the project."""

import json
import os
import re
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import gettempdir

from reflexion_graph.engine.text import clip, without_secrets
from reflexion_graph.tasks import sandbox
from reflexion_graph.tasks.fix.environment import install_hooks, installs_outside, shell_command, variables
from reflexion_graph.tasks.fix.files import git, project_files
from reflexion_graph.tasks.fix.results import Case, counts, digest, read_reports, shows_failure
from reflexion_graph.tasks.fix.scope import Scope
from reflexion_graph.tasks.fix.summaries import cargo_was_cut_short
from reflexion_graph.tasks.fix.suspects import Suspect, rank_lines, tests_to_trace
from reflexion_graph.tasks.fix.workspace import Workspace

OUTPUT_LIMIT, SHORT_OUTPUT = 4_000, 1_500
TRACE_SECONDS = 10  # Beyond what the check itself took.

_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_OUR_REPORT = re.compile(r"^-* ?generated xml file: .*\n", re.M)


@dataclass(frozen=True)
class Checked:
    """One run of a check. `problem` says why it did not pass, and is empty if it did."""

    problem: str
    output: str = ""
    exit_code: int | None = None
    cases: Sequence[Case] = ()
    suspects: Sequence[Suspect] = ()
    left_out: Sequence[str] = ()
    ran_no_tests: bool = False

    @property
    def failures(self) -> list[Case]:
        return [case for case in self.cases if case.outcome == "failed"]

    @property
    def summary(self) -> str:
        """The output, cut down to what a model needs."""
        if len(self.output) <= SHORT_OUTPUT or not self.failures:
            return clip(self.output, OUTPUT_LIMIT)
        last_line = self.output.rpartition("\n")[2][:200]
        return f"{without_secrets(digest(self.failures))}\n{last_line}"

    @property
    def failure(self) -> str:
        """What a model is told before its first edit. A test runner's usual exit status adds nothing."""
        text = self.summary if self.exit_code in (1, 2) else f"{self.summary}\n{self.problem}"
        return text.strip() or self.problem


@dataclass(frozen=True)
class Check:
    """`command` runs in the copy of the scope's folder."""

    command: str
    scope: Scope
    seconds: float = 300
    unconfined: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if not self.command.strip() or not self.seconds > 0:
            raise ValueError("The check needs a command, and a timeout above 0 seconds.")
        sandbox.require_sandbox(unconfined=self.unconfined)
        if self.unconfined and installs_outside(self.command, self.scope.root):
            raise ValueError(
                "The check would install into an environment outside the project, and so change it. "
                "Install first, and leave that step out of the check."
            )

    def run(self, patch: str = "", trace: Callable[[Checked], bool] = lambda _: False) -> Checked:
        """Run the check with `patch`. If `trace` says so of the result, also find the suspect lines."""
        root, files = self.scope.root, project_files(self.scope.root)
        with sandbox.scratch_folder() as scratch:
            workspace = Workspace(root, scratch / "copy" / root.name, may_link=not self.unconfined)
            workspace.fill([*files, *self.scope.named])
            if patch and (problem := self._patch(workspace.copy, patch, {*files, *self.scope.named})):
                return Checked(problem)
            workspace.add_history()
            install_hooks(scratch)
            began = time.monotonic()
            checked = self._read(self._execute(workspace, scratch, self.seconds), workspace, scratch)
            plan = tests_to_trace(checked.cases)
            if not plan["failing"] or not trace(checked):
                return checked
            # A second run, so that tracing cannot change the verdict of the first.
            (scratch / "traces/plan.json").write_text(json.dumps(plan))
            seconds = min(self.seconds, time.monotonic() - began + TRACE_SECONDS)
            self._execute(workspace, scratch, seconds, REFLEXION_TRACE=str(scratch / "traces/plan.json"))
            return replace(checked, suspects=rank_lines(scratch.glob("traces/*.jsonl")))

    def _patch(self, copy: Path, patch: str, files: set[str]) -> str:
        """Apply a diff to the copy. Returns what is wrong with it, or nothing."""
        # As its own repository, the copy is patched alike wherever the temporary folder is.
        git("init", "--quiet", folder=copy)
        content = patch.encode() if patch.endswith("\n") else f"{patch}\n".encode()
        listed = git("apply", "--numstat", "--summary", "-z", folder=copy, stdin=content).stdout
        *changes, summary = os.fsdecode(listed).split("\0")
        touched = [each.split("\t", 2)[-1] for each in changes]
        forbidden = [
            name
            for name in touched
            if not (self.scope.covers(name) if name in files else self.scope.may_create(name))
        ]
        forbidden += [
            line.strip() for line in summary.splitlines() if not line.startswith(" create mode 100")
        ]
        if forbidden:
            return f"The diff may only edit {self.scope}, but it has: {', '.join(forbidden)}"
        applied = git("-c", "core.autocrlf=false", "apply", "--whitespace=nowarn", folder=copy, stdin=content)
        shutil.rmtree(copy / ".git")
        if applied.returncode:
            return f"The diff does not apply: {applied.stderr.decode(errors='replace')}"
        return ""

    def _execute(self, workspace: Workspace, scratch: Path, seconds: float, **more: str) -> sandbox.Outcome:
        shared = [] if workspace.root.is_relative_to(Path(gettempdir()).resolve()) else [gettempdir()]
        policy = sandbox.Policy(
            seconds=seconds,
            memory=None,
            processes=512,
            readable=["/"],
            writable=[str(scratch), "/dev/shm", *shared],
            environment=variables(self.command, workspace, scratch, self.seconds) | more,
            loopback=True,
            file_metadata=True,
            unconfined=self.unconfined,
        )
        folder = workspace.copy / self.scope.folder.relative_to(workspace.root)
        folder.mkdir(parents=True, exist_ok=True)
        return sandbox.run(shell_command(self.command, workspace, scratch), folder, policy)

    def _read(self, outcome: sandbox.Outcome, workspace: Workspace, scratch: Path) -> Checked:
        output = _OUR_REPORT.sub("", _COLOURS.sub("", outcome.stdout + outcome.stderr))
        output = without_secrets(re.sub(f"(?:file://)?{re.escape(str(workspace.copy))}/", "", output)).strip()
        # Without our plug-in, there is only the report of the last pytest that ran.
        reports = sorted(scratch.glob("reports/*.xml")) or list(scratch.glob("last.xml"))
        cases = read_reports(reports, workspace.copy)
        has_results = any(counts(cases, output))
        no_tests = (
            not has_results and outcome.exit_code in (0, 5) and _promises_tests(self.command, output, cases)
        )
        if outcome.timed_out:
            problem = f"The check was stopped at its time limit of {self.seconds:g} s."
        elif outcome.exit_code:
            problem = f"The check failed with exit status {outcome.exit_code}."
        elif no_tests or cargo_was_cut_short(output):
            problem = "The check ended without running its tests to the end."
        elif shows_failure(cases, output):
            problem = "Tests failed, although the check's exit status is 0."
        else:
            problem = ""
        return Checked(
            problem, output, outcome.exit_code, cases, left_out=workspace.left_out, ran_no_tests=no_tests
        )


def _promises_tests(command: str, output: str, cases: Sequence[Case]) -> bool:
    """Code can end a test runner with status 0, so the runners that we know must also show a result."""
    may_show_no_result = re.search(r"[>|]|--no-run|--co\b|--collect-only|--version", command)
    finished_without_report = "[100%]" in output and not cases
    if may_show_no_result or finished_without_report:
        return False
    return bool(re.search(r"\bpytest\b(?![.-])|\bcargo test\b|-m unittest", command))
