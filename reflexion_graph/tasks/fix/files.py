"""List, copy and change the files of a project."""

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from reflexion_graph.sandbox import SandboxError
from reflexion_graph.text import read_bytes, write_atomically

MAX_EDITABLE_BYTES = 400_000
MAX_FILES, MAX_BYTES = 100_000, 2 << 30

_TEST_FILE = re.compile(
    r"(?:^|/)(?:tests?/|__tests__/|test_[^/]*$|conftest\.py$|[^/]*[._](?:test|spec)\.\w+$)"
)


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
    top = git("rev-parse", "--show-toplevel", folder=folder)
    inside = top.returncode == 0 and git("check-ignore", "-q", ".", folder=folder).returncode != 0
    return (Path(os.fsdecode(top.stdout.rstrip(b"\n"))) if inside else folder).resolve()


def project_files(root: Path) -> list[str]:
    """Every file that `.gitignore` lets through, whether or not `root` is a repository."""
    with TemporaryDirectory() as empty:
        elsewhere = []
        if not (root / ".git").exists():
            git("init", "--bare", "--quiet", folder=Path(empty))
            elsewhere = [f"--git-dir={empty}", "--work-tree=."]
        skipped = [f"--exclude=/{name}" for name in installed_folders(root)]
        listed = git(
            *elsewhere,
            "ls-files",
            "-zco",
            "--exclude-standard",
            "--exclude=__pycache__",
            *skipped,
            folder=root,
        )
    if listed.returncode:
        raise ValueError(
            f"{root}: git cannot list its files: {listed.stderr.decode(errors='replace').strip()}"
        )
    names = []
    for name in dict.fromkeys(os.fsdecode(each).rstrip("/") for each in listed.stdout.split(b"\0") if each):
        if (root / name).is_symlink() or (root / name).is_file():
            names.append(name)
        elif (root / name).is_dir():  # A submodule, or a repository inside this one.
            names += [f"{name}/{inner}" for inner in project_files(root / name)]
    if len(names) > MAX_FILES or sum((root / name).lstat().st_size for name in names) > MAX_BYTES:
        raise ValueError(
            f"{root}: over {MAX_FILES:,} files or 2 GB to copy. Add what is not needed to .gitignore."
        )
    return names


def installed_folders(root: Path) -> list[str]:
    """Virtual environments and the like, which a check needs but a copy can link to."""
    found = [*(marker.parent for marker in root.glob("*/pyvenv.cfg")), *root.glob("node_modules")]
    return [folder.name for folder in found]


def copy_project(root: Path, copy: Path, also: Iterable[str]) -> None:
    for name in dict.fromkeys([*project_files(root), *also]):
        source, target = root / name, copy / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_symlink():
            pointee = source.resolve()
            target.symlink_to(copy / pointee.relative_to(root) if pointee.is_relative_to(root) else pointee)
        else:
            shutil.copy(source, target)
    for name in installed_folders(root):
        if not (copy / name).exists():
            (copy / name).symlink_to(root / name)


def editable_files(paths: Iterable[str | os.PathLike[str]], folder: Path, root: Path) -> list[str]:
    """The named files, relative to `root`. A folder stands for its text files, less those that are tests."""
    names: list[str] = []
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        path = (folder / given).resolve()
        if not path.exists() or not path.is_relative_to(root):
            raise ValueError(f"{given}: no such file or folder in the project at {root}.")
        if path.is_dir():
            inside = [name for name in project_files(root) if (root / name).is_relative_to(path)]
            names += [name for name in inside if not _TEST_FILE.search(name) and _is_text(root / name)]
        else:
            names.append(path.relative_to(root).as_posix())
    if not names:
        raise ValueError("There is no file to edit. Tests in a folder are left out unless you name them.")
    if sum((root / name).stat().st_size for name in set(names)) > MAX_EDITABLE_BYTES:
        raise ValueError(
            f"The named files are over {MAX_EDITABLE_BYTES:,} bytes, too much for a prompt. Name fewer."
        )
    return list(read_files(root, names))


def read_files(root: Path, names: Iterable[str]) -> dict[str, str]:
    """Exactly what the files hold, line endings included."""
    files = {}
    for name in names:
        if not _is_text(root / name):
            raise ValueError(
                f"{name}: not UTF-8 text of at most {MAX_EDITABLE_BYTES:,} bytes, so it cannot be edited."
            )
        files[name] = (root / name).read_bytes().decode()
    return files


def _is_text(path: Path) -> bool:
    try:
        return not path.is_symlink() and "\0" not in read_bytes(path, MAX_EDITABLE_BYTES).decode()
    except ValueError:
        return False


def fingerprint(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None


def apply_changes(root: Path, changes: Mapping[str, str], before: Mapping[str, str | None]) -> None:
    """Write all the `changes` or none, and none over a file whose fingerprint is not as `before`."""
    for name, text in changes.items():
        if fingerprint(root / name) not in (before[name], hashlib.sha256(text.encode()).hexdigest()):
            raise RuntimeError(
                f"{name} has changed since the run began, so no file was written. Use the diff."
            )
    write_atomically({root / name: text.encode() for name, text in changes.items()})
