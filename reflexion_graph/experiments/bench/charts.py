"""The report's charts, as SVG."""

import io
import re
from collections.abc import Iterator, Mapping
from itertools import cycle
from typing import Any, NamedTuple

from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

# Okabe and Ito's colours, which stay apart for colour-blind readers, on a light page and on a dark one.
_COLOURS = ("#888888", "#56b4e9", "#009e73", "#d55e00", "#cc79a7", "#e69f00", "#0072b2", "#000000")


class Chart(NamedTuple):
    svg: Markup
    caption: str


def by_cost(summary: Mapping[str, Any]) -> Chart | None:
    """Each option's percentage solved against its dollars, or its tokens where there are no prices."""
    if not (options := summary["options"]):
        return None
    unit = "tokens" if options[0]["cost"] is None else "cost"
    if not any(option[unit] for option in options):
        return None
    figure, axes = _figure()
    edge = frontier([(option[unit], option["solved"]) for option in options])
    axes.step(*zip(*edge, strict=True), where="post", color="#999999", linewidth=1, label="frontier")
    for name, colour in _colours(summary):
        own = [option for option in options if option["strategy"] == name]
        if own:
            costs, rates = [option[unit] for option in own], [option["solved"] for option in own]
            axes.plot(costs, rates, "o", color=colour, label=name)
    chosen = summary["recommendation"]
    for point, limit in _spaced_labels([{**chosen, "solved": chosen["measured"]}, *options], unit).items():
        axes.annotate(str(limit), point, (8, 3), textcoords="offset points", size=9)
    ring: dict[str, Any] = {"markersize": 15, "markerfacecolor": "none", "color": "black"}
    axes.plot(chosen[unit], chosen["measured"], "o", label="recommended", **ring)
    axes.set(xlabel="Dollars a task" if unit == "cost" else "Tokens a task")
    axes.set_xlim(0, 1.1 * max(option[unit] for option in options))
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:,.9f}".rstrip("0").removesuffix("."))
    return Chart(
        _svg(figure, axes, summary),
        "Each point is an option, numbered with its limit on trials. Nothing cheaper does better than a "
        "point on the frontier.",
    )


def _spaced_labels(options: list[Mapping[str, Any]], unit: str) -> dict[tuple[float, float], int]:
    """Each point's limit on trials, unless it would be printed over that of an earlier option."""
    width, height = (0.05 * max(option[figure] for option in options) for figure in (unit, "solved"))
    labels: dict[tuple[float, float], int] = {}
    for option in options:
        cost, rate = option[unit], option["solved"]
        if option["max_trials"] and all(abs(cost - x) > width or abs(rate - y) > height for x, y in labels):
            labels[cost, rate] = option["max_trials"]
    return labels


def frontier(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """The `(cost, solved)` points that solve more than every cheaper one."""
    edge: list[tuple[float, float]] = []
    for point in sorted(points, key=lambda point: (point[0], -point[1])):
        if not edge or point[1] > edge[-1][1]:
            edge.append(point)
    return edge


def by_trials(summary: Mapping[str, Any]) -> Chart:
    """Each strategy's percentage solved against the limit on its trials."""
    figure, axes = _figure()
    strategies = summary["strategies"]
    for at, (name, colour) in enumerate(_colours(summary)):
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
        _svg(figure, axes, summary),
        "The rate within each limit, with 95% intervals. A baseline may go on, to match the spending.",
    )


def _colours(summary: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    return zip(summary["strategies"], cycle(_COLOURS))


def _figure() -> tuple[Figure, Axes]:
    figure = Figure(figsize=(4.9, 3.8))
    return figure, figure.add_axes((0.15, 0.12, 0.81, 0.68))


def _svg(figure: Figure, axes: Axes, summary: Mapping[str, Any]) -> Markup:
    highest = max(axes.get_ylim()[1], 0.1)
    axes.set(ylabel=summary["truth"]["label"].capitalize(), ylim=(0, min(1.07, 1.08 * highest)))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(lambda rate, _: f"{100 * rate:g}%")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    figure.legend(loc="upper center", ncols=3, frameon=False, fontsize=9, markerscale=0.8)
    file = io.StringIO()
    metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(file, format="svg", transparent=True, metadata=metadata)
    svg = re.sub(r'<g id="\w[\w.]*"', "<g", file.getvalue())  # Every chart would have the same ids.
    # Matplotlib has escaped the text. Black follows the page's text, so that it is light in the dark.
    return Markup(svg[svg.index("<svg") :].replace("#000000", "currentColor"))
