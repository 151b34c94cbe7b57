"""Find files and definitions in a project. A file is read when it is first needed, and only once."""

import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import PurePosixPath

from reflexion_graph.tasks.fix.files import project_files, read_source
from reflexion_graph.tasks.fix.outline import IDENTIFIER, IMPORT, Part, outline
from reflexion_graph.tasks.fix.scope import Scope

_PRIVATE = re.compile(
    r"(?:^|/)(?:\.|id_[a-z0-9]+$|(?:secrets?|credentials)\.(?:json|ya?ml|toml)$)|\.(?:pem|key|env)$"
)
_CODE = re.compile(
    r"\.(?:pyx?|[cm]?[jt]sx?|vue|rs|go|java|kt|rb|php|c|h|[ch]pp|cc|cs|swift|scala|sh|lua|sql|exs?)$"
)
_BULK = re.compile(r"\.(?:pot?|lock|svg|map|min\.\w+|ipynb|csv|tsv|log|pyi)$|-lock\.\w+$")
_INDEX_FILES = {"__init__", "index", "mod", "lib"}
_SEPARATORS = {code: " " for code in range(128) if not chr(code).isalnum() and chr(code) != "_"}


def is_code(name: str) -> bool:
    return bool(_CODE.search(name))


def _stem(name: str) -> str:
    return name.rpartition("/")[2].partition(".")[0]


class Project:
    """The files that a model may see: those that git does not ignore, less hidden files and keys."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        own = project_files(scope.root)
        listed = [name for name in own if not _PRIVATE.search(name) or (scope.covers(name) and is_code(name))]
        self.names = dict.fromkeys([*scope.named, *listed])
        self.here = "".join(f"{part}/" for part in scope.folder.relative_to(scope.root).parts)
        self._texts: dict[str, str | None] = {}
        self._outlines: dict[str, list[Part]] = {}

    def text(self, name: str) -> str | None:
        if name not in self._texts:
            self._texts[name] = read_source(self.scope.root, name) if name in self.names else None
        return self._texts[name]

    def lines(self, name: str) -> list[str]:
        text = (self.text(name) or "").removeprefix("\ufeff").replace("\r\n", "\n")
        return text.removesuffix("\n").split("\n")

    def parts(self, name: str) -> list[Part]:
        if name not in self._outlines:
            self._outlines[name] = [] if self.text(name) is None else outline(name, self.lines(name))
        return self._outlines[name]

    def part_at(self, name: str, line: int) -> Part | None:
        """The part that holds a line, counted from 1."""
        return next((part for part in self.parts(name) if line - 1 in part.lines), None)

    def matching(self, path: str) -> list[str]:
        """The files that a path can mean: from the top, from the user's folder, or by its end."""
        path = path.removeprefix(f"{self.scope.root}/")
        for name in (os.path.normpath(path), os.path.normpath(self.here + path)):
            if name in self.names and (not self.here or name != path or self.here + path not in self.names):
                return [name]
        ending = "/" + path.removeprefix("./")
        found = [name for name in self._by_stem.get(_stem(path), []) if name.endswith(ending)]
        return [name for name in found if name.startswith(self.here)] or found

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for name in self.names:
            stem = _stem(name)
            index[stem].append(name)
            if stem in _INDEX_FILES:
                path = PurePosixPath(name)
                package = path.parent.parent if path.parent.name == "src" else path.parent
                index[package.name.replace("-", "_")].append(name)
        return dict(index)

    def imported_by(self, name: str) -> list[str]:
        """For each word of a file's imports, the likeliest module of that name, in any language."""
        found, folder = [], name.rpartition("/")[0]
        for line in (line for line in self.lines(name) if IMPORT.match(line[:200])):
            words = dict.fromkeys(re.findall(r"\w[\w-]*", line[:500]))
            for word in words:
                modules = [each for each in self._by_stem.get(word, [])[:500] if is_code(each)]
                # The import names most of its folders, it is nearest, and its path is shortest.
                fits = {
                    each: (
                        sum(p in words for p in each.split("/")),
                        len(PurePosixPath(os.path.commonpath([each, folder])).parts),
                        -len(each),
                    )
                    for each in modules
                }
                if fits:
                    found.append(max(fits, key=fits.__getitem__))
        return list(dict.fromkeys(found))

    def search(self, words: Iterable[str], count: int, characters: int) -> tuple[list[str], dict[str, float]]:
        """The files with the most of the rarest of these words, and each word's rarity.

        It reads about so many `characters`, beginning with editable code in the current folder.
        """
        wanted, left = set(words), characters
        hits: dict[str, set[str]] = {}
        lengths = {}
        order = sorted(
            self.names, key=lambda n: (not self.scope.covers(n), not is_code(n), not n.startswith(self.here))
        )
        for name in (each for each in order if not _BULK.search(each)):
            text = self.text(name) or ""
            left -= len(text)
            if left < 0:
                break
            own = {*text.translate(_SEPARATORS).split(), *IDENTIFIER.findall(name)}
            hits[name], lengths[name] = wanted & own, len(own)
        spread = Counter(word for found in hits.values() for word in found)
        rarity = {word: math.log(1 + len(hits) / files) for word, files in spread.items()}
        scores = {
            name: sum(rarity[word] for word in found)
            / math.log(20 + lengths[name])
            * (1 if is_code(name) else 0.3)
            for name, found in hits.items()
            if found and self.scope.covers(name)
        }
        return sorted(scores, key=lambda name: -scores[name])[:count], rarity

    def definitions(self, name: str) -> list[Part]:
        """The parts that define `name` or `Class.name`, in files that may change first."""
        owner, _, last = name.rpartition(".")
        defines = re.compile(rf"(?m)^[^\n=(]{{0,60}}\b{re.escape(last)}\b *[(:={{<]")
        holders = [each for each in self.names if is_code(each) and last in (self.text(each) or "")]
        holders.sort(key=lambda each: not self.scope.covers(each))
        likely = [each for each in holders[:2_000] if defines.search(self.text(each) or "")][:40]
        found = [part for each in likely for part in self.parts(each) if last in (part.name, part.owner)]
        class_name = owner.rpartition(".")[2]
        return [part for part in found if class_name and part.owner == class_name] or found
