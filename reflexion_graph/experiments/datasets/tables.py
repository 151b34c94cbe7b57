"""Read the rows of a JSON, JSON Lines, CSV, TSV or xlsx file, as people really save them."""

import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from reflexion_graph.engine.storage.log import is_record
from reflexion_graph.engine.text import decode, read_bytes
from reflexion_graph.experiments.datasets.cells import field_name
from reflexion_graph.experiments.datasets.columns import SURE_HEADER, Columns
from reflexion_graph.experiments.datasets.sheets import read_sheets

MAX_BYTES = 200_000_000
MAX_ROWS = 100_000

T = TypeVar("T")
Row: TypeAlias = tuple[int, dict[str, Any]]

_NOT_BLANK = re.compile(r"[^\s\ufeff]")
_HEADER_ROWS = 50  # How far down a header may stand, below titles and notes.


class ExpectedColumns(Protocol):
    """What the header of one kind of file looks like."""

    def rank(self, names: Iterable[str]) -> int:
        """How much these names look like the header, from 0 for not at all to `SURE_HEADER`."""

    def missing(self, names: Iterable[str]) -> str:
        """The end of a message that starts with "no": which column these names lack, and what to do."""


def read_rows(path: Path, columns: ExpectedColumns | None = None) -> Iterator[Row]:
    """Each row with its number in the file. Field names are in lower case, with `_` for spaces."""
    columns = columns or Columns()
    content = read_bytes(path, MAX_BYTES)
    if content.startswith(b"\x1f\x8b"):
        content = _unzipped(content, path)
    if content.startswith(b"PK"):
        return _sheet_rows(content, path, columns)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError(f"{path}: an old or encrypted Excel file. Save it as .xlsx or CSV.")
    text = decode(content, path)
    is_named_json = any(suffix.lower() in (".json", ".jsonl", ".ndjson") for suffix in path.suffixes)
    if is_named_json or re.match(r"\s*\[?\s*\{", text):
        return _json_rows(text, path, columns)
    return _delimited_rows(text, path, columns)


def numbered_rows(rows: Iterable[Mapping[str, Any]]) -> Iterator[Row]:
    """Rows from Python, in the form in which `read_rows` gives a file's."""
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            raise ValueError(f"Row {number} must be a dictionary, not {row!r:.60}.")
        yield number, {field_name(key): value for key, value in row.items()}


def within_limit(rows: Iterable[T], name: object, what: str = "rows") -> list[T]:
    """All the rows. They are counted before any is checked, which takes longer."""
    first = list(islice(rows, MAX_ROWS + 1))
    if len(first) > MAX_ROWS:
        raise ValueError(f"{name}: more than the limit of {MAX_ROWS:,} {what}.")
    return first


@contextmanager
def at_row(place: object, number: int) -> Iterator[None]:
    """Put the file and the row before any complaint about the row."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise ValueError(f"{place}, row {number}: {error}") from None


def _unzipped(content: bytes, path: Path) -> bytes:
    try:
        content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"{path}: a damaged gzip file ({error}).") from None
    if len(content) > MAX_BYTES:
        raise ValueError(f"{path}: unpacks to more than the limit of {MAX_BYTES:,} bytes.")
    return content


def _json_rows(text: str, path: Path, columns: ExpectedColumns) -> Iterator[Row]:
    decoder = json.JSONDecoder()
    position, line = 0, 1
    while next_value := _NOT_BLANK.search(text, position):
        start = next_value.start()
        line += text.count("\n", position, start)
        try:
            value, position = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{path}, row {line}: not valid JSON ({error}).") from None
        if isinstance(value, dict) and line == 1:
            value = _unwrapped(value, columns)
        for number, item in enumerate(value, 1) if isinstance(value, list) else [(line, value)]:
            if not isinstance(item, dict):
                raise ValueError(f"{path}, row {number}: not a JSON object.")
            if item:
                yield number, _named(list(item), list(item.values()), f"{path}, row {number}")
        line += text.count("\n", start, position)


def _unwrapped(value: dict[str, Any], columns: ExpectedColumns) -> Any:
    """The rows of an object that only wraps them, such as `{"tasks": [...]}`. Any other object is a row."""
    lists = [each for each in value.values() if isinstance(each, list) and each and isinstance(each[0], dict)]
    if len(lists) != 1 or "text" in value or is_record(value):
        return value
    # A wrapper can look like a row itself, as `{"task": "quiz", "rows": [...]}` does.
    is_row = columns.rank(map(field_name, value)) > 0
    holds_rows = columns.rank(map(field_name, lists[0][0])) == SURE_HEADER
    return value if is_row and not holds_rows else lists[0]


def _delimited_rows(text: str, path: Path, columns: ExpectedColumns) -> Iterator[Row]:
    csv.field_size_limit(MAX_BYTES)

    def cells(separator: str, *, strict: bool) -> Iterator[list[str]]:
        spaced = separator != "\t"
        return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=spaced, strict=strict)

    def fit(separator: str) -> tuple[int, int]:
        header = _find_header(cells(separator, strict=False), columns)
        return header.rank, len(header.names)

    separator = max(",;\t|", key=fit)
    rows: list[list[str]] = []
    try:
        rows.extend(cells(separator, strict=True))
    except csv.Error as error:
        if separator != "\t":
            raise ValueError(
                f"{path}, row {len(rows) + 1}: a quote is not closed or not doubled ({error})."
            ) from None
        # Such files are often written without quoting.
        rows = [line.split("\t") for line in text.split("\n")]
    return _under_header(rows, str(path), columns)


def _sheet_rows(content: bytes, path: Path, columns: ExpectedColumns) -> Iterator[Row]:
    sheets = read_sheets(content, path, MAX_BYTES)
    ranks = {name: _find_header(rows, columns).rank for name, rows in sheets.items()}
    best = [name for name, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1 and ranks[best[0]]:
        raise ValueError(
            f"{path}: the sheets {' and '.join(best)} could both be meant. Keep one in each file."
        )
    return _under_header(sheets[best[0]], str(path), columns)


class _Header(NamedTuple):
    rank: int  # 0 if no row looks like a header. The widest row then stands in, for the error.
    at: int
    names: list[str]


def _find_header(rows: Iterable[Sequence[str]], columns: ExpectedColumns) -> _Header:
    """The first row that looks most like a header. A title may hold a word such as "Task" too."""
    named = [[cell for cell in row if cell.strip()] for row in islice(rows, _HEADER_ROWS)]
    found = [_Header(columns.rank(map(field_name, names)), at, names) for at, names in enumerate(named)]
    return max(
        found, key=lambda each: (each.rank, 0 if each.rank else len(each.names)), default=_Header(0, 0, [])
    )


def _under_header(rows: Sequence[Sequence[str]], place: str, columns: ExpectedColumns) -> Iterator[Row]:
    rank, at, names = _find_header(rows, columns)
    if not rank:
        if names:
            raise ValueError(f"{place}, row {at + 1}: no header with a {columns.missing(names)}")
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
