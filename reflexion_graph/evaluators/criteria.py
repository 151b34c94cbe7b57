"""Split a rubric into its criteria."""

import re
from collections.abc import Iterable, Sequence

from reflexion_graph.roles import Task
from reflexion_graph.text.markdown import parser

MAX_CRITERIA = 100
MAX_CHARACTERS = 100_000

_BULLET = re.compile(r"\s*+(?:[-*+•]|\d++[.)])\s+(?:\[[ xX]\]\s*)?")
# Columns of a table that number or weigh its rows.
_BOOKKEEPING = re.compile(r"#|no\.?|id|(?:max )?(?:weight|points?|score|marks?)|priority", re.I)


def criteria_in(task: Task) -> list[str]:
    """The criteria of a task's `data["rubric"]`, or none if it has no rubric."""
    rubric = task["data"].get("rubric")
    return read_criteria(rubric) if rubric else []


def read_criteria(rubric: str | Sequence[str]) -> list[str]:
    """Read a list of criteria, or a text with one in each line, list item or table row.

    Headings, the header of a table and a line that introduces a list are not criteria.
    """
    if isinstance(rubric, str):
        if len(rubric) > MAX_CHARACTERS:
            raise ValueError(
                f"The rubric has {len(rubric):,} characters, and the limit is {MAX_CHARACTERS:,}."
            )
        criteria = _from_lines(_plain_lines(rubric))
    elif isinstance(rubric, Iterable) and not isinstance(rubric, dict):
        criteria = [str(each).strip() for each in rubric if str(each).strip()]
    else:
        raise ValueError(f"A rubric must be a text or a list of criteria, not {rubric!r:.100}.")
    if not 0 < len(criteria) <= MAX_CRITERIA:
        raise ValueError(
            f"The rubric has {len(criteria)} criteria. Give from 1 to {MAX_CRITERIA}, one a line."
        )
    return criteria


def _plain_lines(rubric: str) -> list[str]:
    """The lines without headings, and with each table row as a list item."""
    lines = re.split(r"\r\n?|\n", rubric)
    rows: list[tuple[int, list[str]]] = []
    for token in parser().parse(rubric) if re.search(r"\||==", rubric) else []:
        start, end = token.map or (0, 0)
        if token.type == "heading_open" and token.markup == "=":
            lines[start:end] = [""] * (end - start)
        elif token.type == "tr_open":
            rows.append((start, []))
        elif token.type == "inline" and rows:
            rows[-1][1].append(token.content.strip())
        elif token.type == "table_close":
            (first, header), *body = rows
            lines[first], rows = "", []
            for at, cells in body:
                # Markdown also takes a line of prose directly below a table for a row.
                lines[at] = f"- {_from_row(header, cells)}" if "|" in lines[at] else lines[at]
    return [line for line in lines if re.search(r"\w", line) and not line.startswith("#")]


def _from_row(header: list[str], cells: list[str]) -> str:
    filled = [
        (name, cell)
        for name, cell in zip(header, cells, strict=True)
        if re.search(r"\w", cell) and not _BOOKKEEPING.fullmatch(name.strip("*"))
    ]
    if len(filled) <= 2:
        return ": ".join(cell for _, cell in filled)
    return f"{filled[0][1]} ({'; '.join(f'{name}: {cell}' for name, cell in filled[1:])})"


def _from_lines(lines: list[str]) -> list[str]:
    is_list = any(map(_BULLET.match, lines))
    criteria: list[str] = []
    for line in lines:
        text = line.strip(" \t*_")
        if bullet := _BULLET.match(line):
            criteria.append(line[bullet.end() :].strip())
        elif is_list and criteria and line[0].isspace():
            criteria[-1] += f" {line.strip()}"
        # Above a list, a line with neither a full stop nor a quantity is its title.
        elif not is_list or (not text.endswith(":") and (criteria or re.search(r"\.$|\d [a-z]", text))):
            criteria.append(line.strip())
    return criteria
