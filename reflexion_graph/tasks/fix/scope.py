"""Which files of a project may change."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self, TypeAlias

from reflexion_graph.tasks.fix.files import (
    MAX_FILE_BYTES,
    fingerprint,
    project_files,
    project_root,
    read_source,
)

Paths: TypeAlias = Iterable[str | os.PathLike[str]]

MAX_NAMED_SHOWN = 20

_TEST = re.compile(
    r"^(?:spec/|tests?\.py$)|(?:^|/)(?:(?:tests?|testdata|__tests__|__mocks__|__snapshots__)/"
    r"|(?:test_[^/]*|conftest\.py|tests?\.[cm]?[jt]s|[^/]*(?:[._-](?:test|spec)|[a-z]Tests?)\.\w+)$)"
)
_CONFIGURATION = re.compile(
    r"""(?:^|/)(?:\.|(?:
        pyproject\.toml | setup\.cfg | (?:pytest|tox|mypy|ruff|uv|Cargo|clippy)\.(?:ini|toml) | noxfile\.py
        | (?:site|user)customize\.py | [^/]*\.(?:pth|lock) | entry_points\.txt | pyrightconfig\.json
        | (?:GNUm|[Mm])akefile | [Jj]ustfile | package(?:-lock)?\.json | tsconfig[^/]*\.json | go\.mod
        | (?:jest|vite|vitest|babel|eslint|playwright)\.(?:config|setup)\.\w+
    )$)""",
    re.VERBOSE,
)
# The program of a command, or the script that an interpreter is given.
_SCRIPT = re.compile(
    r"(?:(?:^|[;&|(])\s*(?:\w+=\S*\s+)*"
    r"|\b(?:python[\d.]*|(?:ba|z)?sh|node|ruby|perl|uv run)\s+(?:-[A-Za-ln-z]\s+)*)"
    r"(?=[\"']?([^\s;&|()\"']+))"
)


def is_test(name: str) -> bool:
    return bool(_TEST.search(name))


@dataclass(frozen=True)
class Scope:
    """The `named` files may change, and all in `folders` but for tests and the check's own files.

    Names are relative to `root`. Each of `folders` ends with a slash, or is empty for the whole project.
    `folder` is where the user is, and `protected` holds tests and scripts that no pattern would recognise.
    """

    root: Path
    folder: Path
    named: tuple[str, ...]
    folders: tuple[str, ...]
    protected: frozenset[str] = frozenset()

    @classmethod
    def of(cls, paths: Paths | None, folder: Path, command: str = "", tests: Iterable[str] = ()) -> Self:
        """The scope of a user's `paths`. Neither the scripts that `command` runs nor `tests` may change."""
        root, named, folders = project_root(folder), [], []
        if paths is None:
            paths = [root]
        elif isinstance(paths, str | os.PathLike):
            paths = [paths]
        for given in paths:
            path = (folder / given).resolve()
            if not path.exists() or not path.is_relative_to(root):
                raise ValueError(
                    f"{given}: no such file or folder in the project at {root}. "
                    "To allow a new file, name its folder."
                )
            name = path.relative_to(root).as_posix()
            if path.is_dir():
                folders.append("" if path == root else f"{name}/")
            elif read_source(root, name) is None:
                raise ValueError(
                    f"{name}: not UTF-8 text of at most {MAX_FILE_BYTES:,} bytes, so it cannot be edited."
                )
            else:
                named.append(name)
        if not named and not folders:
            raise ValueError("There is no file to edit. Name some, or leave out `paths`.")
        scripts = [os.path.relpath(folder.resolve() / each, root) for each in _SCRIPT.findall(command)]
        protected = frozenset([*scripts, *tests])
        return cls(root, folder.resolve(), tuple(dict.fromkeys(named)), tuple(folders), protected)

    def covers(self, name: str) -> bool:
        """Whether the name alone allows a change."""
        if name in self.named:
            return True
        inside = max((each for each in self.folders if name.startswith(each)), key=len, default=None)
        if inside is None or name in self.protected or is_test(name):
            return False
        return not _CONFIGURATION.search(name[len(inside) :])

    def fingerprints(self) -> dict[str, str | None]:
        """A hash of each file that may change, to find out later whether someone else has changed it."""
        names = [*self.named, *filter(self.covers, project_files(self.root))]
        return {name: fingerprint(self.root, name) for name in names}

    def may_create(self, name: str) -> bool:
        if not self.covers(name) or not name.isprintable() or max(map(len, name.encode().split(b"/"))) > 255:
            return False
        path, parents = self.root / name, [self.root / each for each in PurePosixPath(name).parents][:-1]
        return (
            not os.path.lexists(path)
            and path.resolve() == path  # No link, and no "..".
            and path.is_relative_to(self.root)
            and not any(
                each.is_file() or each.name == "node_modules" or (each / "pyvenv.cfg").exists()
                for each in parents
            )
        )

    def __str__(self) -> str:
        inside = [f"the files in {each or 'the project'}" for each in self.folders]
        exception = ", except for tests and the check's configuration" if inside else ""
        named = list(self.named[:MAX_NAMED_SHOWN])
        if len(self.named) > MAX_NAMED_SHOWN:
            named.append("...")
        return ", ".join([*named, *inside]) + exception
