"""Lessons as a YAML file that a team can read, edit and keep in git."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from reflexion_graph.lessons.gate import LESSON_LIMIT, cleaned
from reflexion_graph.lessons.lesson import Lesson, new_lesson, reworded, short_id, with_status
from reflexion_graph.lessons.store import FORMAT_VERSION
from reflexion_graph.text import read_text

MAX_BYTES = 50_000_000


def exported(lessons: Iterable[Lesson]) -> str:
    """In a fixed order and without counts, so that a diff shows only what people changed."""
    ordered = sorted(lessons, key=lambda each: (each["origin"]["created"], each["id"]))
    kept = ("id", "text", "status", "confirmed", "contradicts", "origin")
    entries = [{key: value for key in kept if (value := dict(each)[key]) != []} for each in ordered]
    return yaml.safe_dump(
        {"format": FORMAT_VERSION, "lessons": entries}, sort_keys=False, allow_unicode=True, width=1000
    )


def checked_text(text: object) -> str:
    if isinstance(text, str) and (line := cleaned(text)):
        return line
    raise ValueError(f"A lesson is a sentence or two of at most {LESSON_LIMIT} characters.")


def imported(path: Path, known: Mapping[str, Lesson]) -> list[Lesson]:
    """The lessons that the file adds or changes. One bad entry refuses the whole file."""
    try:
        # Every value is read as text, so that `no` or `1e3` stays what was written.
        content = yaml.load(read_text(path, MAX_BYTES), getattr(yaml, "CBaseLoader", yaml.BaseLoader))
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
    if isinstance(origin := entry.get("origin"), dict):
        lesson["origin"] = {key: str(origin.get(key, was)) for key, was in lesson["origin"].items()}  # type: ignore[typeddict-item]
    lesson["contradicts"] = (
        [str(each) for each in others] if isinstance(others := entry.get("contradicts"), list) else []
    )
    return lesson
