"""Read the rows of a JSON, JSON Lines, CSV, TSV or xlsx file, as people really save them."""

import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from reflexion_graph.experiments.datasets.cells import field_name
from reflexion_graph.experiments.datasets.columns import Columns
from reflexion_graph.experiments.datasets.sheets import read_sheets
from reflexion_graph.text import decode, read_bytes

MAX_BYTES = 200_000_000

Row: TypeAlias = tuple[int, dict[str, Any]]

_HEADER_ROWS = 50  # How far down a header may stand, below titles and notes.


def read_rows(path: Path, columns: Columns | None = None) -> Iterator[Row]:
    """Each row with its number in the file. Field names are in lower case, with `_` for spaces."""
    content, columns = read_bytes(path, MAX_BYTES), columns or Columns()
    if content.startswith(b"\x1f\x8b"):
        content = _unzipped(content, path)
    if content.startswith(b"PK"):
        return _sheet_rows(content, path, columns)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError(f"{path}: an old or encrypted Excel file. Save it as .xlsx or CSV.")
    text = decode(content, path)
    if {".json", ".jsonl", ".ndjson"} & {each.lower() for each in path.suffixes} or re.match(
        r"\s*\[?\s*\{", text
    ):
        return _json_rows(text, path, columns)
    return _delimited_rows(text, path, columns)


def _unzipped(content: bytes, path: Path) -> bytes:
    try:
        content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"{path}: a damaged gzip file ({error}).") from None
    if len(content) > MAX_BYTES:
        raise ValueError(f"{path}: unpacks to more than the limit of {MAX_BYTES:,} bytes.")
    return content


def _json_rows(text: str, path: Path, columns: Columns) -> Iterator[Row]:
    decoder, gap = json.JSONDecoder(), re.compile(r"[\s\ufeff]*")
    position, line = 0, 1
    while (start := gap.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", position, start)
        try:
            value, position = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{path}, row {line}: not valid JSON ({error}).") from None
        if isinstance(value, dict) and line == 1 and "text" not in value and not _is_task(value, columns):
            lists = [
                each
                for each in value.values()
                if isinstance(each, list) and each and isinstance(each[0], dict)
            ]
            value = lists[0] if len(lists) == 1 else value  # As in {"tasks": [...]}.
        for number, item in enumerate(value, 1) if isinstance(value, list) else [(line, value)]:
            if not isinstance(item, dict):
                raise ValueError(f"{path}, row {number}: not a JSON object.")
            if item:
                yield number, _named(list(item), list(item.values()), f"{path}, row {number}")
        line += text.count("\n", start, position)


def _is_task(value: dict[str, Any], columns: Columns) -> bool:
    """Unlike an object that only wraps the list of tasks, and may name their `task` or `input` in a word."""
    if columns.rank(map(field_name, value)) == 0:
        return False
    lists = [each for each in value.values() if isinstance(each, list) and each and isinstance(each[0], dict)]
    return not any(columns.rank(map(field_name, each[0])) == Columns.SUREST for each in lists)


def _delimited_rows(text: str, path: Path, columns: Columns) -> Iterator[Row]:
    csv.field_size_limit(MAX_BYTES)

    def cells(separator: str, strict: bool) -> Iterator[list[str]]:
        spaced = separator != "\t"
        return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=spaced, strict=strict)

    def fit(separator: str) -> tuple[int, int]:
        header = _find_header(cells(separator, False), columns)
        return header.rank, len(header.names)

    separator, rows = max(",;\t|", key=fit), list[list[str]]()
    try:
        rows.extend(cells(separator, True))
    except csv.Error as error:
        if separator != "\t":
            raise ValueError(
                f"{path}, row {len(rows) + 1}: a quote is not closed or not doubled ({error})."
            ) from None
        # Such files are often written without quoting.
        rows = [line.split("\t") for line in text.split("\n")]
    return _under_header(rows, str(path), columns)


def _sheet_rows(content: bytes, path: Path, columns: Columns) -> Iterator[Row]:
    sheets = read_sheets(content, path, MAX_BYTES)
    ranks = {name: _find_header(rows, columns).rank for name, rows in sheets.items()}
    best = [name for name, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1 and ranks[best[0]]:
        raise ValueError(f"{path}: the sheets {' and '.join(best)} both hold tasks. Keep one in each file.")
    return _under_header(sheets[best[0]], str(path), columns)


class _Header(NamedTuple):
    rank: int  # 0 if no row names a prompt column. The widest row then stands in, for the error.
    at: int
    names: list[str]


def _find_header(rows: Iterable[Sequence[str]], columns: Columns) -> _Header:
    """The first row that looks most like a header. A title may hold a word such as "Task" too."""
    named = [[cell for cell in row if cell.strip()] for row in islice(rows, _HEADER_ROWS)]
    found = [_Header(columns.rank(map(field_name, names)), at, names) for at, names in enumerate(named)]
    return max(
        found, key=lambda each: (each.rank, 0 if each.rank else len(each.names)), default=_Header(0, 0, [])
    )


def _under_header(rows: Sequence[Sequence[str]], place: str, columns: Columns) -> Iterator[Row]:
    rank, at, names = _find_header(rows, columns)
    if not rank:
        if names:
            raise ValueError(f"{place}, row {at + 1}: no header with a {columns.no_prompt(names)}")
        return
    header = rows[at]
    for number, row in enumerate(rows[at + 1 :], at + 2):
        if any(cell.strip() for cell in row[len(header) :]):
            raise ValueError(
                f"{place}, row {number}: more cells than the header has. Quote text that holds the separator."
            )
        if any(cell.strip() for cell in row) and list(row) != list(header):
            yield number, _named(header, row, f"{place}, row {number}")


def _named(names: Sequence[object], values: Sequence[object], place: str) -> dict[str, Any]:
    cleaned = [field_name(name) for name in names]
    fields: dict[str, Any] = dict.fromkeys(filter(None, cleaned))
    for name, value in zip(cleaned, values, strict=False):
        if name and fields[name] not in (None, "", value):
            raise ValueError(f'{place}: two fields are named "{name}". Rename one.')
        if name:
            fields[name] = value
    return fields
