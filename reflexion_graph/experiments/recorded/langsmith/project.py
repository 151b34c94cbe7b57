"""A LangSmith project as a source of recorded runs."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from langsmith import LangsmithError
from langsmith.utils import LangSmithError, LangSmithNotFoundError

from reflexion_graph.engine.storage.feedback import Feedback, latest_feedback
from reflexion_graph.engine.tables import Columns
from reflexion_graph.engine.tables.cells import field_name, is_filled
from reflexion_graph.engine.tables.names import names_of
from reflexion_graph.engine.text import without_secrets
from reflexion_graph.experiments.datasets.langsmith import retrying_client
from reflexion_graph.experiments.recorded.cells import as_score
from reflexion_graph.experiments.recorded.langsmith.copy import Copy, only_download, open_copy, path_of
from reflexion_graph.experiments.recorded.langsmith.download import Download
from reflexion_graph.experiments.recorded.langsmith.traces import answer_in, as_run, has_no_ending
from reflexion_graph.experiments.recorded.run import RecordedRun
from reflexion_graph.experiments.recorded.times import as_time

_KEYS = ("score", "verdict")  # For these, `--columns` names a key of feedback.
_IN_A_RUN = ("messages", "prompt", "answer", "group")  # And for these, a path such as `inputs.question`.
_FROM_PEOPLE = ("api", "app")  # The other sources of feedback are evaluators.


@dataclass(frozen=True)
class _Downloaded:
    path: Path
    ids: list[str]
    feedback: dict[str, Feedback]  # By the id of the root run.
    verdicts: dict[str, Feedback]
    unknown: list[str]


class ProjectRuns:
    """The root runs of a project. The first reading downloads what the local copy lacks."""

    def __init__(
        self,
        project: str,
        given: str | Mapping[str, str] | None,
        since: str | None,
        say: Callable[[str], object],
    ) -> None:
        if not project.strip():
            raise ValueError("Name the project, as in langsmith-project:support.")
        self._project, self._since = project, since
        self._say: Callable[[str], object] = lambda note: say(f"LangSmith's project {project!r}: {note}")
        self._columns = Columns(given, names_of(*_KEYS, *_IN_A_RUN))
        self.left_out: Counter[str] = Counter()

    def __iter__(self) -> Iterator[RecordedRun]:
        found, left_out, seen = self._downloaded, Counter[str](), set[str]()
        with open_copy(found.path) as copy:
            for number, (root, thread, calls) in enumerate(copy.runs(found.ids), 1):
                if has_no_ending(root):
                    left_out["had not ended, were paused or were cancelled"] += 1
                    continue
                named = self._named_in(root)
                seen |= named.keys()
                try:
                    run = as_run(root, number, calls, named)
                except (ValueError, TypeError, LookupError, AttributeError):
                    left_out["have inputs or outputs that could not be read"] += 1
                    continue
                verdict = found.verdicts.get(run.id)
                yield replace(
                    run,
                    thread=thread,
                    group=str(named["group"]) if "group" in named else thread,
                    feedback=found.feedback.get(run.id),
                    verdict=verdict.label(None) if verdict else run.verdict,
                )
        self.left_out = left_out
        absent = [field for field in _IN_A_RUN if field in self._columns.given and field not in seen]
        if absent and found.ids:
            field = absent[0]
            raise ValueError(
                f"No run of LangSmith's project {self._project!r} has {self._columns.paths[field]!r}. Name a "
                f"key of its inputs, outputs or metadata, as in --columns {field}=inputs.NAME."
            )

    @property
    def unknown_feedback(self) -> list[str]:
        """With `since`, feedback on an earlier run cannot be told from feedback on none."""
        return [] if self._since else self._downloaded.unknown

    def _named_in(self, root: Mapping[str, Any]) -> dict[str, Any]:
        parts = {key: root.get(key) or {} for key in ("metadata", "inputs", "outputs")}
        keys = {field_name(key): value for part in parts.values() for key, value in part.items()}
        row = self._columns.opened(keys | parts)
        given = self._columns.given
        return {field: row[given[field]] for field in _IN_A_RUN if is_filled(row.get(given.get(field, "")))}

    @cached_property
    def _downloaded(self) -> _Downloaded:
        client = retrying_client()
        try:
            try:
                project_id = str(client.read_project(project_name=self._project).id)
            except LangSmithNotFoundError:
                raise ValueError(f"LangSmith has no project named {self._project!r}.") from None
            path = path_of(project_id)
            with open_copy(path) as copy, only_download(path):
                download = Download(client, project_id, copy, self._since, self._say)
                download.runs()
                outcomes, verdicts = self._outcomes(download), self._under("verdict", download)
                ids = copy.ids()
                feedback = _by_run(outcomes, copy)
                unknown = sorted(feedback.keys() - set(ids))
                return _Downloaded(path, ids, feedback, _by_run(verdicts, copy), unknown)
        except (LangSmithError, LangsmithError) as error:  # The SDK has two families of errors.
            raise ValueError(
                f"LangSmith did not send the project {self._project!r}: {without_secrets(str(error)):.200} "
                "Check LANGSMITH_API_KEY and LANGSMITH_ENDPOINT. The same command resumes the download."
            ) from None

    def _outcomes(self, download: Download) -> list[dict[str, Any]]:
        """The feedback under the key that was chosen, or else all that people gave."""
        if "score" in self._columns.paths:
            return self._under("score", download)
        given = [
            each
            for each in download.feedback(source=_FROM_PEOPLE)
            if each["source"] in (None, *_FROM_PEOPLE) and each["key"] != self._columns.paths.get("verdict")
        ]
        keys = Counter(each["key"] for each in given if _says_right_or_wrong(each))
        if len(keys) > 1:
            listed = ", ".join(f"{key} ({count:,})" for key, count in keys.most_common(20))
            raise ValueError(
                f"LangSmith's project {self._project!r} has feedback under several keys: {listed}. Say which "
                f"tells right from wrong, as in --columns score={keys.most_common(1)[0][0]}."
            )
        if keys:
            self._say(f'the feedback "{next(iter(keys))}" is the score. To change that, pass --columns.')
        else:
            self._say("no person has scored a run. To use an evaluator's scores, pass --columns score=KEY.")
        return given

    def _under(self, field: str, download: Download) -> list[dict[str, Any]]:
        if (key := self._columns.paths.get(field)) is None:
            return []
        found = [each for each in download.feedback(key=[key]) if each["key"] == key]
        if not found and not self._since:
            raise ValueError(f"LangSmith's project {self._project!r} has no feedback with the key {key!r}.")
        return found


def _says_right_or_wrong(feedback: Mapping[str, Any]) -> bool:
    return feedback["score"] is not None or as_score(feedback["value"]) is not None


def _by_run(given: list[dict[str, Any]], copy: Copy) -> dict[str, Feedback]:
    """Feedback on a step counts for its trace, and feedback on a thread for the turn that it followed."""
    found = []
    for each in sorted(given, key=lambda each: datetime.fromisoformat(each["modified_at"]).timestamp()):
        time, thread = as_time(each["modified_at"]), each["feedback_thread_id"]
        score = as_score(each["value"] if each["score"] is None else each["score"])
        if score is None and each["score"] is not None:
            raise ValueError(
                f"LangSmith's feedback {each['key']!r} has the score {each['score']}, and a score must be "
                "from 0 for wrong to 1 for right. Choose another key with --columns score=KEY."
            )
        feedback = Feedback(score, answer_in(each["correction"]) or None, each["comment"] or "", time)
        turn = thread and (copy.last_run_of(thread, time) or thread)
        if id := each["trace_id"] or each["run_id"] or turn:
            found.append((id, feedback))
    return latest_feedback(found)
