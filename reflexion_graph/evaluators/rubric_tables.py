"""Turn the tables of a rubric into list items: Markdown's, a spreadsheet's saved as CSV, or rows of JSON."""

import csv
import io
import json
import logging
import re
from collections.abc import Sequence

from reflexion_graph.engine.text.markdown import parser

logger = logging.getLogger("reflexion_graph")

MAX_TITLE_ROWS = 5

_CRITERIA_COLUMN = re.compile(r"criteri(?:on|a)|requirements?|description|rubric", re.I)
_WEIGHT_COLUMN = re.compile(r"(?:max[ _])?(?:weight|points?|score|marks?)(?: ?\(?%\)?)?|priority", re.I)
_NUMBERING_COLUMN = re.compile(r"#|no\.?|id", re.I)
_TOTAL_ROW = re.compile(r"\s*+(?:total|sum)[\W\d]*+", re.I)
_SMALL_NUMBER = re.compile(r"(?:\d{1,2}|100)(?:[.,]\d+)? ?%?")


def with_tables_as_lists(rubric: str) -> list[str]:
    """The rubric's lines, without the header of a table, and with each of its rows as a list item."""
    rubric = rubric.replace("\xa0", " ")  # Text from a web page or a word processor has these spaces.
    if fenced := re.fullmatch(r"```\w*+\n(.*)```", rubric.strip(), re.DOTALL):
        rubric = fenced[1]
    if re.fullmatch(r'\s*+(?:\{\s*+"|\[\s*+[{"]).*[\]}]\s*+', rubric, re.DOTALL):
        return _from_json(rubric)
    lines = _from_csv(rubric)
    return _from_markdown(rubric) if lines is None else lines


def _from_json(rubric: str) -> list[str]:
    try:
        rows = json.loads(rubric)
    except (ValueError, RecursionError):
        rows = None
    if isinstance(rows, dict) and len(rows) == 1:
        (rows,) = rows.values()
    if isinstance(rows, list) and all(isinstance(row, str) for row in rows):
        return [f"- {row}" for row in rows]
    if isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
        header = list(dict.fromkeys(key for row in rows for key in row))
        return _items(header, [[str(row.get(key) or "") for key in header] for row in rows])
    raise ValueError("The rubric looks like JSON, but is no list of criteria. Write one criterion a line.")


def _from_csv(rubric: str) -> list[str] | None:
    """The lines, or `None` if this is no CSV. Prose has commas too, so CSV needs a header or numbers."""
    for separator in "\t;,":
        cells = csv.reader(io.StringIO(re.sub(r"\Asep=.\s", "", rubric), newline=None), delimiter=separator)
        rows = [row for row in cells if "".join(row).strip()]
        for at, first in enumerate(rows[:MAX_TITLE_ROWS]):
            body = rows[at + 1 :]
            if _is_header(first, body):
                without_total = [row for row in body if not _TOTAL_ROW.fullmatch(" ".join(row))]
                above = [separator.join(filter(None, row)) for row in rows[:at]]
                return [*above, *_items(first, without_total, needs_known_numbers=True)]
        if len(rows) > 1 and _number_columns(rows):
            return _items([""] * len(rows[0]), rows, needs_known_numbers=True)
    return None


def _is_header(row: list[str], body: list[list[str]]) -> bool:
    names = [name.strip() for name in row if name.strip()]
    known = (_CRITERIA_COLUMN, _WEIGHT_COLUMN, _NUMBERING_COLUMN)
    if len(names) > 1 and all(any(column.fullmatch(name) for column in known) for name in names):
        return True
    # "Has a title, description, and price" is a criterion.
    is_prose = any(name.startswith(" ") or len(name.split()) > 3 or ":" in name for name in row)
    if len(names) < 2 or not body or is_prose:
        return False
    if any(map(_CRITERIA_COLUMN.fullmatch, names)):
        return True
    return len(row) == len(body[0]) and bool(_number_columns(body) - _number_columns([row]))


def _number_columns(rows: Sequence[Sequence[str]]) -> set[int]:
    """The columns that hold nothing but numbers, in a table whose rows are equally long."""
    if len({len(row) for row in rows}) != 1 or len(rows[0]) < 2:
        return set()
    columns = enumerate(zip(*rows, strict=True))
    return {at for at, cells in columns if all(map(_SMALL_NUMBER.fullmatch, cells))}


def _from_markdown(rubric: str) -> list[str]:
    """The lines with each table as a list, and without underlined headings."""
    lines = re.split(r"\r\n?|\n", rubric)
    rows: dict[int, list[str]] = {}  # The cells of the current table, by the number of their line.
    for token in parser().parse(rubric) if re.search(r"\||==", rubric) else []:
        start, end = token.map or (0, 0)
        if token.type == "heading_open" and token.markup == "=":
            lines[start:end] = [""] * (end - start)
        elif token.type == "tr_open":
            rows[start] = []
        elif token.type == "inline" and rows:
            rows[max(rows)].append(token.content)
        elif token.type == "table_close":
            first, *others = rows
            # Markdown also takes a line of prose directly below a table for a row.
            body = [at for at in others if "|" in lines[at]]
            for at, item in zip(body, _items(rows[first], [rows[at] for at in body]), strict=True):
                lines[at] = item
            lines[first], rows = "", {}
    # A sheet of one column has no separator. Its cells are quoted if they hold a comma.
    return [_unquoted(line) for line in lines if not _CRITERIA_COLUMN.fullmatch(line.strip(' \t",;'))]


def _unquoted(line: str) -> str:
    quoted = re.fullmatch(r'"((?:[^"]|"")++)"', line.strip())
    return quoted[1].replace('""', '"') if quoted else line


def _items(header: list[str], rows: list[list[str]], *, needs_known_numbers: bool = False) -> list[str]:
    """A list item for each row, without the columns that only number or weigh it.

    With `needs_known_numbers`, any other column of numbers is refused, since it could be either.
    """
    names = [name.strip(" *") for name in header]
    for row in rows:
        if "".join(row[len(names) :]).strip():
            raise ValueError(
                f"The rubric's row that starts with {row[0]!r:.60} has more cells than its header. "
                "Put quotes around a criterion that holds the separator."
            )
    rows = [[cell.strip() for cell in [*row, *[""] * len(names)][: len(names)]] for row in rows]
    weights = {at for at, name in enumerate(names) if _WEIGHT_COLUMN.fullmatch(name)}
    if any(len({row[at] for row in rows}) > 1 for at in weights):
        logger.warning("The rubric's weights are not used: every criterion counts the same.")
    skipped = weights | {at for at, name in enumerate(names) if _NUMBERING_COLUMN.fullmatch(name)}
    numbers = _number_columns(rows) - skipped
    if numbers and needs_known_numbers:
        raise ValueError(
            f"Column {min(numbers) + 1} of the rubric holds numbers. If they are weights, give the file the "
            "header criterion,weight. If they are limits, put each in its criterion: At most 80 words."
        )
    return [
        _item(
            [(names[at], cell) for at, cell in enumerate(row) if at not in skipped and re.search(r"\w", cell)]
        )
        for row in rows
    ]


def _item(cells: list[tuple[str, str]]) -> str:
    if len(cells) <= 2:
        text = ": ".join(cell for _, cell in cells)
    else:
        text = f"{cells[0][1]} ({'; '.join(f'{name}: {cell}' for name, cell in cells[1:])})"
    return "- " + text.replace("\n", " ")
