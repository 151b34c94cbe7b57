"""Apply a model's edits to texts, exactly as meant or not at all, and write the result as a diff."""

import difflib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice, pairwise, takewhile
from typing import NamedTuple

from reflexion_graph.tasks.fix.formats import Edit, EditError, is_divider
from reflexion_graph.tasks.fix.indentation import reindented

MAX_PLACES = 1_000  # Keeps a repetitive file quick.

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_MARKER = re.compile(r"<{4} *SEARCH|>{4} *REPLACE|^[ \t]*(?:<{7}|>{7})(?![<>])", re.M)
_PROSE = (".md", ".markdown", ".rst", ".txt", ".adoc")
_STANDARD_DIVIDER = "=" * 7


class _Place(NamedTuple):
    file: str
    at: int  # A line of the file as edited so far, counted from 0.
    origin: int  # That line's number in the original, or -1 if an edit wrote it.


def apply_edits(
    files: Mapping[str, str], edits: Iterable[Edit], shown: Mapping[str, Sequence[range]] | None = None
) -> dict[str, str]:
    """The files that the edits change, with their new text.

    An edit without a path may be in any of its `candidates`, else in any of `files`. One with another path
    creates that file. Where its lines occur more than once, an edit means those among the lines that the
    model was `shown`. An edit that is written twice is applied once.
    """
    documents = defaultdict(_Document, {name: _Document(text) for name, text in files.items()})
    edited_files: dict[tuple[object, ...], list[str]] = defaultdict(list)
    for edit in edits:
        done = edited_files[edit.old, edit.new, edit.line, edit.after]
        names = [edit.path] if edit.path else list(edit.candidates or files)
        if edit.creates and edit.path in files:
            raise EditError("edit_exists", path=edit.path)
        divided = {name: _divided(edit, documents[name], name) for name in names if name not in done}
        places = [
            _Place(name, at, documents[name].origin_of(at))
            for name, each in divided.items()
            for at in documents[name].places(each)
        ]
        is_repeat = len(divided) < len(names)
        if is_repeat and not places:
            continue
        places = _likeliest(places, edit, shown or {})
        if is_repeat or len(places) != 1:
            lines = next(iter(divided.values()), edit).old
            path = " or ".join(dict.fromkeys(place.file for place in places) or names)
            raise EditError("edit_ambiguous" if places else "edit_not_found", path=path, lines=lines)
        name, at, _ = places[0]
        _refuse_stray_markers(divided[name], name)
        documents[name].replace(at, divided[name], name)
        done.append(name)

    texts = {name: str(documents[name]) for names in edited_files.values() for name in names}
    changed = {name: text for name, text in texts.items() if text != files.get(name)}
    if not changed:
        raise EditError("edit_changes_nothing")
    return changed


def _likeliest(places: list[_Place], edit: Edit, shown: Mapping[str, Sequence[range]]) -> list[_Place]:
    """The places at a hunk's own line number, else those that the model has seen, else all."""
    numbered = [place for place in places if place.origin == edit.line]
    seen = [place for place in places if any(place.origin in lines for lines in shown.get(place.file, ()))]
    return numbered or seen or places


class _Document:
    """A file's lines, each with its own ending and its number in the original, or -1."""

    def __init__(self, text: str = "") -> None:
        self.byte_order_mark = "\ufeff" if text.startswith("\ufeff") else ""
        whole = _LINE.findall(text.removeprefix("\ufeff"))
        self.lines = [line.removesuffix("\n").removesuffix("\r") for line in whole]
        self.endings = [line[len(bare) :] for line, bare in zip(whole, self.lines, strict=True)]
        self.origins = list(range(len(whole)))
        self.ends_open = bool(text) and not text.endswith("\n")
        self.usual_ending = "\r\n" if "\r\n" in text else "\n"

    def __str__(self) -> str:
        endings = [each or self.usual_ending for each in self.endings]
        if self.ends_open and endings:
            endings[-1] = ""
        return self.byte_order_mark + "".join(
            line + end for line, end in zip(self.lines, endings, strict=True)
        )

    def origin_of(self, at: int) -> int:
        return self.origins[at] if at < len(self.origins) else -1

    def places(self, edit: Edit) -> list[int]:
        """The lines where `old` may begin. A patch's `@@ LINE` means the first of them below that line."""
        found = self._matches(edit)
        anchors = [at for at, line in enumerate(self.lines) if edit.after and line.strip() == edit.after]
        if not anchors:
            return found
        below = [at for at in found if at + edit.old.count("\n") > anchors[0]]
        return below[:1] if len(anchors) == 1 else below

    def _matches(self, edit: Edit) -> list[int]:
        """The lines where `old` begins: as it is, else with other indentation, else inside a line."""
        old = _trimmed(edit)[0]
        if not old:
            if edit.line is None or edit.line > max(self.origins, default=-1):
                return [len(self.lines)]
            return [at for at, origin in enumerate(self.origins) if origin == edit.line]
        for tidy in (str.rstrip, str.strip):
            if found := _occurrences([*map(tidy, self.lines)], [*map(tidy, old)]):
                return found
        text, found, line, start = "\n".join(self.lines), [], 0, 0
        for match in islice(_inside(edit.old).finditer(text), MAX_PLACES):
            line, start = line + text.count("\n", start, match.start()), match.start()
            found.append(line)
        return found

    def replace(self, at: int, edit: Edit, name: str) -> None:
        old, written = _trimmed(edit)
        if old and [*map(str.strip, self.lines[at : at + len(old)])] != [*map(str.strip, old)]:
            old = edit.old.strip().split("\n")
            if len(old) == 1 and len(written) > 1:  # Nothing says how to indent the further lines.
                raise EditError("edit_not_found", path=name, lines=edit.old)
            around = "\n".join(self.lines[at : at + len(old)])
            written = _inside(edit.old).sub(lambda _: edit.new.strip(), around).split("\n")
            old = around.split("\n")
        end = at + len(old)
        new = reindented(written, old, self.lines[at:end], self.lines)
        if new is None:
            raise EditError("edit_indentation", path=name, lines="\n".join(self.lines[at:end]))

        # Lines that are only there as context stay byte for byte, and keep their numbers.
        while old and new and old[0] == new[0] and new[0].rstrip() == self.lines[at].rstrip():
            old, new, at = old[1:], new[1:], at + 1
        while old and new and old[-1] == new[-1] and new[-1].rstrip() == self.lines[end - 1].rstrip():
            old, new, end = old[:-1], new[:-1], end - 1
        ending = self.endings[at] if at < len(self.endings) else ""
        self.lines[at:end] = new
        self.endings[at:end] = [ending] * len(new)
        self.origins[at:end] = [-1] * len(new)


def _occurrences(lines: list[str], part: list[str]) -> list[int]:
    """Where `part` begins in `lines`. They are joined, because searching a text is far quicker."""
    text, wanted = "\n".join(["", *lines, ""]), "\n".join(["", *part, ""])
    found: list[int] = []
    line, counted_to, at = 0, 0, text.find(wanted)
    while at >= 0 and len(found) < MAX_PLACES:
        line += text.count("\n", counted_to, at)
        found.append(line)
        counted_to, at = at, text.find(wanted, at + 1)
    return found


def _inside(old: str) -> re.Pattern[str]:
    """Text that may begin and end inside a line, but not inside a word."""
    return re.compile(rf"(?:(?<!\w)|(?!\w)){re.escape(old.strip())}(?:(?<!\w)|(?!\w))")


def _trimmed(edit: Edit) -> tuple[list[str], list[str]]:
    """Both sides as lines, without the blank ones that both have at an end."""
    old, new = (text.split("\n")[:-1] for text in (edit.old, edit.new))
    for end in (0, -1):
        while old and new and not old[end].strip() and not new[end].strip():
            del old[end], new[end]
    return old if edit.old.strip() else [], new


def _divided(edit: Edit, document: _Document, name: str) -> Edit:
    """Of a block's lines of equals signs, the divider is the last before which all is in the file."""
    lines = f"{edit.old}{edit.divider}\n{edit.new}".split("\n")
    dividers = [at for at, line in enumerate(lines) if is_divider(line)]
    if not edit.divider or not edit.old.strip() or len(dividers) == 1:
        return edit
    dividers = [at for at in dividers if lines[at].strip() == _STANDARD_DIVIDER] or dividers

    def is_in_file(count: int) -> bool:
        return bool(document.places(Edit(name, "\n".join([*lines[:count], ""]), "")))

    found = list(takewhile(is_in_file, dividers)) or dividers[:1]
    at = found[-1]
    # If the file goes on with this line too, it may be an underline before a line that was copied wrongly.
    if len(dividers) > 2 * len(found) - 1 and is_in_file(at + 1):
        at = dividers[len(found)]
    old, new = "\n".join([*lines[:at], ""]), "\n".join(lines[at + 1 :])
    return replace(edit, old=old, new=new, divider=lines[at])


def _refuse_stray_markers(edit: Edit, name: str) -> None:
    """A line like the divider may only be a heading's underline, or one that the old lines had."""
    if len(_MARKER.findall(edit.new)) > len(_MARKER.findall(edit.old)):
        raise EditError("edit_malformed")
    if not edit.divider:
        return
    old, new = ([line.strip() for line in text.rstrip().split("\n")] for text in (edit.old, edit.new))
    markers, is_prose = {_STANDARD_DIVIDER, edit.divider.strip()}, name.endswith(_PROSE)
    if is_divider(new[-1]) and not is_divider(old[-1]) and (new[-1] in markers or not is_prose):
        raise EditError("edit_malformed")
    allowed = sum(line in markers for line in old)
    for above, line in pairwise(["", *new]):
        fits = len(above) == len(line) or (is_prose and len(above) < len(line))
        if line in markers and not (fits and above.replace(" ", "").isalnum()):
            allowed -= 1
            if allowed < 0 or is_divider(above):
                raise EditError("edit_malformed")


def diff(files: Mapping[str, str | None], changed: Mapping[str, str]) -> str:
    """A diff that `git apply` takes. A file that is `None` or not in `files` is new."""
    lines = []
    for name, text in changed.items():
        before, old, new = files.get(name), f"a/{name}", f"b/{name}"
        if re.search(r'[\s"\\]', name):
            old, new = json.dumps(old, ensure_ascii=False), json.dumps(new, ensure_ascii=False)
        lines.append(f"diff --git {old} {new}\n")
        if before is None:
            lines.append("new file mode 100644\n")
            old = "/dev/null"
        for line in difflib.unified_diff(_LINE.findall(before or ""), _LINE.findall(text), old, new):
            lines.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return "".join(lines)
