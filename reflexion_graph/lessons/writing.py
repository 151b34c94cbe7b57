"""Distil a lesson from a run, and store it."""

import json
import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from typing_extensions import TypedDict

from reflexion_graph.lessons.gate import cleaned, copies, says_the_same
from reflexion_graph.lessons.lesson import Lesson, new_lesson, short_id, without_nul
from reflexion_graph.lessons.store import LessonStore, taking_turns
from reflexion_graph.messages.layout import attempt_text, paragraphs, reviewer_messages
from reflexion_graph.models.replies import ask
from reflexion_graph.prompts import render
from reflexion_graph.roles import Request, Trial
from reflexion_graph.text import clip

KEPT_CHARACTERS = 2_000
MAX_TWINS = 50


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
        task=_kept(request.task["prompt"]),
        failed=_kept(attempt_text(failed)) if failed else None,
        feedback=_kept(failed["feedback"]) if failed else "",
        passed=_kept(attempt_text(passed)) if passed else None,
    )


def _kept(text: str) -> str:
    return without_nul(clip(text, KEPT_CHARACTERS))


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
    async with taking_turns(_writing(lesson_store.root)):
        if twins := await _twins(lesson_store, lesson):
            kept = await _merge(lesson_store, twins[0], lesson)
            if kept is twins[0]:
                return kept
        else:
            await lesson_store.save(kept := lesson)
        # Another process may have just stored the same. At least one of the two sees both, and both would
        # keep the same one. Only new lessons from runs are given up, never one that a person has touched.
        known = {each["id"] for each in twins} - {kept["id"]}
        rivals = [each for each in await _twins(lesson_store, kept) if each["id"] not in known]
        kept, *others = sorted(rivals or [kept], key=lambda each: (each["origin"]["created"], each["id"]))
        for copy in others:
            if copy["origin"]["run"] and copy["status"] == "active" and not copy["epoch"]:
                kept = await _merge(lesson_store, kept, copy)
                for key, origin in (await lesson_store.all(f"origins-{copy['id']}-")).items():
                    await lesson_store.put(f"origins-{kept['id']}-", key, origin)
                await lesson_store.remove(copy["id"])
        return kept


@lru_cache(maxsize=64)
def _writing(root: tuple[str, ...]) -> threading.Lock:
    return threading.Lock()


async def _twins(lesson_store: LessonStore, lesson: Lesson) -> list[Lesson]:
    candidates = await lesson_store.best(lesson["text"], MAX_TWINS, active=False)
    return [each for each in candidates if says_the_same(each["text"], lesson["text"])]


async def _merge(lesson_store: LessonStore, kept: Lesson, copy: Lesson) -> Lesson:
    """Record `copy` as a further origin of `kept`, which it may also confirm."""
    if kept["id"] != copy["id"]:
        await lesson_store.put(f"origins-{kept['id']}-", copy["id"], copy["origin"])
        if copy["confirmed"] and not kept["confirmed"]:
            kept = {**kept, "confirmed": True}
            await lesson_store.save(kept)
    return kept
