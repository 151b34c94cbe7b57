"""Read a model's reply: its edits, or what it asks to see.

Edits are accepted only if every other line is accounted for, as the name of an edited file, as prose or as
a quotation. Anything else could be a change in a format that we do not know, which must not be dropped.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from reflexion_graph.tasks.fix.file_names import (
    TAG,
    is_surely_a_file,
    name_on,
    possible_names,
    short_phrase_on,
)
from reflexion_graph.tasks.fix.formats import Edit, EditError, FileHeader, Line, Piece, split_reply

MAX_REQUESTS, MAX_CANDIDATES = 6, 50

_REQUEST = re.compile(r"^[ \t*`-]*READ[:*]* +`?([^\n`*]+)", re.M)
_PROSE = re.compile(
    r"""\s*+(?:
        [-*_]{3,}+\s*+$                                           # A horizontal rule.
        | (?:(?:-(?:[ ]{3}|[ ])|[*>][ ]++|\#++[ ]*+|[-=]>[ ]))*+  # The marks of lists, quotes and headings.
          [*_]{0,3}+ (?:>?$|\[(?!\s*+[{"]|$)|[^\s+*@=<>{}\[\]\\-])  # Then words, not the signs of a format.
    )""",
    re.VERBOSE,
)
_STATEMENT = re.compile(
    r"\s*+(?:(?:def|class|import|fn|function|const|let|return) |from \S+ import |[\w.]++ = )"
)
_TAGS_AROUND_EDITS = {"answer", "response", "output", "code", "diff", "patch", "edit", "edits", "file"}
_TAGS_AROUND_PROSE = {"analysis", "explanation", "plan", "reasoning", "summary"}
_COMMENT_OR_OMISSION = re.compile(r"(?:^|\s)(?:#(?!\S)|//|\.\.\.$).*")
_SHOWS_HOW_TO_TEST = re.compile(
    r">>> |\d+ passed\b|(?:\$ )?(?:uv run |python3? -m )?(?:pytest|unittest|\w+ test)\b(?![^;&|>]*[;&|>])"
)


def read_requests(reply: str) -> list[str]:
    """What the `READ` lines name, unless the reply has edits as well."""
    if re.search(r"<<<<|^@@|^\*\*\* (?:Add|Update) File", reply, re.M):
        return []
    return list(dict.fromkeys(each.strip().rstrip(".") for each in _REQUEST.findall(reply)))[:MAX_REQUESTS]


def read_edits(reply: str, shown: str = "") -> list[Edit]:
    """All of a reply's edits. Raises `EditError` rather than return only some of them.

    Args:
        reply: The model's text.
        shown: What the model was sent, which it may quote.
    """
    pieces = [piece for piece in split_reply(reply) if not isinstance(piece, Line) or piece.text.strip()]
    if edits := _with_their_files(pieces):
        _account_for((piece for piece in pieces if isinstance(piece, Line)), edits, shown)
    return _without_illustrations(edits)


def _with_their_files(pieces: Iterable[Piece]) -> list[Edit]:
    edits: list[Edit] = []
    lead: list[Line] = []
    header = None
    for piece in pieces:
        if isinstance(piece, Edit):
            if header:
                edits.append(replace(piece, path=header.path, creates=header.creates))
            else:
                edits.append(_named_by(lead, piece, edits[-1] if edits else None))
            lead, header = [], None
        elif header:
            break
        elif isinstance(piece, FileHeader):
            header = piece
        else:
            lead.append(piece)
    if header:
        raise EditError("edit_unread", line=header.path)
    return edits


def _named_by(lead: Sequence[Line], edit: Edit, previous: Edit | None) -> Edit:
    """The edit with the file that the lines since the previous edit name, else with that edit's file."""
    if not lead:
        return replace(edit, path=previous.path, candidates=previous.candidates) if previous else edit
    if name := name_on(lead[-1].text):
        return replace(edit, path=name)
    if phrase := short_phrase_on(lead[-1].text):
        if not edit.old.strip():
            raise EditError("edit_unnamed")
        return replace(edit, path=phrase)

    prose = [line.text for line in lead if not line.is_code]
    headings = [name for line in lead if is_surely_a_file(name := name_on(line.text))]
    last_words = possible_names(prose[-1]) if prose else []
    named = {*headings[-1:], *filter(is_surely_a_file, last_words)}
    if len(named) == 1:
        return replace(edit, path=named.pop())
    if not edit.old.strip():  # No lines to find could show that the file is the wrong one.
        raise EditError("edit_unnamed")

    words = [*headings, *(word for line in prose for word in possible_names(line))][-MAX_CANDIDATES:]
    if previous:
        words += [previous.path] if previous.path else previous.candidates[-MAX_CANDIDATES:]
    return replace(edit, candidates=tuple(dict.fromkeys(words)))


def _account_for(lines: Iterable[Line], edits: Sequence[Edit], shown: str) -> None:
    """Raise for the first line that is neither an edited file's name, nor prose, nor a quotation."""
    edited = {PurePosixPath(name).name for edit in edits for name in (edit.path, *edit.candidates)}
    added = "".join(edit.new for edit in edits)
    before = "".join([shown, *(edit.old for edit in edits)])
    is_about_another_file = False
    for line in lines:
        if name := name_on(line.text):
            is_known = PurePosixPath(name).name in edited or not is_surely_a_file(name)
            is_about_another_file = False
        elif _only_wraps(line.text):
            is_known = True
        elif line.is_code or _STATEMENT.match(line.text):
            # Below the name of a file without an edit, the edits' new lines would be a change to that file.
            is_known = _is_quotation(line.text.strip(), before, "" if is_about_another_file else added)
        else:
            is_known = _is_prose(line.text)
            files = {PurePosixPath(word).name for word in possible_names(line.text) if is_surely_a_file(word)}
            is_about_another_file = bool(files) and files.isdisjoint(edited)
        if not is_known:
            raise EditError("edit_unread", line=line.text.strip()[:200])


def _only_wraps(line: str) -> bool:
    """Whether a line has only closing tags, and opening ones that are known to change nothing."""
    opened = {tag[1].lower() for tag in TAG.finditer(line) if not tag[0].startswith("</")}
    return not TAG.sub("", line).strip() and opened <= _TAGS_AROUND_EDITS | _TAGS_AROUND_PROSE


def _is_prose(line: str) -> bool:
    if (tag := TAG.match(line.lstrip())) and tag[1].lower() in {"answer", *_TAGS_AROUND_PROSE}:
        line = line.lstrip()[tag.end() :]
    return bool(_PROSE.match(line)) and "<<<<" not in line and ">>>>" not in line


def _is_quotation(code: str, before: str, added: str) -> bool:
    """Whether a line of code only repeats the request or the edits, perhaps with a comment or as a diff."""
    bare = _COMMENT_OR_OMISSION.sub("", code).strip()
    if bare in before or bare in added or _SHOWS_HOW_TO_TEST.match(bare):
        return True
    sign, rest = bare[0], bare[1:].strip()
    return (sign == "-" and rest in before) or (sign == "+" and rest in added)


def _without_illustrations(edits: Sequence[Edit]) -> list[Edit]:
    """Drop a diff that shows the same change as a SEARCH/REPLACE block."""
    blocks: dict[object, set[Edit]] = defaultdict(set)
    for edit in edits:
        if edit.divider:
            blocks[_changed_lines(edit)].add(edit)
    return [
        edit
        for edit in edits
        if edit.divider or not any(_illustrates(edit, block) for block in blocks[_changed_lines(edit)])
    ]


def _changed_lines(edit: Edit) -> tuple[frozenset[str], frozenset[str]]:
    """The lines that an edit removes, and those that it adds."""
    old, new = Counter(edit.old.split("\n")), Counter(edit.new.split("\n"))
    return frozenset(old - new), frozenset(new - old)


def _illustrates(hunk: Edit, block: Edit) -> bool:
    """Whether a hunk is the block again, with more or less context."""
    shorter, longer = sorted((hunk.path, block.path), key=len)
    if shorter and not f"/{longer}".endswith(f"/{shorter}"):
        return False
    if not hunk.old.strip() or not block.old.strip():
        return (hunk.old, hunk.new) == (block.old, block.new)
    small, large = sorted((hunk, block), key=lambda edit: len(edit.old))
    return small.old in large.old and large.old.replace(small.old, small.new, 1) == large.new
