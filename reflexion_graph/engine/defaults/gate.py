"""Keep empty, junk and repeated reflections out of memory, without a model."""

import re
from collections.abc import Iterable

from reflexion_graph.engine.models.thinking import without_thinking
from reflexion_graph.engine.text import clip, storable
from reflexion_graph.engine.text.words import words

REFLECTION_LIMIT = 2_000

_NOTHING_TO_SAY = re.compile(
    r"\W*(?:reflection\W+)?(?:n/a|none|null|no (?:reflection|comment)s?|i (?:do not|don't) know)\W*", re.I
)


def admit(reflection: str, seen: Iterable[str]) -> str | None:
    """The reflection as it will be stored, or `None` if it is junk or copies one of the `seen` texts."""
    text = clip(storable(without_thinking(reflection)).strip(), REFLECTION_LIMIT)
    if _is_junk(text) or _gist(text) in map(_gist, seen):
        return None
    return text


def _is_junk(text: str) -> bool:
    said = words(text)
    distinct = len(set(said))
    is_stuck = len(said) > 10 * distinct  # A model that repeats a few words until its tokens run out.
    has_letters = any(map(str.isalpha, text))
    return distinct < 2 or is_stuck or not has_letters or bool(_NOTHING_TO_SAY.fullmatch(text))


def _gist(text: str) -> str:
    return " ".join(re.sub(r"```\w*", "", text).casefold().split()).strip(".!\"' ")
