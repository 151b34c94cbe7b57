"""Find the Python solution in a reply, and make a whole module of it."""

import ast
import re
import textwrap
from collections import Counter, defaultdict

from reflexion_graph.engine.text.markdown import Block
from reflexion_graph.tasks.code.choice import Candidate, has_omissions, solution_among, without_broken_repeat
from reflexion_graph.tasks.code.python.source import (
    Definition,
    blocks_in,
    defined_names,
    is_opening,
    parse,
    parse_or_raise,
    parse_stub,
    stub_in,
)

_OPENS_CODE = re.compile(r"^(?:def |async def |class |import \w|from [\w.]+ import |@\w)", re.MULTILINE)
_DEFINED = re.compile(r"^(?:async def|def|class) (\w+)", re.MULTILINE)
_DOCSTRING = re.compile(r"(\"{3}|'{3}).*?\1", re.DOTALL)
_MAX_REPAIRS = 50


def extract(reply: str, specification: str) -> str:
    """The solution in a reply, as a whole module. Empty if the reply holds no code."""
    fenced = without_broken_repeat(blocks_in(reply), reply)
    blocks = fenced or ([] if reply.lstrip().startswith("```") else [Block("", reply, "")])
    stub = stub_in(specification)
    wanted = _last_name(stub) if stub else ""
    candidates: list[Candidate] = []
    starts_with_body = False
    for block in blocks:
        defines_wanted = re.search(rf"\bdef {re.escape(wanted)}\b", block.code)
        may_be_body = stub and not candidates and not defines_wanted
        if may_be_body and (module := _completed(stub, block.code)):
            candidates.append(_candidate(module, block.lead))
            starts_with_body = True
        elif fenced or _is_code(block.code):
            candidates.append(_candidate(_tidy(textwrap.dedent(block.code)), block.lead))

    chosen = solution_among(candidates, wanted)
    solutions = [each.code for each in chosen if wanted in each.names]
    if starts_with_body and len(solutions) == 1:
        return solutions[0]
    if stub and not solutions:  # The body may come after other blocks.
        for block in blocks:
            if module := _completed(stub, block.code):
                return module
    if solutions and not any(map(parse, solutions)):
        return solutions[-1]  # So that the feedback is its syntax error.
    if starts_with_body:  # A later block has defined the whole function.
        chosen = chosen[1:]
    return _as_one_module(stub, [each.code for each in chosen])


def _as_one_module(stub: str, modules: list[str]) -> str:
    """The blocks that give something to a solution, joined. If none does, the likeliest block alone."""
    useful = [module for module in modules if _provides(module)]
    if any(_OPENS_CODE.search(module) for module in useful):
        return _with_preamble(stub, "\n\n\n".join(_without_corrected(useful)))
    likeliest = [module for module in modules if _OPENS_CODE.search(module)] or modules
    return likeliest[0] if likeliest else ""


def _candidate(module: str, lead: str) -> Candidate:
    tree = parse(module)
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)] if tree else []
    is_stub = any(all(is_opening(step) or _is_filler(step) for step in each.body) for each in functions)
    is_whole = tree is not None and not is_stub and not has_omissions(_DOCSTRING.sub("", module))
    return Candidate(module, lead, frozenset(_DEFINED.findall(module)), is_whole)


def _is_filler(node: ast.stmt) -> bool:
    return ast.unparse(node).partition("(")[0] in ("pass", "...", "raise NotImplementedError")


def _without_corrected(modules: list[str]) -> list[str]:
    """A later block that defines the same names again is the model correcting itself."""
    kept, later = [], defaultdict[str, list[set[str]]](list)
    for module in reversed(modules):
        names = _provides(module)
        # A block with all of these names has the rarest of them, which keeps a long reply quick.
        later_blocks = min((later[name] for name in names), key=len)
        if not any(names <= others for others in later_blocks):
            kept.append(module)
            for name in names:
                later[name].append(names)
    return kept[::-1]


def _last_name(stub: str) -> str:
    """The function that a stub asks for, or "?", which nothing defines."""
    names = [node.name for node in parse_stub(stub) if isinstance(node, Definition)]
    return names[-1] if names else "?"


def _is_code(text: str) -> bool:
    return bool(_OPENS_CODE.search(textwrap.dedent(text)) or _provides(text))


def _completed(stub: str, body: str) -> str:
    """The stub with this body, if it is one: indented, flush left, or with its first indent lost."""
    body = body.strip("\n")
    if not body.strip():
        return ""
    indent = "    "
    last_line = re.search(r"\n([ \t]+)\S[^\n]*\Z", stub)
    if last_line and len(last_line[1]) <= len(indent) and parse(stub):  # As its docstring is indented.
        indent = last_line[1]
    if body[0].isspace():
        first, _, _ = re.sub(r"\n(?=[^\s#])", "\0", body, count=1).partition("\0")
        rest = body[len(first) :]
        shapes = [f"\n{textwrap.indent(textwrap.dedent(first), indent)}{rest}", f"\n{body}"]
    elif not _OPENS_CODE.search(body) or re.search(r"(?m)^(?:return|yield)\b", body):
        shapes = [f"\n{textwrap.indent(body, indent)}", f"\n{indent}{body}"]
    else:
        return ""
    is_body = body[0].isspace() or re.search(r"\b(return|yield)\b", body)
    for shape in shapes:
        module = _tidy(stub + shape)
        if is_body and parse(module):
            return module
    return _tidy(stub + shapes[0]) if body[0].isspace() else ""


def _tidy(text: str) -> str:
    """Drop the prose around code, and the demonstration after it. Broken definitions stay broken."""
    lines = text.split("\n")
    for _ in range(_MAX_REPAIRS):
        try:
            tree = parse_or_raise("\n".join(lines))
            break
        except SyntaxError as error:
            starts = [at for at, line in enumerate(lines) if re.match(r"[^\s)\]}#]", line)]
            start = max((at for at in starts if at < (error.lineno or 0)), default=None)
            if start is None or re.match(r"def |async def |class |@", lines[start]):
                return "\n".join(lines).strip("\n")
            del lines[start : min((at for at in starts if at > start), default=len(lines))]
    else:
        return text.strip("\n")
    defined = max((node.lineno for node in tree.body if isinstance(node, Definition)), default=len(lines))
    starting = Counter[int | None](node.lineno for node in tree.body)
    for node in reversed(tree.body):
        alone = node.col_offset == 0 and starting[node.end_lineno] <= 1
        if alone and (_is_prose(node) or (node.lineno > defined and _is_demonstration(node))):
            del lines[node.lineno - 1 : node.end_lineno]
    while lines and (not lines[-1].strip() or lines[-1].startswith("#")):
        lines.pop()
    return "\n".join(lines).strip("\n") or text.strip("\n")


def _is_prose(node: ast.stmt) -> bool:
    """A line such as `Done` or `Note: untested`, which happens to parse."""
    if isinstance(node, ast.AnnAssign):
        return node.value is None
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Name | ast.Tuple)


def _is_demonstration(node: ast.stmt) -> bool:
    return isinstance(node, ast.Assert) or (
        isinstance(node, ast.Expr) and ast.unparse(node).startswith("print(")
    )


def _provides(module: str) -> set[str]:
    """The names that a block gives to a solution. One that only shows usage or tests gives none."""
    tree = parse(module)
    if tree is None:
        return set()
    if re.search(r"(?m)^(?:from|import) (?:solution|unittest|pytest)\b", module):
        return {name for name in defined_names(module) if "test" not in name.lower()}
    names = {name for node in tree.body for name in _bound(node)}
    constants = all(
        isinstance(node, ast.Import | ast.ImportFrom)
        or (isinstance(node, ast.Assign) and not any(isinstance(each, ast.Call) for each in ast.walk(node)))
        for node in tree.body
    )
    return names if constants or any(not name.startswith("test") for name in defined_names(module)) else set()


def _bound(node: ast.stmt) -> set[str]:
    if isinstance(node, Definition):
        return {node.name}
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {alias.asname or alias.name for alias in node.names}
    if isinstance(node, ast.Assign):
        return {target.id for target in node.targets if isinstance(target, ast.Name)}
    return set()


def _with_preamble(stub: str, code: str) -> str:
    """Put back the specification's imports and helpers that the reply left out."""
    if "__future__" in code:
        return code
    have, lines = _provides(code), stub.split("\n")
    missing = []
    for node in parse_stub(stub)[:-1]:
        if _bound(node) - have:
            first = min(each.lineno for each in (node, *getattr(node, "decorator_list", [])))
            missing.append("\n".join(lines[first - 1 : node.end_lineno]))
    return "\n\n\n".join([*missing, code])
