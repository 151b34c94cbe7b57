"""Indent the new lines of an edit as the file is indented, where the model's indentation differs."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

TAB_WIDTHS = (4, 2, 8)


def reindented(
    new: list[str], old: Sequence[str], found: Sequence[str], file: Sequence[str]
) -> list[str] | None:
    """`new` as it belongs in place of `found`, which the model copied as `old`. `None` if that is unclear."""
    pairs = [(_indent(a), _indent(b)) for a, b in zip(old, found, strict=True) if a.strip()]
    written = [line for line in new if line.strip()]
    if not written or not pairs:
        return new
    styles = {line[0] for line in file if line.startswith(("\t", "  ")) and line.strip()}
    if all(a == b for a, b in pairs):
        foreign = {line[0] for line in written if line.startswith(("\t", "  "))} - styles
        return None if styles and foreign else new
    # First try whether only tabs and spaces differ, and then whether the lines have moved too.
    tabs = any("\t" in b for _, b in pairs) or styles == {"\t"}
    for width in TAB_WIDTHS:
        shifts = [_columns(b, width) - _columns(a, width) for a, b in pairs]
        if not any(shifts):
            return _shifted(new, [0] * len(new), width, tabs)
    for width in TAB_WIDTHS:
        shifts = [_columns(b, width) - _columns(a, width) for a, b in pairs]
        if moves := _moves(shifts, pairs[0][0], written, width, width if tabs else _step(file)):
            first_move, other_move = moves
            first = new.index(written[0])
            each_move = [first_move if at == first else other_move for at in range(len(new))]
            return _shifted(new, each_move, width, tabs)
    return None


def _moves(shifts: list[int], old: str, new: list[str], width: int, step: int) -> tuple[int, int] | None:
    """By how many columns the first new line moves, and by how many the others do."""
    shift, begins = shifts[0], _columns(new[0], width) - _columns(old, width)
    only_first = len(shifts) > 1 and not any(shifts[1:])
    if not only_first and len(set(shifts)) > 1:
        return None
    if begins == shift:  # The new lines are as in the file already.
        return 0, 0
    if begins:
        return None
    if len(shifts) == 1 and len(new) > 1:
        # A model often drops the indentation of a first line alone.
        opens = new[0].rstrip().endswith((":", "{", "(", "["))
        deeper = step if opens else 0
        only_first = _columns(new[1], width) - _columns(new[0], width) == shift + deeper
    return shift, 0 if only_first else shift


def _shifted(lines: list[str], moves: list[int], width: int, tabs: bool) -> list[str] | None:
    result = []
    for line, move in zip(lines, moves, strict=True):
        columns = _columns(line, width) + move if line.strip() else 0
        if columns < 0 or (tabs and columns % width):
            return None
        result.append(("\t" * (columns // width) if tabs else " " * columns) + line.lstrip(" \t"))
    return result


def _step(file: Sequence[str]) -> int:
    """The file's usual step of indentation."""
    depths = [len(_indent(line)) for line in file if line.strip()]
    steps = Counter(b - a for a, b in pairwise(depths) if b > a)
    return steps.most_common(1)[0][0] if steps else 4


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _columns(line: str, width: int) -> int:
    return len(_indent(line).expandtabs(width))
