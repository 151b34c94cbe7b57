"""Read the tests that a model wrote for its own code, each with the statements that it needs."""

import ast
import builtins
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from reflexion_graph.tasks.code.python.source import Definition, blocks_in, defined_names, parse

MAX_STATEMENTS = 500
MAX_STATEMENT_LINES = 8

_LIST_MARK = re.compile(r"\s*+(?:[-*]|\d+[.)])?\s*`?")


def usable_tests(reply: str, code: str, known: Sequence[str]) -> list[str]:
    """The tests in a reply that parse, call `code`, and do not repeat the call of a `known` example.

    Each is one statement that can run alone. An assert with set-up comes inside `if True:`.
    """
    names = set(defined_names(code))
    settled = {_call_under_test(parse(test) or ast.Pass(), names) for test in known}
    tests = []
    for test, earlier in _tests_in(_statements(reply)[:MAX_STATEMENTS], [], names):
        steps = [*_set_up(test, earlier, names), test]
        whole = ast.If(ast.Constant(True), steps, []) if len(steps) > 1 else test
        undefined, call = _variables(whole, names) - _bound(whole), _call_under_test(whole, names)
        if undefined or not call:
            continue
        # Where an example has the same call, the test either contradicts it or adds nothing.
        if call not in settled:
            tests.append(ast.unparse(whole))
    return list(dict.fromkeys(tests))


def _statements(reply: str) -> list[ast.stmt]:
    """Whole blocks where they parse, else whatever statements stand among the prose."""
    found: list[ast.stmt] = []
    for text in [block.code for block in blocks_in(reply)] or [reply]:
        if tree := parse(textwrap.dedent(text)):
            found += tree.body
            continue
        lines, at = text.split("\n")[: MAX_STATEMENTS * 2], 0
        while at < len(lines):
            first = _LIST_MARK.sub("", lines[at], count=1)
            most_lines = MAX_STATEMENT_LINES if re.search(r"[(\[{\\]", first) else 1
            for end in range(at + 1, at + most_lines + 1):
                if tree := parse("\n".join([first, *lines[at + 1 : end]]).rstrip("`")):
                    found += tree.body
                    at = end - 1
                    break
            at += 1
    return found


def _tests_in(
    body: Iterable[ast.stmt], outer: list[ast.stmt], names: set[str]
) -> Iterator[tuple[ast.stmt, list[ast.stmt]]]:
    """Each statement that asserts something, with those that ran before it."""
    earlier = list(outer)
    for node in body:
        if isinstance(node, Definition) and node.name in names:
            continue  # The model's own copy of the code under test.
        if isinstance(node, ast.Assert):
            if not isinstance(node.test, ast.Tuple):
                yield ast.Assert(node.test), list(earlier)
            # A later test needs what this one did, such as a `pop`, but not its verdict.
            done = node.test.left if isinstance(node.test, ast.Compare) else node.test
            if any(isinstance(each, ast.Call) for each in ast.walk(done)):
                earlier.append(ast.Expr(done))
        elif not any(isinstance(each, ast.Assert) for each in ast.walk(node)):
            if _is_set_up(node):
                earlier.append(node)
        elif isinstance(node, Definition | ast.If):
            yield from _tests_in(node.body, earlier, names)
        else:
            yield node, list(earlier)


def _is_set_up(node: ast.stmt) -> bool:
    if isinstance(node, ast.Import | ast.ImportFrom):
        modules = [node.module or ""] if isinstance(node, ast.ImportFrom) else [e.name for e in node.names]
        return all(module.partition(".")[0] in sys.stdlib_module_names for module in modules)
    if isinstance(node, ast.With):  # Such as `pytest.raises`, which a separate test cannot import.
        return False
    return not isinstance(node, ast.Expr) or isinstance(node.value, ast.Call)


def _set_up(test: ast.stmt, earlier: list[ast.stmt], names: set[str]) -> list[ast.stmt]:
    """The earlier statements that touch the test's variables, back to where each was last made."""
    needed, steps = _variables(test, names) - _bound(test), []
    for node in reversed(earlier):
        if not needed:
            break
        used, bound = _variables(node, names), _bound(node)
        if needed & (used | bound):
            steps.append(node)
            needed = (needed - bound) | (used - bound) | (used & bound & needed & _read_first(node))
    return steps[::-1]


def _read_first(node: ast.stmt) -> set[str]:
    """The names that an assignment such as `n += 1` or `s = s.push(1)` needs before it binds them."""
    if not isinstance(node, ast.Assign | ast.AugAssign):
        return set()
    read = node.value if isinstance(node, ast.Assign) else node
    return {each.id for each in ast.walk(read) if isinstance(each, ast.Name)}


def _variables(node: ast.stmt, names: set[str]) -> set[str]:
    used = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
    return used - names - vars(builtins).keys()


def _bound(node: ast.stmt) -> set[str]:
    bound = set()
    for each in ast.walk(node):
        if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store):
            bound.add(each.id)
        elif isinstance(each, ast.alias):
            bound.add(each.asname or each.name.partition(".")[0])
        elif isinstance(each, ast.arg):
            bound.add(each.arg)
        elif isinstance(each, Definition | ast.ExceptHandler) and each.name:
            bound.add(each.name)
    return bound


def _call_under_test(test: ast.AST, names: set[str]) -> str | None:
    for node in ast.walk(test):
        if isinstance(node, ast.Call):
            called = node.func.value if isinstance(node.func, ast.Attribute) else node.func
            if getattr(called, "id", "") in names:
                return ast.unparse(node)
    return None
