"""The lines of a project that a model is shown."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from reflexion_graph.engine.messages.layout import paragraphs
from reflexion_graph.prompts import render
from reflexion_graph.roles import Request
from reflexion_graph.tasks.fix.outline import Part
from reflexion_graph.tasks.fix.project import Project, is_code
from reflexion_graph.tasks.fix.relevance import rank
from reflexion_graph.tasks.fix.suspects import Suspect

TESTS_FRACTION = 0.2  # Of the limit.
LEAST_SCORE = 0.08  # As a fraction of the best.
READ_ONLY = 0.4  # The factor for the score of a part that may not change.
SMALL_FILE, SMALL_IMPORTS, LONG_PART, HEADING = 1_200, 600, 2_000, 60  # Characters.
MAX_LISTED = 40

_REQUEST = re.compile(
    r"""(?P<path>.*?)
    (?: (?::|[ ]\(?lines?[ ]) (?P<first>\d{1,9}) (?:-(?P<last>\d{1,9}))? \)?
      | ::? (?P<name>[\w.:]+) )?
    (?:\(\))?""",
    re.DOTALL | re.VERBOSE,
)


class View:
    """Grows call by call. Each call returns the text of the lines that it added."""

    def __init__(self, project: Project, request: Request) -> None:
        self.project, self.request = project, request
        self.shown: dict[str, set[int]] = {}
        self._new: dict[str, set[int]] = defaultdict(set)

    def add_relevant(self, clues: str, suspects: Sequence[Suspect], limit: int) -> str:
        """Add the failing tests, and the source that matters most, in about `limit` characters."""
        project, scope = self.project, self.project.scope
        tests, scores = rank(project, clues, suspects)
        tests_limit = int(limit * TESTS_FRACTION)
        left = self._add(tests, tests_limit, cut=True) + (limit - tests_limit)
        # What the user named is shown whole if it fits.
        named = scope.named if "" in scope.folders else [name for name in project.names if scope.covers(name)]
        if sum((scope.root / name).lstat().st_size + HEADING for name in named) <= left:
            left = self._add([part for name in named for part in project.parts(name)], left, whole=False)
        scores = {
            part: score * (1 if scope.covers(part.path) else READ_ONLY) for part, score in scores.items()
        }
        least = LEAST_SCORE * max(scores.values(), default=0)
        worth = {
            part: score / (LONG_PART + len(part.text)) ** 0.25
            for part, score in scores.items()
            if score >= least
        }
        best = sorted(worth, key=lambda part: -worth[part])
        left = self._add(best, left)
        editable = [name for name in self._new if scope.covers(name)]
        for name in editable[:2]:  # An edit may need one more import.
            imports = [p for p in project.parts(name) if p.kind == "imports" and len(p.text) < SMALL_IMPORTS]
            left = self._add(imports[:2], left)
        return self._flush()

    def add_requested(self, wanted: str, limit: int) -> str:
        """Add a file, `file:10-40`, `file:name` or a definition, or list a folder."""
        project = self.project
        path, first, last, name = _REQUEST.fullmatch(wanted[:500]).groups()  # type: ignore[union-attr]
        files = [each for each in project.matching(path) if project.text(each) is not None]
        inside = [each for each in project.names if each.startswith(f"{path.strip('/')}/") or path == "."]
        if inside:
            return render(self.request, "edit_files_are", files=listed(inside))
        if len(files) > 1:
            return render(self.request, "edit_files_are", files=listed(files))
        if not files:
            parts = project.definitions(re.sub("::?", ".", wanted).removesuffix("()").rpartition(" ")[2])
        elif first:
            lines = range(int(first) - 1, int(last or first))
            parts = [
                p
                for p in project.parts(files[0])
                if p.lines.start < lines.stop and lines.start < p.lines.stop
            ]
        else:
            last_name = re.split(r"[.:]", name or "")[-1]
            parts = [
                part for part in project.parts(files[0]) if not name or last_name in (part.name, part.owner)
            ]
        if not parts:
            return render(self.request, "read_nothing", name=wanted)
        self._add(parts, limit, cut=True)
        text = self._flush()
        rest = [p for p in parts if p.lines[-1] not in self.shown.get(p.path, ())]
        places = listed(f"{p.path}:{p.lines.start + 1}-{p.lines.stop} {p.name}".strip() for p in rest)
        return paragraphs(text, render(self.request, "read_more", places=places) if rest else "")

    def others(self) -> str:
        """The names of some files that may change and are not shown, those near the shown ones first."""
        project, folders = self.project, {name.rpartition("/")[0] for name in self.shown}
        names = [name for name in project.names if name not in self.shown and project.scope.covers(name)]
        names = [name for name in names if is_code(name) or name in project.scope.named] or names
        near = [name for name in names if name.rpartition("/")[0] in folders]
        return listed(near or names, MAX_LISTED // 2)

    def ranges(self) -> Mapping[str, Sequence[range]]:
        return {name: _ranges(lines) for name, lines in self.shown.items()}

    def _add(self, parts: Iterable[Part], left: int, *, cut: bool = False, whole: bool = True) -> int:
        """Add those that fit, and return the room that is left. `cut` shortens the first to fit."""
        for at, part in enumerate(parts):
            lines, seen = self.project.lines(part.path), self.shown.get(part.path, set())
            small = whole and len(self.project.text(part.path) or "") <= min(SMALL_FILE, left - HEADING)
            wanted = [n for n in (range(len(lines)) if small else part.lines) if n not in seen]
            heading = 0 if not wanted or wanted[0] - 1 in seen or wanted[-1] + 1 in seen else HEADING
            cost = heading + sum(len(lines[n]) + 1 for n in wanted)
            while cut and at == 0 and wanted and cost > left:
                cost -= len(lines[wanted.pop()]) + 1
            if wanted and cost <= left:
                left -= cost
                self.shown.setdefault(part.path, set()).update(wanted)
                self._new[part.path].update(wanted)
        return left

    def _flush(self) -> str:
        """The text of the lines that were added since the last call."""
        texts = []
        for name, numbers in self._new.items():
            lines = self.project.lines(name)
            for above, below in pairwise(_ranges(numbers)):  # A short gap costs less than a new heading.
                if sum(len(line) + 1 for line in lines[above.stop : below.start]) <= 2 * HEADING:
                    numbers.update(range(above.stop, below.start))
            self.shown[name] |= numbers
            prompt = "edit_file" if self.project.scope.covers(name) else "edit_read_only"
            for each in _ranges(numbers):
                path = name if len(each) == len(lines) else f"{name} (lines {each.start + 1}-{each.stop})"
                text = "\n".join(lines[each.start : each.stop]).rstrip()
                if text or len(each) == len(lines):
                    texts.append(render(self.request, prompt, path=path, text=text))
        self._new.clear()
        return paragraphs(*texts)


def listed(names: Iterable[str], most: int = MAX_LISTED) -> str:
    every = list(names)
    return ", ".join(every[:most]) + (f" and {len(every) - most} more" if len(every) > most else "")


def _ranges(numbers: set[int]) -> list[range]:
    starts = sorted(n for n in numbers if n - 1 not in numbers)
    ends = sorted(n + 1 for n in numbers if n + 1 not in numbers)
    return [range(start, end) for start, end in zip(starts, ends, strict=True)]
