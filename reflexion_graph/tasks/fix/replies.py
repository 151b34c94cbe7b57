"""Read a model's reply: its edits, or what it asks to see."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

MAX_DIVIDERS, MAX_REQUESTS = 50, 6

_OPENER = re.compile(r"[ \t]*<{4,} *SEARCH\b", re.I)
_CLOSER = re.compile(r"[ \t]*(?:>{4,} *(?:REPLACE|END)\b|>{7}\s*$)", re.I)
_DIVIDER = re.compile(r"[ \t]*={4,}\s*$")
_HUNK = re.compile(r"@@(?: *-(\d{1,9})(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))?)?")
_PATH_IN_PROSE = re.compile(r"[\w.-]+(?:/[\w.-]+)+\.\w+|[\w-]+\.(?:py|[jt]sx?|rs|go|md|rst|txt|toml)")
_REQUEST = re.compile(r"^[ \t*`-]*READ[:*]* +`?([^\n`*]+)", re.M)


@dataclass(frozen=True)
class Edit:
    """Replace `old` with `new`. `path` is empty if the model named none.

    `line` is where a diff's hunk begins, counted from 0. In a block with several lines of equals signs,
    `old` ends at the first, `divider`, and only the file can tell which of them divides the block.
    """

    path: str
    old: str
    new: str
    line: int | None = None
    divider: str = ""


class EditError(Exception):
    """An edit does not apply. `prompt` names the feedback, which is filled with `fields`."""

    def __init__(self, prompt: str, **fields: str) -> None:
        self.prompt, self.fields = prompt, fields


def is_divider(line: str) -> bool:
    return bool(_DIVIDER.match(line))


def read_requests(reply: str) -> list[str]:
    """What the `READ` lines name, unless the reply has edits as well."""
    if "<<<<" in reply or "\n@@" in reply:
        return []
    return list(dict.fromkeys(each.strip().rstrip(".") for each in _REQUEST.findall(reply)))[:MAX_REQUESTS]


def read_edits(reply: str) -> list[Edit]:
    """SEARCH/REPLACE blocks and the hunks of a unified diff. A broken one is an error, never dropped."""
    edits: list[Edit] = []
    outside: list[str] = []
    body: list[str] | None = None
    path, since = "", 0
    for line in reply.replace("\r\n", "\n").split("\n"):
        if _OPENER.match(line):
            if body is not None:
                raise EditError("edit_malformed")
            path, body = _path_in(outside[since:]) or path, []
        elif _CLOSER.match(line):
            edits.append(_block(path, body or []))
            body, since = None, len(outside)
        else:
            (outside if body is None else body).append(line)
    if body is not None:
        raise EditError("edit_malformed")
    # Beside blocks, a diff of the same file only illustrates them.
    edited = {"", *(edit.path for edit in edits)} if edits else set()
    hunks = [] if edited == {""} else [hunk for hunk in _hunks(outside) if hunk.path not in edited]
    return list(dict.fromkeys(edits)) + hunks


def _block(path: str, body: list[str]) -> Edit:
    dividers = [at for at, line in enumerate(body) if is_divider(line)]
    if not 0 < len(dividers) <= MAX_DIVIDERS:
        raise EditError("edit_malformed")
    at = dividers[0]
    return Edit(path, _text(body[:at]), _text(body[at + 1 :]), divider=body[at])


def _text(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _path_in(lines: list[str]) -> str:
    """The file that the last line before a block names, if any."""
    for line in reversed(lines):
        is_fence = line.lstrip().startswith(("```", "~~~"))
        bare = re.sub(r" \(lines [\d-]+\)", "", line[:500]).strip(" \t#*`:")
        whole = re.fullmatch(r"(?:(?:the )?(?:file|path):? +)?[`*]*([^\s`*:]+)", bare, re.I)
        if whole and re.search(r"[./]\w|file$", whole[1]):
            return whole[1]
        words = [word.strip(".") for word in re.findall(r"[\w./-]+", bare)]
        if not is_fence and len(words) <= 3 and re.fullmatch(r"[\w./ -]+\.\w+", bare):
            return bare  # A name with spaces, or a short sentence. The files will tell.
        if len(named := {word for word in words if _PATH_IN_PROSE.fullmatch(word)}) == 1:
            return str(named.pop())
        if bare and not is_fence:
            break
    return ""


def _hunks(lines: list[str]) -> Iterator[Edit]:
    path, at = "", 0
    while at < len(lines):
        line, at = lines[at], at + 1
        if line.startswith(("+++ /dev/null", "rename from ")):
            raise EditError("edit_malformed")
        if line.startswith("+++ "):
            path = line[4:].partition("\t")[0].strip(' "').removeprefix("b/")
        elif header := _HUNK.match(line):
            end = _end_of_hunk(lines, at, header)
            body = [each or " " for each in "\n".join(lines[at:end]).rstrip("\n").split("\n")]
            old, new = (_text([each[1:] for each in body if each[0] in side]) for side in (" -", " +"))
            if not old and not header[1]:
                raise EditError("edit_malformed")
            # A hunk that only inserts names the line before it.
            yield Edit(path, old, new, max(int(header[1]) - bool(old), 0) if header[1] else None)
            at = end


def _end_of_hunk(lines: list[str], start: int, header: re.Match[str]) -> int:
    """Models miscount, so the counts only tell a blank line of the file from the one before prose."""
    old, new = (int(header[2] or 1), int(header[3] or 1)) if header[1] else (len(lines), len(lines))
    end = None
    for at in range(start, len(lines)):
        line, following = lines[at], "".join(lines[at + 1 : at + 2])
        if line.startswith(("@@", "```", "diff ")) or (line[:4], following[:4]) == ("--- ", "+++ "):
            return at if end is None else end
        if end is not None:
            if line.startswith(("+", "-")) and not re.match(r"- \w", line):  # Stopping would drop a change.
                raise EditError("edit_malformed")
        elif line[:1] not in " +-\\" or (not line and max(old, new) <= 0 and following[:1] not in (" ", "+")):
            end = at
        else:
            old, new = old - (line[:1] in " -"), new - (line[:1] in " +")
    return len(lines) if end is None else end
