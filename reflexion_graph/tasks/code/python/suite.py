"""Turn a test file into steps for the harness, with asserts that report the values they saw."""

import ast
import builtins
import re
from collections.abc import Iterator
from typing import Any

from reflexion_graph.engine.text import clip
from reflexion_graph.tasks.code.python.source import Definition, parse, parse_or_raise

_SYMBOLS: dict[type, str] = {
    **{ast.Eq: "", ast.Is: "", ast.NotEq: "anything but ", ast.IsNot: "anything but "},
    **{ast.Lt: "< ", ast.LtE: "<= ", ast.Gt: "> ", ast.GtE: ">= ", ast.In: "in ", ast.NotIn: "not in "},
}


def uses_pytest(tree: ast.Module) -> bool:
    return any(
        isinstance(node, Definition)
        and (
            node.name.startswith("Test" if isinstance(node, ast.ClassDef) else "test")
            or any("TestCase" in ast.unparse(base) for base in getattr(node, "bases", []))
        )
        # A file that calls its own test functions is a script.
        and not (isinstance(node, ast.FunctionDef) and _calls_any(tree.body, {node.name}))
        for node in tree.body
    )


def without_test_runner(source: str) -> str:
    """Blank a top-level `unittest.main()` or `pytest.main()`, which would end the process. Lines stay put."""
    if "main" not in source or not re.search("unittest|pytest", source) or not (tree := parse(source)):
        return source
    runners, lines = {"unittest.main", "pytest.main"}, re.split(r"\r\n?|\n", source)
    for node in tree.body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                name = alias.asname or alias.name
                if isinstance(node, ast.Import) and alias.name in ("unittest", "pytest"):
                    runners.add(f"{name}.main")
                elif isinstance(node, ast.ImportFrom) and f"{node.module}.{alias.name}" in runners:
                    runners.add(name)
        elif isinstance(node, ast.Expr | ast.Raise) and any(
            isinstance(each, ast.Call) and ast.unparse(each.func) in runners for each in ast.walk(node)
        ):
            first, end = node.lineno - 1, node.end_lineno or node.lineno
            before = lines[first].encode()[: node.col_offset].decode()
            lines[first:end] = [f"{before}pass", *[""] * (end - first - 1)]
    return "\n".join(lines)


def pytest_file(tree: ast.Module) -> str:
    return _source(_Revealing().visit(tree))


def script_steps(tree: ast.Module) -> list[dict[str, Any]]:
    """A step for each statement. `test` is its name if it checks something, and `None` for set-up."""
    checking: set[str] = set()  # The functions whose call checks something.
    steps = []
    # Each step is compiled alone, so each needs the file's `__future__` imports.
    futures = "".join(
        f"{ast.unparse(node)}\n" for node in tree.body if getattr(node, "module", "") == "__future__"
    )
    for node in _statements(tree):
        checks = any(isinstance(each, ast.Assert | ast.Raise) for each in ast.walk(node))
        checks = checks or _calls_any([node], checking, inside=True) or isinstance(node, ast.With)
        if isinstance(node, Definition):
            if checks:
                checking.add(node.name)
            checks = False
        name = _name(node) if checks else None
        steps.append({"test": name, "source": futures + _source(_Revealing().visit(node))})
    return steps


def _name(test: ast.stmt) -> str:
    """A self-written test comes with its set-up inside `if True:`."""
    steps = test.body if isinstance(test, ast.If) and ast.unparse(test.test) == "True" else [test]
    return clip("; ".join(map(ast.unparse, steps)), 300)


def _statements(tree: ast.Module) -> Iterator[ast.stmt]:
    for node in tree.body:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
            yield from node.body
        else:
            yield node


def _calls_any(body: list[ast.stmt], names: set[str], *, inside: bool = False) -> bool:
    return bool(names) and any(
        isinstance(each, ast.Call) and getattr(each.func, "id", None) in names
        for node in body
        if inside or isinstance(node, ast.Expr)
        for each in ast.walk(node)
    )


def _source(node: ast.AST | list[ast.stmt]) -> str:
    return ast.unparse(ast.Module(node, []) if isinstance(node, list) else node)


class _Revealing(ast.NodeTransformer):
    """Rewrites `assert f(x) == y` so that each side passes through the harness's `Witness`."""

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.stmt:
        """The tests are in no package here, so `from .slug import ...` loses its dot."""
        return ast.ImportFrom(node.module, node.names, 0) if node.module else ast.Import(node.names)

    def visit_Assert(self, node: ast.Assert) -> list[ast.stmt]:
        source, test = clip(f"assert {ast.unparse(node.test)}", 300), node.test
        if isinstance(test, ast.Compare) and len(test.ops) == 1:
            symbol, left, right = _SYMBOLS[type(test.ops[0])], test.left, test.comparators[0]
            if not symbol and _has_call(right) and not _has_call(left):
                test.left, test.comparators = _seen("expected", left), [self._actual(right)]
            else:
                test.left, test.comparators = self._actual(left), [_seen("expected", right, symbol)]
        elif isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            test.operand = _seen("condition", self._inside(test.operand), "a false value")
        else:
            node.test = _seen("condition", self._inside(test), "a true value")
        node.msg = _method("explain", *([node.msg] if node.msg else []))
        return [*parse_or_raise(f"_witness = _Witness({source!r})").body, node]

    def _actual(self, node: ast.expr) -> ast.expr:
        return _seen("actual", self._inside(node))

    def _inside(self, node: ast.expr) -> ast.expr:
        """Also show the variables and the calls that a value was made from."""
        if isinstance(node, ast.Call):
            node.args = [self._part(argument) for argument in node.args]
        elif isinstance(node, ast.BinOp):
            node.left, node.right = self._part(node.left), self._part(node.right)
        elif isinstance(node, ast.BoolOp):
            node.values = [self._part(value) for value in node.values]
        elif isinstance(node, ast.Compare):
            node.left, *node.comparators = [self._part(side) for side in (node.left, *node.comparators)]
        elif isinstance(node, ast.Subscript | ast.Attribute):
            node.value = self._part(node.value)
        return node

    def _part(self, node: ast.expr) -> ast.expr:
        name = getattr(node.func if isinstance(node, ast.Call) else node, "id", "")
        if isinstance(node, ast.Name | ast.Call) and not hasattr(builtins, name):
            label = clip(ast.unparse(node), 100)
            return _seen("part", self._inside(node), label)
        return self._inside(node)


def _has_call(node: ast.expr) -> bool:
    return any(
        isinstance(each, ast.Call) and "approx" not in ast.unparse(each.func) for each in ast.walk(node)
    )


def _seen(kind: str, node: ast.expr, *labels: str) -> ast.expr:
    return _method(kind, node, *map(ast.Constant, labels))


def _method(name: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Attribute(ast.Name("_witness", ast.Load()), name, ast.Load()), list(arguments), [])
