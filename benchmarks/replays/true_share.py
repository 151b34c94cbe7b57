"""How often the audit's interval covers the true accuracy, and its width beside that of the labels alone.

The first rows draw labels from GPT-4's recorded verdicts on Natural Questions. The others are simulations.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reflexion_graph.experiments.audit.true_share import true_share
from reflexion_graph.experiments.recorded.reader import RecordedRuns
from reflexion_graph.experiments.statistics import rate_interval


class Sample(NamedTuple):
    verdicts: list[bool | None]
    labels: list[bool]
    accuracy: float  # The true one.


Draw = Callable[[np.random.Generator], Sample]


def recorded(data: Path) -> Draw:
    rows = list(RecordedRuns(data / "judged/nq301.jsonl", columns="verdict=gpt4"))
    labels = [bool(row.label) for row in rows]
    sample = Sample([row.verdict for row in rows], labels, sum(labels) / len(labels))
    return lambda chance: sample


def simulated(accuracy: float, passes_right: float, passes_wrong: float, rows: int = 500) -> Draw:
    """Each draw has new rows, so the interval must also cover the error of having only so many."""

    def draw(chance: np.random.Generator) -> Sample:
        labels = chance.random(rows) < accuracy
        verdicts = chance.random(rows) < np.where(labels, passes_right, passes_wrong)
        return Sample(verdicts.tolist(), labels.tolist(), accuracy)

    return draw


SIMULATIONS = {
    "a lenient judge": simulated(0.6, 0.98, 0.7),
    "a useless judge": simulated(0.6, 0.5, 0.5),
    "a true accuracy of 95%": simulated(0.95, 0.9, 0.2),
    "a good judge on only 120 rows": simulated(0.7, 0.95, 0.05, rows=120),
}


def measure(draw: Draw, labelled: int, draws: int) -> tuple[float, float, float]:
    """The coverage, the mean width, and the mean width of Wilson's interval from the labels alone."""
    chance = np.random.default_rng(0)
    results = []
    for _ in range(draws):
        sample = draw(chance)
        known = {at: sample.labels[at] for at in chance.choice(len(sample.labels), labelled, replace=False)}
        labels = [known.get(at) for at in range(len(sample.labels))]
        low, high = true_share(sample.verdicts, labels)["interval"]
        alone = rate_interval(list(known.values()))
        results.append((low <= sample.accuracy <= high, high - low, alone[1] - alone[0]))
    coverage, width, width_alone = np.mean(results, axis=0)
    return coverage, width, width_alone


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the public data sets")
    parser.add_argument("--draws", type=int, default=1000)
    arguments = parser.parse_args()
    for name, draw in {"GPT-4, as recorded": recorded(arguments.data), **SIMULATIONS}.items():
        for labelled in (60, 100):
            coverage, width, alone = measure(draw, labelled, arguments.draws)
            print(
                f"{name}, {labelled} labels: covers {coverage:.1%}; "
                f"{100 * width:.1f} points wide, against {100 * alone:.1f} from the labels alone"
            )


if __name__ == "__main__":
    main()
