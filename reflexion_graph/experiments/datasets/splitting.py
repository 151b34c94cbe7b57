"""Find the rows that are related, and split rows into those to learn from, to choose by and to test on."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

from reflexion_graph.engine.tables.cells import structured
from reflexion_graph.engine.tables.names import SPLIT_NAMES

SIDES = ("train", "validation", "test")

_CALCULATION = re.compile(r"\d(?:[\W_]{0,3}\d)*")
_TOKEN = re.compile(r"[a-z\d_.@-]+")  # Latin letters only, since other scripts may have no spaces.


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

    @property
    def group(self) -> str | None:
        """What the user's `group` column says, or the thread that the row is a turn of."""

    @property
    def answer_key(self) -> str | None:
        """The answer, with all else that must be equal in rows that differ only in numbers or ids."""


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


def related_groups(rows: Sequence[Splittable]) -> dict[str, str]:
    """Map each row's id to the id of the first row of its group.

    The rows of a group stay on one side of a split, and count once as evidence. They are copies, rows with
    the same answer that differ only in numbers or ids, rows of one `group`, and turns of one thread.
    """
    firsts = _connected([_relations(row) for row in rows])
    return {row.id: rows[first].id for row, first in zip(rows, firsts, strict=True)}


def split_rows(
    rows: Sequence[Row],
    *,
    shares: Shares | None = None,
    seed: int = 0,
    say: Callable[[str], object] = lambda note: None,
) -> Split[Row]:
    """Split by the rows' `split` column where they have one, and else by `shares`.

    Related rows, and rows that share a prompt, always stay on one side. The sides that the column does not
    name are taken from its `train` rows and its empty cells. `say` is told of each departure from the column.
    """
    ordered = _shuffled_groups(rows, seed, say)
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
    return SPLIT_NAMES.get((cell or "").strip().lower())


def split_in(cell: object) -> str | None:
    """A `split` cell as text. LangSmith keeps a list, in which "base" stands for no split."""
    listed = structured(cell)
    if not isinstance(listed, list):
        return str(cell or "").strip() or None
    named = {side_named(str(each)) for each in listed}
    others = ", ".join(str(each) for each in listed if each != "base")
    return next((side for side in reversed(SIDES) if side in named), others or None)


def _rank(key: str, seed: int) -> bytes:
    """A random order that does not depend on the order of the file."""
    return hashlib.sha256(f"{seed} {key}".encode(errors="replace")).digest()


def _relations(row: Splittable) -> Iterator[Hashable]:
    """Two rows are related if they have one of these keys in common."""
    text = unicodedata.normalize("NFKC", f"{row.prompt} {row.material}").casefold()
    # Without its signs, 2 + 3 would be a copy of 2 - 3.
    yield "copy", normalised(text), *("".join(each.split()) for each in _CALCULATION.findall(text))
    if row.answer_key is not None:
        yield "same but for ids", without_ids(text), row.answer_key
    if row.group:
        yield "group", row.group


def without_ids(text: str) -> str:
    """The same text for texts that differ only in numbers, ids or addresses."""
    return normalised(_TOKEN.sub(_unless_id, text))


def _unless_id(token: re.Match[str]) -> str:
    return "" if re.search(r"[\d@]", token[0]) else token[0]


def _connected(keys_of_rows: Sequence[Iterable[Hashable]]) -> list[int]:
    """For each row, the position of the first one that a chain of shared keys leads to (union-find)."""
    parents = list(range(len(keys_of_rows)))

    def root(at: int) -> int:
        while parents[at] != at:
            parents[at] = parents[parents[at]]
            at = parents[at]
        return at

    first_with: dict[Hashable, int] = {}
    for at, keys in enumerate(keys_of_rows):
        for key in keys:
            earlier, later = sorted((root(first_with.setdefault(key, at)), root(at)))
            parents[later] = earlier
    return [root(at) for at in range(len(parents))]


def _shuffled_groups(rows: Sequence[Row], seed: int, say: Callable[[str], object]) -> list[list[Row]]:
    """The rows that stay together. Those that share a prompt do, since one may give away another's answer."""
    prompts = _prompt_keys(rows, say)
    # A prompt such as "Yes, please" must not join every thread that it occurs in.
    keys = [[*_relations(row), (prompt, row.group)] for row, prompt in zip(rows, prompts, strict=True)]
    groups: dict[int, list[int]] = {}
    for at, first in enumerate(_connected(keys)):
        groups.setdefault(first, []).append(at)
    ordered = sorted(groups.values(), key=lambda group: _rank(min(prompts[at] for at in group), seed))
    return [[rows[at] for at in group] for group in ordered]


def _prompt_keys(rows: Sequence[Row], say: Callable[[str], object]) -> list[str]:
    """A prompt that most rows share is an instruction, such as "Describe the image", and is not enough."""
    prompts = [normalised(row.prompt) for row in rows]
    for common, count in Counter(prompts).most_common(1):
        materials = {at: normalised(rows[at].material) for at, each in enumerate(prompts) if each == common}
        if count > len(rows) / 2 and len(set(materials.values())) > len(SIDES):
            say(f"{count} of {len(rows)} rows share one prompt, so their other fields decide the split.")
            for at, material in materials.items():
                prompts[at] = f"{common} {material}"
    return prompts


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
            f'Related rows stay on one side, so {len(moved)} left the side that "split" names '
            f"to join theirs in validation or test: {', '.join(sorted(moved))[:200]}."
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
