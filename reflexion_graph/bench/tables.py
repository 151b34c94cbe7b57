"""Read the rows of a JSON, JSON Lines, CSV, TSV or xlsx file, as people really save them."""

import csv
import datetime
import gzip
import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from reflexion_graph.runtime.extras import require
from reflexion_graph.text import decode, read_bytes

MAX_BYTES = 200_000_000
PROMPT_FIELDS = ("question", "prompt")

Row: TypeAlias = tuple[int, dict[str, Any]]

_HEADER_ROWS = 50  # How far down a header may stand, below titles and notes.


def read_rows(path: Path) -> Iterator[Row]:
    """Each row with its number in the file. Field names are in lower case, with `_` for spaces."""
    content = read_bytes(path, MAX_BYTES)
    if content.startswith(b"\x1f\x8b"):
        content = _unzipped(content, path)
    if content.startswith(b"PK"):
        return _sheet_rows(content, path)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError(f"{path}: an old or encrypted Excel file. Save it as .xlsx or CSV.")
    text = decode(content, path)
    if {".json", ".jsonl", ".ndjson"} & {each.lower() for each in path.suffixes} or re.match(
        r"\s*\[?\s*\{", text
    ):
        return _json_rows(text, path)
    return _delimited_rows(text, path)


def field_name(name: object) -> str:
    return re.sub(r"[\s-]+", "_", str("" if name is None else name).strip(" \t\n\xa0\ufeff\u200b")).lower()


def _unzipped(content: bytes, path: Path) -> bytes:
    try:
        content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"{path}: a damaged gzip file ({error}).") from None
    if len(content) > MAX_BYTES:
        raise ValueError(f"{path}: unpacks to more than the limit of {MAX_BYTES:,} bytes.")
    return content


def _json_rows(text: str, path: Path) -> Iterator[Row]:
    decoder, gap = json.JSONDecoder(), re.compile(r"[\s\ufeff]*")
    position, line = 0, 1
    while (start := gap.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", position, start)
        try:
            value, position = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{path}, row {line}: not valid JSON ({error}).") from None
        if (
            isinstance(value, dict)
            and line == 1
            and not set(map(field_name, value)) & {*PROMPT_FIELDS, "text"}
        ):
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


def _delimited_rows(text: str, path: Path) -> Iterator[Row]:
    csv.field_size_limit(MAX_BYTES)

    def cells(separator: str, strict: bool) -> Iterator[list[str]]:
        spaced = separator != "\t"
        return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=spaced, strict=strict)

    def header_width(separator: str) -> tuple[bool, int]:
        rows = [row for row, _ in zip(cells(separator, False), range(_HEADER_ROWS), strict=False)]
        header = next((row for row in rows if _is_header(row)), None)
        return header is not None, len(header or max(rows, key=len, default=[]))

    separator, rows = max(",;\t|", key=header_width), list[list[str]]()
    try:
        rows.extend(cells(separator, True))
    except csv.Error as error:
        if separator != "\t":
            raise ValueError(
                f"{path}, row {len(rows) + 1}: a quote is not closed or not doubled ({error})."
            ) from None
        # Such files are often written without quoting.
        rows = [line.split("\t") for line in text.split("\n")]
    return _under_header(rows, str(path))


def _sheet_rows(content: bytes, path: Path) -> Iterator[Row]:
    require("bench", "Reading xlsx", "openpyxl")
    import openpyxl

    try:
        if sum(each.file_size for each in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MAX_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_BYTES:,} bytes")
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        sheets = {}
        for sheet in book.worksheets:
            sheet.reset_dimensions()
            sheets[sheet.title] = [[_cell_text(cell) for cell in row] for row in sheet.iter_rows()]
    except Exception as error:
        raise ValueError(f"{path}: not a readable xlsx file ({error}).") from None
    with_tasks = [name for name, rows in sheets.items() if any(map(_is_header, rows[:_HEADER_ROWS]))]
    if len(with_tasks) > 1:
        raise ValueError(
            f"{path}: the sheets {' and '.join(with_tasks)} both hold tasks. Keep one in each file."
        )
    return _under_header(sheets[(with_tasks or list(sheets))[0]], str(path))


def _cell_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if type(value) in (int, float):
        return f"{value * 100:.15g}%" if "%" in (cell.number_format or "") else f"{value:.15g}"
    return "" if value is None else str(value)


def _is_header(row: Sequence[str]) -> bool:
    names = [name for name in map(field_name, row) if name]
    return len(names) > 1 and bool(set(names) & set(PROMPT_FIELDS))


def _under_header(rows: Iterable[Sequence[str]], place: str) -> Iterator[Row]:
    header: Sequence[str] | None = None
    widest: tuple[int, Sequence[str]] = (1, [])
    for number, row in enumerate(rows, 1):
        filled = [cell for cell in row if cell.strip()]
        if header is None:
            header = row if _is_header(row) else None
            widest = (number, filled) if len(filled) > len(widest[1]) and number <= _HEADER_ROWS else widest
        elif any(cell.strip() for cell in row[len(header) :]):
            raise ValueError(
                f"{place}, row {number}: more cells than the header has. Quote text that holds the separator."
            )
        elif filled and list(row) != list(header):
            yield number, _named(header, row, f"{place}, row {number}")
    if header is None and widest[1]:
        raise ValueError(
            f'{place}, row {widest[0]}: no header with a "question" or "prompt" column beside "answer", '
            f'"tests" or "rubric" (found: {", ".join(widest[1])[:200]}).'
        )


def _named(names: Sequence[object], values: Sequence[object], place: str) -> dict[str, Any]:
    cleaned = [field_name(name) for name in names]
    fields: dict[str, Any] = dict.fromkeys(filter(None, cleaned))
    for name, value in zip(cleaned, values, strict=False):
        if name and fields[name] not in (None, "", value):
            raise ValueError(f'{place}: two fields are named "{name}". Rename one.')
        if name:
            fields[name] = value
    return fields
