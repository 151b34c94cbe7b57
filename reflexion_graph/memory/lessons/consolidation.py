"""Go over a batch of runs, and add, edit and merge lessons, as ExpeL does (Zhao et al. 2023)."""

import re
from dataclasses import dataclass
from itertools import islice

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage, SystemMessage

from reflexion_graph.engine.messages.layout import numbered, paragraphs
from reflexion_graph.engine.models.replies import ask
from reflexion_graph.engine.text import clip
from reflexion_graph.memory.lessons.distilling import Experience, described, keep
from reflexion_graph.memory.lessons.gate import cleaned, copies, is_unsafe
from reflexion_graph.memory.lessons.lesson import Lesson, new_lesson, reworded, short_id, with_status
from reflexion_graph.memory.lessons.store import LessonStore
from reflexion_graph.prompts import render
from reflexion_graph.roles import Request, Task

BATCH_RUNS, BATCH_LESSONS = 8, 30
RUN_LIMIT = 2_000  # Characters that the model is shown of one run.

_OPERATION = re.compile(
    r"^[^\w\n]*+(ADD|EDIT|MERGE|CONFLICT)\b\**((?:[ ,#&]|and|\d{1,3}+)*+)\**(?::\**(.*))?$", re.I | re.M
)
_PLACEHOLDER = re.compile(r"<.*>")  # The request's own form, repeated.


@dataclass(frozen=True)
class Change:
    """One operation that the model asked for.

    Args:
        operation: `ADD`, `EDIT`, `MERGE` or `CONFLICT`.
        before: The lessons that it names, as they were.
        after: Those lessons as they will be, or the new one.
    """

    operation: str
    before: list[Lesson]
    after: list[Lesson]


@dataclass(frozen=True)
class Proposal:
    """The changes that a model proposed, and the keys of the runs that it was shown."""

    changes: list[Change]
    runs: list[str]


async def propose(lesson_store: LessonStore, model: BaseChatModel) -> Proposal:
    """Make one model call, on runs that no applied proposal has seen. Nothing is written."""
    seen = await lesson_store.all("consolidated")
    unseen = ((key, run) for key, run in (await lesson_store.all("runs")).items() if key not in seen)
    runs = dict(islice(unseen, BATCH_RUNS))
    tasks = [run["task"] for run in runs.values()]
    lessons = await lesson_store.best(" ".join(tasks), BATCH_LESSONS, fill=True)
    if not runs and len(lessons) < 2:
        return Proposal([], [])

    reply = await _ask_for_operations(model, list(runs.values()), lessons)
    answers = [run["passed"] or "" for run in runs.values()]
    shown = [*tasks, *answers, *(run[part] or "" for run in runs.values() for part in ("failed", "feedback"))]
    by_number = dict(enumerate(lessons, 1))
    changes = []
    for operation, listed, written in _OPERATION.findall(reply):
        numbers = list(dict.fromkeys(map(int, re.findall(r"\d+", listed))))
        if operation.upper() == "ADD":  # A number there is the new lesson's own.
            numbers = []
        if not all(number in by_number and by_number[number]["status"] == "active" for number in numbers):
            continue
        text = cleaned(written)
        if text and (_PLACEHOLDER.fullmatch(text) or copies(text, data=tasks, answers=answers)):
            text = None
        if text and is_unsafe(text, shown):
            text = None
        named = [by_number[number] for number in numbers]
        if after := _changed(operation.upper(), named, text):
            changes.append(Change(operation.upper(), named, after))
            by_number.update(zip(numbers, after, strict=False))  # A later line may name them again.
    return Proposal(changes, list(runs))


async def apply(lesson_store: LessonStore, proposal: Proposal) -> list[Change]:
    """Store the changes, and return those that were made: a lesson that has changed since is left alone."""
    made = []
    for change in proposal.changes:
        if [await lesson_store.get("texts", each["id"]) for each in change.before] != change.before:
            continue
        if change.operation == "ADD":
            made.append(Change("ADD", [], [await keep(lesson_store, change.after[0])]))
            continue
        if change.operation == "MERGE":
            kept, *others = change.before
            for other in others:
                await lesson_store.put(f"origins-{kept['id']}-", other["id"], other["origin"])
        await lesson_store.save(*change.after)
        made.append(change)
    for key in proposal.runs:
        await lesson_store.put("consolidated", key, {"seen": True})
    return made


async def _ask_for_operations(model: BaseChatModel, runs: list[Experience], lessons: list[Lesson]) -> str:
    """The whole lines of the model's reply."""
    request = Request(task=Task(prompt="", history=[], data={}), model=model)
    accounts = [
        clip(paragraphs(render(request, "task", task=run["task"]), described(request, run)), RUN_LIMIT)
        for run in runs
    ]
    listed = numbered(each["text"] for each in lessons)
    material = render(request, "consolidate_request", runs=paragraphs(*accounts), lessons=listed)
    reply = await ask(model, [SystemMessage(render(request, "consolidate")), HumanMessage(material)])
    return reply["text"].rpartition("\n")[0] if reply["problem"] else reply["text"]


def _changed(operation: str, named: list[Lesson], text: str | None) -> list[Lesson]:
    """The lessons after an operation, or none if it lacks the text or the lessons that it needs."""
    if operation == "ADD" and text:
        return [new_lesson(short_id(text), text, "consolidation")]
    if operation == "EDIT" and text and len(named) == 1:
        return [reworded(named[0], text)]
    if operation == "MERGE" and text and len(named) > 1:
        return [reworded(named[0], text), *(with_status(other, "merged") for other in named[1:])]
    if operation == "CONFLICT" and len(named) > 1:
        ids = {each["id"] for each in named}
        return [
            {**each, "contradicts": sorted({*each["contradicts"], *ids} - {each["id"]})} for each in named
        ]
    return []
