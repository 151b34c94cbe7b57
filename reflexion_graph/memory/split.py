"""Playbooks that share live traffic, and the random draw that gives each thread one of them."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, TypeAlias

from reflexion_graph.engine.records import Assignment, Side
from reflexion_graph.memory.playbook import Playbook, PlaybookSource, read_playbook

# The keys are paths, playbooks or `None`. To a type checker, `dict[str, float]` fits no narrower key.
Shares: TypeAlias = Mapping[Any, float]

_EXAMPLE = 'playbook={"playbook.md": 0.9, "candidate.md": 0.1}'


@dataclass(frozen=True)
class Split:
    """The playbooks in the order given. `sides` describes each, with its share."""

    playbooks: list[Playbook | None]
    sides: list[Side]

    def assign(self, unit: str, earlier: Assignment | None) -> Assignment:
        """The playbook for a thread, or for a run that has none.

        A thread keeps its `earlier` one when the shares change. If a playbook is edited, or its share goes to
        or from 0, all threads are drawn again: moving those of one side alone would bias the comparison.
        """
        if earlier and _in_use(earlier["playbooks"]) == _in_use(self.sides):
            return earlier
        hashes = [side["hash"] or "" for side in self.sides]
        # The playbooks are part of the draw, so that each new candidate is tried on other threads.
        draw = sha256(json.dumps([sorted(hashes), unit]).encode()).hexdigest()[:16]
        # Weighted rendezvous hashing: the order does not matter, and a share that grows loses no thread.
        waits = {
            place: -math.log(_uniform(draw, hashes[place], hashes[:place].count(hashes[place])))
            / side["share"]
            for place, side in enumerate(self.sides)
            if side["share"]
        }
        chosen = min(waits, key=waits.__getitem__)
        return Assignment(playbooks=[side.copy() for side in self.sides], chosen=chosen, draw=draw)

    def playbook_for(self, assignment: Assignment | None) -> Playbook | None:
        """A run that is resumed after a change gets the same text, else the same file, else the first."""
        if not assignment:
            return self.playbooks[0]
        given = assignment["playbooks"][assignment["chosen"]]

        def likeness(place: int) -> tuple[bool, bool, bool]:
            same_text = self.sides[place]["hash"] == given["hash"]
            same_file = bool(given["name"]) and self.sides[place]["name"] == given["name"]
            return same_text, same_file, same_text and place == assignment["chosen"]

        return self.playbooks[max(range(len(self.sides)), key=likeness)]


def read_playbooks(given: PlaybookSource | Shares | Split | None) -> Playbook | Split | None:
    """What `playbook=` was given. Raises `ValueError` for a playbook or a share that cannot be used."""
    if isinstance(given, Split):
        return given
    if not isinstance(given, Mapping):
        return read_playbook(given)
    for share in given.values():
        if isinstance(share, bool) or not isinstance(share, int | float) or not 0 <= share <= 1:
            raise ValueError(f"A playbook's share must be from 0 to 1, not {share!r:.100}. Write {_EXAMPLE}.")
    if not math.isclose(total := sum(given.values()), 1):
        raise ValueError(f"The playbooks' shares add up to {total:.10g}, not to 1. Write {_EXAMPLE}.")
    playbooks = [read_playbook(source) for source in given]
    sides = [
        Side(name=each.name if each else None, hash=each.hash if each else None, share=float(share))
        for each, share in zip(playbooks, given.values(), strict=True)
    ]
    return Split(playbooks, sides)


def side_name(side: Side) -> str:
    """What a report calls a playbook."""
    return side["name"] or (f"playbook {side['hash'][:8]}" if side["hash"] else "no playbook")


def _in_use(sides: list[Side]) -> list[tuple[str | None, bool]]:
    return [(side["hash"], side["share"] > 0) for side in sides]


def _uniform(*key: object) -> float:
    """A number between 0 and 1 that is the same in every process."""
    return (int(sha256(json.dumps(key).encode()).hexdigest()[:12], 16) + 0.5) / 16**12
