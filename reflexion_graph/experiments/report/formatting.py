"""Figures as text, the same on a page and in a terminal."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from reflexion_graph.engine.text import without_secrets

SMALLEST_GAIN = 0.05  # A study is sized to find at least this, where the observed difference is smaller.

# How a run ended, for a reader who has not seen the docs.
ENDINGS = {
    "passed": "passed",
    "out_of_trials": "ran out of trials",
    "out_of_budget": "ran out of budget",
    "stalled": "stopped making progress",
    "unverified": "could not be checked",
    "error": "raised an error",
}
_BETTER_OR_WORSE = {"helps": "is better than", "hurts": "is worse than"}


def counted(count: float, noun: str, plural: str | None = None) -> str:
    """`1 task`, `1,200 tasks`."""
    if count == 1:
        return f"1 {noun}"
    return f"{number(count)} {plural or noun + 's'}"


def number(value: float) -> str:
    """`1,200`, or `12.5` for a count that was averaged over repeats."""
    return f"{value:,.1f}".removesuffix(".0")


def percent(rate: float) -> str:
    """`77%`. Only all and none are `100%` and `0%`."""
    if 0 < rate < 0.001:
        return "under 0.1%"
    if 0.999 < rate < 1:
        return "over 99.9%"
    if 0 < rate < 0.01 or 0.99 < rate < 1:
        return f"{rate:.1%}"
    return f"{rate:.0%}"


def percent_range(interval: Sequence[float]) -> str:
    """`65% to 86%`."""
    return " to ".join(f"{end:.0%}" for end in interval)


def points(difference: float) -> str:
    """A difference between two rates, in percentage points: `+13.3`."""
    return f"{100 * difference:+z.1f}"


def points_range(interval: Sequence[float]) -> str:
    """`-1.7 to +28.3`."""
    return " to ".join(points(end) for end in interval)


def duration(seconds: float) -> str:
    """`35 ms`, `2.4 s`, `1,200 s`."""
    if seconds < 0.1:
        return f"{1000 * seconds:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 100 else f"{seconds:,.0f} s"


def p_value(value: float) -> str:
    return "under 0.001" if value < 0.001 else f"{value:.3f}"


def about(count: int) -> str:
    """An estimate, to two digits: `1,234` is `1,200`."""
    return f"{round(count, 2 - len(str(count))):,}"


def listed(names: Sequence[str]) -> str:
    """`a, b and c`."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def as_text(value: Any) -> str:
    """Secrets go before the text is shortened, which could leave half of one."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return without_secrets(text)


def gist(value: Any, limit: int = 160) -> str:
    """The start of a text, on one line."""
    line = " ".join(as_text(value).split(maxsplit=limit)[:limit])
    return line if len(line) <= limit else line[: limit - 3] + "..."


def difference_in_words(
    comparison: Mapping[str, Any],
    name: str,
    baseline: str,
    unit: str = "task",
    verbs: Mapping[str, str] = _BETTER_OR_WORSE,
) -> str:
    """What `statistics.compare` found, in one sentence that starts with `name` or with "It".

    An unclear difference comes with the number of tasks that would tell.
    """
    tasks, difference = comparison["tasks"], comparison["difference"]
    if not tasks:
        return f"No {unit} could be scored, so {name} cannot be compared with {baseline}."
    figures = (
        f"{points(difference)} points on {counted(tasks, unit)}, "
        f"95% interval {points_range(comparison['interval'])}"
    )
    if comparison["verdict"] != "unclear":
        return f"{name} {verbs[comparison['verdict']]} {baseline} ({figures})."
    unclear = f"It is unclear whether {name} is better than {baseline} ({figures})"
    if comparison["tasks_needed"] <= tasks:
        return f"{unclear}; any gap is small."
    gap = 100 * max(abs(difference), SMALLEST_GAIN)
    needed = about(comparison["tasks_needed"])
    return f"{unclear}; it would take about {needed} {unit}s to show a gap of {gap:.0f} points."
