"""JSON, compared as a value. The order of keys, the spacing and a code fence do not matter."""

import json
from contextlib import suppress
from typing import Any

from reflexion_graph.engine.validation.json_reply import UnreadableReply, find_json, whole_json
from reflexion_graph.tasks.questions.final_answer import split_reply
from reflexion_graph.tasks.questions.matching.texts import normalised


def read_json(reference: str) -> dict[str, Any] | list[Any] | None:
    """The object or the list that a reference spells."""
    with suppress(UnreadableReply):
        if isinstance(value := json.loads(whole_json(reference)), dict | list):
            return value
    return None


def gives_json(reply: str, expected: dict[str, Any] | list[Any]) -> bool:
    """Whether the one JSON value of the reply, or of the part that it marks as its answer, is this one."""
    kind = "object" if isinstance(expected, dict) else "array"
    for text in (reply, split_reply(reply)[1]):
        with suppress(UnreadableReply):
            return _same(json.loads(find_json(text, kind)), expected)
    return False


def _same(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return ours.keys() == theirs.keys() and all(_same(ours[key], theirs[key]) for key in theirs)
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(_same, ours, theirs))
    if isinstance(ours, str) and isinstance(theirs, str):
        return normalised(ours) == normalised(theirs)
    return ours == theirs and isinstance(ours, bool) == isinstance(theirs, bool)  # In Python, True is 1.
