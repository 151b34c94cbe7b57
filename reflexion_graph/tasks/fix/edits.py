"""Apply a model's edits to texts, exactly as meant or not at all, and write the result as a diff."""

import difflib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice, pairwise, takewhile

from reflexion_graph.tasks.fix.indentation import reindented
from reflexion_graph.tasks.fix.replies import Edit, EditError, is_divider

MAX_PLACES = 1_000  # Keeps a repetitive file quick.

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_MARKER = re.compile(r"<{4} *SEARCH|>{4} *REPLACE|^[ \t]*(?:<{7}|>{7})(?![<>])", re.M)
_PROSE = (".md", ".markdown", ".rst", ".txt", ".adoc")
_STANDARD_DIVIDER = "=" * 7


def apply_edits(
    files: Mapping[str, str], edits: Iterable[Edit], shown: Mapping[str, Sequence[range]] | None = None
) -> dict[str, str]:
    """The files that the edits change, with their new text.

    An edit without a path may be in any of `files`, and one with another path creates that file. Where its
    lines occur more than once, an edit means those among the lines that the model was `shown`.
    """
    documents = defaultdict(_Document, {name: _Document(text) for name, text in files.items()})
    texts = {}
    for written in edits:
        names = [written.path] if written.path else list(files)
        readings = {name: _divided(written, documents[name], name) for name in names}
        found = [(name, at) for name, edit in readings.items() for at in documents[name].places(edit)]
        if len(found) > 1:
            origins = [(name, at, documents[name].origins[at : at + 1]) for name, at in found]
            seen = [
                (n, at)
                for n, at, was in origins
                if any(a in r for r in (shown or {}).get(n, ()) for a in was)
            ]
            numbered = [(name, at) for name, at, was in origins if was == [written.line]]
            found = (numbered if written.line is not None else []) or seen or found
        if len(found) != 1:
            lines = readings[names[0]].old if names else written.old
            path = " or ".join(dict.fromkeys(name for name, _ in found) or names)
            raise EditError("edit_ambiguous" if found else "edit_not_found", path=path, lines=lines)
        name, at = found[0]
        documents[name].replace(at, _without_markers(readings[name], name), name)
        texts[name] = str(documents[name])
    if not (changed := {name: text for name, text in texts.items() if text != files.get(name)}):
        raise EditError("edit_changes_nothing")
    return changed


class _Document:
    """A file's lines, each with its own ending and its number in the original, or -1."""

    def __init__(self, text: str = "") -> None:
        self.mark = "\ufeff" if text.startswith("\ufeff") else ""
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
        return self.mark + "".join(line + end for line, end in zip(self.lines, endings, strict=True))

    def places(self, edit: Edit) -> list[int]:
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
            if len(old) == 1 < len(written):  # Nothing says how to indent the further lines.
                raise EditError("edit_not_found", path=name, lines=edit.old)
            around = "\n".join(self.lines[at : at + len(old)])
            written = _inside(edit.old).sub(lambda _: edit.new.strip(), around).split("\n")
            old = around.split("\n")
        end = at + len(old)
        if (new := reindented(written, old, self.lines[at:end], self.lines)) is None:
            raise EditError("edit_indentation", path=name, lines="\n".join(self.lines[at:end]))
        # Lines that are only there as context stay byte for byte, and keep their numbers.
        while old and new and at < end and new[0].rstrip() == self.lines[at].rstrip() and new[0] == old[0]:
            old, new, at = old[1:], new[1:], at + 1
        while (
            old
            and new
            and at < end
            and new[-1].rstrip() == self.lines[end - 1].rstrip()
            and new[-1] == old[-1]
        ):
            old, new, end = old[:-1], new[:-1], end - 1
        ending = self.endings[at] if at < len(self.endings) else ""
        self.lines[at:end], self.endings[at:end], self.origins[at:end] = (
            new,
            [ending] * len(new),
            [-1] * len(new),
        )


def _occurrences(lines: list[str], part: list[str]) -> list[int]:
    text, wanted = "\n".join(["", *lines, ""]), "\n".join(["", *part, ""])
    found: list[int] = []
    line = start = 0
    while len(found) < MAX_PLACES and (at := text.find(wanted, start + bool(found))) >= 0:
        line, start = line + text.count("\n", start, at), at
        found.append(line)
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


def _without_markers(edit: Edit, name: str) -> Edit:
    """A line like the divider may only be a heading's underline, or one that the old lines had."""
    if len(_MARKER.findall(edit.new)) > len(_MARKER.findall(edit.old)):
        raise EditError("edit_malformed")
    if not edit.divider:
        return edit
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
    return edit


def diff(files: Mapping[str, str | None], changed: Mapping[str, str]) -> str:
    """A diff that `git apply` takes. A file that is `None` or not in `files` is new."""
    lines = []
    for name, text in changed.items():
        quote, before = re.search(r'[\s"\\]', name), files.get(name)
        old, new = (
            json.dumps(each, ensure_ascii=False) if quote else each for each in (f"a/{name}", f"b/{name}")
        )
        lines.append(f"diff --git {old} {new}\n" + "new file mode 100644\n" * (before is None))
        old = "/dev/null" if before is None else old
        for line in difflib.unified_diff(_LINE.findall(before or ""), _LINE.findall(text), old, new):
            lines.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return "".join(lines)
