"""List, read and change the files of a project."""

import hashlib
import os
import stat
import subprocess
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from reflexion_graph.engine.text import write_atomically
from reflexion_graph.tasks.sandbox import SandboxError

MAX_FILE_BYTES = 400_000
MAX_FILES, MAX_BYTES = 100_000, 2 << 30


def git(*arguments: str, folder: Path, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        return subprocess.run(
            ["git", *arguments], cwd=folder, input=stdin, capture_output=True, env=environment
        )
    except FileNotFoundError:
        raise SandboxError(
            "git is needed to copy and patch a project. Install it, and put it on the PATH."
        ) from None


def project_root(folder: Path) -> Path:
    """The top of the git repository that holds `folder`, else `folder` itself."""
    if not folder.is_dir():
        raise ValueError(f"{folder}: no such folder.")
    top = git("rev-parse", "--show-toplevel", folder=folder)
    inside = top.returncode == 0 and git("check-ignore", "-q", ".", folder=folder).returncode != 0
    return (Path(os.fsdecode(top.stdout.rstrip(b"\n"))) if inside else folder).resolve()


def project_files(root: Path) -> list[str]:
    """The project's own files: not those that `.gitignore` names, nor installed packages."""
    with TemporaryDirectory() as empty:
        elsewhere = []
        if not (root / ".git").exists():
            git("init", "--bare", "--quiet", folder=Path(empty))
            elsewhere = [f"--git-dir={empty}", "--work-tree=."]
        skipped = ["--exclude-standard", "--exclude=__pycache__", "--exclude=node_modules"]
        listed = git(*elsewhere, "ls-files", "-zco", *skipped, folder=root)
    if listed.returncode:
        raise ValueError(
            f"{root}: git cannot list its files: {listed.stderr.decode(errors='replace').strip()}"
        )
    found = sorted({os.fsdecode(each).rstrip("/") for each in listed.stdout.split(b"\0") if each})
    environments = tuple(name.removesuffix("pyvenv.cfg") for name in found if name.endswith("/pyvenv.cfg"))
    names, size = [], 0
    for name in (each for each in found if not each.startswith(environments)):
        status = _status(f"{root}/{name}")
        if status and stat.S_ISDIR(status.st_mode):  # A submodule, or a repository inside this one.
            names += [f"{name}/{inner}" for inner in project_files(root / name)]
        elif status:
            names.append(name)
            size += status.st_size
        if len(names) > MAX_FILES or size > MAX_BYTES:
            raise ValueError(
                f"{root}: over {MAX_FILES:,} files or 2 GB to copy. Add what is not needed to .gitignore."
            )
    return names


def _status(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def _content(path: str) -> bytes | None:
    """What a file holds, or `None` unless it is a regular one that is small enough to edit."""
    status = _status(path)
    if not status or not stat.S_ISREG(status.st_mode) or status.st_size > MAX_FILE_BYTES:
        return None
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123  pathlib would take longer than the read.
            return file.read()
    except OSError:
        return None


def read_source(root: Path, name: str) -> str | None:
    """Exactly what a file holds, line endings included, or `None` if it cannot be edited as text."""
    content = _content(f"{root}/{name}")
    try:
        return None if content is None or b"\0" in content else content.decode()
    except UnicodeDecodeError:
        return None


def fingerprint(root: Path, name: str) -> str | None:
    """A hash of a file's content, or `None` if there is nothing of this name."""
    path = f"{root}/{name}"
    content = _content(path)
    if content is None:
        return "not editable" if _status(path) else None
    return hashlib.sha256(content).hexdigest()


def apply_changes(root: Path, changes: Mapping[str, str], before: Mapping[str, str | None]) -> None:
    """Write all the `changes` or none, and none over a file whose fingerprint is not as `before`."""
    for name, text in changes.items():
        if fingerprint(root, name) not in (before.get(name), hashlib.sha256(text.encode()).hexdigest()):
            raise RuntimeError(
                f"{name} has changed since the run began, so no file was written. Use the diff."
            )
    for name in changes:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
    write_atomically({root / name: text.encode() for name, text in changes.items()}, private=False)
