"""Questions about a run's trials."""

from collections.abc import Sequence

from reflexion_graph.roles import Trial


def best_number(trials: Sequence[Trial]) -> int:
    """The number of the best trial: a passing one, else the highest score, the latest on a tie.

    An attempt that was too broken to evaluate loses a tie.
    """
    ranks = [
        (bool(trial["passed"]), trial["score"] or 0, trial["error"] is None, number)
        for number, trial in enumerate(trials, 1)
    ]
    return max(ranks)[-1]


def identity(trial: Trial) -> tuple[str, ...]:
    """A trial repeats an earlier one if it has the same actions and the same trimmed answer."""
    return trial["answer"].strip(), *[step["action"] for step in trial["steps"] if step["action"]]


def ends_with_repeat(trials: Sequence[Trial]) -> bool:
    if not trials:
        return False
    last = identity(trials[-1])
    return any(each["answer"].strip() == last[0] and identity(each) == last for each in trials[:-1])


def repeats(trials: Sequence[Trial]) -> int:
    return len(trials) - len(set(map(identity, trials)))
