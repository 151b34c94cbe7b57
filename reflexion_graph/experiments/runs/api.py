"""The report on recorded runs as a Python function."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Any

from reflexion_graph.engine.extras import require
from reflexion_graph.engine.models.choice import Model
from reflexion_graph.engine.runtime.driver import in_own_loop
from reflexion_graph.engine.settings.context import as_prices
from reflexion_graph.engine.storage.outputs import is_unedited_page
from reflexion_graph.experiments.recorded.reader import RecordedRuns, Source
from reflexion_graph.experiments.recorded.times import Since
from reflexion_graph.experiments.runs.diagnosed import Diagnosed
from reflexion_graph.experiments.runs.log_figures import Log, read_log
from reflexion_graph.experiments.runs.summary import summarize
from reflexion_graph.prompts import Replacements, load_prompts

if TYPE_CHECKING:
    from reflexion_graph.experiments.runs.diagnosing import Diagnosing

_OF_A_DIAGNOSIS = {
    *("limit", "seed", "prompts", "prices", "cost_budget"),
    *("concurrency", "base_url", "temperature", "max_tokens"),
}


def report_runs(
    log: Source,
    *,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
    columns: str | Mapping[str, str] | None = None,
    since: Since | None = None,
    model: Model | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Sum up recorded runs: what changed, how the runs ended, what they cost, and why they failed.

        summary = report_runs("runs.jsonl", out="runs.html")
        print(summary["failures"][0]["feedback"])

    Args:
        log: A log, which may be written to meanwhile, or any other source of recorded runs.
        out: Where to write a page with the conversations, which needs the extra `bench`.
        force: Replace a file at `out` even if it is not an unedited page of ours.
        columns: Which column holds which field, such as `{"messages": "traj", "score": "reward"}`.
        since: Leave out the runs before this date, or older than an age such as `"7d"`.
        model: Reads the failed runs, and groups them by meaning. Its replies are kept for the next report,
            in a folder `NAME.diagnoses` beside `out`, or else in the working folder.
        **settings: With `model`: `limit` (200 runs), `seed`, `prompts`, `prices`, `cost_budget`,
            `concurrency`, `base_url`, `temperature` and `max_tokens`, as in `run_benchmark`.

    Returns:
        What `reflexion runs report --json` prints.
    """
    if unknown := settings.keys() - _OF_A_DIAGNOSIS:
        raise TypeError(f"There is no argument named {min(unknown)!r}.")
    report = plan_report(log, out=out, force=force, columns=columns, since=since, model=model, **settings)
    return report.finish(in_own_loop(report.diagnosing.run()) if report.diagnosing else None)


@dataclass(frozen=True)
class Report:
    """Runs that have been read, and on which no model has been called yet."""

    log: Log
    page: Path | None
    source_in_commands: str
    diagnosing: "Diagnosing | None"

    def finish(self, diagnosed: Diagnosed | None) -> dict[str, Any]:
        """Write the page, if there is one, and return the summary."""
        summary = summarize(self.log, diagnosed, self.source_in_commands)
        if self.page:
            from reflexion_graph.experiments.runs.report import write_report

            self.page.parent.mkdir(parents=True, exist_ok=True)
            write_report(self.page, self.log, diagnosed, summary)
        return summary


def plan_report(
    log: Source,
    *,
    out: str | os.PathLike[str] | None,
    force: bool,
    columns: str | Mapping[str, str] | None,
    since: Since | None,
    model: Model | None,
    say: Callable[[str], object] | None = None,
    **settings: Any,
) -> Report:
    """Check the arguments of `report_runs`, and read the runs."""
    source = RecordedRuns(log, columns=columns, since=since, say=say or (lambda note: None))
    page = None if out is None else _checked_page(Path(out), source.paths, force=force)
    found = read_log(source)
    diagnosing = None
    if model is not None:
        diagnosing = _diagnosing(found, page.parent if page else Path(), model, say=say, **settings)
    elif idle := [name for name, value in settings.items() if value is not None]:
        raise ValueError(f"{idle[0]} has an effect only with a model. Name one with --model.")
    return Report(found, page, _in_commands(source, columns), diagnosing)


def _diagnosing(
    log: Log,
    home: Path,
    model: Model,
    *,
    limit: int | None = None,
    seed: int | None = None,
    prompts: Replacements | None = None,
    prices: Mapping[str, Mapping[str, float]] | None = None,
    base_url: str | None = None,
    temperature: float | None = None,
    max_tokens: int | None = None,
    **execution: Any,
) -> "Diagnosing":
    require("bench", "A diagnosis", "scipy")
    from reflexion_graph.experiments.runner.experiment import Execution
    from reflexion_graph.experiments.runner.models import Loading, ModelSet
    from reflexion_graph.experiments.runner.sampling import require_count
    from reflexion_graph.experiments.runs.diagnosing import Diagnosing

    require_count("limit", limit)
    return Diagnosing(
        log=log,
        models=ModelSet({"model": model}, Loading(base_url, temperature, max_tokens, seed, 0)),
        prompts=load_prompts(prompts),
        prices=as_prices(prices) or {},
        limit=limit,
        seed=seed or 0,
        execution=Execution(**{name: value for name, value in execution.items() if value is not None}),
        home=home,
    )


def _in_commands(source: RecordedRuns, columns: str | Mapping[str, str] | None) -> str:
    if isinstance(columns, Mapping):
        columns = ",".join(f"{field}={name}" for field, name in columns.items())
    return quote(source.name) + (f" --columns {quote(columns)}" if columns else "")


def _checked_page(page: Path, logs: list[Path], *, force: bool) -> Path:
    require("bench", "A report's page", "jinja2")
    if page.is_dir():
        raise ValueError(f"{page} is a folder. Name a file for the page, such as {page / 'runs.html'}.")
    if page.exists() and any(log.exists() and page.samefile(log) for log in logs):
        raise ValueError(f"{page} is the log itself. Name another file for the page, such as runs.html.")
    if page.exists() and not (force or (page.is_file() and is_unedited_page(page))):
        raise ValueError(
            f"{page} exists, and is not a page as we wrote it. Name another file, or replace it with --force."
        )
    nearest = next(folder for folder in page.absolute().parents if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise ValueError(f"{nearest}: not a folder that can be written to. Name another place for the page.")
    return page
