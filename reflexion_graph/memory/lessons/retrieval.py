"""Find the lessons, and the examples, that suit a task."""

import re
from collections.abc import Mapping
from typing import Any

from reflexion_graph.engine.messages.layout import numbered, reviewer_messages
from reflexion_graph.engine.models.replies import ask
from reflexion_graph.engine.records import Example
from reflexion_graph.engine.text import clip
from reflexion_graph.engine.text.words import terms
from reflexion_graph.memory.examples.search import QUERY_LIMIT, query_for
from reflexion_graph.memory.lessons.lesson import ORIGIN_LIMIT, Lesson
from reflexion_graph.memory.lessons.settings import Lessons
from reflexion_graph.memory.lessons.store import LessonStore, as_example
from reflexion_graph.prompts import render
from reflexion_graph.roles import Request

CANDIDATES = 30

_PICKS = re.compile(
    r"(?:^|:|\b(?:are|is|pick|choose) )[^\w\n:]{0,6}+(?:(?:lessons?|numbers?) )?"
    r"(\d{1,3}\b(?:[ ,]++(?:and )?\d{1,3}\b)*+)(?! (?:(?:do|does|is|are) not|do(?:es)?n't))",
    re.I | re.MULTILINE,
)


async def retrieve(lesson_store: LessonStore, request: Request, settings: Lessons) -> list[Lesson]:
    """The best active lessons for the task, by the kind of retrieval that the settings name."""
    query = clip(request.task["prompt"], QUERY_LIMIT)
    found = await _best(lesson_store, request, settings, query)
    return [lesson for lesson in found if _holds_for(lesson, request.task["prompt"])]


def _holds_for(lesson: Lesson, task: str) -> bool:
    """A lesson about a label holds only if half of the words of its own task and of this one are shared.

    A small model gives a label that it is advised of whether or not the advice fits.
    """
    if lesson["origin"]["kind"] != "label" or lesson["earlier_texts"]:
        return True
    own, other = set(terms(lesson["origin"]["task"])), set(terms(clip(task, ORIGIN_LIMIT)))
    return 2 * len(own & other) >= (len(own) + len(other)) / 2


async def _best(lesson_store: LessonStore, request: Request, settings: Lessons, query: str) -> list[Lesson]:
    indexed = bool(getattr(lesson_store.store, "index_config", None))
    if settings.retrieval == "vector" or (settings.retrieval == "auto" and indexed):
        if hasattr(lesson_store.store, "index_config") and not indexed:  # It would ignore the query.
            raise ValueError("Retrieval by vector needs a store with an index.")
        return await lesson_store.similar(query, settings.count)
    if settings.retrieval != "model":
        return await lesson_store.best(query, settings.count)

    # The model also sees lessons that share no word with the task, as far as there is room.
    candidates = await lesson_store.best(query, CANDIDATES, fill=True)
    if not candidates:
        return []
    listed = render(
        request, "pick_request", lessons=numbered(each["text"] for each in candidates), count=settings.count
    )
    reply = await ask(
        request.model, reviewer_messages(request, "pick_lessons", listed), save_as="pick_lessons"
    )
    picks = _picks_in(reply["text"])
    return [candidates[pick - 1] for pick in picks if 0 < pick <= len(candidates)][: settings.count]


def _picks_in(reply: str) -> list[int]:
    """The numbers that start a line or follow a label, unlike that in "none of the 3 applies"."""
    lists = " ".join(_PICKS.findall(reply))
    return list(dict.fromkeys(int(number) for number in re.findall(r"\d+", lists)))


async def examples_for(lesson_store: LessonStore, task: Mapping[str, Any], count: int) -> list[Example]:
    """The most similar runs that passed, the nearest first."""
    runs = await lesson_store.best_successes(query_for(task), count)
    return [as_example(key, run) for key, run in runs.items()]
