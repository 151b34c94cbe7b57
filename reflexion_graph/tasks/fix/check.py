"""Run the user's own check on a patched copy of the project."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from reflexion_graph import sandbox
from reflexion_graph.tasks.fix.files import copy_project, git, installed_folders
from reflexion_graph.text import is_secret, without_secrets

_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_CANNOT_START = re.compile(r"\A\S*python[\d.]*: (?:No module named|can't open file)|\Aerror: no such command")


@dataclass(frozen=True)
class Checked:
    """`problem` says why the check did not pass, and is empty if it did."""

    problem: str
    output: str = ""
    started: bool = True


@dataclass(frozen=True)
class Check:
    """`command` runs in the copy of `folder`, which is `root` or inside it."""

    command: str
    root: Path
    folder: Path
    editable: list[str]
    seconds: float
    unconfined: bool

    def run(self, patch: str = "") -> Checked:
        with TemporaryDirectory(prefix="reflexion-", ignore_cleanup_errors=True) as name:
            scratch = Path(name).resolve()
            copy = scratch / "copy" / self.root.name
            copy_project(self.root, copy, self.editable)
            if patch and (problem := self._patch(copy, patch)):
                return Checked(problem)
            policy = sandbox.Policy(
                seconds=self.seconds,
                memory=None,
                processes=512,
                readable=["/"],
                writable=[str(scratch), "/dev/shm", *self._shared_temporary_folder()],
                environment=self._environment(scratch, copy),
                loopback=True,
                file_metadata=True,
                unconfined=self.unconfined,
            )
            folder = copy / self.folder.relative_to(self.root)
            folder.mkdir(parents=True, exist_ok=True)
            outcome = sandbox.run(
                ["/bin/sh", "-c", f"exec 2>&1\n{self._moved(self.command, copy)}"], folder, policy
            )
        output = without_secrets(
            _COLOURS.sub("", outcome.stdout + outcome.stderr).replace(f"{copy}/", "")
        ).strip()
        if outcome.timed_out:
            return Checked(f"The check was stopped at its time limit of {self.seconds:g} s.", output)
        if outcome.exit_code:
            started = outcome.exit_code not in (126, 127) and not _CANNOT_START.search(output)
            return Checked(f"The check failed with exit status {outcome.exit_code}.", output, started)
        if _ran_no_tests(self.command, output):
            return Checked("The check ended without running its tests to the end.", output, started=False)
        return Checked("", output)

    def _patch(self, copy: Path, patch: str) -> str:
        # As its own repository, the copy is patched alike wherever the temporary folder is.
        git("init", "--quiet", folder=copy)
        content = patch.encode() if patch.endswith("\n") else f"{patch}\n".encode()
        listed = git("apply", "--numstat", "--summary", "-z", folder=copy, stdin=content)
        touched = {os.fsdecode(each).split("\t", 2)[-1] for each in listed.stdout.split(b"\0") if each}
        if forbidden := sorted(touched - set(self.editable)):
            return f"The diff may only edit {', '.join(self.editable)}, but it has: {', '.join(forbidden)}"
        applied = git("-c", "core.autocrlf=false", "apply", "--whitespace=nowarn", folder=copy, stdin=content)
        shutil.rmtree(copy / ".git")
        return (
            f"The diff does not apply: {applied.stderr.decode(errors='replace')}"
            if applied.returncode
            else ""
        )

    def _moved(self, text: str, copy: Path) -> str:
        """Point mentions of the project's folder at the copy, but not those of its environments."""
        kept = "".join(f"(?!/{re.escape(name)}\\b)" for name in installed_folders(self.root))
        return re.sub(rf"(?<![\w./-]){re.escape(str(self.root))}(?![\w.-]){kept}", lambda _: str(copy), text)

    def _shared_temporary_folder(self) -> list[str]:
        return [] if self.root.is_relative_to(Path(gettempdir()).resolve()) else [gettempdir()]

    def _environment(self, scratch: Path, copy: Path) -> dict[str, str]:
        for name in ("hook", "tmp"):
            (scratch / name).mkdir()
        shutil.copy(Path(__file__).with_name("sitecustomize.py"), scratch / "hook")
        inherited = {
            name: self._moved(value, copy)
            for name, value in os.environ.items()
            if not is_secret(name) and without_secrets(value) == value and name != "CARGO_TARGET_DIR"
        }
        paths = [str(scratch / "hook"), inherited.get("PYTHONPATH", "")]
        if any(copy.glob("src/*/__init__.py")) and not (copy / "src/__init__.py").exists():
            paths.append(str(copy / "src"))  # Ahead of a release of the project that is installed.
        return inherited | {
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "PYTHONDONTWRITEBYTECODE": "1",
            "REFLEXION_ROOT": str(self.root),
            "REFLEXION_COPY": str(copy),
            "TMPDIR": str(scratch / "tmp"),
            "XDG_CACHE_HOME": str(scratch / "tmp"),
        }


def _ran_no_tests(command: str, output: str) -> bool:
    """Code can end a test runner with status 0, so the runners that we know must also show a result."""
    if re.search(r"[>|]", command):
        return False
    if re.search(r"\bpytest\b(?![.-])", command):
        return not re.search(r"\d+ passed|\[100%\]", output)
    if re.search(r"\bcargo test\b(?!.*--no-run)", command):
        results = re.findall(r"test result: ok\. (\d+)", output)
        return len(results) < len(re.findall(r"^running \d+ test", output, re.M)) or not sum(
            map(int, results)
        )
    return "-m unittest" in command and not re.search(r"^Ran [1-9]", output, re.M)
