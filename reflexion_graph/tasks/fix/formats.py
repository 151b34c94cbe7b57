"""The formats in which a model may write edits: SEARCH/REPLACE blocks, unified diffs and `*** Begin Patch`.

`split_reply` cuts a reply into its edits and the lines between them, and drops none of those.
"""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import PurePosixPath

from reflexion_graph.tasks.fix.file_names import name_on

MAX_DIVIDERS = 50

_OPENER = re.compile(r"[ \t]*<{4,} *SEARCH\b[ :>]*", re.I)
_CLOSER = re.compile(r"[ \t]*(?:>{4,} *(?:REPLACE|END)\b|>{7}\s*$)", re.I)
_DIVIDER = re.compile(r"[ \t]*={4,}\s*$")
_HUNK = re.compile(r"@@ *-(?P<start>\d{1,9})(?:,(?P<old>\d{1,9}))? \+\d+(?:,(?P<new>\d{1,9}))?")
_PATCH_FILE = re.compile(r"\*\*\* (Add|Update) File: *(\S.*)")
_FENCE = re.compile(r"(?P<before>(?:[^`~]|`[^`]++`)*+)(?P<marks>`{3,}+|~{3,}+)(?P<info>[^`~]*+)$")
_LIST_ITEM_OR_RULE = re.compile(r"[-+] \S|-{3,}\s*$")


@dataclass(frozen=True)
class Edit:
    """Replace `old` with `new`.

    Args:
        path: The file, or nothing if the model named none.
        old: The lines to replace. Without any, `new` is inserted.
        new: The lines that take their place.
        line: Where a diff's hunk begins, counted from 0.
        divider: In a block with several lines of equals signs, `old` ends at the first, which is this.
            Only the file can tell which of them divides the block.
        after: A line of the file above `old`, as in `@@ def add(a, b):`.
        creates: Whether the reply says that the file is new.
        candidates: Without a `path`, the words before the edit that may name its file.
    """

    path: str
    old: str
    new: str
    line: int | None = None
    divider: str = ""
    after: str = ""
    creates: bool = False
    candidates: tuple[str, ...] = ()


@dataclass(frozen=True)
class FileHeader:
    """The lines with which a diff or a patch names the file of its next edit."""

    path: str
    creates: bool


@dataclass(frozen=True)
class Line:
    """A line that is no part of an edit. `is_code` says that it stands in a fenced block."""

    text: str
    is_code: bool = False


Piece = Edit | FileHeader | Line


class EditError(Exception):
    """An edit does not apply. `prompt` names the feedback, which is filled with `fields`."""

    def __init__(self, prompt: str, **fields: str) -> None:
        self.prompt, self.fields = prompt, fields


def is_divider(line: str) -> bool:
    return bool(_DIVIDER.match(line))


def split_reply(reply: str) -> Iterator[Piece]:
    """The reply's pieces, in order. Raises `EditError` where one is broken or the reply breaks off."""
    lines = deque(reply.replace("\r\n", "\n").rstrip().split("\n"))
    open_fence, fence_has_hunk, in_patch = "", False, False
    while lines:
        line = lines[0]
        if line.strip() in ("*** Begin Patch", "*** End Patch", "*** End of File"):
            in_patch = lines.popleft().strip() != "*** End Patch"
        elif pieces := _edit_at_start(lines, has_end_mark=in_patch or bool(open_fence)):
            # A hunk has no closing line of its own, so only the fence shows that it is whole.
            fence_has_hunk = bool(open_fence) and isinstance(pieces[-1], Edit) and not pieces[-1].divider
            yield from pieces
        elif _CLOSER.match(line):
            raise EditError("edit_malformed")
        elif fence := _FENCE.match(lines.popleft()):
            yield Line(fence["before"], is_code=bool(open_fence))
            if open_fence and fence["marks"].startswith(open_fence) and not fence["info"].strip():
                open_fence, fence_has_hunk = "", False
            else:
                open_fence = fence["marks"]
                # The line of a fence may name a file after the language.
                yield from (Line(word) for word in re.split(r"""[\s:="']""", fence["info"]) if name_on(word))
        else:
            yield Line(line, is_code=bool(open_fence))
    if in_patch or fence_has_hunk:
        raise EditError("edit_cut_short")


def _edit_at_start(lines: deque[str], *, has_end_mark: bool) -> list[Piece]:
    """Take the edit or the file header that begins with the first line, if one does."""
    line = lines[0]
    if opener := _OPENER.match(line):
        rest = lines.popleft()[opener.end() :]
        return [Line(rest, is_code=True), _block(lines)]
    if line.startswith("@@"):
        return [_hunk(lines, has_end_mark)]
    if line.startswith("*** "):
        return _patch_section(lines, has_end_mark)
    if line.startswith(("diff --git ", "+++ ")) or _starts_with_file_pair(lines):
        return [_diff_header(lines)]
    return []


def _block(lines: deque[str]) -> Edit:
    """The rest of a SEARCH/REPLACE block, after its first line."""
    body = []
    while lines and not _OPENER.match(lines[0]) and not _CLOSER.match(lines[0]):
        body.append(lines.popleft())
    closer = _CLOSER.match(lines[0]) if lines else None
    dividers = [at for at, line in enumerate(body) if is_divider(line)]
    if not closer or not 0 < len(dividers) <= MAX_DIVIDERS:
        raise EditError("edit_malformed")
    lines[0] = lines[0][closer.end() :]  # Such as a closing fence.
    at = dividers[0]
    return Edit("", _text(body[:at]), _text(body[at + 1 :]), divider=body[at])


def _starts_with_file_pair(lines: deque[str]) -> bool:
    return len(lines) > 1 and lines[0].startswith("--- ") and lines[1].startswith("+++ ")


def _diff_header(lines: deque[str]) -> FileHeader:
    """Only the header of a changed or a new file is known. So a deletion or a renaming is refused."""
    while lines and lines[0].startswith(("diff --git ", "index ", "new file mode 100")):
        lines.popleft()
    old = _diff_path(lines.popleft()) if _starts_with_file_pair(lines) else None
    if not lines or not lines[0].startswith("+++ "):
        raise EditError("edit_malformed")
    new = _diff_path(lines.popleft()).removeprefix("b/")
    creates = old == "/dev/null"
    # `diff -u` may compare a.py.orig with a.py.
    is_renamed = old and not creates and not PurePosixPath(old).name.startswith(PurePosixPath(new).name)
    if new == "/dev/null" or is_renamed:
        raise EditError("edit_malformed")
    return FileHeader(new, creates)


def _diff_path(line: str) -> str:
    return line[len("+++ ") :].partition("\t")[0].strip(' "')


def _patch_section(lines: deque[str], has_end_mark: bool) -> list[Piece]:
    """`*** Update File: PATH` or `*** Add File: PATH`, with the first hunk if that has no `@@` line."""
    section = _PATCH_FILE.match(lines.popleft())
    if not section:
        raise EditError("edit_malformed")
    header = FileHeader(section[2].strip(), creates=section[1] == "Add")
    body = _hunk_body(lines, has_end_mark)
    is_empty_file = header.creates and bool(lines) and lines[0].startswith("*** ")
    if not body and not is_empty_file:
        return [header]
    old, new = _sides(body)
    if not header.creates and not old.strip():  # Nothing says where the lines belong.
        raise EditError("edit_malformed")
    return [header, Edit("", old, new)]


def _hunk(lines: deque[str], has_end_mark: bool) -> Edit:
    header = lines.popleft()
    old, new = _sides(_hunk_body(lines, has_end_mark))
    numbers = _HUNK.match(header)
    if not (old.strip() or (numbers and (old or new))):
        raise EditError("edit_malformed")
    if not numbers:
        return Edit("", old, new, after=header.strip("@. \t"))

    # Models miscount, so the counts matter only where nothing else shows that the hunk is whole.
    if not has_end_mark and not _goes_on_with_diff(lines):
        blank = len(list(takewhile(lambda line: not line.strip(), lines)))
        counts = ((old, int(numbers["old"] or 1)), (new, int(numbers["new"] or 1)))
        if any(side.count("\n") + blank < count for side, count in counts):
            raise EditError("edit_malformed" if lines else "edit_cut_short")
    # A hunk that only inserts gives the number of the line before it.
    start = int(numbers["start"]) - 1 if old else int(numbers["start"])
    return Edit("", old, new, line=max(start, 0))


def _goes_on_with_diff(lines: deque[str]) -> bool:
    return next((line for line in lines if line.strip()), "").startswith(("@@", "--- ", "diff --git "))


def _hunk_body(lines: deque[str], has_end_mark: bool) -> list[str]:
    """Take a hunk's lines. An empty one counts as context, unless the hunk ends there."""
    body: list[str] = []
    while True:
        empty = 0
        while lines and not lines[0]:
            lines.popleft()
            empty += 1
        goes_on = bool(lines) and lines[0][0] in " +-\\" and not _starts_with_file_pair(lines)
        if not goes_on or (empty and not has_end_mark and _LIST_ITEM_OR_RULE.match(lines[0])):
            lines.extendleft([""] * empty)
            return body
        body += [" "] * empty
        body.append(lines.popleft())


def _sides(hunk: list[str]) -> tuple[str, str]:
    old = [line[1:] for line in hunk if line[0] in " -"]
    new = [line[1:] for line in hunk if line[0] in " +"]
    return _text(old), _text(new)


def _text(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
