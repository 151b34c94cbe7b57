"""The page of `runs report`. A log can be of any length, so each count opens only its latest runs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from reflexion_graph.engine.storage.log import LogReader, Record
from reflexion_graph.experiments.report.cases import Case, Link, ShownRun
from reflexion_graph.experiments.report.causes import Cause
from reflexion_graph.experiments.report.formatting import ENDINGS, gist
from reflexion_graph.experiments.report.page import write_page
from reflexion_graph.experiments.runs.log_figures import Log, LoggedRun
from reflexion_graph.experiments.runs.summary import by_playbook, spending, spent

LATEST = 200  # Runs in one list.
MOST_CAUSES = 10
MOST_PLAYBOOKS = 20


def write_report(path: Path, log: Log, summary: dict[str, Any]) -> None:
    by_status = {
        status: _latest(run for run in log.runs if run.status == status) for status in summary["statuses"]
    }
    playbooks = {name: _latest(runs) for name, runs in list(by_playbook(log.runs).items())[-MOST_PLAYBOOKS:]}
    causes = {kind: _shortened(causes) for kind, causes in log.causes.items()}
    lists = [*by_status.values(), *playbooks.values()]
    lists += [cause.failures for each in causes.values() for cause in each]
    shown = {run.id: run for runs in lists for run in runs}

    prompts = {run: gist(record["task"]["prompt"]) for run, record in _records(log, shown)}

    def links(runs: Iterable[LoggedRun]) -> list[Link]:
        return [Link(_name(run), prompts[run]) for run in runs if run in prompts]

    def with_links(causes: list[Cause[LoggedRun]]) -> list[Cause[Link]]:
        return [each.shown_as(links(each.failures), each.note) for each in causes]

    write_page(
        path,
        Path(__file__).with_name("report.html"),
        summary=summary,
        log=log.path.name,
        endings=ENDINGS,
        spending=spending,
        by_status={status: links(runs) for status, runs in by_status.items()},
        by_playbook={name: links(runs) for name, runs in playbooks.items()},
        causes={kind: with_links(each) for kind, each in causes.items()},
        most_causes=MOST_CAUSES,
        shown=len(prompts),
        cases=(_case(run, record) for run, record in _records(log, shown)),
    )


def _latest(runs: Iterable[LoggedRun]) -> list[LoggedRun]:
    return sorted(runs, reverse=True)[:LATEST]


def _shortened(causes: Sequence[Cause[LoggedRun]]) -> list[Cause[LoggedRun]]:
    """The commonest causes with what they cost, and then all the others as one."""
    shortened = []
    for cause in causes[:MOST_CAUSES]:
        figures = spent(cause.failures)
        note = f"which took {spending(figures)}" if figures["cost"] or figures["tokens"] else ""
        shortened.append(replace(cause, failures=_latest(cause.failures), note=note))
    others = set(_latest({run for cause in causes[MOST_CAUSES:] for run in cause.failures}))
    rarer = [
        cause.shown_as([run for run in cause.failures if run in others]) for cause in causes[MOST_CAUSES:]
    ]
    return shortened + rarer


def _records(log: Log, runs: dict[str, LoggedRun]) -> Iterator[tuple[LoggedRun, Record]]:
    """Read the records of these runs, given by their ids, from the log again."""
    left = dict(runs)
    for record in LogReader(log.path):
        if run := left.pop(record["id"], None):
            yield run, record


def _name(run: LoggedRun) -> str:
    return f"Run {run.number}"


def _case(run: LoggedRun, record: Record) -> Case:
    task = record["task"]
    thread = f", thread {record['thread_id']}" if record["thread_id"] else ""
    return Case(
        id=_name(run),
        prompt=task["prompt"],
        expected=task.get("reference"),
        facts={
            "The conversation before it": "\n".join(
                f"{turn['role']}: {turn['content']}" for turn in task["history"]
            ),
            "Data": task["data"],
            "Images and files that the log does not hold": task.get("media_left_out"),
            "Record": f"{record['id']}{thread}",
        },
        runs=[
            ShownRun(
                name=record["time"][:16].replace("T", " "),
                outcome=ENDINGS.get(run.status, run.status),
                good=run.status == "passed",
                trials=record["trials"],
                facts={"Why it ended": record["reason"]},
            )
        ],
    )
