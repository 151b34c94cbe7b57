"""`report.html`: one file, with no script and nothing to fetch."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

from reflexion_graph.experiments.bench.charts import by_cost, by_trials
from reflexion_graph.experiments.bench.results import Key, Record, Results
from reflexion_graph.experiments.bench.wording import option_name
from reflexion_graph.messages.layout import trajectory
from reflexion_graph.text import clip, dollars

RUNS_A_PAGE = 200


def write_report(results: Results, summary: dict[str, Any]) -> None:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(clip=clip, trajectory=trajectory, dollars=dollars, option_name=option_name)
    environment.filters["points"] = lambda share: f"{100 * share:+.1f}"
    units = sorted({key[:2] for key in results.runs}, key=lambda unit: (len(unit[0]), unit))

    def runs() -> Iterator[list[Record]]:
        for unit in units:
            keys = (Key(*unit, name) for name in summary["strategies"])
            yield [results.record(results.runs[key]) for key in keys if key in results.runs]

    page = environment.get_template("report.html").stream(
        summary,
        charts=[chart for chart in (by_cost(summary), by_trials(summary)) if chart],
        runs=runs(),
        anchors={unit: f"task-{at}" for at, unit in enumerate(units, 1)},
        page_size=RUNS_A_PAGE,
    )
    draft = results.folder / ".report.html"
    page.dump(str(draft), encoding="utf-8", errors="replace")
    draft.replace(results.folder / "report.html")
