"""Read the rows of a JSON, JSON Lines, YAML, CSV, TSV or xlsx file, as people really save them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from reflexion_graph.engine.tables.cells import field_name, named_cells
from reflexion_graph.engine.tables.columns import SURE_HEADER, Columns
from reflexion_graph.engine.tables.names import NAMES, SPLIT_NAMES, every_name
from reflexion_graph.engine.tables.values import MAX_BYTES, json_values, yaml_values
from reflexion_graph.engine.tables.xlsx import read_sheets
from reflexion_graph.engine.text.files import decode, unpacked

MAX_ROWS = 100_000

T = TypeVar("T")
Row: TypeAlias = tuple[int, dict[str, Any]]
_Pairs: TypeAlias = Iterator[tuple[int, Iterable[tuple[object, Any]]]]  # Rows as a file names their cells.

_HEADER_ROWS = 50  # How far down a header may stand, below titles and notes.
_SEPARATORS = "\t;,|"  # If a header has two of them, the later one is more likely part of a name.
_PARTS_OF_A_ROW = every_name(NAMES["choices"], NAMES["context"], NAMES["evidence"])


def read_rows(path: Path, columns: Columns, *, limit: int | None = MAX_BYTES) -> Iterator[Row]:
    """Each row with its number in the file. Field names are in lower case, with `_` for spaces.

    JSON Lines are streamed, so a caller that does not keep the rows can lift the `limit` on their bytes.
    """
    suffixes = {suffix.lower() for suffix in path.suffixes}
    with unpacked(path) as file:
        start = file.read(100)
        file.seek(0)
        # This finds JSON in any Unicode encoding, by skipping the byte-order mark and the zero bytes.
        if suffixes & {".json", ".jsonl", ".ndjson"} or re.match(rb'[\0\s\xbb-\xff[]*\{[\0\s]*"', start):
            rows = _object_rows(json_values(file, path, limit), path, columns)
        elif len(content := file.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise ValueError(f"{path}: larger than the limit of {MAX_BYTES:,} bytes.")
        elif suffixes & {".yaml", ".yml"}:
            rows = _object_rows(yaml_values(decode(content, path), path), path, columns)
        elif content.startswith(b"PK\3\4"):
            rows = _sheet_rows(content, path, columns)
        elif content.startswith(b"\xd0\xcf\x11\xe0"):
            raise ValueError(f"{path}: an old or encrypted Excel file. Save it as .xlsx or CSV.")
        else:
            rows = _delimited_rows(decode(content, path), path, columns)
        for number, pairs in rows:
            with at_row(path, number):
                cells = named_cells(pairs)
            yield number, columns.opened(cells)


def numbered_rows(rows: Iterable[Mapping[str, Any]], columns: Columns) -> Iterator[Row]:
    """Rows from Python, in the form in which `read_rows` gives a file's."""
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            raise ValueError(f"Row {number} must be a dictionary, not {row!r:.60}.")
        with at_row("The list", number):
            cells = named_cells(row.items())
        yield number, columns.opened(cells)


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


def _object_rows(values: Iterator[tuple[int, Any]], path: Path, columns: Columns) -> _Pairs:
    first = list(islice(values, 2))
    if len(first) == 1 and isinstance(first[0][1], dict):
        first = [(first[0][0], _unwrapped(first[0][1], path, columns))]
    for line, value in chain(first, values):
        holds_rows = isinstance(value, list) and not _is_conversation(value, columns)
        for number, item in enumerate(value, 1) if holds_rows else [(line, value)]:
            row = {"messages": item} if _is_conversation(item, columns) else item
            if not isinstance(row, dict):
                raise ValueError(f"{path}, row {number}: a row must be an object, not {row!r:.60}.")
            if row:
                yield number, row.items()


def _is_conversation(value: Any, columns: Columns) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, dict) and first.keys() >= {"role", "content"} and not _rank(first, columns)


def _unwrapped(whole: dict[str, Any], path: Path, columns: Columns) -> Any:
    """The rows of an object that holds them, as `{"cases": [...]}` does. Any other object is a row."""
    ranks = {
        key: _rank(value[0], columns)
        for key, value in whole.items()
        if isinstance(value, list) and value and isinstance(value[0], dict)
        if field_name(key) not in _PARTS_OF_A_ROW and not _is_conversation(value, columns)
    }
    # A wrapper can look like a row itself, as `{"task": "quiz", "rows": [...]}` does.
    is_row = _rank(whole, columns) > 0
    keys = [key for key, rank in ranks.items() if rank == (SURE_HEADER if is_row else max(ranks.values()))]
    if len(keys) == 1:
        return whole[keys[0]]
    if keys and all(field_name(key) in SPLIT_NAMES for key in keys):
        return [{"split": key, **row} if isinstance(row, dict) else row for key in keys for row in whole[key]]
    if keys:
        shape = f"several lists of rows ({', '.join(map(str, keys)):.200})"
    elif _is_by_column(whole) or (not is_row and all(isinstance(each, dict) for each in whole.values())):
        shape = f"one object ({', '.join(map(str, whole)):.200}) and no list of rows"
    else:
        return whole
    raise ValueError(f"{path}: it holds {shape}. Save the rows as one list of objects, or one on each line.")


def _is_by_column(whole: dict[str, Any]) -> bool:
    """Whether each value is a whole column, as pandas and Hugging Face's `to_dict` write them."""
    return all(
        (isinstance(each, dict) and "0" in each)
        or (isinstance(each, list) and len(each) > 1 and not isinstance(each[0], dict))
        for each in whole.values()
    )


def _delimited_rows(text: str, path: Path, columns: Columns) -> _Pairs:
    separator = _separator(text, columns)
    csv.field_size_limit(MAX_BYTES)
    rows: list[list[str]] = []
    try:
        spaced = separator != "\t"
        rows.extend(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=spaced, strict=True))
    except csv.Error as error:
        if separator != "\t":
            raise ValueError(
                f"{path}, row {len(rows) + 1}: a quote is not closed or not doubled ({error})."
            ) from None
        rows = [line.split("\t") for line in text.split("\n")]  # TSV is often written without quoting.
    return _under_header(rows, path, columns)


def _separator(text: str, columns: Columns) -> str:
    """Only the header is sniffed, since the text in the cells can hold any separator."""
    lines = [line[:1000] for line in text.split("\n", _HEADER_ROWS)[:_HEADER_ROWS]]
    header = lines[_header_at([re.split(f'[{_SEPARATORS}"]', line) for line in lines], columns)]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    return sniffer.sniff(header, _SEPARATORS).delimiter if set(header) & set(_SEPARATORS) else ","


def _sheet_rows(content: bytes, path: Path, columns: Columns) -> _Pairs:
    sheets = {name: rows for name, rows in read_sheets(content, path, MAX_BYTES).items() if rows}
    ranks = {name: _rank(rows[_header_at(rows, columns)], columns) for name, rows in sheets.items()}
    best = [name for name, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1 and ranks[best[0]]:
        raise ValueError(
            f"{path}: the sheets {' and '.join(best)} could both be meant. Keep one in each file."
        )
    return _under_header(sheets[best[0]] if best else [], path, columns)


def _rank(names: Iterable[object], columns: Columns) -> int:
    return columns.rank(map(field_name, names))


def _header_at(rows: Sequence[Sequence[str]], columns: Columns) -> int:
    """The first row that looks most like a header. A title may say "Task" too, but it is narrower."""
    widths = [sum(bool(cell.strip()) for cell in row) for row in rows[:_HEADER_ROWS]]

    def fit(at: int) -> tuple[int, int]:
        rank = _rank(rows[at], columns)
        if rank == SURE_HEADER:
            return rank, 0
        goes_on_a_table = at > 0 and widths[at] == widths[at - 1] > 1  # Then "text" or "query" is a value.
        return 0 if goes_on_a_table else rank, min(widths[at], 2)

    return max(range(len(widths)), key=fit)


def _under_header(rows: Sequence[Sequence[str]], path: Path, columns: Columns) -> _Pairs:
    if not any(cell.strip() for row in rows for cell in row):
        return
    at = _header_at(rows, columns)
    header = rows[at]
    if not _rank(header, columns):
        raise ValueError(f"{path}, row {at + 1}: {columns.missing(dict.fromkeys(filter(None, header)))}")
    for number, row in enumerate(rows[at + 1 :], at + 2):
        place = f"{path}, row {number}"
        if any(cell.strip() for cell in row[len(header) :]):
            raise ValueError(f"{place}: more cells than the header has. Quote text that holds the separator.")
        if "".join(row).strip() not in ("", "```") and row != header:  # A pasted table may end in a fence.
            yield number, zip(header, chain(row, [None] * len(header)), strict=False)
