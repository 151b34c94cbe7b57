"""Show failures to the reflector: all that the actor saw and did, in the room that a request has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from reflexion_graph.engine.messages.conversation import Body, joined
from reflexion_graph.engine.text import clip
from reflexion_graph.experiments.learn.task_runs import TaskRun
from reflexion_graph.experiments.report.transcripts import MOST_ROOM, Entry, transcript
from reflexion_graph.prompts import fill

SHORTEST_PART = 200  # Characters.


class Part(NamedTuple):
    """A text or a conversation, with the prompt that words it and the field of that prompt."""

    prompt: str
    field: str
    content: str | Sequence[Entry]


@dataclass(frozen=True)
class Display:
    """Words failures with these prompts."""

    prompts: Mapping[str, str]

    def fitting(self, failures: Sequence[TaskRun], room: int) -> list[TaskRun]:
        """The first failure, and those after it that fit whole. One that is whole says more than two cut."""
        shown: list[TaskRun] = []
        for failure in failures:
            room -= len(self.text(_parts(failure), MOST_ROOM))
            if shown and room < 0:
                break
            shown.append(failure)
        return shown

    def described(self, failures: Sequence[TaskRun], room: int) -> Body:
        """Each task with its wrong attempt, and all that is known about what would have been right."""
        return joined(*(joined(list(each.view.media), self.text(_parts(each), room)) for each in failures))

    def labelled(self, failures: Sequence[TaskRun], room: int) -> Body:
        """Tasks with one label. A small model that reads the wrong label under each describes that one."""
        bodies, said = [], {""}
        for failure in failures:
            feedback = [] if failure.feedback in said else [_feedback(failure)]
            said.add(failure.feedback)
            bodies.append(
                joined(list(failure.view.media), self.text([*task_parts(failure), *feedback], room))
            )
        texts = [body for body in bodies if isinstance(body, str)]
        return "\n".join(texts) if len(texts) == len(bodies) else joined(*bodies)

    def text(self, parts: Sequence[Part], room: int) -> str:
        """The parts in about `room` characters. The short ones stay whole, and the others share the rest."""
        sizes = {at: len(_within(part.content, MOST_ROOM)) for at, part in enumerate(parts) if part.content}
        lines: dict[int, str] = {}
        for at in sorted(sizes, key=sizes.__getitem__):
            prompt, name, content = parts[at]
            limit = max(room // (len(sizes) - len(lines)), SHORTEST_PART)
            lines[at] = fill(self.prompts[prompt], **{name: _within(content, limit)})
            room -= len(lines[at])
        return "\n".join(lines[at] for at in sorted(lines))


def task_parts(run: TaskRun) -> list[Part]:
    view = run.view
    if not view.entries:
        asked = Part("learn_task", "task", run.task)
    elif run.failed and not view.reply:  # No wrong attempt follows, which would say that it failed.
        asked = Part("learn_wrong_run", "conversation", view.entries)
    else:
        asked = Part("learn_conversation", "conversation", view.entries)
    return [asked, Part("learn_data", "data", view.data), Part("learn_evidence", "evidence", view.evidence)]


def _attempt_parts(run: TaskRun) -> list[Part]:
    view = run.view
    return [
        Part("learn_attempt", "attempt", view.reply if view.entries else run.attempt),
        Part("learn_details", "details", view.details),
    ]


def correction_parts(run: TaskRun) -> list[Part]:
    said = [_feedback(run), Part("learn_diagnosis", "diagnosis", run.view.diagnosis)]
    if run.view.right_entries:
        right = Part("learn_right_run", "conversation", run.view.right_entries)
        return [*said, right, Part("learn_solution", "answer", run.right_answer or "")]
    return [*said, Part("learn_solution", "answer", run.solution or "")]


def _feedback(run: TaskRun) -> Part:
    return Part("learn_feedback", "feedback", run.feedback)


def _parts(run: TaskRun) -> list[Part]:
    return [*task_parts(run), *_attempt_parts(run), *correction_parts(run)]


def _within(content: str | Sequence[Entry], limit: int) -> str:
    return clip(content, limit) if isinstance(content, str) else transcript(content, limit)
