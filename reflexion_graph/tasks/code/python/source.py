"""Parse Python without running it: its blocks in a text, its signatures, and a task's stub."""

import ast
import re
import threading
import warnings
from collections.abc import Iterable
from itertools import takewhile
from typing import Any, cast

from reflexion_graph.engine.text.markdown import Block, code_blocks

TAGS = ("python", "py", "python3")

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

_SIGNATURE = re.compile(
    r"\bdef \w+\([^\n]{0,1000}?\)(?: *-> *[\w\[\], .|]{1,200}?)?(?=:|`|\.?\s*$)", re.MULTILINE
)

_parsing = threading.Lock()  # Python 3.11's parser can fail when two threads build trees at once.
warnings.filterwarnings("ignore", module="<answer>")  # Such as for an invalid escape.


def parse(source: str) -> ast.Module | None:
    try:
        return parse_or_raise(source)
    except SyntaxError:
        return None


def parse_or_raise(source: str) -> ast.Module:
    try:
        with _parsing:
            return ast.parse(source, "<answer>")
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error) or "nested too deeply") from None


def literal(source: str) -> Any:
    return ast.literal_eval(cast(ast.Expr, parse_or_raise(source).body[0]).value)


def blocks_in(text: str) -> list[Block]:
    """The Python blocks of a text. One that is a module as it stands has none, whatever its strings hold."""
    if ("```" not in text and "~~~" not in text) or _parses(text):
        return []
    return code_blocks(text, TAGS, _parses)


def _parses(code: str) -> bool:
    # Inside a block, so that an indented body parses even if a string in it has lines that are not.
    return parse(f"if True:\n{code}" if code.lstrip("\n")[:1].isspace() else code) is not None


def signatures(code: str) -> list[str]:
    def heads(body: Iterable[ast.stmt], indent: str) -> Iterable[str]:
        for node in body:
            if isinstance(node, ast.ClassDef):
                yield f"{indent}class {node.name}"
                yield from heads(node.body, indent + "    ")
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                yield f"{indent}def {node.name}({ast.unparse(node.args)})"

    return list(heads(tree.body, "")) if (tree := parse(code)) else []


def defined_names(code: str) -> list[str]:
    tree = parse(code)
    return [node.name for node in tree.body if isinstance(node, Definition)] if tree else []


def stub_in(specification: str) -> str:
    """The code that the specification asks to complete, up to its last function's docstring."""
    for text in (specification, *(block.code for block in blocks_in(specification))):
        for stub in (text.rstrip(), f"{text.rstrip()}\n    pass"):
            tree = parse(stub)
            last = tree.body[-1] if tree and tree.body else None
            if isinstance(last, ast.FunctionDef):
                opening = list(takewhile(is_opening, last.body))
                end = opening[-1].end_lineno if opening else last.body[0].lineno - 1
                if (end or 0) >= last.lineno:
                    return "\n".join(stub.split("\n")[:end])
    in_prose = _SIGNATURE.findall(specification)
    return f"{in_prose[-1]}:" if in_prose else ""


def parse_stub(stub: str) -> list[ast.stmt]:
    """The statements of a stub, whose last function may have no body yet."""
    tree = parse(stub) or parse(f"{stub}\n    pass")
    return tree.body if tree else []


def is_opening(node: ast.stmt) -> bool:
    """Whether a statement may open a function without being part of its solution."""
    docstring = isinstance(node, ast.Expr) and isinstance(getattr(node.value, "value", None), str)
    return docstring or isinstance(node, ast.Import | ast.ImportFrom)
