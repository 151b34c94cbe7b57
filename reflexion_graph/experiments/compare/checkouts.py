"""Give each version of an agent the modules, working directory and environment of its own checkout.

A process has one of each, so a checkout's are put in place while its code runs, and taken away afterwards.
"""

import os
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from reflexion_graph.engine.user_code import is_users_file
from reflexion_graph.experiments.runner.fingerprint import digest, file_digest
from reflexion_graph.experiments.runner.sources import import_root, with_imports
from reflexion_graph.experiments.runner.user_imports import NEVER_REPLACED, importable_in

_PROJECT_FILES = ("pyproject.toml", "setup.py", "langgraph.json", ".git")


class Checkout:
    """The process as the caller has it. It serves the scorer, and versions that are not named by a file."""

    @contextmanager
    def active(self) -> Iterator[None]:
        yield

    def check(self) -> None:
        """Raise if code that is not this checkout's own has been imported. It must be active."""

    def own(self, given: Any, flag: str) -> Any:
        """How this checkout names what the caller gave for a flag that takes `FILE:NAME`."""
        return given

    def sources_digest(self) -> str | None:
        """Of the user's files that were named and that those import. It must be active."""
        return None


class FolderCheckout(Checkout):
    """The checkout in `folder`, which is one of the `folders` of all versions."""

    def __init__(self, folder: Path, folders: Collection[Path]) -> None:
        self._folder, self._folders, self._started_in = folder, folders, Path.cwd()
        # Versions in one package have one project, whose paths start where the command was started.
        self._working_directory = folder if len(folders) > 1 else self._started_in
        roots = [each for each in (folder / "src", folder) if each.is_dir()]
        inherited = [self._own_copy(Path(each).resolve()) for each in (*sys.path, str(self._started_in))]
        self._path = [str(each) for each in dict.fromkeys([*roots, *inherited])]
        self._packages = self._top_level_packages()
        self._names = self._packages.union(*map(importable_in, roots))
        self._environment = dict(os.environ)
        self._modules: dict[str, ModuleType] = {}
        self._shared: set[str] = set()  # The modules that were there before it became active.
        self._named: set[Path] = set()

    @contextmanager
    def active(self) -> Iterator[None]:
        path, environment = list(sys.path), dict(os.environ)
        names = [name for name in list(sys.modules) if name in self._modules or self._must_hide(name)]
        hidden = {name: sys.modules.pop(name) for name in names}
        self._shared = set(sys.modules)
        sys.modules.update(self._modules)
        sys.path[:] = self._path
        _set_environment(self._environment)
        try:
            with chdir(self._working_directory):
                yield
        finally:
            self._path, self._environment = list(sys.path), dict(os.environ)
            self._modules = {name: sys.modules.pop(name) for name in self._imported()}
            sys.modules.update(hidden)
            sys.path[:] = path
            _set_environment(environment)

    def check(self) -> None:
        foreign = {
            name: place
            for name, place in self._imported().items()
            if self._owner(place) not in (self._folder, None)
        }
        for name in self._packages:
            if (place := _place_of(name)) and self._owner(place) != self._folder:
                foreign[name] = place
        if foreign:
            name = min(foreign)
            raise ValueError(
                f"The version in {self._folder} imported {name} from {foreign[name]}, so it would not run "
                "its own code. Give it a copy of its own, at the top of its folder or in src/."
            )

    def own(self, given: Any, flag: str) -> Any:
        if (file := file_named(given, self._started_in)) is None:
            return given
        if not (own := self._own_copy(file)).is_file():
            raise ValueError(
                f"{flag} names a file of one version, and the version in {self._folder} has no {own.name} "
                "in that place. Copy it there, or move it out of the versions' folders."
            )
        self._named.add(own)
        return f"{own}:{given.rpartition(':')[2]}"

    def sources_digest(self) -> str:
        return digest(sorted(map(file_digest, with_imports(self._named))))

    def _owner(self, path: Path) -> Path | None:
        """The innermost of the versions' folders that holds a path."""
        return next((each for each in (path, *path.parents) if each in self._folders), None)

    def _own_copy(self, path: Path) -> Path:
        """For a path in another version, such as that of an editable install, the same one in this."""
        owner = self._owner(path)
        return self._folder / path.relative_to(owner) if owner and is_users_file(path) else path

    def _top_level_packages(self) -> set[str]:
        files = (file for depth in (1, 2, 3) for file in self._folder.glob("*/" * depth + "__init__.py"))
        names = {
            file.parent.name
            for file in files
            if import_root(file) == file.parents[1]
            and is_users_file(file)
            and self._owner(file) == self._folder
        }
        return names - NEVER_REPLACED - sys.stdlib_module_names

    def _must_hide(self, name: str) -> bool:
        """Whether a module of the caller's could stand in for one of this checkout's."""
        top, place = name.partition(".")[0], _place_of(name)
        if top in NEVER_REPLACED or place is None or not _is_users(place):
            return False
        return top in self._names or self._owner(place) is not None

    def _imported(self) -> dict[str, Path]:
        """The user's modules that this checkout has imported. Libraries are shared."""
        places = {name: _place_of(name) for name in set(sys.modules) - self._shared}
        return {name: place for name, place in places.items() if place and _is_users(place)}


def checkouts_of(agents: Mapping[str, Any], callers: Checkout) -> dict[str, Checkout]:
    """The checkout of each version. Versions that all lie in one folder need none but the caller's."""
    here = Path.cwd()
    files = {name: file for name, agent in agents.items() if (file := file_named(agent, here))}
    by_parent = {file.parent: file for file in files.values()}
    others = {here} if len(files) < len(agents) else set()
    if len(by_parent.keys() | others) < 2:
        return dict.fromkeys(agents, callers)
    levels = _levels_to_the_top(list(by_parent), here)
    folders = {
        parent: min(file.parents[levels], import_root(file), key=lambda each: len(each.parts))
        for parent, file in by_parent.items()
    }
    made = {parent: FolderCheckout(own, {*folders.values(), *others}) for parent, own in folders.items()}
    return {name: made[files[name].parent] if name in files else callers for name in agents}


def file_named(given: Any, start: Path) -> Path | None:
    """The file of a `FILE:NAME`, if it exists."""
    if isinstance(given, str) and (file := start / given.rpartition(":")[0]).is_file():
        return file.resolve()
    return None


def _levels_to_the_top(folders: Sequence[Path], here: Path) -> int:
    """How far above these folders the checkouts start: at a project's files, or where the names differ."""
    levels = 0
    while len(folders) > 1 and len({each.name for each in folders}) == 1 and here not in folders:
        if any((each / name).exists() for each in folders for name in _PROJECT_FILES):
            break
        folders, levels = [each.parent for each in folders], levels + 1
    return levels


def _place_of(name: str) -> Path | None:
    """The file of an imported module, or the folder of a package that has none."""
    module = getattr(sys.modules.get(name), "__dict__", {})
    place = module.get("__file__")
    if place is None and all(parent in sys.modules for parent in name.rpartition(".")[:1] if parent):
        place = next(iter(module.get("__path__") or ()), None)
    return _resolved(place) if isinstance(place, str) else None


@cache
def _resolved(place: str) -> Path | None:
    """A relative one is made up, as by some compiled libraries."""
    return Path(place).resolve() if Path(place).is_absolute() else None


_is_users = cache(is_users_file)  # It is asked of every module at every turn.


def _set_environment(values: Mapping[str, str]) -> None:
    for name in os.environ.keys() - values.keys():
        del os.environ[name]
    os.environ.update({name: value for name, value in values.items() if os.environ.get(name) != value})
