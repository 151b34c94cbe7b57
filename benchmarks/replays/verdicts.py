"""How often the shipped statistics give a false verdict, and how often they find a true gain. Simulated.

python -m benchmarks.replays.verdicts [SIMULATIONS]
"""

import sys

import numpy as np

from reflexion_graph.experiments.bench.strategies import DEFAULT_STRATEGIES, pairs
from reflexion_graph.experiments.statistics import compare

TASKS = 200
DISAGREEMENT = 0.3  # The fraction of tasks on which two equal strategies differ.
PLANNED = pairs(DEFAULT_STRATEGIES)


def equal_arms(
    chance: np.random.Generator, arms: int, tasks: int, repeats: int, disagreement: float
) -> list[list[float]]:
    """Each arm's pass rate on each task. Its luck on a task mostly lasts over repeats: the hard case."""
    open_to_luck = chance.random((tasks, 1)) < 2 * disagreement  # There, two arms differ half of the time.
    lasting = chance.random((arms, tasks, 1)) < 0.5
    fresh = chance.random((arms, tasks, repeats)) < 0.5
    solved = open_to_luck & np.where(chance.random((arms, tasks, repeats)) < 0.7, lasting, fresh)
    rates: list[list[float]] = solved.mean(axis=2).tolist()
    return rates


def false_verdicts(simulations: int, repeats: int, seed: int = 0) -> float:
    """The fraction of benchmarks of equal strategies in which any comparison is called clear."""
    chance, false = np.random.default_rng(seed), 0
    arms = [(name, matched) for name in DEFAULT_STRATEGIES for matched in ("tokens", "trials")]
    for _ in range(simulations):
        rates = dict(zip(arms, equal_arms(chance, len(arms), TASKS, repeats, DISAGREEMENT), strict=True))
        comparisons = [
            compare(rates[strategy, "trials"], rates[baseline, matched], len(PLANNED))
            for strategy, baseline, matched in PLANNED
        ]
        if any(each["verdict"] != "unclear" for each in comparisons):
            false += 1
    return false / simulations


def equal_versions_called_different(
    simulations: int, disagreement: float, repeats: int = 1, versions: int = 2, seed: int = 0
) -> float:
    """As `reflexion compare` tests them: on 60 tasks, each later version against the first."""
    chance, false = np.random.default_rng(seed), 0
    for _ in range(simulations):
        first, *later = equal_arms(chance, versions, 60, repeats, disagreement)
        if any(compare(each, first, len(later))["verdict"] != "unclear" for each in later):
            false += 1
    return false / simulations


def power(simulations: int, gain: float = 0.15, seed: int = 0) -> float:
    """The fraction of benchmarks in which a true gain is called clear."""
    chance, found = np.random.default_rng(seed), 0
    for _ in range(simulations):
        draw = chance.random(TASKS)
        wins, losses = draw < (DISAGREEMENT + gain) / 2, draw > 1 - (DISAGREEMENT - gain) / 2
        if compare(wins.tolist(), losses.tolist(), len(PLANNED))["verdict"] == "helps":
            found += 1
    return found / simulations


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else 2000
    for repeats in (1, 5):
        print(f"Reports with a false verdict, {repeats} repeat(s): {false_verdicts(count, repeats):.1%}")
    print(f"A gain of 15 points is found: {power(count):.1%}")
    for disagreement, repeats, versions in ((0.1, 1, 2), (0.3, 1, 2), (0.5, 1, 2), (0.5, 5, 2), (0.5, 1, 4)):
        rate = equal_versions_called_different(count, disagreement, repeats, versions)
        print(
            f"{versions} equal versions that differ on {disagreement:.0%} of 60 tasks, {repeats} repeat(s): "
            f"called different in {rate:.1%}"
        )


if __name__ == "__main__":
    main()
