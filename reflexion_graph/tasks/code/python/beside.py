"""Gather the data files and helper modules that a test file names, from its own folder.

The rest of the folder stays out of the sandbox: code that a model wrote could print it.
"""

import ast
import glob
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath

from reflexion_graph.tasks.code.python.imports import Origin, imports_in, top
from reflexion_graph.tasks.code.python.source import parse

MAX_FILES, MAX_BYTES = 1_000, 64 << 20

_GLOBS = ("glob", "iglob", "rglob")
_TAKE_FOLDERS = (*_GLOBS, "Path", "join", "joinpath", "with_name", "listdir", "scandir", "walk", "copytree")


def files_beside(tree: ast.Module, origin: Origin, solution: Collection[str]) -> dict[str, bytes]:
    """The files' contents, by their paths relative to the tests. `solution` are modules not to take."""
    folder, found, trees, size = origin.tests.parent, dict[str, bytes](), [tree], 0
    for each in trees:  # The list grows, since a helper module can name further files.
        for name, path in _named_files(each, origin, solution):
            real = path.resolve()
            is_tests_or_output = real in (origin.tests.resolve(), origin.output)
            if name in found or is_tests_or_output or not _is_plain(real, folder):
                continue
            size += real.stat().st_size
            if len(found) >= MAX_FILES or size > MAX_BYTES:
                raise ValueError(
                    f"the tests name more than {MAX_FILES:,} files or {MAX_BYTES >> 20} MB beside them, "
                    f"such as {name}. Give them less data, or use `reflexion fix`."
                )
            found[name] = real.read_bytes()
            if path.suffix == ".py" and (helper := parse(found[name].decode("utf-8-sig", "replace"))):
                trees.append(helper)
    return found


def _is_plain(real: Path, folder: Path) -> bool:
    """A regular file inside the folder, and not a hidden one such as `.env`."""
    if not real.is_file() or not real.is_relative_to(folder.resolve()):
        return False
    return not any(part.startswith(".") for part in real.relative_to(folder.resolve()).parts)


def _named_files(tree: ast.Module, origin: Origin, solution: Collection[str]) -> Iterator[tuple[str, Path]]:
    folder = origin.tests.parent
    helpers = {top(module) for module, _ in imports_in(tree.body) if module not in solution} - {"solution"}
    patterns = {f"{name}.py" for name in helpers}
    patterns |= {f"{name}/**/*.py" for name in helpers if origin.module_file(name)}
    for pattern in sorted(patterns | set(_patterns(tree))):
        parts = PurePosixPath(pattern).parts
        if not parts or parts[0] in ("/", "**") or ".." in parts or len(pattern) > 200 or "\n" in pattern:
            continue
        # "tests/cases.json" is written for a run from the folder above.
        for base in (folder, folder.parent) if parts[0] == folder.name else (folder,):
            with suppress(OSError, ValueError):
                for path in list(islice(base.glob(pattern), 10 * MAX_FILES)):
                    yield path.relative_to(base).as_posix(), path


def _patterns(tree: ast.Module) -> Iterator[str]:
    """Glob patterns for the strings that can be paths. A folder counts only where it is used as one."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield _literal(node.value)
        elif isinstance(node, ast.JoinedStr):
            pattern = "".join(_literal(text) if (text := _text(part)) else "*" for part in node.values)
            if PurePosixPath(pattern).suffix[1:].isalnum():
                yield from (pattern, pattern.removeprefix("*/"))
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
            yield from _folder(_text(node.right))
        elif isinstance(node, ast.Call):
            called = getattr(node.func, "attr", getattr(node.func, "id", ""))
            for text in map(_text, node.args if called in _TAKE_FOLDERS else ()):
                yield from [text] if called in _GLOBS else _folder(text)


def _text(node: ast.expr) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def _literal(text: str) -> str:
    return glob.escape(text[:201])


def _folder(text: str) -> list[str]:
    return [f"{_literal(text)}/**/*"] if PurePosixPath(text).parts else []
