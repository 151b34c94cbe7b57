"""The report's charts, as SVG."""

import io
from collections.abc import Mapping
from itertools import cycle
from typing import Any, NamedTuple

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ("#7f7f7f", "#0072b2", "#009e73", "#d55e00", "#cc79a7", "#e69f00", "#56b4e9", "#000000")


class Chart(NamedTuple):
    svg: str
    caption: str


def by_cost(summary: Mapping[str, Any]) -> Chart | None:
    """Solved against dollars, or against tokens where there are no prices."""
    if not (options := summary["options"]):
        return None
    unit = "tokens" if options[0]["cost"] is None else "cost"
    scale, label = (1000, "Dollars for 1,000 tasks") if unit == "cost" else (1, "Tokens a task")
    figure, axes = _figure()
    edge = frontier([(scale * each[unit], each["solved"]) for each in options])
    axes.step(*zip(*edge, strict=True), where="post", color="#bbbbbb", linewidth=1.5, label="frontier")
    for name, colour in zip(summary["strategies"], cycle(_COLOURS)):
        if own := [each for each in options if each["strategy"] == name]:
            points = [(scale * each[unit], each["solved"]) for each in own]
            axes.plot(*zip(*points, strict=True), "o", color=colour, label=name)
            for each, point in zip(own, points, strict=True):
                axes.annotate(
                    each["max_trials"], point, (5, -10), textcoords="offset points", color=colour, size=8
                )
    chosen = summary["recommendation"]
    ring: dict[str, Any] = {"markersize": 15, "markerfacecolor": "none", "color": "black"}
    axes.plot(scale * chosen[unit], chosen["measured"], "o", label="recommended", **ring)
    axes.set(xlabel=f"{label}, every role counted", xlim=(0, None))
    return Chart(
        _svg(figure, axes),
        "Each point is a strategy, numbered with its limit on trials. Nothing cheaper solves more than a "
        "point on the frontier.",
    )


def frontier(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """The `(cost, solved)` points that solve more than every cheaper one."""
    edge: list[tuple[float, float]] = []
    for point in sorted(points, key=lambda point: (point[0], -point[1])):
        if not edge or point[1] > edge[-1][1]:
            edge.append(point)
    return edge


def by_trials(summary: Mapping[str, Any]) -> Chart:
    figure, axes = _figure()
    strategies = summary["strategies"]
    for at, (name, colour) in enumerate(zip(strategies, cycle(_COLOURS))):
        curve = strategies[name]["curve"]
        shift = 0.05 * (at - len(strategies) / 2)  # So that equal points do not hide each other.
        axes.errorbar(
            [point["trials"] + shift for point in curve],
            [point["rate"] for point in curve],
            [[abs(point["rate"] - point["interval"][end]) for point in curve] for end in (0, 1)],
            label=name,
            color=colour,
            marker="o",
            elinewidth=0.7,
            capsize=2,
        )
    axes.set(xlabel="Limit on trials")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return Chart(
        _svg(figure, axes),
        "Solved within each limit, with 95% intervals. Baselines go on to match the spending.",
    )


def _figure() -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.4, 4))
    return figure, figure.add_axes((0.13, 0.12, 0.84, 0.69))


def _svg(figure: Figure, axes: Axes) -> str:
    axes.set(ylabel="Solved", ylim=(0, min(1.05, 1.08 * max(axes.get_ylim()[1], 0.1))))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    figure.legend(loc="upper center", ncols=3, frameon=False, fontsize=9, markerscale=0.8)
    svg = io.StringIO()
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return svg.getvalue()[svg.getvalue().index("<svg") :]
