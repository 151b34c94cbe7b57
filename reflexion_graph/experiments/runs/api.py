"""The report on a log as a Python function."""

import os
from pathlib import Path
from typing import Any

from reflexion_graph.engine.extras import require
from reflexion_graph.engine.storage.outputs import is_unedited_page
from reflexion_graph.experiments.runs.log_figures import read_log
from reflexion_graph.experiments.runs.summary import summarize


def report_runs(
    log: str | os.PathLike[str], *, out: str | os.PathLike[str] | None = None, force: bool = False
) -> dict[str, Any]:
    """Sum up a log that `log=` wrote: how the runs ended, what they cost, and why they failed.

        summary = report_runs("runs.jsonl", out="runs.html")
        print(summary["failures"][0]["feedback"])

    Args:
        log: The log's path. It may be written to meanwhile.
        out: Where to write a page with the attempts, which needs the extra `bench`.
        force: Replace a file at `out` even if it is not an unedited page of ours.

    Returns:
        What `reflexion runs report --json` prints.
    """
    page = None if out is None else _checked_page(Path(out), Path(log), force=force)
    found = read_log(Path(log))
    summary = summarize(found)
    if page:
        from reflexion_graph.experiments.runs.report import write_report

        page.parent.mkdir(parents=True, exist_ok=True)
        write_report(page, found, summary)
    return summary


def _checked_page(page: Path, log: Path, *, force: bool) -> Path:
    require("bench", "A report's page", "jinja2")
    if page.is_dir():
        raise ValueError(f"{page} is a folder. Name a file for the page, such as {page / 'runs.html'}.")
    if page.exists() and log.exists() and page.samefile(log):
        raise ValueError(f"{page} is the log itself. Name another file for the page, such as runs.html.")
    if page.exists() and not (force or (page.is_file() and is_unedited_page(page))):
        raise ValueError(
            f"{page} exists, and is not a page as we wrote it. Name another file, or replace it with --force."
        )
    nearest = next(folder for folder in page.absolute().parents if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise ValueError(f"{nearest}: not a folder that can be written to. Name another place for the page.")
    return page
