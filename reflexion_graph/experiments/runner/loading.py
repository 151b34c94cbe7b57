"""Load objects that are named as in `langgraph.json`."""

import importlib
import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any


class Loader:
    """Runs each file once, so that an agent, its setup and its scorer share that file's globals."""

    def __init__(self) -> None:
        self._modules: dict[Path, ModuleType] = {}

    def agent(self, given: Any) -> tuple[Any, str]:
        """The graph that is given, named or built by a function, and that function's call, such as `()`."""
        agent = self.load(given, "--agent")
        if not inspect.isfunction(agent):
            return agent, ""
        required = [
            each.name
            for each in inspect.signature(agent).parameters.values()
            if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        ]
        if required not in ([], ["config"]):
            name = given if isinstance(given, str) else "The agent"
            raise ValueError(
                f"{name} is a function that needs {required[0]}. Name the graph that it returns."
            )
        return (agent({}), "({})") if required else (agent(), "()")

    def load(self, given: Any, flag: str) -> Any:
        """The object at `FILE.py:NAME` or `package.module:NAME`. Anything but a string is left as it is."""
        if not isinstance(given, str):
            return given
        place, _, name = given.rpartition(":")
        if not (place and name.isidentifier()):
            raise ValueError(f"{flag} takes FILE:NAME, such as my_agent.py:graph, not {given!r}.")
        is_file = place.endswith(".py") or "/" in place
        if is_file and not Path(place).is_file():
            raise ValueError(f"{place}: no such file. Check {flag}.")
        if str(Path.cwd()) not in sys.path:
            sys.path.insert(0, str(Path.cwd()))
        try:
            if is_file:
                module = self._file(Path(place).resolve(), afresh=flag == "--agent")
            else:
                module = importlib.import_module(place)
        except Exception as error:
            raise ValueError(f"{place} cannot be imported: {type(error).__name__}: {error}") from error
        if not hasattr(module, name):
            graphs = [each for each, value in vars(module).items() if hasattr(value, "builder")]
            raise ValueError(f"{place} defines no {name!r} (its graphs: {', '.join(graphs) or 'none'}).")
        return getattr(module, name)

    def _file(self, path: Path, *, afresh: bool) -> ModuleType:
        """Unless `afresh`, a file that the agent has imported is not run a second time."""
        if path not in self._modules:
            imported = None if afresh else _imported(path)
            self._modules[path] = imported or self._run(path)
        return self._modules[path]

    def _run(self, path: Path) -> ModuleType:
        self._put_first(path.parent)
        module = ModuleType(f"_reflexion_{path.stem}")
        module.__file__ = str(path)
        sys.modules[module.__name__] = module  # Dataclasses and Pydantic look their module up there.
        with self._importable_beside(path):
            # Not an import, whose cached bytecode can miss an edit that was made within the same second.
            exec(compile(path.read_bytes(), module.__file__, "exec", dont_inherit=True), vars(module))
        return module

    def _put_first(self, folder: Path) -> None:
        """Two versions of an agent may lie in two folders, and each must import its own helpers."""
        sys.path[:] = [str(folder), *(each for each in sys.path if each != str(folder))]
        for other in {path.parent for path in self._modules} - {folder}:
            for name, module in list(sys.modules.items()):
                top = name.partition(".")[0]
                is_in_both = (folder / f"{top}.py").is_file() or (folder / top).is_dir()
                if is_in_both and _lies_at(module, other / top):
                    del sys.modules[name]

    @contextmanager
    def _importable_beside(self, path: Path) -> Iterator[None]:
        """Let a file import one that has been run before, without running that again."""
        lent = {
            other.stem: module
            for other, module in self._modules.items()
            if other.parent == path.parent and other.stem not in sys.modules
        }
        sys.modules.update(lent)
        try:
            yield
        finally:
            for name in lent:
                del sys.modules[name]


def _lies_at(module: ModuleType, stem: Path) -> bool:
    """Whether the module is the file `stem.py`, or a part of the package `stem`."""
    attributes = getattr(module, "__dict__", {})
    file = Path(attributes.get("__file__") or next(iter(attributes.get("__path__") or [""])))
    return file == stem.with_suffix(".py") or file.is_relative_to(stem)


def _imported(path: Path) -> ModuleType | None:
    for name, module in list(sys.modules.items()):
        if name.rpartition(".")[2] == path.stem and Path(getattr(module, "__file__", "")).resolve() == path:
            return module
    return None
