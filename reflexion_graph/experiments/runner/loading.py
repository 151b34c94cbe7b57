"""Load objects that are named as in `langgraph.json`."""

import importlib
import inspect
import sys
from contextlib import nullcontext
from pathlib import Path
from types import ModuleType
from typing import Any

from reflexion_graph.engine.user_code import users_line
from reflexion_graph.experiments.runner.sources import file_of_module, import_root
from reflexion_graph.experiments.runner.user_imports import UserImports, user_imports


def load_agent(given: Any) -> tuple[Any, str]:
    """The graph that is given, named or built by a function, and that function's call, such as `()`."""
    agent = load(given, "--agent")
    if not inspect.isfunction(agent):
        return agent, ""
    required = [
        each.name
        for each in inspect.signature(agent).parameters.values()
        if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    if required not in ([], ["config"]):
        name = given if isinstance(given, str) else "The agent"
        raise ValueError(f"{name} is a function that needs {required[0]}. Name the graph that it returns.")
    return (agent({}), "({})") if required else (agent(), "()")


def load(given: Any, flag: str) -> Any:
    """The object at `FILE.py:NAME` or `package.module:NAME`. Anything but a string is left as it is.

    Within one block of `user_imports` each file runs once, so an agent and its setup share its globals.
    """
    if not isinstance(given, str):
        return given
    place, _, name = given.rpartition(":")
    if not (place and name.isidentifier()):
        raise ValueError(f"{flag} takes FILE:NAME, such as my_agent/graph.py:graph, not {given!r}.")
    is_file = place.endswith(".py") or "/" in place
    if is_file and not Path(place).is_file():
        raise ValueError(f"{place}: no such file. Check {flag}.")
    try:
        # What the agent imports as it runs must come from its own folder, whatever is loaded after it.
        with user_imports() as imports, nullcontext() if flag == "--agent" else imports.keeping_order():
            imports.add(Path.cwd())
            if is_file:
                module = _file(imports, Path(place).resolve(), afresh=flag == "--agent")
            else:
                module = importlib.import_module(place)
    except (Exception, SystemExit) as error:  # A script may parse its own arguments as it is imported.
        where = f" in {line}" if (line := users_line(error)) else ""
        raise ValueError(f"{place} cannot be imported: {type(error).__name__}{where}: {error}") from error
    if not hasattr(module, name):
        graphs = [each for each, value in vars(module).items() if hasattr(value, "builder")]
        raise ValueError(f"{place} defines no {name!r} (its graphs: {', '.join(graphs) or 'none'}).")
    return getattr(module, name)


def _file(imports: UserImports, path: Path, *, afresh: bool) -> ModuleType:
    """With `afresh`, a file outside any package is run again if it was imported before the experiment."""
    root = import_root(path)
    imports.add(root)
    if root != path.parent:
        return _file_in_package(imports, path, root)
    for name in list(sys.modules):
        if _is_module_of(name, path) and not (afresh and imports.is_from_before(name)):
            return sys.modules[name]
    return _run(imports, path)


def _file_in_package(imports: UserImports, path: Path, root: Path) -> ModuleType:
    parts = path.relative_to(root).with_suffix("").parts
    if not path.with_name(f"{parts[0]}.py").is_file():  # Such a file would hide its own package.
        imports.add(path.parent)  # Like a script, it may import its neighbours by their bare names.
    module = importlib.import_module(".".join(parts).removesuffix(".__init__"))
    if not _is_module_of(module.__name__, path):
        raise ImportError(f"An installed package is also named {parts[0]}. Rename yours.")
    return module


def _is_module_of(name: str, path: Path) -> bool:
    file = file_of_module(name)
    return file is not None and file.name == path.name and file.resolve() == path


def _run(imports: UserImports, path: Path) -> ModuleType:
    """Not an import, whose cached bytecode can miss an edit that was made within the same second."""
    is_taken = path.stem in sys.modules and not _is_module_of(path.stem, path)  # As by `code` or `email`.
    is_free = path.stem.isidentifier() and not is_taken
    module = ModuleType(path.stem if is_free else f"_reflexion_{path.stem}".replace(".", "_"))
    module.__file__ = str(path)
    imports.register(module)  # Dataclasses and Pydantic look their module up by its name.
    exec(compile(path.read_bytes(), module.__file__, "exec", dont_inherit=True), vars(module))
    return module
