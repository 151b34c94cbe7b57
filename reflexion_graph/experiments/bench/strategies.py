"""The strategies, and which of them are compared. Most are only a schedule for the loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from reflexion_graph.context import MOVES, as_schedule
from reflexion_graph.roles import Move

DEFAULT_STRATEGIES = ("single", "retry", "feedback", "reflexion")
ESCALATING_STRATEGIES = ("escalate", "strong")
SEARCHES, SEARCH_WIDTH = ("lats", "beam"), 2
LEARNING = "learning"  # What `lessons` runs beforehand, on tasks of its own.

Matched: TypeAlias = Literal["tokens", "cost", "trials"]


@dataclass(frozen=True)
class Strategy:
    """Strategies with the same `first_trial` share that trial. One with `None` is run in one piece.

    A first trial's name is part of its thread's id, so no strategy may have the same name.
    """

    schedule: tuple[Move, ...] = ("reflect",)
    first_trial: Literal["plain", "stronger", "judged", "untested"] | None = "plain"

    @property
    def uses_stronger_model(self) -> bool:
        return self.first_trial == "stronger" or "escalate" in self.schedule


_NAMED = {
    "single": Strategy(("retry",)),
    "feedback": Strategy(("revise",)),
    "reflexion": Strategy(),
    "strong": Strategy(("retry",), "stronger"),
    "self-refine": Strategy(("revise",), "judged"),
    # The paper's two ablations for code.
    "no-self-tests": Strategy(first_trial="untested"),
    "no-reflection": Strategy(("revise",)),
    **{name: Strategy(first_trial=None) for name in ("lessons", *SEARCHES, LEARNING)},
}


class Pair(NamedTuple):
    strategy: str
    baseline: str
    matched: Matched


def strategy_named(name: str) -> Strategy:
    """A strategy with a name of its own, or a schedule such as `reflect+retry`."""
    return _NAMED.get(name) or Strategy(tuple(as_schedule(name.split("+"))))


def name_of(schedule: Sequence[Move]) -> str:
    name = "+".join(shortest(schedule))
    return {"reflect": "reflexion", "revise": "feedback"}.get(name, name)


def shortest(schedule: Sequence[Move]) -> list[Move]:
    """The same schedule without repeats of its last move, which repeats anyway."""
    moves = list(schedule)
    while len(moves) > 1 and moves[-1] == moves[-2]:
        moves.pop()
    return moves


def strategy_names(strategies: str | Sequence[str]) -> list[str]:
    given = strategies.split(",") if isinstance(strategies, str) else strategies
    names = list(dict.fromkeys("".join(name.split()).lower() for name in given if name.strip()))
    known = [name for name in _NAMED if name != LEARNING]
    unknown = [name for name in names if name not in known and not set(name.split("+")) <= set(MOVES)]
    if unknown or not names:
        raise ValueError(
            f"Unknown strategy {(unknown or [''])[0]!r}. Choose from {', '.join(known)}, "
            f"or join the moves {', '.join(MOVES)} with +."
        )
    return names


def pairs(names: Sequence[str], *, priced: bool = False) -> list[Pair]:
    """The comparisons. They depend on no outcome, and the first is the headline."""
    ours = sorted(
        (name for name in names if name not in ("single", "retry")), key=lambda name: name != "reflexion"
    )
    wanted = [(name, "retry") for name in ours]
    for name in ours:
        if strategy_named(name).uses_stronger_model:
            wanted.append((name, "strong"))
        else:  # Lessons and searches build on Reflexion, so it is their baseline.
            wanted.append(("reflexion", name) if strategy_named(name).first_trial else (name, "reflexion"))
    found = [pair for pair in [*wanted, ("reflexion", "single")] if len(set(pair) & set(names)) == 2]
    if not found:
        baseline = min(
            names,
            key=lambda name: (
                name != "single",
                strategy_named(name).first_trial is None,
                strategy_named(name).uses_stronger_model,
            ),
        )
        found = [(name, baseline) for name in names if name != baseline]
    return [
        Pair(*pair, matched) for pair in found for matched in _matchings(*pair) if priced or matched != "cost"
    ]


def _matchings(strategy: str, baseline: str) -> list[Matched]:
    other = strategy_named(baseline)
    if baseline == "single" or other.first_trial is None or other.uses_stronger_model:
        return ["trials"]  # Such a baseline is given no further trials.
    if strategy_named(strategy).uses_stronger_model:
        return ["cost", "trials"]  # Tokens of two models do not compare.
    return ["tokens", "cost"] if strategy in SEARCHES else ["tokens", "cost", "trials"]
