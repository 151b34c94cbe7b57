"""How often the shipped statistics give a false verdict, and how often they find a true gain. Simulated."""

import sys

import numpy as np

from reflexion_graph.experiments.bench.strategies import DEFAULT_STRATEGIES, pairs
from reflexion_graph.experiments.statistics import compare

TASKS, DISAGREEMENT = 200, 0.3
PLANNED = pairs(DEFAULT_STRATEGIES)


def false_verdicts(simulations: int, repeats: int, seed: int = 0) -> float:
    """Among equal strategies. A strategy's luck on a task mostly lasts over its repeats: the hard case."""
    chance, false = np.random.default_rng(seed), 0
    for _ in range(simulations):
        # On tasks that are open to luck, two strategies disagree half of the time.
        open_to_luck = chance.random((TASKS, 1)) < 2 * DISAGREEMENT
        shares = {}
        for arm in [(name, matched) for name in DEFAULT_STRATEGIES for matched in ("tokens", "trials")]:
            lasting, fresh = chance.random((TASKS, 1)) < 0.5, chance.random((TASKS, repeats)) < 0.5
            shares[arm] = (
                open_to_luck & np.where(chance.random((TASKS, repeats)) < 0.7, lasting, fresh)
            ).mean(axis=1)
        false += any(
            compare(list(shares[strategy, "trials"]), list(shares[baseline, matched]), len(PLANNED))[
                "verdict"
            ]
            != "unclear"
            for strategy, baseline, matched in PLANNED
        )
    return false / simulations


def power(simulations: int, gain: float = 0.15, seed: int = 0) -> float:
    chance, found = np.random.default_rng(seed), 0
    for _ in range(simulations):
        draw = chance.random(TASKS)
        wins, losses = draw < (DISAGREEMENT + gain) / 2, draw > 1 - (DISAGREEMENT - gain) / 2
        found += compare(list(wins * 1.0), list(losses * 1.0), len(PLANNED))["verdict"] == "helps"
    return found / simulations


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 2000
    for repeats in (1, 5):
        print(f"Reports with a false verdict, {repeats} repeat(s): {false_verdicts(count, repeats):.1%}")
    print(f"A gain of 15 points is found: {power(count):.1%}")
