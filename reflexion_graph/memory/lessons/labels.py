"""Tell a label, which is the right answer to many tasks, from an answer that belongs to one task.

A lesson may not hold an answer. If that went for labels too, only the lessons that name a wrong label, or
none, would be kept.
"""

import re
from collections.abc import Sequence

from reflexion_graph.engine.text.words import words
from reflexion_graph.memory.copying import found_in
from reflexion_graph.memory.lessons.retrieval import examples_for
from reflexion_graph.memory.lessons.store import LessonStore
from reflexion_graph.roles import Request, Trial

LONGEST_LABEL = 12  # Words, of which `card_not_working` has three.
NEIGHBOURS = 10

_SAYS_NOTHING = re.compile(r"\d+|[a-z]|yes|no|true|false")


async def labels_among(trials: Sequence[Trial], request: Request, store: LessonStore) -> set[str]:
    """The trials' answers that the actor's instructions name, or that have passed on another task."""
    answers = {
        each["answer"].strip() for each in trials if not each["steps"] and _could_be_label(each["answer"])
    }
    if not answers:
        return set()
    instructions = [
        request.prompts.get("actor", ""),
        request.shared_instructions,
        *(turn["content"] for turn in request.task["history"] if turn["role"] == "system"),
    ]
    passed_elsewhere = {
        example["answer"].strip()
        for example in await examples_for(store, request.task, NEIGHBOURS)
        if words(example["prompt"]) != words(request.task["prompt"])
    }
    if len(passed_elsewhere) < 2:  # An answer that every task gets, such as "Done", tells none apart.
        passed_elsewhere = set()
    return {*found_in("\n".join(instructions), answers), *(answers & passed_elsewhere)}


def _could_be_label(answer: str) -> bool:
    """A number, a choice's letter and a yes or no recur too, but say nothing about the kind of task."""
    parts = words(answer)
    return len(parts) <= LONGEST_LABEL and not all(map(_SAYS_NOTHING.fullmatch, parts))
