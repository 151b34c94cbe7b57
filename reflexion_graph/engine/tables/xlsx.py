"""Read an xlsx file's cells as a spreadsheet shows them."""

import datetime
import io
import re
import zipfile
from decimal import ROUND_HALF_UP, Decimal, localcontext
from pathlib import Path
from typing import Any

from reflexion_graph.engine.extras import require

# The parts of a number format (ECMA-376, 18.8.31): quoted and escaped text, spacing, brackets, characters.
_PART = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|.', re.DOTALL)
_DIGITS = ("0", "#", "?")


def read_sheets(content: bytes, path: Path, max_bytes: int) -> dict[str, list[list[str]]]:
    """Each sheet's rows, by the sheet's name."""
    require("bench", "Reading xlsx", "openpyxl")
    import openpyxl

    try:
        if sum(each.file_size for each in zipfile.ZipFile(io.BytesIO(content)).infolist()) > max_bytes:
            raise ValueError(f"it unpacks to more than {max_bytes:,} bytes")
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        sheets = {}
        for sheet in book.worksheets:
            sheet.reset_dimensions()
            sheets[sheet.title] = [[_cell_text(cell) for cell in row] for row in sheet.iter_rows()]
    except Exception as error:
        raise ValueError(f"{path}: not a readable xlsx file ({error}).") from None
    return sheets


def _cell_text(cell: Any) -> str:
    """A date is given in ISO form, because how it is shown depends on the reader's country."""
    value = cell.value
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, datetime.time) and "s" not in (cell.number_format or "s"):
        return value.isoformat("minutes")
    if type(value) in (int, float):
        return shown(value, cell.number_format or "General")
    return "" if value is None else str(value)


def shown(value: float, number_format: str) -> str:
    """A number in a format of digits, separators and text. In any other format, the plain number."""
    plain = f"{value:.15g}"
    sections: list[list[str]] = [[]]  # The format of positive numbers, and then that of negative ones.
    for part in _PART.findall(number_format):
        if part == ";":
            sections.append([])
        else:
            sections[-1].append(part)
    has_own_sign = value < 0 and len(sections) > 1 and "-" in "".join(sections[1]).replace("[$-", "")
    parts = sections[1 if has_own_sign else 0]
    if {"E", "e", "/", "@"} & set(parts) or not set(_DIGITS) & set(parts):
        return plain
    point = parts.index(".") if "." in parts else len(parts)
    before, after = parts[:point], parts[point + 1 :]
    places = sum(part in _DIGITS for part in after)
    last = max(at for at, part in enumerate(parts) if part in _DIGITS)
    scale = Decimal(100) ** parts.count("%") / Decimal(1000) ** parts[last:].count(",")
    with localcontext(rounding=ROUND_HALF_UP):
        whole, _, fraction = f"{abs(Decimal(plain)) * scale:.{places}f}".partition(".")
    whole = whole.lstrip("0").zfill(before.count("0"))
    fraction = fraction.rstrip("0").ljust(after.count("0"), "0")
    if "," in parts[: min(last, point)] and whole:
        whole = f"{int(whole):,}"
    text = _fill(before[::-1], whole[::-1])[::-1]  # The whole part is filled from the right.
    if fraction:
        text.append(".")
    text += _fill(after, fraction)
    sign = "-" if value < 0 and not has_own_sign else ""
    return sign + "".join(text).strip()


def _fill(parts: list[str], digits: str) -> list[str]:
    """Put a digit in each place. The last place takes all that are left, in reading order."""
    places = [at for at, part in enumerate(parts) if part in _DIGITS]
    filled: list[str] = []
    for at, part in enumerate(parts):
        if at in places:
            count = len(digits) if at == places[-1] else 1
            filled += digits[:count]
            digits = digits[count:]
        elif part.startswith("["):  # A currency is shown; a colour or a condition is not.
            filled.append(part[2:-1].partition("-")[0] if part.startswith("[$") else "")
        elif part[0] not in "_*,":
            filled.append(part.strip('"') if part[0] == '"' else part[-1])
    return [*filled, *digits]
