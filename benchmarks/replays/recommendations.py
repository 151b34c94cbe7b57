"""How often the recommendation is right, and how true its promised share is.

    python -m benchmarks.replays.recommendations [SIMULATIONS] [--recording humaneval-two-models.jsonl.gz]

The runs are simulated, or replayed from the recording, and no graph runs. All that follows is the shipped
code: matching the spending, the comparisons, the choice and its cross-validation.
"""

import argparse
import gzip
import json
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import accumulate, islice
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

from reflexion_graph.experiments.bench.plan import MAX_TRIALS_FACTOR
from reflexion_graph.experiments.bench.results import Key, Results, Tally, Unit
from reflexion_graph.experiments.bench.strategies import (
    DEFAULT_STRATEGIES,
    ESCALATING_STRATEGIES,
    strategy_named,
)
from reflexion_graph.experiments.bench.summary import summarize
from reflexion_graph.models.usage import total

TASKS, MAX_TRIALS = 150, 3
STRATEGIES = (*DEFAULT_STRATEGIES, *ESCALATING_STRATEGIES)
TOKENS = {"first": 300, "retry": 300, "revise": 450, "reflect": 900, "escalate": 300}
CHEAP, STRONG = 1e-6, 2e-5  # Dollars a token.


class Attempt(NamedTuple):
    passed: bool
    right: bool
    tokens: int
    cost: float


class World(NamedTuple):
    """The chance that an attempt is right, by the move that led to it. `escalate` is the strong model."""

    chances: Mapping[str, float]
    best: str | None  # The truly best move, or `None` for one attempt.
    hopeless: float = 0.1  # The share of tasks that nothing solves.


class Outcome(NamedTuple):
    right: float
    bias: float  # The promised share, less what the recommended option truly solves.
    false_verdicts: float


def world(
    first: float, retry: float, revise: float, reflect: float, strong: float, best: str | None
) -> World:
    return World(
        {"first": first, "retry": retry, "revise": revise, "reflect": reflect, "escalate": strong}, best
    )


WORLDS = {
    "one attempt": World(dict.fromkeys(TOKENS, 1.0), None, hopeless=0.3),
    "retry": world(0.45, 0.45, 0.1, 0.1, 0.45, "retry"),
    "reflect": world(0.3, 0.05, 0.1, 0.6, 0.25, "reflect"),
    "escalate": world(0.45, 0.05, 0.05, 0.1, 0.85, "escalate"),
    "all equal": world(0.35, 0.35, 0.35, 0.35, 0.35, "retry"),
}


def tally(attempts: Iterable[Attempt], limit: int) -> Tally:
    """A run of at most `limit` of these attempts, which ends at the first that passes."""
    made: list[Attempt] = []
    for attempt in islice(attempts, limit):
        made.append(attempt)
        if attempt.passed:
            break
    cost = tuple(accumulate(each.cost for each in made))
    return Tally(
        file="",
        offset=0,
        solved=tuple(each.right for each in made),
        tokens=tuple(accumulate(each.tokens for each in made)),
        cost=cost,
        verdicts=tuple((each.passed, each.right) for each in made),
        attempts=len(made),
        repeated=0,
        usage={**total(), "cost": cost[-1]},
        charged=cost[-1],
        scored=True,
        fault=False,
        oracle=False,
        truth_by_model=False,
        can_go_on=False,
    )


def summary_of(
    units: list[Unit], names: Iterable[str], max_trials: int, attempts: Callable[[Key], list[Attempt]]
) -> dict[str, Any]:
    settings = {
        "strategies": list(names),
        "max_trials": max_trials,
        "model": "cheap",
        "escalate_to": ["strong"],
    }
    unset = dict.fromkeys(("reflector_model", "base_url", "temperature"))
    results = Results(Path("no such folder"), settings | unset)
    for key in (Key(*unit, name) for unit in units for name in names):
        made = attempts(key)
        results.runs[key] = tally(made, 1 if key.strategy == "single" else max_trials)
        if key.strategy in ("retry", "feedback"):
            results.further[key] = tally(made, MAX_TRIALS_FACTOR * max_trials)
    return summarize(results, units)


def simulate(world: World, simulations: int, seed: int = 0) -> Outcome:
    chance = random.Random(seed)

    def draw(move: str, solvable: bool) -> Attempt:
        right = solvable and chance.random() < world.chances[move]
        return Attempt(right, right, TOKENS[move], TOKENS[move] * (STRONG if move == "escalate" else CHEAP))

    def one() -> tuple[bool, float, bool]:
        solvable = {str(number): chance.random() >= world.hopeless for number in range(TASKS)}
        firsts = {task: draw("first", solvable[task]) for task in solvable}

        def attempts(key: Key) -> list[Attempt]:
            strong = key.strategy == "strong"
            move = "escalate" if strong else strategy_named(key.strategy).schedule[0]
            made = [draw(move, solvable[key.task_id]) if strong else firsts[key.task_id]]
            while not made[-1].passed and len(made) < MAX_TRIALS_FACTOR * MAX_TRIALS:
                made.append(draw(move, solvable[key.task_id]))
            return made

        summary = summary_of([(task, 0) for task in solvable], STRATEGIES, MAX_TRIALS, attempts)
        chosen = summary["recommendation"]
        move = None if chosen["max_trials"] == 1 else chosen["schedule"][0]
        first, later = ("escalate",) * 2 if chosen["starts_strong"] else ("first", move or "first")
        missed = (1 - world.chances[first]) * (1 - world.chances[later]) ** (chosen["max_trials"] - 1)
        # Where all moves are equal, any verdict at equal trials is false, but for one against `single`.
        equal = len(set(world.chances.values())) == 1
        false = equal and any(
            each["verdict"] != "unclear" and each["matched"] == "trials" and each["baseline"] != "single"
            for each in summary["comparisons"]
        )
        is_right = move == world.best and not chosen["starts_strong"]
        return is_right, chosen["solved"] - (1 - world.hopeless) * (1 - missed), false

    return Outcome(*map(mean, zip(*(one() for _ in range(simulations)), strict=True)))


def replay(path: Path) -> dict[str, Any]:
    """The recording holds up to five blind attempts of each model, until one passes the task's examples."""
    with gzip.open(path, "rt") as file:
        rows = {(row["task_id"], row["run"]): row for row in map(json.loads, file)}

    def recorded(row: Any, model: str) -> Iterator[Attempt]:
        read, written = {"cheap": (0.5, 1.5), "strong": (10, 30)}[model]
        for each in row[model]["attempts"]:
            right = each is row[model]["attempts"][-1] and row[model]["last_is_right"]
            tokens = each["input_tokens"], each["output_tokens"]
            yield Attempt(
                each["passed_examples"], right, sum(tokens), (read * tokens[0] + written * tokens[1]) / 1e6
            )

    def attempts(key: Key) -> list[Attempt]:
        cheap, strong = (list(recorded(rows[key[:2]], model)) for model in ("cheap", "strong"))
        return {"strong": strong, "escalate": cheap[:1] + strong, "retry+escalate": cheap[:2] + strong}.get(
            key.strategy, cheap
        )

    return summary_of(list(rows), ("single", "retry", "escalate", "retry+escalate", "strong"), 5, attempts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("simulations", type=int, nargs="?", default=200)
    parser.add_argument("--recording", type=Path)
    arguments = parser.parse_args()
    for name, each in WORLDS.items():
        found = simulate(each, arguments.simulations)
        false = f", false verdicts {found.false_verdicts:.1%}" * (len(set(each.chances.values())) == 1)
        print(
            f"{name}: right {found.right:.1%}, promise off by {100 * found.bias:+.1f} points{false}",
            flush=True,
        )
    if arguments.recording:
        print(replay(arguments.recording)["recommendation"]["text"])


if __name__ == "__main__":
    main()
