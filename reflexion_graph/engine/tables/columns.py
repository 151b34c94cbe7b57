"""Which of a row's columns holds which field."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any

from reflexion_graph.engine.tables.cells import field_name, is_filled, structured
from reflexion_graph.engine.tables.names import Names, every_name

SURE_HEADER = 2  # The rank of names that can only be a header.

_SYNONYMS = {"question": "prompt", "reference": "answer"}  # For `--columns`, where they are no fields.
_SURE_NAMES = {"question", "prompt", "answer"}  # These are no rivals: the first that is filled in counts.
_ABOUT_THE_ROW = ("id", "group", "split")


class Columns:
    """The columns of one kind of file.

    Args:
        given: `--columns`, such as `prompt=Frage,answer=fields.output`, or the same as a mapping.
        names: What each field may be called. A column serves the first field that fits it.
        needs: A header is recognised by having one of these fields.
        has_flag: Whether the user can pass `--columns` for this file, so that an error may suggest it.
    """

    def __init__(
        self,
        given: str | Mapping[str, str] | None,
        names: Mapping[str, Names],
        needs: Sequence[str] = ("prompt",),
        *,
        has_flag: bool = True,
    ) -> None:
        self.paths = _paths_in(given, list(names))
        self.given = {field: field_name(path) for field, path in self.paths.items()}
        self._names = {**names, **{field: (column,) for field, column in self.given.items()}}
        self._needs, self._has_flag = needs, has_flag

    def rank(self, names: Iterable[str]) -> int:
        """How much these names look like the header, from 0 for not at all to `SURE_HEADER`."""
        found = set(names)
        found |= {self.given[field] for field, path in self.paths.items() if found & set(_parents(path))}
        if not found & every_name(*(self._names[field] for field in self._needs)):
            return 0
        return min(len(found & every_name(*self._names.values())), SURE_HEADER)

    def opened(self, row: dict[str, Any]) -> dict[str, Any]:
        """The row with a column for each dotted path that was given.

        The nested cell gives way to its parts, so that an answer in it cannot be passed on as data.
        """
        for field, path in self.paths.items():
            flat = dict(row)
            for parent in _parents(path):
                if self.given[field] not in flat and (parts := _parts(flat.get(parent))):
                    del flat[parent]
                    flat = {f"{parent}_{name}": value for name, value in parts.items()} | flat
            if (column := self.given[field]) in flat:
                row = {**row, column: flat[column]} if field in _ABOUT_THE_ROW else flat
        return row

    def find(self, row: Mapping[str, Any]) -> dict[str, str]:
        """The column of each field that the row has. Two that fit equally well and differ are an error."""
        sources = {field: column for field, column in self.given.items() if column in row}
        for field, groups in self._names.items():
            for group in () if field in self.given else groups:
                fitting = [name for name in group.split() if name in row and name not in sources.values()]
                if fitting:
                    sources[field] = self._only_one(field, fitting, row)
                    break
        return sources

    def guesses(self, sources: Mapping[str, str]) -> list[str]:
        """What the user should be told of the columns that were found."""
        return [
            f'"{column}" is the {field}'
            for field, column in sources.items()
            if column not in (field, "question") and field not in self.given
        ]

    def missing(self, row: Mapping[str, Any], field: str | None = None) -> str:
        """The error for a row that lacks a field. It lists the columns, and the paths into nested ones."""
        field = field or self._needs[0]
        found = []
        for name, value in row.items():
            inner = structured(value)
            found += [f"{name}.{key}" for key in inner] if isinstance(inner, dict) and inner else [name]
        listed = ", ".join(found)[:300] or "nothing"
        advice = f"Name it with --columns {field}=NAME." if self._has_flag else "Add it."
        return f'no "{self.paths.get(field, field)}" column (found: {listed}). {advice}'

    def _only_one(self, field: str, fitting: list[str], row: Mapping[str, Any]) -> str:
        first, *others = [name for name in fitting if is_filled(row[name])] or fitting[:1]
        for other in others:
            if str(row[other]) != str(row[first]) and not {first, other} <= _SURE_NAMES:
                advice = f"Choose with --columns {field}={other}." if self._has_flag else "Keep one."
                raise ValueError(f'both "{first}" and "{other}" could be the {field}. {advice}')
        return first


def _paths_in(given: str | Mapping[str, str] | None, fields: list[str]) -> dict[str, str]:
    if isinstance(given, str):
        given = dict(pair.partition("=")[::2] for pair in re.split(r",(?=[^,=]*=)", given))
    paths = {}
    for name, path in (given or {}).items():
        field = field_name(name)
        field = field if field in fields else _SYNONYMS.get(field, field)
        if field not in fields or not field_name(path):
            raise ValueError(
                "--columns takes FIELD=COLUMN pairs, such as prompt=Frage,answer=fields.output. "
                f"The fields are: {', '.join(fields)}."
            )
        paths[field] = str(path).strip()
    return paths


def _parents(path: str) -> list[str]:
    """The cells that a path leads through: `a` and `a_b` for `a.b.c`."""
    return list(accumulate(map(field_name, path.split(".")[:-1]), "{}_{}".format))


def _parts(cell: Any) -> dict[str, Any]:
    """The fields of an object, or the items of a list by their places from 0."""
    inner = structured(cell)
    pairs = inner.items() if isinstance(inner, dict) else enumerate(inner if isinstance(inner, list) else [])
    return {field_name(key): value for key, value in pairs}
