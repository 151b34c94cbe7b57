"""Make the user's folders importable while an experiment runs, and undo that afterwards."""

import importlib
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from reflexion_graph.engine.user_code import is_users_file

NEVER_REPLACED = {"__main__", "reflexion_graph"}


class UserImports:
    """The changes to `sys.path` and `sys.modules` since this was made."""

    def __init__(self) -> None:
        self._path, self._modules = list(sys.path), dict(sys.modules)
        self._names: dict[Path, set[str]] = {}  # The top-level modules and packages in each folder.
        self._set_aside: dict[Path, dict[str, ModuleType]] = {}  # By the folder that they came from.
        importlib.invalidate_caches()  # The user's files may be newer than Python's lists of them.

    def add(self, folder: Path) -> None:
        """Have imports look in this folder first."""
        if folder not in self._names:
            self._names[folder] = importable_in(folder)
        self._put_first(folder)

    @contextmanager
    def keeping_order(self) -> Iterator[None]:
        """After this block, the folders that were added before it come first again."""
        earlier = [folder for folder in map(Path, sys.path) if folder in self._names]
        try:
            yield
        finally:
            for folder in reversed(earlier):
                self._put_first(folder)

    def register(self, module: ModuleType) -> None:
        """Put a module that was made from a file of an added folder among the imported ones."""
        self._names[Path(str(module.__file__)).parent].add(module.__name__)
        sys.modules[module.__name__] = module

    def is_from_before(self, name: str) -> bool:
        """Whether the module of this name was imported before the experiment."""
        return name in self._modules and sys.modules.get(name) is self._modules[name]

    def undo(self) -> None:
        """Libraries that the user's code imported stay, since many cannot be imported twice."""
        ours = set().union(*self._names.values())
        for name, home in _homes_of_modules(ours).items():
            if home in self._names and not self.is_from_before(_top(name)):
                del sys.modules[name]
        sys.path[:] = self._path
        sys.modules.update({name: each for name, each in self._modules.items() if _top(name) in ours})

    def _put_first(self, folder: Path) -> None:
        """Set aside the user's modules from elsewhere that have the names of this folder's."""
        for name, home in _homes_of_modules(self._names[folder]).items():
            if home != folder and is_users_file(home):
                self._set_aside.setdefault(home, {})[name] = sys.modules.pop(name)
        sys.modules.update(self._set_aside.pop(folder, {}))
        # Last, because a package without `__init__.py` takes its folder from the current path.
        sys.path[:] = [str(folder), *(each for each in sys.path if each != str(folder))]


_open: list[UserImports] = []  # The same object, once for each open block.
_opening = threading.Lock()


@contextmanager
def user_imports() -> Iterator[UserImports]:
    """The block in which the user's code is loaded and run. It is also a decorator.

    A process has one `sys.path`, so blocks that overlap share their changes, and the last to end undoes them.
    """
    with _opening:
        imports = _open[0] if _open else UserImports()
        _open.append(imports)
    try:
        yield imports
    finally:
        with _opening:
            _open.pop()
            if not _open:
                imports.undo()


def importable_in(folder: Path) -> set[str]:
    """The names of the top-level modules and packages in a folder."""
    modules = {path.stem for path in folder.glob("*.py")}
    packages = {path.parent.name for path in folder.glob("*/*.py")}
    return (modules | packages) - NEVER_REPLACED


def _homes_of_modules(tops: set[str]) -> dict[str, Path]:
    """Where each imported module under these top-level names was found. A built-in one is left out."""
    homes = {
        name: _home(getattr(module, "__dict__", {}))
        for name, module in list(sys.modules.items())
        if _top(name) in tops
    }
    return {name: home for name, home in homes.items() if home}


def _home(module: Mapping[str, Any]) -> Path | None:
    """The folder of `sys.path` in which a module was found, given the module's globals."""
    depth = str(module.get("__name__")).count(".")
    place = next(iter(module.get("__path__") or ()), module.get("__file__"))
    parents = Path(place).parents if place else ()
    return parents[depth].resolve() if depth < len(parents) else None


def _top(name: str) -> str:
    return name.partition(".")[0]
