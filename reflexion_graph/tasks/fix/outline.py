"""Split a source file into parts that can be shown alone: functions, methods, constants."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal, TypeAlias

Kind: TypeAlias = Literal["function", "class", "data", "imports"]
_Start: TypeAlias = tuple[int, Kind, str, str]  # A part's first line, kind, name and class.

WINDOW = 40  # A definition of more than twice as many lines is split.
LONG_DECORATOR = 12

IDENTIFIER = re.compile(r"[^\W\d]\w+")
IMPORT = re.compile(r"\s*(?:pub )?(?:import|from|use|mod|#include|require)\b|.*(?:\brequire\(|\bfrom ['\"])")
_DEFINITION = re.compile(
    r"\s*(?:(?:export|default|pub(?:\(\w+\))?|async|public|private|protected|static|unsafe) )*"
    r"(?:(?:def|fn|func|function\*?|class|struct|enum|trait|impl|interface|type) +(?:\([^)]*\) *)?(\w+)"
    r"|(?:it|test)\(|(?!(?:if|for|while|switch|catch|else|return)\b)(?:[\w<>\[\]*]+ +\*?)?(\w+)\([^;]*\{$)"
    r"|(?:(?:export|pub) )?(?:(?:const|let|var|static) +|(?:module\.)?exports\.)?(\w+)(?::[^=]+)? = "
)


@dataclass(frozen=True, eq=False)
class Part:
    """The `lines` of a file, counted from 0. `owner` is the class that it is in."""

    path: str
    lines: range
    kind: Kind
    name: str
    owner: str
    text: str

    @cached_property
    def words(self) -> frozenset[str]:
        """The identifiers in its code, without those that only a docstring or a comment has."""
        return frozenset(IDENTIFIER.findall(re.sub(r'""".*?"""|(?:# |// )[^\n]*', "", self.text, flags=re.S)))


def outline(path: str, lines: Sequence[str]) -> list[Part]:
    """Parts that together hold every line."""
    starts: dict[int, _Start] = {0: (0, "imports", "", "")}
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse("\n".join(lines)) if path.endswith((".py", ".pyi")) else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # The bug itself, or a newer Python.
        tree = None
    for start in _python_starts(tree.body, "", lines) if tree else _guessed_starts(lines):
        starts[min(start[0], len(lines))] = start
    parts = []
    for first, end in pairwise([*sorted(at for at in starts if at < len(lines)), len(lines)]):
        cuts = [first]
        while end - cuts[-1] > 2 * WINDOW:
            cuts.append(
                min(range(cuts[-1] + WINDOW // 2, cuts[-1] + WINDOW), key=lambda at: _depth(lines[at]))
            )
        for a, b in pairwise([*cuts, end]):
            parts.append(Part(path, range(a, b), *starts[first][1:], "\n".join(lines[a:b])))
    return parts


def _depth(line: str) -> int:
    """The less a line is indented, the better a place it is to split before."""
    return 1_000 if line.lstrip()[:1] in ")]}" else len(line) - len(line.lstrip())


def _python_starts(body: list[ast.stmt], owner: str, lines: Sequence[str]) -> Iterator[_Start]:
    previous = "class" if owner else ""
    for node in body:
        first = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])]) - 1
        while first and lines[first - 1].lstrip().startswith("#"):
            first -= 1
        kind: Kind = "data"
        name = ""
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            kind, name = "function", node.name
            if name.startswith("test") and node.lineno - first > LONG_DECORATOR:
                yield first, "data", "@", owner  # A table of cases. The failure shows the one that matters.
                first = node.lineno - 1
        elif isinstance(node, ast.ClassDef):
            kind, name = "class", node.name
        elif isinstance(node, ast.Import | ast.ImportFrom):
            kind = "imports"
        else:  # Also what an `if` or a `try` defines.
            stored = (
                n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
            )
            name = next(stored, "")
        if isinstance(node, ast.If | ast.Try) and any(isinstance(n, ast.FunctionDef) for n in ast.walk(node)):
            yield first, "data", "", owner
            blocks = [node.body, *(each.body for each in getattr(node, "handlers", [])), node.orelse]
            yield from (start for block in blocks for start in _python_starts(block, owner, lines))
        else:
            is_next_import = kind == "imports" and previous == "imports"
            is_class_docstring = kind == "data" and not name and previous == "class"
            if not is_next_import and not is_class_docstring:
                yield first, kind, name, owner
        if isinstance(node, ast.ClassDef):
            inner = _python_starts(node.body, node.name, lines)
            yield from (start for start in inner if start[0] >= node.lineno)
        previous = "" if kind == "class" else kind


def _guessed_starts(lines: Sequence[str]) -> Iterator[_Start]:
    """For any other language: lines that look like definitions, with the comments above them."""
    for at, line in enumerate(lines):
        if (match := _DEFINITION.match(line[:200])) and not IMPORT.match(line[:200]):
            while at and lines[at - 1].lstrip().startswith(("#[", "# ", "//", "/*", "*", "@")):
                at -= 1
            yield at, "data" if match[3] else "function", match[1] or match[2] or match[3] or "", ""
