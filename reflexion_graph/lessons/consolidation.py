"""Go over a batch of runs, and add, edit and merge lessons, as ExpeL does (Zhao et al. 2023)."""

import re

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage, SystemMessage

from reflexion_graph.lessons.gate import cleaned, copies
from reflexion_graph.lessons.lesson import Lesson, new_lesson, reworded, short_id, with_status
from reflexion_graph.lessons.store import LessonStore
from reflexion_graph.lessons.writing import described, keep
from reflexion_graph.messages.layout import numbered, paragraphs
from reflexion_graph.models.replies import ask
from reflexion_graph.prompts import render
from reflexion_graph.roles import Request, Task
from reflexion_graph.text import clip

BATCH_RUNS, BATCH_LESSONS = 8, 30

_OPERATION = re.compile(
    r"^\W*(ADD|EDIT|MERGE|CONFLICT)\b\**((?:[ ,#&]|and|\d{1,3})*)\**(?::\**(.*))?$", re.I | re.M
)


async def consolidate(lesson_store: LessonStore, model: BaseChatModel, prompts: dict[str, str]) -> list[str]:
    """One model call, on runs that no earlier call has seen. Returns a line for each change."""
    seen = await lesson_store.all("consolidated")
    runs = dict(
        [(key, run) for key, run in (await lesson_store.all("runs")).items() if key not in seen][:BATCH_RUNS]
    )
    lessons = await lesson_store.best(
        " ".join(run["task"] for run in runs.values()), BATCH_LESSONS, fill=True
    )
    if not runs and len(lessons) < 2:
        return []

    request = Request(task=Task(prompt="", history=[], data={}), model=model, prompts=prompts)
    accounts = [
        clip(paragraphs(render(request, "task", task=run["task"]), described(request, run)), 2_000)
        for run in runs.values()
    ]
    material = render(
        request,
        "consolidate_request",
        runs=paragraphs(*accounts),
        lessons=numbered(each["text"] for each in lessons),
    )
    reply = await ask(model, [SystemMessage(render(request, "consolidate")), HumanMessage(material)])
    whole_lines = reply["text"].rpartition("\n")[0] if reply["problem"] else reply["text"]
    data, answers = [run["task"] for run in runs.values()], [run["passed"] or "" for run in runs.values()]

    changes = []
    for name, numbers, written in _OPERATION.findall(whole_lines):
        positions = [int(number) - 1 for number in dict.fromkeys(re.findall(r"\d+", numbers))]
        text = cleaned(written)
        text = text if text and not copies(text, data=data, answers=answers) else None
        if all(0 <= at < len(lessons) for at in positions):
            named = [await lesson_store.get("texts", lessons[at]["id"]) for at in positions]
            if all(each and each["status"] == "active" for each in named):
                changes += await _apply(lesson_store, name.upper(), named, text)
    for key in runs:
        await lesson_store.put("consolidated", key, {"seen": True})
    return changes


async def _apply(
    lesson_store: LessonStore, operation: str, named: list[Lesson], text: str | None
) -> list[str]:
    ids = [each["id"] for each in named]
    if operation == "ADD" and text:
        added = await keep(lesson_store, new_lesson(short_id(text), text, "consolidation"))
        return [f"Added {added['id']}: {text}"]
    if operation == "EDIT" and text and len(named) == 1:
        await lesson_store.save(reworded(named[0], text))
        return [f"Edited {ids[0]}: {text}"]
    if operation == "MERGE" and text and len(named) > 1:
        for other in named[1:]:
            await lesson_store.put(f"origins-{ids[0]}-", other["id"], other["origin"])
        await lesson_store.save(
            reworded(named[0], text), *(with_status(other, "merged") for other in named[1:])
        )
        return [f"Merged {', '.join(ids[1:])} into {ids[0]}: {text}"]
    if operation == "CONFLICT" and len(named) > 1:
        for each in named:
            await lesson_store.save(
                {**each, "contradicts": sorted({*each["contradicts"], *ids} - {each["id"]})}
            )
        return [f"Flagged as contradicting each other: {', '.join(ids)}"]
    return []
