"""Distil a lesson from a run, and put it on the lesson_store."""

import json
from collections.abc import Sequence
from typing import Any

from typing_extensions import TypedDict

from reflexion_graph.lessons.gate import cleaned, copies, says_the_same
from reflexion_graph.lessons.store import Lesson, LessonStore, new_lesson, short_id
from reflexion_graph.prompts import render
from reflexion_graph.prompts.layout import attempt_text, paragraphs, reviewer_messages
from reflexion_graph.roles import Request, Trial
from reflexion_graph.runtime.replies import ask
from reflexion_graph.text import clip

KEPT_CHARACTERS = 2_000


class Experience(TypedDict):
    """What is kept of a run, for consolidation and as an example. It never holds the reference."""

    task: str
    failed: str | None
    feedback: str
    passed: str | None


def experience_of(request: Request, trials: Sequence[Trial]) -> Experience:
    failed = next((trial for trial in reversed(trials) if trial["passed"] is False), None)
    passed = next((trial for trial in trials if trial["passed"]), None)
    return Experience(
        task=clip(request.task["prompt"], KEPT_CHARACTERS),
        failed=clip(attempt_text(failed), KEPT_CHARACTERS) if failed else None,
        feedback=clip(failed["feedback"], KEPT_CHARACTERS) if failed else "",
        passed=clip(attempt_text(passed), KEPT_CHARACTERS) if passed else None,
    )


def described(request: Request, run: Experience) -> str:
    failed, passed = run["failed"], run["passed"]
    return paragraphs(
        "" if failed is None else render(request, "run_failed", attempt=failed, feedback=run["feedback"]),
        "" if passed is None else render(request, "run_passed", attempt=passed),
    )


async def distil(request: Request, trials: Sequence[Trial], reference: Any, run_key: str) -> Lesson | None:
    """A lesson from a failed and a passing trial, from a failure alone, or from a single success."""
    run = experience_of(request, trials)
    kind = "failure" if run["passed"] is None else "success" if run["failed"] is None else "contrast"
    messages = reviewer_messages(
        request, "distil", described(request, run), render(request, "distil_request")
    )
    reply = await ask(request.model, messages, save_as="distil")
    answers = [
        str(each) for each in (reference if isinstance(reference, list) else [reference]) if each is not None
    ]
    answers += [trial["answer"] for trial in trials if trial["passed"]]
    data = [request.task["prompt"], json.dumps(request.task["data"], ensure_ascii=False).replace("\\n", " ")]
    text = None if reply["problem"] else cleaned(reply["text"])
    if text is None or copies(text, data=data, answers=answers):
        return None
    return new_lesson(short_id(run_key), text, kind, clip(request.task["prompt"], 300), run_key)


async def keep(lesson_store: LessonStore, lesson: Lesson) -> Lesson:
    """Store a lesson, or merge it into one that says the same. A retired one does not come back this way."""
    candidates: list[Lesson] = (await lesson_store.catalogue(active=False)).best(lesson["text"], 20)
    twin = next((each for each in candidates if says_the_same(each["text"], lesson["text"])), None)
    if twin is None:
        await lesson_store.save(lesson)
        return lesson
    if twin["id"] != lesson["id"]:
        await lesson_store.put(f"origins-{twin['id']}-", lesson["id"], lesson["origin"])
        if lesson["confirmed"] and not twin["confirmed"]:
            twin = {**twin, "confirmed": True}
            await lesson_store.save(twin)
    return twin
