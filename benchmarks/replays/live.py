"""How often a split of live traffic gets a wrong verdict in 30 looks, and how soon a right one. Simulated.

python -m benchmarks.replays.live [SIMULATIONS]
"""

import random
import sys
from collections.abc import Iterator
from dataclasses import replace
from statistics import quantiles
from typing import NamedTuple

from reflexion_graph import Attempt, Playbook
from reflexion_graph.engine.storage.feedback import Feedback
from reflexion_graph.experiments.recorded.run import RecordedRun
from reflexion_graph.experiments.runs.comparisons import SplitCounter
from reflexion_graph.experiments.runs.sequential import Sample, difference_of
from reflexion_graph.memory.split import Split, read_playbooks
from reflexion_graph.roles import Task

LOOKS, GAIN = 30, 0.1
MOST_THREADS, BETWEEN_LOOKS = 30_000, 50


class Traffic(NamedTuple):
    share: float  # The candidate's.
    rate: float  # Of the baseline's runs that succeed.
    turns: int = 1  # The most in a thread. A thread has its own chance of success, so they are correlated.


def outcome(chance: random.Random, rate: float, turns: int) -> float:
    """The mean of one thread's runs."""
    if turns == 1:
        return chance.random() < rate
    own, count = chance.betavariate(rate, 1 - rate), chance.randint(1, turns)
    return sum(chance.random() < own for _ in range(count)) / count


def verdicts(chance: random.Random, traffic: Traffic, gain: float, each: int, looks: int) -> Iterator[str]:
    """The verdict at each look, with `each` new threads before it."""
    sides = Sample(), Sample()
    for _ in range(looks):
        for _ in range(each):
            side = chance.random() < traffic.share
            sides[side].add(outcome(chance, traffic.rate + gain * side, traffic.turns))
        found = difference_of([sides])
        yield found.verdict if found else "unclear"


def false_alarms(traffic: Traffic, each: int, simulations: int) -> float:
    chance = random.Random(0)
    runs = (verdicts(chance, traffic, 0, each, LOOKS) for _ in range(simulations))
    return sum(any(verdict != "unclear" for verdict in run) for run in runs) / simulations


def threads_needed(traffic: Traffic, simulations: int) -> int:
    """By this many threads, four simulations in five have said `helps`."""
    chance, looks = random.Random(0), MOST_THREADS // BETWEEN_LOOKS
    runs = (enumerate(verdicts(chance, traffic, GAIN, BETWEEN_LOOKS, looks), 1) for _ in range(simulations))
    found = [next((look for look, verdict in run if verdict == "helps"), looks) for run in runs]
    return round(quantiles(found, n=5, method="inclusive")[3]) * BETWEEN_LOOKS


def day_of_traffic(chance: random.Random, split: Split, day: int) -> Iterator[RecordedRun]:
    """The agent succeeds less in the second half of the month."""
    for _ in range(20):
        thread, rate = str(chance.random()), 0.9 if day < LOOKS / 2 else 0.5
        own = chance.betavariate(rate, 1 - rate)
        for turn in range(chance.randint(1, 4)):
            is_right, crashed = chance.random() < own, chance.random() < 0.03
            yield RecordedRun(
                id=f"{thread} {turn}",
                number=turn,
                task=Task(prompt="", history=[], data={}),
                attempt=Attempt("" if crashed else "An answer."),
                status="error" if crashed else "passed",
                verdict=None if crashed else True,
                feedback=Feedback(float(is_right)) if not crashed and chance.random() < 0.5 else None,
                time=f"{day:02}",
                assignment=split.assign(thread, None),
            )


def has_false_alarm_in_a_ramp(chance: random.Random) -> bool:
    """The whole path: the real draw, a ramp from 10% to 50%, crashes, and feedback that is two days late."""
    old, new = Playbook("Be brief."), Playbook("Keep it short.")
    days: list[list[RecordedRun]] = []
    for day in range(LOOKS):
        share = 0.1 if day < LOOKS / 2 else 0.5
        split = read_playbooks({old: 1 - share, new: share})
        assert isinstance(split, Split)
        days.append(list(day_of_traffic(chance, split, day)))
        counter = SplitCounter()
        for age, runs in enumerate(reversed(days)):
            for run in runs:
                counter.add(run if age >= 2 else replace(run, feedback=None))
        if counter.comparisons()[0]["verdict"] != "unclear":
            return True
    return False


def main(simulations: int) -> None:
    print(f"Simulated. Equal playbooks ever called different in {LOOKS} looks, of {simulations} simulations:")
    cases = [Traffic(share, rate) for share in (0.5, 0.1) for rate in (0.05, 0.5, 0.95)]
    for traffic in [*cases, Traffic(0.5, 0.7, 12), Traffic(0.1, 0.7, 12)]:
        rates = [f"{false_alarms(traffic, each, simulations):.1%} with {each}" for each in (10, 100)]
        print(f"  {traffic}: {' and '.join(rates)} new threads a look")
    chance, fewer = random.Random(0), max(2, simulations // 5)
    alarms = sum(has_false_alarm_in_a_ramp(chance) for _ in range(fewer))
    print(f"  A ramp from 10% to 50% while the traffic gets harder, with late feedback: {alarms} of {fewer}")
    print(
        f"Threads in all to find {100 * GAIN:.0f} points four times in five, looking every {BETWEEN_LOOKS}:"
    )
    for traffic in [Traffic(share, rate) for share in (0.5, 0.1) for rate in (0.45, 0.7, 0.85)]:
        print(f"  {traffic}: {threads_needed(traffic, max(2, simulations // 2)):,}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
