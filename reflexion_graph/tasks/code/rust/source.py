"""Read Rust well enough to split it into items and statements. The compiler does the rest."""

import re
from collections.abc import Sequence

from reflexion_graph.tasks.code.language import fenced

TAGS = ("rust", "rs")
ASSERT = re.compile(r"\b(?:debug_)?assert(?:_eq|_ne)?!")
MAIN = re.compile(r"\s*(?:pub )?fn main\s*\(")

_NOT_CODE = re.compile(
    r"""//[^\n]*|/\*.*?(?:\*/|\Z)|\br(\#*)".*?(?:"\1|\Z)|"(?:\\.|[^"\\])*"|'(?:\\[^']{1,9}|\\'|[^'\\])'""",
    re.DOTALL,
)
_ITEM = re.compile(r"^(?:#!?\[|///|(?:pub )?(?:use|fn|struct|enum|impl|trait|const|static|type|mod)\b)", re.M)
_FUNCTION = re.compile(r"\bfn (\w+)[^{;]*")
_EXAMPLE = re.compile(
    r"^[ \t/]*(?:>>> *(\w+\(.*\))[ \t]*\n[ \t/]*|(\w+\(.*?\)) *(?:==|=>|->) *)(?!>>>)(\S.*?);?[ \t]*$", re.M
)


def masked(source: str) -> str:
    """The source with its comments and literals blanked, so that their brackets do not count."""
    return _NOT_CODE.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), source)


def pieces(source: str) -> list[str]:
    """The top-level items or statements, each with the comments and attributes before it."""
    code, found, start, depth = masked(source), [], 0, 0
    for match in re.finditer(r"[(\[{}\]);]", code):
        depth += (match[0] in "([{") - (match[0] in ")]}")
        goes_on = re.compile(r"\s*(?:[;.?]|else\b)").match(code, match.end())
        if depth == 0 and (match[0] == ";" or (match[0] == "}" and not goes_on)):
            found.append(source[start : match.end()])
            start = match.end()
    return [*found, source[start:]] if code[start:].strip() else found


def extract(reply: str, specification: str) -> str:
    blocks = fenced(reply, TAGS)
    stub = specification.rstrip() if masked(specification).rstrip().endswith("{") else ""
    name = "".join(_FUNCTION.findall(masked(stub))[-1:])
    if stub and not re.search(rf"\bfn {name}\b", "\n".join(blocks) or reply):
        body = f"{stub}\n{blocks[0] if blocks else reply}"
        blocks = [body + "\n}" * (masked(body).count("{") > masked(body).count("}"))]
    elif not blocks and (first := _ITEM.search(reply)):
        blocks = [reply[first.start() : reply.rfind("}") + 1 or None]]
    imports = [item for item in pieces(stub) if masked(item).strip().startswith("use ")]
    items = [item for block in blocks for item in pieces(block) if _belongs(masked(item))]
    if not items:
        return ""
    code = masked("".join(items))
    missing = [
        each
        for each in imports
        if not re.search(rf"\buse [^;]*\b{re.findall(r'[A-Za-z_]+', each)[-1]}\b", code)
    ]
    # Of two functions with one name, the later is the model correcting itself.
    by_name = {_key(item): item.strip() for item in (*missing, *items)}
    return "\n\n".join(by_name.values())


def _belongs(item: str) -> bool:
    return bool(_ITEM.match(item.strip()) or "macro_rules!" in item) and not (
        MAIN.match(item) or re.match(r"\s*#\[(?:cfg\(test\)|test)\]", item)
    )


def _key(item: str) -> str:
    function = re.match(r"\s*(?:pub )?fn (\w+)", masked(item))
    return function[1] if function else item.strip()


def signatures(code: str) -> list[str]:
    return [" ".join(match[0].split()) for match in _FUNCTION.finditer(masked(code))]


def examples(specification: str) -> list[str]:
    names = re.findall(r"\bfn (\w+)", specification)
    pairs = [(doctest or call, value) for doctest, call, value in _EXAMPLE.findall(specification)]
    tests = [f"assert_eq!({call}, {value});" for call, value in pairs if call.partition("(")[0] in names]
    return list(dict.fromkeys(test for test in tests if _is_whole(test)))


def usable_tests(reply: str, code: str, known: Sequence[str]) -> list[str]:
    text = "\n".join(fenced(reply, TAGS) or [reply])
    calls = re.compile(rf"\b(?:{'|'.join(_FUNCTION.findall(masked(code))) or '(?!)'})\(")
    tests = [
        pieces(text[match.start() : match.start() + 2_000])[0].strip() for match in ASSERT.finditer(text)
    ]
    settled = {_first_argument(test) for test in known}
    usable = [test for test in tests if _is_whole(test) and calls.search(masked(test))]
    return list(dict.fromkeys(test for test in usable if _first_argument(test) not in settled))


def _is_whole(test: str) -> bool:
    code = masked(test)
    balanced = all(code.count(left) == code.count(right) for left, right in ("()", "[]", "{}"))
    return balanced and code.endswith(");") and '"' not in code and len(pieces(test)) == 1


def _first_argument(test: str) -> str:
    code, depth = masked(test), 0
    for at, character in enumerate(code):
        depth += (character in "([{") - (character in ")]}")
        if depth == 1 and character == ",":
            return "".join(test[code.index("(") + 1 : at].split())
    return "".join(test[code.index("(") + 1 : -2].lstrip("!").split())
