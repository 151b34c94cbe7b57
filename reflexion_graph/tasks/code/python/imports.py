"""Work out which of a test file's imports mean the code under test, and which are files beside it."""

import ast
import builtins
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

from reflexion_graph.tasks.code.python.source import Definition

TEST_TOOLS = ("pytest", "hypothesis", "mock", "numpy", "pandas")
_MODULE_NAMES = {*vars(builtins), "__file__", "__builtins__", "exit", "quit"}


@dataclass(frozen=True)
class Origin:
    """Where the tests were read from, and where the answer will be written."""

    tests: Path
    output: Path | None = None

    def module_file(self, module: str) -> Path | None:
        """The file or package beside the tests that this top-level module is."""
        paths = (self.tests.with_name(f"{module}.py"), self.tests.with_name(module) / "__init__.py")
        return next((path for path in paths if path.is_file()), None)


@cache
def packages() -> list[str]:
    """Installed packages only. A project that is installed in editable mode stays out of reach."""
    return [path for path in sys.path if Path(path).name in ("site-packages", "dist-packages")]


def is_installed(module: str) -> bool:
    return PathFinder.find_spec(top(module), packages()) is not None


def top(module: str) -> str:
    return module.partition(".")[0]


def imports_in(body: Sequence[ast.stmt]) -> Iterator[tuple[str, str]]:
    """Each module from outside the standard library, with a name that its import binds.

    An import inside `try` is optional, and is left out.
    """
    for node in body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                module = getattr(node, "module", None) or alias.name
                if top(module) not in sys.stdlib_module_names and module != "__main__":
                    yield module, alias.asname or top(alias.name)
        elif isinstance(node, Definition | ast.With) or (
            isinstance(node, ast.If) and "__main__" in ast.dump(node.test)
        ):
            yield from imports_in(node.body)


def names_in(tree: ast.Module) -> tuple[set[str], set[str]]:
    """The names that the tests read, and those of them that only the code under test can define."""
    read, bound = set[str](), set(_MODULE_NAMES)
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            names = read if isinstance(node.ctx, ast.Load) else bound
            names.add(node.id)
        elif isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
            bound.update(dir(sys.modules.get(node.module or "")))
        elif isinstance(node, ast.alias):
            bound.add(node.asname or top(node.name))
        else:
            bound.add(getattr(node, "arg" if isinstance(node, ast.arg) else "name", ""))
    return read, read - bound


def solution_names(tree: ast.Module, origin: Origin | None) -> list[str]:
    """The modules that stand for the code under test, as `slug` does in `from slug import slugify`.

    Raises `ValueError` for a module that is missing, and where several could be meant.
    """
    modules = foreign_modules(tree)
    beside = {module: file for module in modules if origin and (file := origin.module_file(top(module)))}
    missing = [module for module in modules if module not in beside and not is_installed(module)]
    local, own = [*missing, *beside], []
    if local:
        read, free = names_in(tree)
        used = [module for module, name in imports_in(tree.body) if name == "*" or name in read]
        starred = any(name == "*" and module in local for module, name in imports_in(tree.body))
        own = _named_by_files(local, origin)
        # Tests that reach the code in no other way must mean it by one of their imports.
        if not (own or (free and not starred) or _mentions_solution(tree, beside.values())):
            in_use = [module for module in local if module in used and top(module) not in TEST_TOOLS]
            own = _only([module for module in in_use if module in missing] or in_use)
    elif (named := _named_by_files(modules, origin)) and not _mentions_solution(tree, ()):
        own = [] if names_in(tree)[1] else named  # An installed package has the same name.
    if absent := [module for module in missing if module not in own]:
        raise ValueError(
            f"the tests import {absent[0]!r}, which is not installed here. "
            "Install it, or import the code under test from 'solution'."
        )
    return own


def foreign_modules(tree: ast.Module) -> list[str]:
    return sorted({module for module, _ in imports_in(tree.body) if top(module) != "solution"})


def _mentions_solution(tree: ast.Module, helpers: Iterable[Path]) -> bool:
    sources = [ast.unparse(tree), *(file.read_text(errors="replace") for file in helpers)]
    return any(re.search(r"\b(?:from|import) solution\b|\bsolution\.py\b", source) for source in sources)


def _named_by_files(modules: Sequence[str], origin: Origin | None) -> list[str]:
    """`-o slug.py` and `test_slug.py` both say that the module `slug` is the one to write."""
    if origin is None:
        return []
    stems = (origin.output and origin.output.stem, re.sub(r"^tests?_|_tests?$", "", origin.tests.stem))
    matches = ([module for module in modules if module.rpartition(".")[2] == stem] for stem in stems)
    return next(filter(None, matches), [])


def _only(modules: list[str]) -> list[str]:
    if len(modules) > 1:
        raise ValueError(
            f"the code under test could be any of {', '.join(map(repr, modules))}. "
            "Install those that are missing, and import it from 'solution', or name it with -o NAME.py."
        )
    return modules
