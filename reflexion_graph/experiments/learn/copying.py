"""Find what a rule has copied from one task: a passage, a name, a number or the answer.

A label is no copy. Nor is a convention, which is what several tasks have, or what the feedback teaches.
"""

import re
from collections.abc import Iterator, Sequence

from reflexion_graph.engine.text.words import words
from reflexion_graph.experiments.learn.failures import labels_of
from reflexion_graph.experiments.learn.task_runs import TaskRun

PASSAGE = 6  # So many words in a row are a quotation.
CONVENTION = 3  # What so many tasks have belongs to no one task.

_NUMBER_OR_ADDRESS = re.compile(r"[\w.+-]+@[\w.-]+\w|\w*\d(?:[.,:/-]?\w)*")
_DIGITS = re.compile(r"\d+")
_WORD = re.compile(r"[^\W\d_]{2,}")


class CopyFinder:
    """Knows the training tasks, and so what is common among them."""

    def __init__(self, training: Sequence[TaskRun]) -> None:
        self._labels = labels_of(training)
        self._texts = [_flat(each.task, each.solution or "") for each in training]

    def copied(self, rule: str, shown: Sequence[TaskRun]) -> list[str]:
        """The parts of `rule` that belong to one of the tasks that its writer was shown."""
        for label in sorted(self._labels, key=len, reverse=True):
            rule = re.sub(rf"(?<!\w){re.escape(label)}(?!\w)", "\n", rule, flags=re.IGNORECASE)
        found = [
            part
            for failure in shown
            for part in self._parts_of(failure, rule)
            if _flat(part) in _flat(rule) and not self._is_convention(part)
        ]
        return list(dict.fromkeys(found))

    def _parts_of(self, failure: TaskRun, rule: str) -> Iterator[str]:
        """All that could identify this task."""
        if failure.right_answer and failure.right_answer not in self._labels:
            yield failure.right_answer
        asked = words(failure.task)
        for start in range(len(asked) - PASSAGE + 1):
            yield " ".join(asked[start : start + PASSAGE])

        task, feedback = _flat(failure.task), _flat(failure.feedback)
        values = f"{failure.task}\n{failure.solution or ''}\n{failure.attempt}"
        numbers = [*_NUMBER_OR_ADDRESS.findall(values), *_DIGITS.findall(values)]
        # A number that the feedback brings up is a limit or a code, unless the task had it first.
        yield from (each for each in numbers if _flat(each) in task or _flat(each) not in feedback)
        yield from _names(failure.task)
        yield from (name for name in _names(rule) if name in _WORD.findall(failure.task))

    def _is_convention(self, part: str) -> bool:
        flat = _flat(part)
        return len([text for text in self._texts if flat in text]) >= CONVENTION


def _names(text: str) -> Iterator[str]:
    """The words that have a capital letter, although they start no sentence."""
    for word in _WORD.finditer(text):
        before = text[max(0, word.start() - 4) : word.start()].rstrip(" \"'(")
        if word[0][0].isupper() and before and before[-1] not in ".!?:\n":
            yield word[0]


def _flat(*texts: str) -> str:
    """Lower-case words between spaces, so that `in` finds only whole words."""
    return f" {' '.join(words(' '.join(texts)))} "
