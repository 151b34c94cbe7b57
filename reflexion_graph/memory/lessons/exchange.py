"""Lessons as a YAML file that a team can read, edit and keep in git."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml
from langgraph.store.memory import InMemoryStore

from reflexion_graph.engine.runtime.driver import run_sync
from reflexion_graph.engine.text import read_utf8
from reflexion_graph.memory.lessons.gate import LESSON_LIMIT, cleaned
from reflexion_graph.memory.lessons.lesson import Lesson, new_lesson, reworded, short_id, with_status
from reflexion_graph.memory.lessons.store import FORMAT_VERSION, LessonStore

MAX_BYTES = 50_000_000

_EXPORTED_KEYS = ("id", "text", "status", "confirmed", "contradicts", "origin")


def load_lessons(path: str | os.PathLike[str], namespace: str = "default") -> InMemoryStore:
    """A store in memory with the lessons of a YAML file, as `reflexion lessons export` and `bench` write it.

    Example: `create_reflexion_agent(..., lessons=Lessons(frozen=True), store=load_lessons("lessons.yaml"))`.

    Args:
        path: The file. It is only read, so whatever the agent learns later stays in memory.
        namespace: The namespace to put the lessons in, which must be the agent's.
    """
    store = InMemoryStore()
    run_sync(LessonStore(store, namespace).save(*imported(Path(path), {})))
    return store


def exported(lessons: Iterable[Lesson]) -> str:
    """The lessons as YAML, in a fixed order and without counts, so that a diff shows what people changed."""
    ordered = sorted(lessons, key=lambda each: (each["origin"]["created"], each["id"]))
    entries = [{key: each[key] for key in _EXPORTED_KEYS if each[key] != []} for each in map(dict, ordered)]
    return yaml.safe_dump(
        {"format": FORMAT_VERSION, "lessons": entries}, sort_keys=False, allow_unicode=True, width=1000
    )


def checked_text(text: object) -> str:
    """A person's lesson on one line. Raises `ValueError` if it is junk or too long."""
    line = cleaned(text) if isinstance(text, str) else None
    if line is None:
        raise ValueError(f"A lesson is a sentence or two of at most {LESSON_LIMIT} characters.")
    return line


def imported(path: Path, known: Mapping[str, Lesson]) -> list[Lesson]:
    """The lessons that the file adds or changes. One bad entry refuses the whole file."""
    try:
        # Every value is read as text, so that `no` or `1e3` stays what was written.
        content = yaml.load(read_utf8(path, MAX_BYTES), getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except yaml.YAMLError as error:
        raise ValueError(f"{path}: not valid YAML. Put quotes around text with a colon. {error}") from None
    if isinstance(content, dict):
        content = _lowered(content)
        if content.get("format", "1") not in [str(version + 1) for version in range(FORMAT_VERSION)]:
            raise ValueError(
                f"{path}: has format {content['format']}, from a newer reflexion-graph. Upgrade to read it."
            )
        content = content.get("lessons")
    if not isinstance(content, list):
        raise ValueError(f'{path}: has no list under "lessons". See the form with: reflexion lessons export')
    by_text = {each["text"]: each["id"] for each in known.values()}
    lessons: dict[str, Lesson] = {}
    for number, entry in enumerate(content, 1):
        try:
            lesson = _lesson(_lowered(entry) if isinstance(entry, dict) else {"text": entry}, known, by_text)
            if lessons.setdefault(lesson["id"], lesson)["text"] != lesson["text"]:
                raise ValueError(f"The id {lesson['id']} is used twice. Leave it out for a new lesson.")
        except ValueError as error:
            raise ValueError(f"{path}, lesson {number}: {error}") from None
    return [each for each in lessons.values() if each != known.get(each["id"])]


def _lowered(entry: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in entry.items()}


def _lesson(entry: dict[str, Any], known: Mapping[str, Lesson], by_text: Mapping[str, str]) -> Lesson:
    if "text" not in entry:
        raise ValueError('It has no "text". Put quotes around text with a colon.')
    text = checked_text(entry["text"])
    id = str(entry.get("id") or by_text.get(text) or short_id(text))
    lesson = reworded(known[id], text) if id in known else new_lesson(id, text, "person")
    status, confirmed = (str(entry.get(key, dict(lesson)[key])).lower() for key in ("status", "confirmed"))
    if not re.fullmatch(r"[a-z0-9]{1,40}", id):
        raise ValueError(
            f"The id {id!r} is not made of small letters and digits. Leave it out for a new lesson."
        )
    if status not in ("active", "retired", "merged") or confirmed not in ("true", "false", "yes", "no"):
        raise ValueError('"status" must be active, retired or merged, and "confirmed" true or false.')
    lesson = {**with_status(lesson, status), "confirmed": confirmed in ("true", "yes")}
    origin, contradicts = entry.get("origin"), entry.get("contradicts")
    if isinstance(origin, dict):
        lesson["origin"] = {key: str(origin.get(key, was)) for key, was in lesson["origin"].items()}  # type: ignore[typeddict-item]
    lesson["contradicts"] = [str(each) for each in contradicts] if isinstance(contradicts, list) else []
    return lesson
