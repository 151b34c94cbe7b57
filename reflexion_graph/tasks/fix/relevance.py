"""Rank the parts of a project by how likely a failure is to concern them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from reflexion_graph.tasks.fix.outline import IDENTIFIER, Part
from reflexion_graph.tasks.fix.project import Project
from reflexion_graph.tasks.fix.scope import is_test
from reflexion_graph.tasks.fix.suspects import Suspect

Definitions: TypeAlias = Mapping[str, list[Part]]

MAX_PLACES, MAX_FILES, MAX_PARSED_CHARACTERS, SEARCHED_FILES = 200, 60, 1_500_000, 8
SEARCHED, SEARCHED_WITH_TRACE = 20_000_000, 5_000_000  # Characters.
HOPS, FEW = 4, 3

# A traced line scores up to 1. These are added to it.
IN_ERROR, TABLE_HAS_KEY, IN_TRACEBACK, NAMED_BY_TEST = 0.8, 0.7, 0.5, 0.3
HAS_SAME_WORDS, IN_NAMED_FILE = 0.15, 0.1
NOT_RUN = 0.5  # The factor for a function that no traced test ran.
# The fraction of its score that a line or a part passes on to a definition that it names.
TO_DATA, TO_CODE, TO_UNTRACED_FUNCTION, TO_UNTRACED_DATA = 0.8, 0.7, 0.22, 0.44

_ERROR = re.compile(r"(?:(?<!Assertion)Error|Exception|Warning|error(?:\[\w+\])?): (.*)")
_KEY = re.compile(r"""["'](\w{3,})["']""")
_PLACE = re.compile(r"(?<![\w./@+-])([\w./@+-]+\.\w{1,6})(?:(?:\", line |[:(])(\d{1,7})|(?:::\w+)*::(\w+))?")


def rank(
    project: Project, clues: str, suspects: Sequence[Suspect] = ()
) -> tuple[list[Part], dict[Part, float]]:
    """The failing tests with their helpers, and a score for each part of the source that may matter.

    `clues` is any text about the failure, such as the task and the output of the check.
    """
    files, mentioned = _mentions(project, clues)
    tests = [part for part in mentioned if is_test(part.path) or part.name.startswith("test_")]
    tests = _with_helpers(project, tests)
    words = {*IDENTIFIER.findall(clues), *(word for part in tests for word in part.words)}
    found, rarity = project.search(words, SEARCHED_FILES, SEARCHED_WITH_TRACE if suspects else SEARCHED)
    traced = [name for name in dict.fromkeys(name for name, _, _ in suspects) if name in project.names]
    del traced[MAX_FILES // 2 :]
    parts = _parts_near(project, [*files, *traced], found)

    definitions = defaultdict(list)
    for part in parts:
        # To name a class is to name its constructor.
        definitions[part.owner if part.name in ("__init__", "__new__") else part.name].append(part)
    definitions.pop("", None)

    scores = _traced(project, [each for each in suspects if each[0] in traced], definitions)
    ran = {*scores, *mentioned}
    for part in mentioned:
        if part not in tests:
            scores[part] += IN_TRACEBACK if suspects else 1
    users = _with_their_methods(project, tests)
    decorators = {word for user in users for word in re.findall(r"@(?:\w+\.)*(\w+)", user.text)}
    if tests:
        named = [_meant(word, user, definitions) for user in users for word in sorted(user.words)]
    else:
        named = [definitions[word] for word in sorted(words & definitions.keys())]
    for part, weight in {part: 1 / _ambiguity(meant) for meant in named for part in meant}.items():
        scores[part] += weight * (NAMED_BY_TEST if suspects else TO_CODE)
    _follow_names(scores, definitions, traced=bool(suspects))
    for part, score in _by_words(parts, rarity, clues, tests).items():
        scores[part] += score
    for part in parts:
        if part.path in files and not suspects:
            scores[part] += IN_NAMED_FILE
        if suspects and part.kind == "function" and part not in ran and part.name not in decorators:
            scores[part] *= NOT_RUN
    return tests, {part: score for part, score in scores.items() if score and part not in tests}


def _with_their_methods(project: Project, parts: Sequence[Part]) -> list[Part]:
    classes = sorted({(part.path, part.name) for part in parts if part.kind == "class"})
    methods = [part for path, name in classes for part in project.parts(path) if part.owner == name]
    return [*parts, *methods]


def _traced(project: Project, suspects: Sequence[Suspect], definitions: Definitions) -> dict[Part, float]:
    """A part scores as its best line. Data is made on import, so it scores by the lines that use it."""
    scores: dict[Part, float] = defaultdict(float)
    lines = {name: project.lines(name) for name in {name for name, _, _ in suspects}}
    for name, line, score in suspects:
        if user := project.part_at(name, line):
            scores[user] = max(scores[user], score)
            for word in IDENTIFIER.findall(lines[name][line - 1]):
                meant = _meant(word, user, definitions)
                for part in (part for part in meant if part.kind != "function"):
                    scores[part] = max(scores[part], score * TO_DATA / _ambiguity(meant))
    return scores


def _by_words(
    parts: Sequence[Part], rarity: Mapping[str, float], clues: str, tests: Sequence[Part]
) -> dict[Part, float]:
    """Parts that share rare words with the failure: above all those of an error, and a table's keys."""
    shared = {
        part: sum(rarity.get(word, 0) for word in set(IDENTIFIER.findall(part.text)))
        / (200 + len(part.text)) ** 0.3
        for part in parts
    }
    most = max(shared.values(), default=0) or 1
    scores = {part: HAS_SAME_WORDS * each / most for part, each in shared.items()}
    for word in sorted(set(IDENTIFIER.findall(" ".join(_ERROR.findall(clues)))) & rarity.keys())[:MAX_PLACES]:
        if len(holders := [part for part in parts if word in part.words]) <= FEW:
            for part in holders:
                scores[part] = max(scores[part], IN_ERROR / len(holders) ** 0.5)
    tables = [part for part in parts if part.kind == "data"]
    keys = {key for text in [clues, *(test.text for test in tests)] for key in _KEY.findall(text)}
    for key in sorted(keys)[:MAX_PLACES]:
        if len(holders := [part for part in tables if key in part.words]) <= FEW:
            for part in holders:
                scores[part] = max(scores[part], TABLE_HAS_KEY)
    return scores


def _mentions(project: Project, clues: str) -> tuple[list[str], list[Part]]:
    """The files that a text names, and the parts at its `file:line` and `file::test` places."""
    files, parts = [], []
    for path, line, test in list(dict.fromkeys(_PLACE.findall(clues)))[:MAX_PLACES]:
        for name in project.matching(path)[:1]:
            files.append(name)
            if line and (part := project.part_at(name, int(line))):
                following = (each for each in project.parts(name) if each.lines.start >= part.lines.start)
                parts.append(next(each for each in following if each.name != "@"))
            parts += [part for part in project.parts(name) if test and part.name == test][:1]
    # A test that is only named, as in "FAIL: test_add", or a test file without any place in it.
    unplaced = [name for name in files if is_test(name) and all(part.path != name for part in parts)]
    words = set(IDENTIFIER.findall(clues))
    shown = 0 if parts else 5  # With nothing better to go by, the start of the file.
    for name in dict.fromkeys(unplaced):
        parts += [part for part in project.parts(name) if part.name in words] or project.parts(name)[:shown]
    return list(dict.fromkeys(files)), list(dict.fromkeys(parts))


def _with_helpers(project: Project, tests: list[Part]) -> list[Part]:
    """Add the fixtures, tables and functions that the first tests name."""
    helpers = []
    for test in tests[:3]:
        folders = test.path.split("/")[:-1]
        shared = ["/".join([*folders[:depth], "conftest.py"]) for depth in range(len(folders), -1, -1)]
        for part in (part for name in [test.path, *shared] for part in project.parts(name)):
            is_near = not part.owner or part.owner == test.owner
            if is_near and (part.name in test.words or part.name in ("setUp", "setup_method")):
                helpers.append(part)
    return list(dict.fromkeys([*tests[:3], *helpers, *tests[3:]]))


def _parts_near(project: Project, files: list[str], found: list[str]) -> list[Part]:
    """The source in these files and in what they import, breadth first."""
    queue = list(
        dict.fromkeys([*files, *(each for name in files for each in project.imported_by(name)), *found])
    )
    queue += [name for name in project.scope.named[:MAX_FILES] if name not in queue]
    parts, left = [], MAX_PARSED_CHARACTERS
    for at, name in enumerate(queue):
        left -= len(project.text(name) or "")
        if at >= MAX_FILES or left < 0:
            break
        queue += [each for each in project.imported_by(name) if each not in queue]
        if not is_test(name) or project.scope.covers(name):
            parts += project.parts(name)
    return parts


def _follow_names(scores: dict[Part, float], definitions: Definitions, *, traced: bool) -> None:
    """Pass each part's score on to the definitions that it names, a few names deep."""
    changed: Iterable[Part] = list(scores)
    for _ in range(HOPS):
        raised = {}
        for user in changed:
            for word in sorted({*user.words, user.owner} & definitions.keys()):
                on_import = user.kind != "function" or f"@{word}" in user.text
                meant = _meant(word, user, definitions)
                for part in meant:
                    if on_import or not traced:
                        weight = TO_CODE
                    else:  # The trace would have shown it, had it mattered.
                        weight = TO_UNTRACED_FUNCTION if part.kind == "function" else TO_UNTRACED_DATA
                    score = scores[user] * weight / _ambiguity(meant)
                    if score > scores[part]:
                        scores[part] = raised[part] = score
        changed = raised


def _meant(word: str, user: Part, definitions: Definitions) -> list[Part]:
    """The definitions of a name, in the same class or file if there are any."""
    every = definitions.get(word, [])
    if every and f".{word}" not in user.text and f"::{word}" not in user.text:  # Then it is no member.
        every = [
            part for part in every if part.owner in ("", word, user.owner if user.kind != "function" else "")
        ]
    near = [part for part in every if part.path == user.path] or every
    return ([part for part in near if part.owner == user.owner] or near)[:50]


def _ambiguity(parts: Sequence[Part]) -> float:
    """A name that many definitions share, or that of a long table, says little about each part."""
    return float(max(len(parts) / 2, 1) ** 0.5)
