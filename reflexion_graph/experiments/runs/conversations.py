"""The runs that a log's page holds, each with its whole conversation. Together they have a bounded size."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from markupsafe import escape

from reflexion_graph.engine.text import clip
from reflexion_graph.experiments.recorded.run import RecordedRun
from reflexion_graph.experiments.report.cases import Case, Link, ShownMessage, ShownRun, shown_trials
from reflexion_graph.experiments.report.causes import is_tool_error, share_a_cause
from reflexion_graph.experiments.report.formatting import as_text, gist
from reflexion_graph.experiments.report.page import TEXT_LIMIT
from reflexion_graph.experiments.report.transcripts import Entry, entries_of_messages
from reflexion_graph.experiments.runs.diagnosed import Diagnosed
from reflexion_graph.experiments.runs.log_figures import Log, LoggedRun
from reflexion_graph.experiments.runs.summary_text import moment

PAGE_LIMIT = 8_000_000  # Bytes, about, of all the conversations.
MESSAGE_LIMIT, CONVERSATION_LIMIT = 20_000, 500_000  # Characters. A cut is marked.
MARKUP = 120  # Bytes around one text.
NEARBY_TURNS = 15  # The turns of its thread, on each side, that come with a run.

_SPEAKERS = {"system": "System prompt", "user": "User", "agent": "Agent", "tool": "Tool result"}


class _Outline(NamedTuple):
    """What it takes to choose a run, and to link to it."""

    size: int
    request: str  # How the user began it.
    last_step: int | None  # The agent's.
    errors: list[tuple[int, str]]  # Those of its tools, each with the step that made the call.


class Conversations:
    """Takes the first run of each list, then the second of each, and so on, until the page is full."""

    def __init__(self, log: Log, lists: Iterable[Sequence[LoggedRun]], diagnosed: Diagnosed | None) -> None:
        self._log = log
        self._diagnoses = diagnosed.found.by_id if diagnosed and diagnosed.found else {}
        listed = dict.fromkeys(run for row in zip_longest(*lists) for run in row if run)
        self._turns = _nearby_turns(log.runs, listed)
        wanted = {each.id: each for run in listed for each in (run, *self._turns.get(run.id, ()))}
        self._outlines: dict[str, _Outline] = {}
        outlines = {run.id: self._outline(run, wanted[run.id]) for run in log.source if run.id in wanted}

        self._held: dict[str, LoggedRun] = {}
        room = PAGE_LIMIT
        for name, run in wanted.items():
            if name in outlines and outlines[name].size <= room:
                self._held[name], self._outlines[name] = run, outlines[name]
                room -= outlines[name].size

    def __len__(self) -> int:
        return len(self._held)

    def __iter__(self) -> Iterator[Case]:
        return (self._case(run, self._held[run.id]) for run in self._log.source if run.id in self._held)

    def links(self, runs: Iterable[LoggedRun], cause: str = "") -> list[Link]:
        """To those of the runs that the page holds. A failed one opens where it went wrong."""
        return [self._link(run, cause) for run in runs if run.id in self._held]

    def _link(self, run: LoggedRun, cause: str) -> Link:
        outline, diagnosis = self._outlines[run.id], self._diagnoses.get(run.id)
        steps = [step for step, error in outline.errors if cause and share_a_cause(cause, error)]
        if diagnosis and not steps:
            steps = [diagnosis.step]
        step = steps[0] if steps else outline.last_step if run.trouble == "failures" else None
        return Link(_name(run), outline.request, trial=step)

    def _outline(self, recorded: RecordedRun, run: LoggedRun) -> _Outline:
        case, messages = self._case(recorded, run), recorded.messages
        trials = [text for trial in shown_trials(case, case.runs[0]) for _, text, _ in trial.texts]
        others = [case.expected, *case.facts.values(), *case.runs[0].facts.values(), *trials]
        texts = [each.text for each in case.conversation]
        texts += [clip(as_text(each), TEXT_LIMIT) for each in others if each]
        size = sum(len(escape(text).encode(errors="replace")) + MARKUP for text in texts)

        last_step, errors = None, []
        for step, message in enumerate(messages, 1):
            if message.type == "ai":
                last_step = step
            elif message.type == "tool" and last_step and is_tool_error(message.text):
                errors.append((last_step, clip(f"{message.name}: {message.text}", TEXT_LIMIT)))
        size += 2 * MARKUP * len(self._turns.get(run.id, ()))
        return _Outline(size, gist(case.prompt), last_step, errors)

    def _case(self, recorded: RecordedRun, run: LoggedRun) -> Case:
        entries = entries_of_messages(recorded.messages)
        # In a whole conversation, the last request is often no more than a goodbye.
        opening = (each.text for each in entries if each.role == "user" and recorded.conversation)
        turns = [each for each in self._turns.get(run.id, ()) if each.id in self._outlines]
        return Case(
            id=_name(run),
            prompt=next(opening, recorded.prompt),
            conversation=list(self._messages(recorded, entries)),
            related=[Link(_name(each), self._outlines[each.id].request) for each in turns],
            expected=recorded.reference,
            facts={
                "What the user got": recorded.sent,
                "Data": recorded.task["data"],
                "Images and files that the log does not hold": recorded.media_left_out or None,
            },
            runs=[
                ShownRun(
                    name=moment(run.time) if run.time else "Outcome",
                    outcome=run.ending,
                    good=run.passed if run.has_outcome else None,
                    trials=recorded.trials if len(recorded.trials) > 1 else (),
                    facts=self._facts(recorded),
                    was_replaced=recorded.sent is not None,
                )
            ],
        )

    def _messages(self, run: RecordedRun, entries: Sequence[Entry]) -> Iterator[ShownMessage]:
        diagnosis = self._diagnoses.get(run.id)
        limit = min(MESSAGE_LIMIT, max(CONVERSATION_LIMIT // max(len(entries), 1), MARKUP))
        for step, entry in enumerate(entries, 1):
            label = f"{step}. {_SPEAKERS[entry.role]}"
            if run.sent is not None and step == len(entries) and entry.role == "agent":
                label += ": an answer that was not sent"
            text = clip(as_text("\n".join(filter(None, (entry.text, entry.calls)))), limit)
            style = "feedback" if entry.role == "tool" and is_tool_error(entry.text) else entry.role
            mistake = diagnosis.reason if diagnosis and diagnosis.step == step else ""
            yield ShownMessage(label, text or "(no text)", style, mistake)

    def _facts(self, run: RecordedRun) -> dict[str, object]:
        feedback = run.feedback
        names = {
            "Id": run.id,
            "Thread": run.thread,
            "Trace id": run.trace_id,
            "Playbook": run.playbook and self._log.playbook_names[run.playbook],
            "Metadata": run.metadata and as_text(run.metadata),
        }
        return {
            "Why it ended": run.reason,
            "The evaluator's feedback": run.trials[0]["feedback"] if len(run.trials) == 1 else None,
            "Score": feedback and feedback.score,
            "Comment": run.note,
            "Correction": feedback and feedback.correction,
            "Record": "\n".join(f"{name}: {value}" for name, value in names.items() if value),
        }


def _name(run: LoggedRun) -> str:
    return f"Run {run.number}"


def _nearby_turns(runs: Iterable[LoggedRun], listed: Iterable[LoggedRun]) -> dict[str, list[LoggedRun]]:
    """By a run's id: the other turns of its thread around it. Only listed runs' threads are read."""
    wanted = {run.thread for run in listed} - {None}
    threads = defaultdict(list)
    for run in runs:
        if run.thread in wanted:
            threads[run.thread].append(run)
    return {
        run.id: turns[max(at - NEARBY_TURNS, 0) : at] + turns[at + 1 : at + 1 + NEARBY_TURNS]
        for turns in threads.values()
        for at, run in enumerate(turns)
    }
