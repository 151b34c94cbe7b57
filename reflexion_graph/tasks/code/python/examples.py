"""Read the examples in a specification as tests."""

import ast
import builtins
import re
import textwrap
from collections.abc import Iterator

from reflexion_graph.tasks.code.python.source import literal, parse, parse_stub, stub_in

MAX_EXAMPLES = 100

_SPAN = 1_000  # The most characters in an example's call, and in its value.
_CALL = re.compile(r"(?<![\w.])([A-Za-z_]\w*) ?\(")
_ARROW = r"={2,3}>?|=>|-{1,2}>|[➞→⇒⟶]|(?:(?:should|must|will) )?(?:returns?|gives?|equals?)\b:?|should be\b"
_GIVES = re.compile(rf"`?[ \t]*(?:#[ \t]*)?(?:{_ARROW}|(?P<equals>=))[ \t]*`?", re.I)
_NEXT_LINE = re.compile(r"[ \t]*\n[ \t]*(?!>>>)")
_ENDS_VALUE = re.compile(
    r"[ \t]*(?:$|[#`;]|[.,](?:\s|$)|\([A-Za-z]|(?:because|since|as|and|but|while)\b|\"\"\"|''')"
)
_WORDS = {"true": "True", "false": "False", "null": "None"}
_INPUT_OUTPUT = re.compile(
    r"(?:\binput ?:|^[ \t*-]*for\b)\s*(?P<input>.{1,500}?)[\s,]*"
    r"(?:\boutput ?:|(?:the )?(?:output|result) (?:should|will) be:?|\s(?:==>|=>|->))\s*",
    re.I | re.DOTALL | re.MULTILINE,
)


def examples(specification: str) -> list[str]:
    """Read doctests, `f(x) == y`, `f(x) => y`, `Input: x Output: y` and the like. Nothing is run."""
    stub = parse_stub(stub_in(specification))
    functions = {node.name: node for node in stub if isinstance(node, ast.FunctionDef)}
    pairs = list(_calls(specification, set(functions)))
    if functions:
        pairs += _inputs_and_outputs(specification, list(functions.values())[-1])
    return list(dict.fromkeys(_as_test(call, value) for call, value in pairs))[:MAX_EXAMPLES]


def _as_test(call: str, value: str) -> str:
    number = literal(value)
    if isinstance(number, float):  # Examples round.
        return f"assert abs({call} - {value}) <= {1e-6 * max(1, abs(number)):.0e}"
    return f"assert {call} == {value}"


def _calls(text: str, names: set[str]) -> Iterator[tuple[str, str]]:
    for match in _CALL.finditer(text):
        name, before = match[1], text[max(0, match.start() - 80) : match.start()].rpartition("\n")[2]
        if name not in names and (names or hasattr(builtins, name)):
            continue
        # In `1 + f(2) == 4` and `g(f(2)) == 4`, the value is not the call's.
        if re.search(r"(?:[\w)\]] *[-+*/%] *|\w\(|\bnot )$", before):
            continue
        call, end = _call_at(text, match.start())
        if call is None:
            continue
        gives = _GIVES.match(text, end)
        if gives and gives["equals"] and not names:  # `F(0) = 0` in prose is mathematics.
            continue
        gives = gives or (_NEXT_LINE.match(text, end) if ">>>" in before else None)
        if gives and (value := _value_at(text, gives.end())):
            yield call, value


def _call_at(text: str, start: int) -> tuple[str | None, int]:
    """The call that starts here, if its arguments are literals, and where it ends."""
    for close in re.finditer(r"\)", text[start : start + _SPAN]):
        if node := _expression(text[start : start + close.end()]):
            if isinstance(node, ast.Call) and all(
                map(_is_literal, [*node.args, *(k.value for k in node.keywords)])
            ):
                return ast.unparse(node), start + close.end()
            break
    return None, start


def _value_at(text: str, start: int) -> str | None:
    """The literal that starts here, if what follows it shows that it is the whole value."""
    window = text[start : start + _SPAN]
    if window[:1] not in "[({":
        window = window.partition("\n")[0]
    for end in re.finditer(r"[\])}'\"]|\w(?!\w)", window):
        rest = window[end.end() :].partition("\n")[0]
        is_last = _ENDS_VALUE.match(rest) and not re.match(r", *[-\d'\"\[]", rest)
        if is_last and (node := _expression(window[: end.end()])) and _is_literal(node):
            return ast.unparse(node)
    return None


def _inputs_and_outputs(text: str, function: ast.FunctionDef) -> Iterator[tuple[str, str]]:
    parameters = [each.arg for each in function.args.args]
    for match in _INPUT_OUTPUT.finditer(text):
        given = match["input"]
        if re.match(r"\w+ ?: ", given):  # `a: 1, b: 2`
            given = re.sub(r"(\w+) ?: ", r"\1=", given)
        given = re.sub(r",?(?:\s*\n\s*| and )(?=\w+ ?=)", ", ", given)
        call, _ = _call_at(f"{function.name}({given})", 0)
        node = _expression(call or "")
        if not isinstance(node, ast.Call) or len(node.args) + len(node.keywords) != len(parameters):
            continue
        by_name = {each.arg: each.value for each in node.keywords}
        value = _value_at(text, match.end())
        if value and by_name.keys() <= set(parameters):
            arguments = [*node.args, *(by_name[name] for name in parameters if name in by_name)]
            yield f"{function.name}({', '.join(map(ast.unparse, arguments))})", value


def _expression(text: str) -> ast.expr | None:
    """A text that is one expression, with JSON's `true`, `false` and `null` as Python spells them."""
    tree = parse(textwrap.dedent(text).strip())
    if not tree or len(tree.body) != 1 or not isinstance(tree.body[0], ast.Expr):
        return None
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = _WORDS.get(node.id, node.id)
    again = parse(ast.unparse(tree))
    return again.body[0].value if again and isinstance(again.body[0], ast.Expr) else None


def _is_literal(node: ast.expr) -> bool:
    try:
        ast.literal_eval(node)
    except (ValueError, TypeError):
        return False
    return not any(getattr(each, "value", None) is ... for each in ast.walk(node))
