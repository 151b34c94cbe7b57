"""The user's source files: those that define an experiment's parts, and all of theirs that those import."""

import ast
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from reflexion_graph.engine.user_code import is_users_file


def file_of_module(name: str) -> Path | None:
    """The Python file of a module that has been imported."""
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    return Path(file) if isinstance(file, str) and file.endswith(".py") else None


def import_root(file: Path) -> Path:
    """The folder from which a file is imported: its own, or the one that holds its package."""
    folder = file.parent
    while (folder / "__init__.py").is_file() and folder.name.isidentifier():
        folder = folder.parent
    return folder


def with_imports(files: Iterable[Path]) -> set[Path]:
    """The files, and the user's files that they import, even inside a function or through another file."""
    found: set[Path] = set()
    waiting = list(files)
    while waiting:
        file = waiting.pop().resolve()
        if file not in found and file.is_file() and is_users_file(file):
            found.add(file)
            waiting.extend(_imported_by(file))
    return found


def _imported_by(file: Path) -> Iterator[Path]:
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):  # Such a file cannot be imported either.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _absolute(alias.name, file)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                name = f"{node.module}.{alias.name}" if node.module else alias.name
                if not node.level:
                    yield from _absolute(name, file)
                elif node.level <= len(file.parents):
                    yield from _below(file.parents[node.level - 1], name)


def _absolute(name: str, importer: Path) -> Iterator[Path]:
    """Look where a file that is named on the command line imports from, and then where Python does."""
    top = name.partition(".")[0]
    folders = [importer.parent, import_root(importer), Path.cwd(), *map(Path, sys.path)]
    if loaded := file_of_module(top):  # An editable install need not be on the path.
        folders.append(loaded.parents[1] if loaded.name == "__init__.py" else loaded.parent)
    for folder in folders:
        if files := list(_below(folder, name)):
            yield from files
            return


def _below(folder: Path, name: str) -> Iterator[Path]:
    """The files that importing a dotted name from this folder runs."""
    for part in name.split("."):
        yield from filter(Path.is_file, (folder / f"{part}.py", folder / part / "__init__.py"))
        folder /= part
