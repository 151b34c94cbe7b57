"""Distil a lesson from a run, and store it."""

import json
import threading
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any, NotRequired

from typing_extensions import TypedDict

from reflexion_graph.engine.messages.layout import attempt_text, paragraphs, reviewer_messages
from reflexion_graph.engine.models.replies import ask
from reflexion_graph.engine.text import clip
from reflexion_graph.memory.copying import found_in
from reflexion_graph.memory.examples.rows import example_steps
from reflexion_graph.memory.lessons.gate import cleaned, copies, is_copy, is_unsafe
from reflexion_graph.memory.lessons.lesson import ORIGIN_LIMIT, Lesson, new_lesson, short_id, without_nul
from reflexion_graph.memory.lessons.store import LessonStore, taking_turns
from reflexion_graph.memory.privacy import masked, masked_trial, private_values, texts_of_run
from reflexion_graph.prompts import render
from reflexion_graph.roles import Request, Step, Trial

KEPT_CHARACTERS = 2_000
MAX_CANDIDATES = 50  # The best matches of a new lesson, among which a copy is looked for.


class Experience(TypedDict):
    """What is kept of a run, for consolidation and as an example. It never holds the reference."""

    task: str
    failed: str | None
    feedback: str
    passed: str | None
    answer: NotRequired[str]  # This and `steps` are the two parts of `passed`, to show it as an example.
    steps: NotRequired[list[Step]]


def experience_of(request: Request, trials: Sequence[Trial]) -> Experience:
    """The task, the last trial that failed and the first that passed, without what is private in them."""
    failed = next((trial for trial in reversed(trials) if trial["passed"] is False), None)
    passed = next((trial for trial in trials if trial["passed"]), None)
    private = private_values(texts_of_run(request.task, trials))

    def kept(text: str) -> str:
        return without_nul(clip(masked(text, private), KEPT_CHARACTERS))

    failed, passed = failed and masked_trial(failed, private), passed and masked_trial(passed, private)
    run = Experience(
        task=kept(request.task["prompt"]),
        failed=kept(attempt_text(failed)) if failed else None,
        feedback=kept(failed["feedback"]) if failed else "",
        passed=kept(attempt_text(passed)) if passed else None,
    )
    if passed:
        run["answer"], run["steps"] = kept(passed["answer"]), example_steps(passed["steps"])
    return run


def described(request: Request, run: Experience) -> str:
    """The run's attempts, as a model is shown them."""
    failed, passed = run["failed"], run["passed"]
    return paragraphs(
        "" if failed is None else render(request, "run_failed", attempt=failed, feedback=run["feedback"]),
        "" if passed is None else render(request, "run_passed", attempt=passed),
    )


async def distil(
    request: Request, trials: Sequence[Trial], reference: Any, run_key: str, labels: Collection[str]
) -> Lesson | None:
    """A lesson from a failed and a passing trial, from a failure alone, or from a single success.

    `labels` are those of the trials' answers that are labels. A lesson about one must name the right one.
    """
    right = next((trial["answer"].strip() for trial in trials if trial["passed"]), None)
    if right is None and labels:  # Which label is right would be a guess.
        return None
    label = right if right in labels else None
    run = experience_of(request, trials)
    if label and run["failed"] is None:  # The actor knows this label. Advice would pull other tasks to it.
        return None
    if label:
        kind = "label"
    elif run["passed"] is None:
        kind = "failure"
    elif run["failed"] is None:
        kind = "success"
    else:
        kind = "contrast"
    asked = (
        render(request, "distil_label_request", label=label) if label else render(request, "distil_request")
    )
    messages = reviewer_messages(request, "distil", described(request, run), asked)
    reply = await ask(request.model, messages, save_as="distil")
    references = reference if isinstance(reference, list) else [reference]
    answers = [str(each) for each in references if each is not None]
    answers += [trial["answer"] for trial in trials if trial["passed"]]
    data = [request.task["prompt"], json.dumps(request.task["data"], ensure_ascii=False).replace("\\n", " ")]
    text = None if reply["problem"] else cleaned(reply["text"])
    if (
        text is None
        or (label and not found_in(text, [label]))
        or copies(text, data=data, answers=answers, labels=labels)
        or is_unsafe(text, texts_of_run(request.task, trials))
    ):
        return None
    return new_lesson(short_id(run_key), text, kind, clip(run["task"], ORIGIN_LIMIT), run_key)


async def keep(lesson_store: LessonStore, lesson: Lesson) -> Lesson:
    """Store a lesson, or merge it into a copy of it. A retired one does not come back this way."""
    async with taking_turns(_write_lock(lesson_store.root)):
        earlier = await _copies_of(lesson_store, lesson)
        if not earlier:
            await lesson_store.save(lesson)
            return await _settle_race(lesson_store, lesson, [])
        kept = await _merge(lesson_store, earlier[0], lesson)
        if kept == earlier[0]:  # It was not written again, so there was no race.
            return kept
        return await _settle_race(lesson_store, kept, earlier)


async def _settle_race(lesson_store: LessonStore, saved: Lesson, earlier: list[Lesson]) -> Lesson:
    """Merge the copies that other processes stored at the same moment, and return the one that stays.

    At least one of two writers sees both copies, and both would keep the older. Only new lessons from runs
    are given up, never one that a person has touched.
    """
    known = {each["id"] for each in earlier} - {saved["id"]}
    rivals = [each for each in await _copies_of(lesson_store, saved) if each["id"] not in known]
    kept, *others = sorted(rivals or [saved], key=lambda each: (each["origin"]["created"], each["id"]))
    for copy in others:
        if copy["origin"]["run"] and copy["status"] == "active" and not copy["epoch"]:
            kept = await _merge(lesson_store, kept, copy)
            for key, origin in (await lesson_store.all(f"origins-{copy['id']}-")).items():
                await lesson_store.put(f"origins-{kept['id']}-", key, origin)
            await lesson_store.remove(copy["id"])
    return kept


@lru_cache(maxsize=64)
def _write_lock(root: tuple[str, ...]) -> threading.Lock:
    return threading.Lock()


async def _copies_of(lesson_store: LessonStore, lesson: Lesson) -> list[Lesson]:
    candidates = await lesson_store.best(lesson["text"], MAX_CANDIDATES, active=False)
    return [each for each in candidates if is_copy(each["text"], lesson["text"])]


async def _merge(lesson_store: LessonStore, kept: Lesson, copy: Lesson) -> Lesson:
    """Record `copy` as a further origin of `kept`, which it may also confirm."""
    if kept["id"] != copy["id"]:
        await lesson_store.put(f"origins-{kept['id']}-", copy["id"], copy["origin"])
        if copy["confirmed"] and not kept["confirmed"]:
            kept = {**kept, "confirmed": True}
            await lesson_store.save(kept)
    return kept
