"""How much the recommendation loses, how true its promised rate is, and how often it pays for nothing.

    python -m benchmarks.replays.recommendations [SIMULATIONS] [--recording humaneval-two-models.jsonl.gz]

The runs are simulated, or replayed from the recording, and no graph runs. The choice among them and its
cross-validation are the shipped code.
"""

import argparse
import gzip
import json
import math
import random
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, chain, count, islice
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

from reflexion_graph.engine.models.usage import total
from reflexion_graph.experiments.bench.bench_text import option_name
from reflexion_graph.experiments.bench.recommendation import recommend
from reflexion_graph.experiments.bench.results import Tally
from reflexion_graph.experiments.bench.strategies import strategy_named
from reflexion_graph.experiments.runner.records import Key

TOKENS = {"first": 300, "retry": 300, "revise": 450, "reflect": 900, "escalate": 300}
CHEAP, STRONG = 1e-6, 2e-5  # Dollars a token.
ALL_STRATEGIES = ("single", "retry", "feedback", "reflexion", "escalate", "strong")


class Attempt(NamedTuple):
    passed: bool
    right: bool
    tokens: int
    cost: float


class World(NamedTuple):
    """The chance that an attempt is right, by the move that led to it. `escalate` is the strong model."""

    chances: Mapping[str, float]
    strategies: tuple[str, ...] = ALL_STRATEGIES
    max_trials: int = 3
    tasks: int = 150
    hopeless: float = 0.1  # The fraction of tasks that nothing solves.

    def true_rate(self, option: Mapping[str, Any]) -> float:
        first, later = (
            ("escalate", "escalate") if option["starts_strong"] else ("first", option["schedule"][0])
        )
        missed = (1 - self.chances[first]) * (1 - self.chances[later]) ** (option["max_trials"] - 1)
        return float((1 - self.hopeless) * (1 - missed))


class Outcome(NamedTuple):
    """Means over the simulations."""

    loss: float  # What the truly best option solves, less what the recommended one truly does.
    bias: float  # The promised rate, less what the recommended option truly solves.
    overpaid: float  # How often a cheaper option was truly as good as the recommended one.
    named_cheaper: float  # How often it overpaid and said that a cheaper option may be as good.


def chances(first: float, retry: float, revise: float, reflect: float, strong: float) -> dict[str, float]:
    return {"first": first, "retry": retry, "revise": revise, "reflect": reflect, "escalate": strong}


def two_models(gain: float) -> World:
    """One attempt on each of two models, whose luck is independent: the hardest case for a paired choice."""
    return World(chances(0.6, 0.6, 0.6, 0.6, 0.6 + gain), ("single", "strong"), 1, tasks=60, hopeless=0)


def default_strategies(gain: float) -> World:
    """The four default strategies. With three trials, reflecting solves `gain` more than the other moves."""
    first, later = 0.35, 0.25
    left_unsolved = (1 - later) ** 2 - gain / (0.9 * (1 - first))
    return World(chances(first, later, later, 1 - left_unsolved**0.5, 0), ALL_STRATEGIES[:4], tasks=60)


GAINS = (0, 0.05, 0.10, 0.15)
WORLDS = {
    "one attempt": World(dict.fromkeys(TOKENS, 1.0), hopeless=0.3),
    "retry": World(chances(0.45, 0.45, 0.1, 0.1, 0.45)),
    "reflect": World(chances(0.3, 0.05, 0.1, 0.6, 0.25)),
    "escalate": World(chances(0.45, 0.05, 0.05, 0.1, 0.85)),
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
        seconds=(0.0,) * len(made),
        verdicts=tuple((each.passed, each.right) for each in made),
        attempts=len(made),
        repeated=0,
        usage={**total(), "cost": cost[-1]},
        scored=True,
        fault=False,
        oracle=False,
        truth_by_model=False,
        can_go_on=False,
    )


def simulated_runs(world: World, chance: random.Random) -> dict[Key, Tally]:
    """As in a benchmark, the strategies on the cheap model share each task's first attempt."""

    def draw(move: str, solvable: bool) -> Attempt:
        right = solvable and chance.random() < world.chances[move]
        return Attempt(right, right, TOKENS[move], TOKENS[move] * (STRONG if move == "escalate" else CHEAP))

    runs = {}
    for task in range(world.tasks):
        solvable = chance.random() >= world.hopeless
        first = draw("first", solvable)
        for name in world.strategies:
            move = "escalate" if name == "strong" else strategy_named(name).schedule[0]
            later = (draw(move, solvable) for _ in count())
            attempts = later if name == "strong" else chain([first], later)
            runs[Key(str(task), 0, name)] = tally(attempts, 1 if name == "single" else world.max_trials)
    return runs


def simulate(world: World, simulations: int, seed: int = 0) -> Outcome:
    chance, units = random.Random(seed), [(str(task), 0) for task in range(world.tasks)]
    outcomes = []
    for _ in range(simulations):
        runs = simulated_runs(world, chance)
        chosen, options = recommend(runs, units, world.strategies, world.max_trials, priced=True)
        assert chosen
        rate = world.true_rate(chosen)
        overpaid = any(
            each["cost"] < chosen["cost"] and world.true_rate(each) > rate - 1e-9 for each in options
        )
        loss = max(map(world.true_rate, options)) - rate
        outcomes.append(
            Outcome(loss, chosen["solved"] - rate, overpaid, overpaid and bool(chosen["cheaper"]))
        )
    return Outcome(*map(mean, zip(*outcomes, strict=True)))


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

    runs: dict[Key, Tally] = {}
    for unit, row in rows.items():
        cheap, strong = list(recorded(row, "cheap")), list(recorded(row, "strong"))
        attempts = {
            "single": cheap[:1],
            "retry": cheap,
            "escalate": cheap[:1] + strong,
            "retry+escalate": cheap[:2] + strong,
            "strong": strong,
        }
        runs |= {Key(*unit, name): tally(made, 5) for name, made in attempts.items()}
    chosen, _ = recommend(runs, list(rows), list(attempts), 5, priced=True)
    assert chosen
    return chosen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("simulations", type=int, nargs="?", default=1000)
    parser.add_argument("--recording", type=Path)
    arguments = parser.parse_args()
    worlds = {
        f"{build.__name__.replace('_', ' ')}, the more expensive better by {100 * gain:.0f} points": build(
            gain
        )
        for build in (two_models, default_strategies)
        for gain in GAINS
    }
    for name, world in (worlds | WORLDS).items():
        simulations = math.ceil(arguments.simulations / 5) if name in WORLDS else arguments.simulations
        found = simulate(world, simulations)
        print(
            f"{name} ({simulations} times {world.tasks} tasks): loses {100 * found.loss:.2f} points, "
            f"promise off by {100 * found.bias:+.1f}, overpays in {found.overpaid:.0%} "
            f"and says that it may in {found.named_cheaper:.0%}",
            flush=True,
        )
    if arguments.recording:
        chosen = replay(arguments.recording)
        for title, option, rate in (
            ("Recommended", chosen, chosen["measured"]),
            ("Best", chosen["best"], chosen["best"]["solved"]),
        ):
            print(f"{title}: {option_name(option)}, {rate:.1%} for ${option['cost']:.4f} a task")


if __name__ == "__main__":
    main()
