"""Split rows into those to learn from, those to choose by, and those that prove the result."""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

SIDES = ("train", "validation", "test")

_SIDE_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "validate", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


class Splittable(Protocol):
    """A task, or a labelled answer."""

    @property
    def id(self) -> str: ...

    @property
    def prompt(self) -> str: ...

    @property
    def material(self) -> str:
        """All that the row holds besides its prompt, as text."""

    @property
    def split(self) -> str | None:
        """What the user's `split` column says."""


T = TypeVar("T")
Row = TypeVar("Row", bound=Splittable)


class Shares(NamedTuple):
    """The sizes of the sides in relation to each other. They need not add up to 1."""

    train: float = 0.4
    validation: float = 0.2
    test: float = 0.4


@dataclass(frozen=True)
class Split(Generic[T]):
    """Each side is in a random order, so that its first rows are a sample of it. A side may be empty."""

    train: list[T]
    validation: list[T]
    test: list[T]


def split_rows(
    rows: Sequence[Row],
    *,
    shares: Shares | None = None,
    seed: int = 0,
    say: Callable[[str], object] = lambda note: None,
) -> Split[Row]:
    """Split by the rows' `split` column where they have one, and else by `shares`.

    Rows that share a prompt always stay on one side. The sides that the column does not name are taken
    from its `train` rows and its empty cells. `say` is told of each departure from the column.
    """
    groups = _groups(rows, say)
    ordered = [groups[key] for key in sorted(groups, key=lambda key: _rank(key, seed))]
    placed = list(zip(ordered, _sides_by_column(ordered, say), strict=True))
    sides = {name: [group for group, side in placed if side == name] for name in SIDES}
    missing = [side for side in SIDES if not sides[side]]
    source = "train" if any(side in ("train", None) for _, side in placed) else "validation"
    pool = [group for group, side in placed if side in (source, None)]
    weights = (shares or Shares())._asdict()
    sides |= _divide(pool, {side: weights[side] for side in SIDES if side in (source, *missing)})

    added = [f"{len(_rows_of(sides[side]))} for {side}" for side in missing if sides[side] and side != source]
    if added and len(missing) < len(SIDES):
        say(f'The "split" column leaves a side out, so rows were drawn at random: {" and ".join(added)}.')
    return Split(*(_rows_of(sides[side]) for side in SIDES))


def take(rows: Sequence[T], count: int, prompt_of: Callable[[T], str]) -> tuple[list[T], list[T]]:
    """About the first `count` rows, and the others, in order. Rows that share a prompt stay together."""
    groups: dict[str, list[int]] = {}
    for at, row in enumerate(rows):
        groups.setdefault(normalised(prompt_of(row)), []).append(at)
    taken = set(_rows_of(_take_groups(groups.values(), count)[0]))
    return [rows[at] for at in sorted(taken)], [row for at, row in enumerate(rows) if at not in taken]


def normalised(prompt: str) -> str:
    """The same text for prompts that differ only in letter case, spacing or punctuation."""
    folded = unicodedata.normalize("NFKC", prompt).casefold()
    return re.sub(r"[\W_]+", "", folded) or "".join(folded.split())


def side_named(cell: str | None) -> str | None:
    """The side that a cell of a `split` column names, if any."""
    return _SIDE_NAMES.get((cell or "").strip().lower())


def _rank(key: str, seed: int) -> bytes:
    """A random order that does not depend on the order of the file."""
    return hashlib.sha256(f"{seed} {key}".encode(errors="replace")).digest()


def _groups(rows: Sequence[Row], say: Callable[[str], object]) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(normalised(row.prompt), []).append(row)
    for key, group in list(groups.items()):
        # A prompt that most rows share is an instruction, such as "Describe the image".
        if len(group) > len(rows) / 2 and len({normalised(row.material) for row in group}) > len(SIDES):
            say(f"{len(group)} of {len(rows)} rows share one prompt, so their other fields decide the split.")
            for row in groups.pop(key):
                groups.setdefault(f"{key} {normalised(row.material)}", []).append(row)
    return groups


def _sides_by_column(groups: list[list[Row]], say: Callable[[str], object]) -> list[str | None]:
    """The side that the user's column gives each group, if any."""
    rows = _rows_of(groups)
    for row in rows:
        if row.split and not side_named(row.split):
            raise ValueError(
                f'Row {row.id}: its "split" is {row.split!r:.40}, and must be train, validation or test. '
                "If the column means something else, rename it."
            )
    if len({side_named(row.split) for row in rows}) == 1:
        if rows[0].split:
            say(f'Every row has the "split" {rows[0].split!r}, so the rows were split at random.')
        return [None] * len(groups)

    sides, moved = [], []
    for group in groups:
        given = {side_named(row.split) for row in group}
        # The latest side wins, so that nothing is learnt from a row that the user kept for testing.
        side = next((side for side in reversed(SIDES) if side in given), None)
        moved += [row.id for row in group if side_named(row.split) not in (side, None)]
        sides.append(side)
    if moved:
        say(
            f'Rows that share a prompt stay on one side, so {len(moved)} left the side that "split" names '
            f"to join a duplicate in validation or test: {', '.join(sorted(moved))[:200]}."
        )
    return sides


def _divide(groups: list[list[T]], weights: Mapping[str, float]) -> dict[str, list[list[T]]]:
    """Divide the groups among the sides by weight. The first side takes what the others leave."""
    rows_per_weight = len(_rows_of(groups)) / (sum(weights.values()) or 1)
    first, *others = weights
    sides = {}
    for side in reversed(others):
        sides[side], groups = _take_groups(groups, round(weights[side] * rows_per_weight))
    return sides | {first: groups}


def _take_groups(groups: Iterable[list[T]], count: int) -> tuple[list[list[T]], list[list[T]]]:
    """Take each group that brings the number of rows closer to `count`."""
    taken, left, size = [], [], 0
    for group in groups:
        if size + len(group) / 2 <= count:
            taken.append(group)
            size += len(group)
        else:
            left.append(group)
    return taken, left


def _rows_of(groups: Iterable[list[T]]) -> list[T]:
    return [row for group in groups for row in group]
