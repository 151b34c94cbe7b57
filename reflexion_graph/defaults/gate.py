"""Keep empty, junk and repeated reflections out of memory, without a model."""

import re
from collections.abc import Iterable

from reflexion_graph.models.replies import without_thinking
from reflexion_graph.text import clip, storable

REFLECTION_LIMIT = 2_000

# Scripts that put no spaces between words count a word a character.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]|\w+")
_NOTHING_TO_SAY = re.compile(
    r"\W*(?:reflection\W+)?(?:n/a|none|null|no (?:reflection|comment)s?|i (?:do not|don't) know)\W*", re.I
)


def admit(reflection: str, seen: Iterable[str]) -> str | None:
    """The reflection as it will be stored, or `None` if it is junk or copies one of the `seen` texts."""
    text = clip(storable(without_thinking(reflection)).strip(), REFLECTION_LIMIT)
    words = _WORD.findall(text.casefold())
    distinct = set(words)
    if len(distinct) < 2 or len(distinct) * 10 < len(words) or not any(map(str.isalpha, text)):
        return None
    if _NOTHING_TO_SAY.fullmatch(text) or _gist(text) in map(_gist, seen):
        return None
    return text


def _gist(text: str) -> str:
    return " ".join(re.sub(r"```\w*", "", text).casefold().split()).strip(".!\"' ")
