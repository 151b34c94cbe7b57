"""Save rows as a file that our readers take, and that is safe to open in a spreadsheet."""

import csv
import io
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from reflexion_graph.engine.extras import require
from reflexion_graph.engine.tables.cells import is_filled
from reflexion_graph.engine.text import storable, without_secrets, write_atomically

ORIGIN = "exported_from"  # The last column. It also tells a reader that cells may be guarded.
MAX_XLSX_CELL = 32_767  # Characters. Excel holds no more.

# A spreadsheet runs a cell that starts so as a formula, unless an apostrophe comes first.
_FORMULA = re.compile(r"['\s]*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def save_rows(path: Path, rows: Sequence[Mapping[str, Any]], origin: str) -> None:
    """Write rows that all have the same keys. The format follows the suffix, and is otherwise CSV."""
    rows = without_secrets([{**row, ORIGIN: origin} for row in rows])
    suffix = path.suffix.lower()
    if suffix in (".jsonl", ".ndjson", ".json"):
        # Nothing here is opened as a sheet, but the reader must get back what it would take for a guard.
        lines = [json.dumps({key: _kept(value) for key, value in row.items()}) for row in rows]
        text = "[\n" + ",\n".join(lines) + "\n]" if suffix == ".json" else "\n".join(lines)
        write_atomically({path: f"{text}\n".encode()})
        return
    table = [list(rows[0]), *([_cell(value) for value in row.values()] for row in rows)]
    if suffix == ".xlsx":
        write_atomically({path: _workbook(table, path)})
        return
    sheet = io.StringIO()
    # Quoting every cell keeps it whole in a spreadsheet that also splits at semicolons.
    writer = csv.writer(sheet, delimiter="\t" if suffix == ".tsv" else ",", quoting=csv.QUOTE_ALL)
    writer.writerows([f"'{cell}" if _FORMULA.match(cell) else cell for cell in row] for row in table)
    write_atomically({path: sheet.getvalue().encode("utf-8-sig")})  # Excel needs the mark to see UTF-8.


def as_saved(row: dict[str, Any]) -> dict[str, Any]:
    """A row of an exported file without the apostrophes that guard its cells. Any other row is unchanged."""
    if ORIGIN not in row:
        return row
    return {key: value[1:] if _looks_guarded(value) else value for key, value in row.items() if key != ORIGIN}


def is_exported_run(row: Mapping[str, Any]) -> bool:
    """Whether `export` wrote the row. It may then hold a real user's text, by whatever way that came."""
    return ORIGIN in row


def _looks_guarded(value: Any) -> bool:
    return isinstance(value, str) and value.startswith("'") and bool(_FORMULA.match(value))


def _kept(value: Any) -> Any:
    return f"'{value}" if _looks_guarded(value) else value


def _cell(value: Any) -> str:
    if not is_filled(value):
        return ""
    return storable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _workbook(table: list[list[str]], path: Path) -> bytes:
    require("bench", "Writing xlsx", "openpyxl")
    import openpyxl

    book = openpyxl.Workbook()
    for number, row in enumerate(table, 1):
        for column, text in enumerate(row, 1):
            if len(text) > MAX_XLSX_CELL:
                raise ValueError(
                    f"{path}: a cell has {len(text):,} characters, and xlsx holds {MAX_XLSX_CELL:,}. "
                    "Write a .csv or .jsonl file."
                )
            if text:
                cell = book.active.cell(number, column, _kept(_NOT_IN_XML.sub("\ufffd", text)))
                cell.data_type = "s"  # Text, whatever it starts with.
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()
