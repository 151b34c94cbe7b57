"""The page of `runs report`. A log can be of any length, so each count opens only its latest runs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from heapq import nlargest
from pathlib import Path
from typing import Any

from reflexion_graph.experiments.report.cases import Link
from reflexion_graph.experiments.report.causes import Cause
from reflexion_graph.experiments.report.page import write_page
from reflexion_graph.experiments.runs.charts import Timeline
from reflexion_graph.experiments.runs.conversations import Conversations
from reflexion_graph.experiments.runs.diagnosed import Diagnosed
from reflexion_graph.experiments.runs.log_figures import Log, LoggedRun
from reflexion_graph.experiments.runs.summary import by_playbook, spent
from reflexion_graph.experiments.runs.summary_text import moment, spending

LATEST = 200  # Runs in one list.
MOST_CAUSES = 10
MOST_PLAYBOOKS = 20


def write_report(path: Path, log: Log, diagnosed: Diagnosed | None, summary: dict[str, Any]) -> None:
    causes: dict[str, list[Cause[LoggedRun]]] = {kind: _with_costs(each) for kind, each in log.causes.items()}
    causes["by_model"] = _with_estimates(diagnosed) if diagnosed else []
    counts = {name: _latest(runs) for name, runs in _counted(log, diagnosed, summary).items()}
    of_causes = [cause.failures for each in causes.values() for cause in each[:MOST_CAUSES]]
    rarer = [
        _latest({run for cause in each[MOST_CAUSES:] for run in cause.failures}) for each in causes.values()
    ]
    conversations = Conversations(log, [*of_causes, *rarer, *counts.values()], diagnosed)

    def with_links(causes: Sequence[Cause[LoggedRun]]) -> list[Cause[Link]]:
        return [
            each.shown_as(conversations.links(each.failures, each.feedback), each.note) for each in causes
        ]

    has_trend = summary["trend"] and len(summary["trend"]["periods"]) > 1
    write_page(
        path,
        Path(__file__).with_name("report.html"),
        summary=summary,
        log=Path(log.source.name).name,
        moment=moment,
        spending=spending,
        timeline=Timeline(summary) if has_trend else None,
        playbooks=summary["playbooks"][-MOST_PLAYBOOKS:],
        links={name: conversations.links(runs) for name, runs in counts.items()},
        causes={kind: with_links(each) for kind, each in causes.items()},
        most_causes=MOST_CAUSES,
        cases=conversations,
    )


def _counted(
    log: Log, diagnosed: Diagnosed | None, summary: dict[str, Any]
) -> dict[tuple[str, str | None], list[LoggedRun]]:
    """The runs behind each count of the page that is not a cause's."""
    found: dict[tuple[str, str | None], list[LoggedRun]] = defaultdict(list)
    for run in log.runs:
        found["ending", run.ending].append(run)
    for hashed, runs in list(by_playbook(log.runs).items())[-MOST_PLAYBOOKS:]:
        found["playbook", hashed] = runs
    if change := summary["change"]:
        since = (run for run in log.runs if run.has_outcome and (run.time or "") >= change["after"]["from"])
        found["change", "failed"] = [run for run in since if not run.passed]
    if diagnosed and diagnosed.found:
        found["model", "other"] = diagnosed.runs(diagnosed.found.other)
        found["model", "unread"] = diagnosed.runs(diagnosed.found.unread)
    return found


def _latest(runs: Iterable[LoggedRun]) -> list[LoggedRun]:
    return nlargest(LATEST, runs, key=lambda run: (run.time or "", run.number))


def _with_costs(causes: Sequence[Cause[LoggedRun]]) -> list[Cause[LoggedRun]]:
    def note(figures: dict[str, Any]) -> str:
        return f"which took {spending(figures)}" if figures["cost"] or figures["tokens"] else ""

    return [cause.shown_as(_latest(cause.failures), note(spent(cause.failures))) for cause in causes]


def _with_estimates(diagnosed: Diagnosed) -> list[Cause[LoggedRun]]:
    def note(count: int) -> str:
        likely, (low, high) = diagnosed.in_all(count)
        return f"so about {likely:,} of all {diagnosed.failed:,} (95% interval {low:,} to {high:,})"

    if not diagnosed.is_sampled:
        return _with_costs(diagnosed.causes)
    return [cause.shown_as(_latest(cause.failures), note(cause.count)) for cause in diagnosed.causes]
