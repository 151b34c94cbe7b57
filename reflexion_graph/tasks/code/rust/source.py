"""Read Rust well enough to split it into items and statements. The compiler does the rest."""

import re
from collections.abc import Sequence
from itertools import islice

from reflexion_graph.engine.text.markdown import Block, code_blocks
from reflexion_graph.tasks.code.choice import Candidate, has_omissions, solution_among, without_broken_repeat

TAGS = ("rust", "rs")
MAX_STATEMENTS, MAX_SET_UP = 500, 50
ASSERT = re.compile(r"\b(?:debug_)?assert(?:_eq|_ne)?!")
MAIN = re.compile(r"\s*(?:pub )?fn main\s*\(")

_NOT_CODE = re.compile(
    r"""//[^\n]*|/\*.*?(?:\*/|\Z)|\br(\#*)".*?(?:"\1|\Z)|"(?:\\.|[^"\\])*"|'(?:\\[^']{1,9}|\\'|[^'\\])'""",
    re.DOTALL,
)
_ITEM = re.compile(r"^(?:#!?\[|///|(?:pub )?(?:use|fn|struct|enum|impl|trait|const|static|type|mod)\b)", re.M)
_FUNCTION = re.compile(r"\bfn (\w+)(?:[^{;]|;(?= *\w+\]))*")
_DEFINED = re.compile(r"^(?:pub )?(?:fn|struct|enum|trait) (?!main\b)(\w+)", re.MULTILINE)
_STATEMENT = re.compile(
    rf"((?:^[ \t]*+|(?<=[;{{] ))(?:let (?:mut )?(?P<variable>\w+)|\w++\.\w++\()|{ASSERT.pattern})",
    re.MULTILINE,
)
_EXAMPLE = re.compile(
    r"^[ \t/]*(?:>>> *(\w+\(.*\))[ \t]*\n[ \t/]*|(\w+\(.*?\)) *(?:==|=>|->) *)(?!>>>)(\S.*?);?[ \t]*$", re.M
)


def masked(source: str) -> str:
    """The source with its comments and literals blanked, so that their brackets do not count."""
    return _NOT_CODE.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), source)


def _depth_change(character: str) -> int:
    if character in "([{":
        return 1
    return -1 if character in ")]}" else 0


def pieces(source: str) -> list[str]:
    """The top-level items or statements, each with the comments and attributes before it."""
    code, found, start, depth = masked(source), [], 0, 0
    for match in re.finditer(r"[(\[{}\]);]", code):
        depth += _depth_change(match[0])
        goes_on = re.compile(r"\s*(?:[;.?]|else\b)").match(code, match.end())
        if depth == 0 and (match[0] == ";" or (match[0] == "}" and not goes_on)):
            found.append(source[start : match.end()])
            start = match.end()
    return [*found, source[start:]] if code[start:].strip() else found


def _blocks(text: str) -> list[Block]:
    """The Rust blocks of a text. One that is code as it stands has none, whatever its strings hold."""
    return [] if _ITEM.match(text) and _is_balanced(text) else code_blocks(text, TAGS, _is_balanced)


def _is_balanced(source: str) -> bool:
    code = masked(source)
    closed = all(code.count(left) == code.count(right) for left, right in ("()", "[]", "{}"))
    return closed and '"' not in code and "`" not in code


def _candidate(block: Block) -> Candidate:
    is_whole = _is_balanced(block.code) and not has_omissions(block.code)
    return Candidate(block.code, block.lead, frozenset(_DEFINED.findall(masked(block.code))), is_whole)


def extract(reply: str, specification: str) -> str:
    """The solution in a reply, without its `main` and its tests. Empty if the reply holds no code."""
    stub = specification.rstrip() if masked(specification).rstrip().endswith("{") else ""
    name = "".join(_FUNCTION.findall(masked(stub))[-1:])
    candidates = [_candidate(block) for block in without_broken_repeat(_blocks(reply), reply)]
    blocks = [each.code for each in solution_among(candidates, name)]
    if stub and not re.search(rf"\bfn {name}\b", "\n".join(blocks) or reply):
        body = f"{stub}\n{blocks[0] if blocks else reply}"
        is_open = masked(body).count("{") > masked(body).count("}")
        blocks = [f"{body}\n}}" if is_open else body]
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
    if "```" in (code := masked(code)):  # A model's whole reply.
        return []
    return [" ".join(match[0].split()) for match in _FUNCTION.finditer(code)]


def examples(specification: str) -> list[str]:
    names = re.findall(r"\bfn (\w+)", specification)
    pairs = [(doctest or call, value) for doctest, call, value in _EXAMPLE.findall(specification)]
    tests = [f"assert_eq!({call}, {value});" for call, value in pairs if call.partition("(")[0] in names]
    return list(dict.fromkeys(test for test in tests if _is_whole(test)))


def usable_tests(reply: str, code: str, known: Sequence[str]) -> list[str]:
    """The assertions in a reply that call `code`. One that needs variables comes in a block with them."""
    text = "\n".join([block.code for block in _blocks(reply)] or [reply])
    calls = re.compile(rf"\b(?:{'|'.join(_FUNCTION.findall(masked(code))) or '(?!)'})\(")
    settled, tests = {_first_argument(test) for test in known}, []
    scenario: list[str] = []
    variables: set[str] = set()
    for match in islice(_STATEMENT.finditer(text), MAX_STATEMENTS):
        statement = pieces(text[match.start(1) : match.start(1) + 2_000])[0].strip()
        if not _is_balanced(statement):
            continue
        if match["variable"] in variables or len(scenario) == MAX_SET_UP:  # A new test starts.
            scenario, variables = [], set()
        if not ASSERT.match(statement):
            scenario.append(statement)
            if match["variable"]:
                variables.add(match["variable"])
        elif _is_whole(statement) and (argument := _first_argument(statement)) not in settled:
            needs_set_up = not variables.isdisjoint(re.findall(r"\w+", masked(statement)))
            tests.append(f"{{ {' '.join([*scenario, statement])} }}" if needs_set_up else statement)
            # A later test needs what this one did, such as a `pop`, but not its verdict.
            if needs_set_up and argument.endswith("()"):
                scenario.append(f"let _ = {argument};")
    return list(dict.fromkeys(test for test in tests if calls.search(masked(test))))


def _is_whole(test: str) -> bool:
    return _is_balanced(test) and masked(test).endswith(");") and len(pieces(test)) == 1


def _first_argument(test: str) -> str:
    code, depth = masked(test), 0
    for at, character in enumerate(code):
        depth += _depth_change(character)
        if depth == 1 and character == ",":
            return "".join(test[code.index("(") + 1 : at].split())
    return "".join(test[code.index("(") + 1 : -2].lstrip("!").split())
