"""Copy a project so that a check finds all that it finds in the original, and can change none of it."""

import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from io import BufferedWriter, FileIO
from pathlib import Path, PurePosixPath

from reflexion_graph.tasks.fix.files import MAX_BYTES, MAX_FILES, git
from reflexion_graph.tasks.fix.scope import is_test

SMALL_IGNORED = (2_000, 50 << 20)  # Files and bytes. Anything larger is linked where that is safe.
MAX_SCRIPT_BYTES = 200_000

_SKIPPED = {".git", "__pycache__"}
# A build folder with one of these holds paths of the original, so the check must build afresh.
_BUILD_MARKERS = ("CACHEDIR.TAG", "CMakeCache.txt")
_HOLDS_PATHS = re.compile(r"\.pth$|\.egg-link$|^__editable__.*\.py$|^_.*editable.*\.py$")


def relocated(text: str, old: Path, new: Path) -> str:
    """Point each mention of the folder `old` at `new`."""
    start = r"(?:(?<![\w./-])|(?<=file://))"
    return re.sub(rf"{start}{re.escape(str(old))}(?![\w.-])", lambda _: str(new), text)


@dataclass
class Workspace:
    """A copy of `root` at `copy`. `may_link` says that the sandbox stops a write through a link."""

    root: Path
    copy: Path
    may_link: bool
    environments: list[Path] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    def fill(self, own_files: Iterable[str]) -> None:
        """Copy the project's own files, and bring along what git ignores."""
        own = set(own_files)
        parents = {name.rpartition("/")[0] for name in own}
        own |= {str(each) for name in parents for each in PurePosixPath(name, "_").parents}
        self._folder(self.root, self.copy, "", own)

    def add_history(self) -> None:
        """Give the copy a repository of its own that borrows the original's objects, for `git describe`."""
        if (self.root / ".git").exists():
            git("clone", "--quiet", "--bare", "--shared", str(self.root), ".git", folder=self.copy)
            for command in ("config core.bare false", "remote remove origin", "read-tree HEAD"):
                git("--git-dir=.git", *command.split(), folder=self.copy)

    def _folder(self, source: Path, target: Path, prefix: str, own: set[str] | None) -> None:
        """`own` is `None` inside an ignored folder that is copied whole."""
        target.mkdir(parents=True)
        for entry in _entries(source):
            if entry.name in _SKIPPED:
                continue
            name = prefix + entry.name
            if entry.is_file(follow_symlinks=False) and (own is None or name in own):
                _copy_file(entry.path, f"{target}/{entry.name}")
                continue
            path, twin = source / entry.name, target / entry.name
            if entry.is_dir() and (path / "pyvenv.cfg").exists():
                self.environments.append(twin)
                self._environment(path, twin, path)
            elif entry.is_dir() and entry.name == "node_modules":
                self._node_modules(path, twin)
            elif entry.is_symlink() or own is None or name in own:
                if entry.is_dir(follow_symlinks=False):
                    self._folder(path, twin, f"{name}/", own)
                else:
                    self._file(path, twin)
            else:
                self._ignored(path, twin, name)

    def _ignored(self, path: Path, twin: Path, name: str) -> None:
        if path.is_dir() and any((path / marker).exists() for marker in _BUILD_MARKERS):
            return
        if name.endswith(".log") and not is_test(name):  # The output of earlier runs.
            return
        if not _fits(path, *(SMALL_IGNORED if self.may_link else (MAX_FILES, MAX_BYTES))):
            if self.may_link:
                twin.symlink_to(path)
            else:
                self.left_out.append(name)
        elif path.is_dir():
            self._folder(path, twin, f"{name}/", None)
        else:
            self._file(path, twin)

    def _file(self, path: Path, twin: Path) -> None:
        if path.is_symlink():
            pointee = Path(os.path.normpath(path.parent.resolve() / path.readlink()))
            if not pointee.is_relative_to(self.root):  # It may come back by way of another link.
                pointee = Path(os.path.realpath(pointee))
            twin.symlink_to(relocated(str(pointee), self.root, self.copy))
        elif path.is_file():
            _copy_file(str(path), str(twin))

    def _environment(self, source: Path, target: Path, top: Path) -> None:
        """A virtual environment whose scripts and editable installs point at the copy."""
        target.mkdir()
        for entry in _entries(source):
            path, twin = source / entry.name, target / entry.name
            if entry.is_symlink():
                twin.symlink_to(relocated(str(path.readlink()), self.root, self.copy))
            elif entry.is_file() and (source.name == "bin" or _HOLDS_PATHS.search(entry.name)):
                self._script(path, twin, top)
            elif source.name == "site-packages":
                self._package(path, twin)
            elif entry.is_dir():
                self._environment(path, twin, top)
            else:
                self._file(path, twin)

    def _script(self, path: Path, twin: Path, environment: Path) -> None:
        if path.stat().st_size > MAX_SCRIPT_BYTES or b"\0" in (content := path.read_bytes()):
            # A copied interpreter finds its environment by its own location.
            return self._file(path, twin) if path.name.startswith("python") else self._package(path, twin)
        text = relocated(os.fsdecode(content), environment.resolve(), environment)
        twin.write_bytes(os.fsencode(relocated(text, self.root, self.copy)))
        shutil.copymode(path, twin)

    def _node_modules(self, source: Path, target: Path) -> None:
        """Entry by entry, because a workspace's packages are links that must lead into the copy."""
        target.mkdir()
        for entry in _entries(source):
            path, twin = source / entry.name, target / entry.name
            if entry.is_symlink() or entry.is_file():
                self._file(path, twin)
            elif entry.name.startswith("@") or entry.name == ".bin":
                self._node_modules(path, twin)
            elif not entry.name.startswith((".cache", ".vite", ".tmp")):
                self._package(path, twin)

    def _package(self, path: Path, twin: Path) -> None:
        if self.may_link:
            twin.symlink_to(path)
        elif path.is_dir():
            shutil.copytree(path, twin, symlinks=True)
        else:
            self._file(path, twin)


def _copy_file(source: str, target: str) -> None:
    """With its mode and its times, which `make` goes by. `shutil.copy2` is slower on many small files."""
    with suppress(PermissionError), FileIO(source) as old, BufferedWriter(FileIO(target, "x")) as new:
        status = os.fstat(old.fileno())
        shutil.copyfileobj(old, new)
        new.flush()
        os.fchmod(new.fileno(), status.st_mode)
        os.utime(new.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    return list(os.scandir(folder)) if os.access(folder, os.R_OK | os.X_OK) else []


def _fits(path: Path, files: int, size: int) -> bool:
    if not path.is_dir():
        return path.stat().st_size <= size
    folders = [path]
    while folders and files >= 0 and size >= 0:
        for entry in _entries(folders.pop()):
            files, size = files - 1, size - entry.stat(follow_symlinks=False).st_size
            if entry.is_dir(follow_symlinks=False):
                folders.append(Path(entry.path))
    return files >= 0 and size >= 0
