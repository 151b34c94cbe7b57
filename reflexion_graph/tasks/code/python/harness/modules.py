"""Make the solution's names reach the tests."""

import builtins
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from .reports import TESTS, job


def module_for_tests(name: str, solution: ModuleType) -> dict[str, Any]:
    """A module that starts with the solution's names. What the tests assign never reaches the solution."""
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(Path.cwd() / TESTS)
    declared = re.findall(r"\bglobal +([\w, ]+)", job["code"])
    rebound = {name.strip() for names in declared for name in names.split(",")}

    class Live(dict[str, Any]):
        """A copy of a global that the solution rebinds would go stale, so those are looked up each time."""

        def __getitem__(self, name: str) -> Any:
            return (vars(solution) if name in rebound and name in vars(solution) else vars(builtins))[name]

    names = vars(module)
    names.update({k: v for k, v in vars(solution).items() if not k.startswith("__") and k not in rebound})
    if rebound:
        names["__builtins__"] = Live(vars(builtins))
    return names


def register(name: str, module: ModuleType) -> None:
    """Make a dotted name importable, with empty packages above it unless they are beside the tests."""
    sys.modules[name] = module
    parent, _, last = name.rpartition(".")
    if parent:
        if parent not in sys.modules:
            register(parent, package := ModuleType(parent))
            package.__path__ = [str(Path.cwd().joinpath(*parent.split(".")))]
        setattr(sys.modules[parent], last, module)
