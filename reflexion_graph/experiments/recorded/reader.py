"""The one reader of recorded runs."""

import json
import os
import shutil
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, TypeAlias, cast

from reflexion_graph.engine.storage.feedback import is_feedback
from reflexion_graph.engine.storage.log import LogReader, is_log, is_record
from reflexion_graph.experiments.recorded.langsmith.project import ProjectRuns
from reflexion_graph.experiments.recorded.logs import LoggedRuns
from reflexion_graph.experiments.recorded.rows import RunRows
from reflexion_graph.experiments.recorded.run import RecordedRun
from reflexion_graph.experiments.recorded.times import Since, start_of

Source: TypeAlias = str | os.PathLike[str] | Iterable[Mapping[str, Any]]

PROJECT = "langsmith-project:"

_ABOUT_IDS = (
    'add_feedback takes the "id" of a result, and not that of a thread. If the log was rotated, name all its '
    "files with a pattern in quotes, such as 'runs.jsonl*'."
)


class RecordedRuns:
    """The runs of a source, one at a time. It can be read more than once.

        runs = RecordedRuns("runs.jsonl", since="7d")
        failed = sum(run.passed is False for run in runs)

    Iterating raises `ValueError` for a source that cannot be read.

    Args:
        source: A log, a pattern such as `runs.jsonl*` for a rotated one, a sheet of labels, a file of
            conversations, the rows of any of those, or `langsmith-project:NAME`.
        columns: Which column holds which field, as in `--columns`.
        since: Leave out the runs before this date, or older than an age such as `7d`.
        say: Is told which columns were taken for what, and how far a download has come.
    """

    def __init__(
        self,
        source: Source,
        *,
        columns: str | Mapping[str, str] | None = None,
        since: Since | None = None,
        say: Callable[[str], object] = lambda note: None,
    ) -> None:
        self.name = str(source) if isinstance(source, str | os.PathLike) else "examples"
        self.since = None if since is None else start_of(since)
        self.paths: list[Path] = []
        self.project: ProjectRuns | None = None
        self.log: LogReader | None = None
        self.rows: RunRows | None = None
        self._runs: Iterable[RecordedRun]
        if self.name.startswith(PROJECT):
            self._runs = self.project = ProjectRuns(self.name.removeprefix(PROJECT), columns, self.since, say)
            return
        if _is_pipe(source):
            with Path(self.name).open("rb") as pipe:
                source = self._saved(pipe)
        elif not isinstance(source, str | os.PathLike):
            source = list(source)
            if source and (is_record(source[0]) or is_feedback(source[0])):  # From a function as `log=`.
                source = self._saved(json.dumps(each, default=str).encode() + b"\n" for each in source)
        self.paths = _paths(source)
        if not _are_logs(self.paths):
            self._runs = self.rows = RunRows(source, self.name, columns, say)
        elif columns:
            raise ValueError(f"{self.name} is a log, which has no columns to name. Leave --columns out.")
        else:
            self.log = LogReader(*self.paths)
            self._runs = LoggedRuns(self.log, self.name)

    def __iter__(self) -> Iterator[RecordedRun]:
        for run in self._runs:
            if self.since and run.time is None:
                raise ValueError(
                    f"{self.name}: --since needs the time of each run, and run {run.id:.60} has none. "
                    "Name its column with --columns time=NAME."
                )
            if not self.since or (run.time or "") >= self.since:
                yield run

    def _saved(self, lines: Iterable[bytes]) -> Path:
        """A file with these lines, which lasts as long as this reader."""
        folder = mkdtemp()
        weakref.finalize(self, shutil.rmtree, folder)
        with (path := Path(folder, "runs")).open("wb") as file:
            file.writelines(lines)
        return path

    @property
    def is_live(self) -> bool:
        """Whether it is a log or a project, where feedback comes from whoever chose to give it."""
        return self.rows is None

    @property
    def damaged_lines(self) -> list[int]:
        """After a reading: the lines of a log that a crash had cut short."""
        return self.log.damaged if self.log else []

    @property
    def unknown_feedback(self) -> list[str]:
        """After a reading: the ids that have feedback, and no run in the source."""
        source = self.log or self.project
        return source.unknown_feedback if source else []

    @property
    def warnings(self) -> list[str]:
        """After a reading: what was left out, in sentences for the user."""
        found = []
        if damaged := self.damaged_lines:
            lines = "1 line" if len(damaged) == 1 else f"{len(damaged):,} lines"
            found.append(
                f"Left out {lines} that a crash had cut short, or that was still "
                f"being written. The first is line {damaged[0]}."
            )
        if unknown := self.unknown_feedback:
            ids = "1 unknown id" if len(unknown) == 1 else f"{len(unknown):,} unknown ids"
            advice = _ABOUT_IDS if self.log else "LangSmith may have deleted their traces."
            found.append(f"Left out the feedback for {ids}, such as {unknown[0]!r:.60}. {advice}")
        for reason, count in self.project.left_out.items() if self.project else ():
            found.append(f"Left out the traces that {reason}: {count:,}.")
        return found


def holds_recorded_runs(
    source: Source | Iterable[str], columns: str | Mapping[str, str] | None = None
) -> bool:
    """Whether a source says what an agent did, and is not a list of tasks. An iterator is used up."""
    if _is_pipe(source):  # Looking into it would use it up.
        return False
    try:
        runs = RecordedRuns(cast(Source, source), columns=columns)
        return runs.rows is None or runs.rows.has_outcomes()
    except ValueError:  # The reader of tasks says what is wrong with it, if anything is.
        return str(source).startswith(PROJECT) or _are_logs(_paths(cast(Source, source)))


def _is_pipe(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).is_fifo()


def _paths(source: Source) -> list[Path]:
    """The file, or else those that match the pattern, the oldest first."""
    if not isinstance(source, str | os.PathLike):
        return []
    path = Path(source)
    if path.exists() or "*" not in path.name:
        return [path]
    matching = filter(Path.is_file, path.parent.glob(path.name))
    return sorted(matching, key=lambda each: (each.stat().st_mtime, each)) or [path]


def _are_logs(paths: list[Path]) -> bool:
    """An empty file is a log that has no runs yet."""
    is_empty = len(paths) == 1 and paths[0].is_file() and not paths[0].stat().st_size
    return is_empty or len(paths) > 1 or any(map(is_log, paths))
