"""`report.html`: one file, with no script and nothing to fetch."""

import io
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from reflexion_graph.bench.results import Key, Record, Results
from reflexion_graph.prompts.layout import trajectory
from reflexion_graph.text import clip

RUNS_A_PAGE = 200

# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ("#7f7f7f", "#0072b2", "#009e73", "#d55e00", "#cc79a7", "#e69f00", "#56b4e9", "#000000")


def write_report(results: Results, summary: dict[str, Any]) -> None:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(clip=clip, trajectory=trajectory, points=lambda share: f"{100 * share:+.1f}")
    units = sorted({key[:2] for key in results.runs}, key=lambda unit: (len(unit[0]), unit))

    def runs() -> Iterator[list[Record]]:
        for unit in units:
            keys = (Key(*unit, name) for name in summary["strategies"])
            yield [results.record(results.runs[key]) for key in keys if key in results.runs]

    page = environment.get_template("report.html").stream(
        summary, chart=_chart(summary), runs=runs(), count=len(units), page_size=RUNS_A_PAGE
    )
    draft = results.folder / ".report.html"
    page.dump(str(draft), encoding="utf-8", errors="replace")
    draft.replace(results.folder / "report.html")


def _chart(summary: dict[str, Any]) -> str:
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    by_trials, by_tokens = figure.subplots(1, 2, sharey=True)
    colours = dict(zip(summary["strategies"], cycle(_COLOURS)))
    for at, (name, strategy) in enumerate(summary["strategies"].items()):
        curve = strategy["curve"]
        rates = [point["rate"] for point in curve]
        errors = [[abs(point["rate"] - point["interval"][end]) for point in curve] for end in (0, 1)]
        shift = 0.05 * (at - len(summary["strategies"]) / 2)  # So that equal points do not hide each other.
        style: dict[str, Any] = {
            "color": colours[name],
            "marker": "o",
            "elinewidth": 0.7,
            "capsize": 2,
        }
        by_trials.errorbar([point["trials"] + shift for point in curve], rates, errors, label=name, **style)
        by_tokens.errorbar([point["tokens"] for point in curve], rates, errors, **style)
    # The curves stop at the last whole round of trials, and a budget can end inside the next.
    matched = [each for each in summary["comparisons"] if each["matched"] == "tokens" and each["tasks"]]
    for at, each in enumerate(matched):
        by_tokens.scatter(
            each["tokens"][1] / each["tasks"] / summary["settings"]["repeats"],
            each["solved"][1] / each["tasks"],
            color=colours[each["baseline"]],
            marker="D",
            facecolors="none",
            label=None if at else "baseline at equal tokens",
        )
    by_trials.set(xlabel="Limit on trials", ylabel="Solved")
    by_trials.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    by_trials.yaxis.set_major_locator(MaxNLocator(steps=[1, 2, 5, 10]))
    by_trials.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    by_trials.set_ylim(0, min(1.02, by_trials.get_ylim()[1]))
    by_tokens.set(xlabel="Tokens a task, every role counted", xlim=(0, None))
    for axes in (by_trials, by_tokens):
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside upper center", ncols=6, frameon=False)
    svg = io.StringIO()
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return svg.getvalue()[svg.getvalue().index("<svg") :]
