"""Read a model's edits, apply them to texts, and write the result as a diff."""

import difflib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

_BLOCK = re.compile(
    r"^[ \t]*<{4,} *SEARCH[^\n]*\n(.*?)"
    r"(?:\Z|^[ \t]*={4,}[ \t]*\n(.*?)(?:\Z|^[ \t]*>{4,} *(?P<closed>REPLACE)))",
    re.DOTALL | re.MULTILINE,
)
_HUNK = re.compile(
    r"^\+\+\+ (?:b/)?([^\t\n]+)[^\n]*\n|^@@[^\n]*\n((?:(?!--- )(?:[ +\\-][^\n]*)?\n)+)", re.MULTILINE
)
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


@dataclass(frozen=True)
class Edit:
    """`path` is empty if the model named none."""

    path: str
    old: str
    new: str


class EditError(Exception):
    """An edit does not apply. `prompt` names the feedback, which is filled with `fields`."""

    def __init__(self, prompt: str, **fields: str) -> None:
        self.prompt, self.fields = prompt, fields


def read_edits(reply: str) -> list[Edit]:
    """SEARCH/REPLACE blocks, or else the hunks of a unified diff."""
    reply = reply.replace("\r\n", "\n")
    edits, path, end = [], "", 0
    for block in _BLOCK.finditer(reply):
        if block["closed"]:
            path, end = _path_in(reply[end : block.start()]) or path, block.end()
            edits.append(Edit(path, block[1], block[2]))
    return edits or list(_hunks(reply + "\n"))


def _path_in(text: str) -> str:
    """The file that the last line before a block names, if any."""
    lines = ["", *(line for line in text.split("\n") if line.strip() and "```" not in line)]
    named = re.fullmatch(r"(?:(?:file|path): *)?(\S+|[\w./ -]+\.\w+)", lines[-1].strip(" \t#*`:"), re.I)
    return named[1].strip("`*") if named and re.search(r"[./]\w|file$", named[1]) else ""


def _hunks(reply: str) -> Iterator[Edit]:
    path = ""
    for match in _HUNK.finditer(reply):
        path = match[1] or path
        if match[2]:
            lines = [line or " " for line in match[2].rstrip("\n").split("\n")]
            old, new = (
                "".join(f"{line[1:]}\n" for line in lines if line[0] in side) for side in (" -", " +")
            )
            yield Edit(path, old, new)


def apply_edits(files: Mapping[str, str], edits: list[Edit]) -> dict[str, str]:
    """The files that the edits change, with their new text."""
    if not edits:
        raise EditError("edit_missing")
    texts = dict(files)
    for edit in edits:
        path = edit.path.removeprefix("./")
        names = [path] if path in texts else [name for name in texts if not path or name.endswith(f"/{path}")]
        if not names:
            raise EditError("edit_forbidden", path=edit.path, allowed=", ".join(files))
        found = [(name, span) for name in names for span in _places(texts[name], edit.old)]
        if len(found) != 1:
            raise EditError(
                "edit_ambiguous" if found else "edit_not_found", path=" or ".join(names), lines=edit.old
            )
        name, (start, end) = found[0]
        texts[name] = _replaced(texts[name], start, end, edit)
    if not (changed := {name: text for name, text in texts.items() if text != files[name]}):
        raise EditError("edit_changes_nothing")
    return changed


def _places(text: str, old: str) -> list[tuple[int, int]]:
    """Where `old` stands: as whole lines, else with other indentation, else inside a line."""
    if not old.strip():
        return [(len(text), len(text))]
    lines = old.removesuffix("\n").split("\n")
    line_start, line_end = r"(?:^(?!\ufeff)|(?<=\A\ufeff))", r"[ \t]*(?:\r?\n|\Z)"
    for pattern in (
        line_start + "".join(re.escape(line.rstrip()) + line_end for line in lines),
        line_start + "".join(r"[ \t]*" + re.escape(line.strip()) + line_end for line in lines),
        re.escape(old.strip()),
    ):
        if spans := [match.span(1) for match in re.finditer(f"(?=({pattern}))", text, re.MULTILINE)]:
            return spans
    return []


def _replaced(text: str, start: int, end: int, edit: Edit) -> str:
    found, new = text[start:end], edit.new
    if found == edit.old.strip() and "\n" not in found:
        new = new.strip()
    elif found:
        had, written = _indent(found), _indent(edit.old)
        new = re.sub(rf"(?m)^{written}(?=[^\n])", lambda _: had, new)
        new = new if found.endswith("\n") else new.removesuffix("\n")
    elif text and not text.endswith("\n"):
        new = f"\n{new}"
    ending = "\r\n" if "\r\n" in (found if "\n" in found else text) else "\n"
    return text[:start] + new.replace("\n", ending) + text[end:]


def _indent(text: str) -> str:
    return match[1] if (match := re.search(r"(?m)^([ \t]*)\S", text)) else ""


def diff(files: Mapping[str, str], changed: Mapping[str, str]) -> str:
    """A diff that `git apply` takes."""
    lines = []
    for name, text in changed.items():
        quote = re.search(r'[\s"\\]', name)
        old, new = (
            json.dumps(each, ensure_ascii=False) if quote else each for each in (f"a/{name}", f"b/{name}")
        )
        lines.append(f"diff --git {old} {new}\n")
        for line in difflib.unified_diff(_LINE.findall(files[name]), _LINE.findall(text), old, new):
            lines.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return "".join(lines)
