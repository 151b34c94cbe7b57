"""Load an object that is named as in `langgraph.json`."""

import importlib
import inspect
import sys
from pathlib import Path
from types import ModuleType
from typing import Any


def load_object(spelling: str, flag: str) -> Any:
    """The object at `FILE.py:NAME` or `package.module:NAME`. Like `langgraph dev`, this runs that file."""
    place, _, name = spelling.rpartition(":")
    if not (place and name.isidentifier()):
        raise ValueError(f"{flag} takes FILE:NAME, such as my_agent.py:graph, not {spelling!r}.")
    is_file = place.endswith(".py") or "/" in place
    if is_file and not Path(place).is_file():
        raise ValueError(f"{place}: no such file. Check {flag}.")
    for folder in (Path.cwd(), *([Path(place).resolve().parent] if is_file else [])):
        if str(folder) not in sys.path:
            sys.path.insert(0, str(folder))
    try:
        module = _run_file(Path(place)) if is_file else importlib.import_module(place)
    except Exception as error:
        raise ValueError(f"{place} cannot be imported: {type(error).__name__}: {error}") from error
    if not hasattr(module, name):
        graphs = [each for each, value in vars(module).items() if hasattr(value, "builder")]
        raise ValueError(f"{place} defines no {name!r} (its graphs: {', '.join(graphs) or 'none'}).")
    return getattr(module, name)


def load_agent(spelling: str) -> Any:
    """The named graph, or the one that the named function builds."""
    agent = load_object(spelling, "--agent")
    if not inspect.isfunction(agent):
        return agent
    parameters = inspect.signature(agent).parameters.values()
    required = [each.name for each in parameters if each.default is each.empty]
    if required not in ([], ["config"]):
        raise ValueError(
            f"{spelling} is a function that needs {required[0]}. Name the graph that it returns."
        )
    return agent({}) if required else agent()


def _run_file(path: Path) -> ModuleType:
    module = ModuleType(f"_reflexion_{path.stem}")
    module.__file__ = str(path.resolve())
    sys.modules[module.__name__] = module  # Dataclasses and Pydantic look their module up there.
    # Not an import, whose cached bytecode can miss an edit that was made within the same second.
    exec(compile(path.read_bytes(), module.__file__, "exec", dont_inherit=True), vars(module))
    return module
