"""Find what a rule or a lesson has copied from a task: its answer, a passage, a name or a number.

A label is no copy. Nor is a convention, which is what several tasks have, or what the feedback teaches.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from reflexion_graph.engine.text.words import words

PASSAGE = 6  # So many words in a row are a quotation.
CONVENTION = 3  # What so many tasks have belongs to no one task.

_SAY_NOTHING = {" yes ", " no ", " a "}  # Answers that any advice may hold by chance.
_QUOTED = re.compile(r"""["“`]([^"”`\n]{4,80})["”`]|(?<!\w)'([^'\n]{4,80})'""")
_FULL_NAME = re.compile(r"\b(?!When )[A-Z][a-z]+(?: [A-Z][a-z]+)+\b")
_NUMBER_OR_ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]*@[\w.-]*\w|(?<!\w)\w*\d(?:[.,:/-]?\w)*")
_DIGITS = re.compile(r"\d+")
_WORD = re.compile(r"[^\W\d_]{2,}")


@dataclass(frozen=True)
class Source:
    """What the writer of the advice was shown of one task.

    Args:
        task: The task, with its data.
        answers: Its right answers.
        attempts: What the agent wrote. Only its numbers and addresses are looked for.
        feedback: What the evaluator said.
    """

    task: str
    answers: Sequence[str] = ()
    attempts: str = ""
    feedback: str = ""


class CopyFinder:
    """`known` holds the texts of all the training tasks, if there are any, and `labels` their labels.

    Only those can tell a person's first name from `Python`, or one task's `0` from every task's. So without
    them a single word or digit is no copy, unless it is quoted or is the answer.
    """

    def __init__(self, known: Iterable[str] = (), labels: Collection[str] = ()) -> None:
        self._known, self._labels = [_flat(text) for text in known], labels

    def copied(self, advice: str, sources: Iterable[Source]) -> list[str]:
        """The parts of `advice` that belong to one of the sources."""
        for label in sorted(self._labels, key=len, reverse=True):
            advice = re.sub(rf"(?<!\w){re.escape(label)}(?!\w)", "\n", advice, flags=re.IGNORECASE)
        parts = dict.fromkeys(part for source in sources for part in self._shared(advice, source))
        return [part for part in parts if not self._is_convention(part)]

    def _shared(self, advice: str, source: Source) -> Iterator[str]:
        answers = [each for each in source.answers if each not in self._labels]
        yield from found_in(advice, (each for each in answers if _flat(each) not in _SAY_NOTHING))
        yield from found_in(source.task, _phrases(advice))
        yield from (each for each in _shared_numbers(advice, source) if self._known or len(each) > 1)
        if self._known:
            yield from found_in(advice, _names(source.task))
            yield from sorted(set(_names(advice)) & set(_WORD.findall(source.task)))

    def _is_convention(self, part: str) -> bool:
        flat = _flat(part)
        return sum(flat in text for text in self._known) >= CONVENTION


def _phrases(text: str) -> Iterator[str]:
    """Its passages, quotations and full names."""
    in_order = words(text)
    for start in range(len(in_order) - PASSAGE + 1):
        yield " ".join(in_order[start : start + PASSAGE])
    yield from map("".join, _QUOTED.findall(text))
    yield from _FULL_NAME.findall(text)


def _shared_numbers(advice: str, source: Source) -> Iterator[str]:
    """A number that the feedback brings up is a limit or a code, unless the task had it first."""
    numbers = [*_NUMBER_OR_ADDRESS.findall(advice), *filter(str.isdigit, words(advice))]
    taught = set(found_in(source.feedback, numbers))
    untaught = [each for each in numbers if each not in taught]
    for text, wanted in ((source.task, numbers), (" ".join([*source.answers, source.attempts]), untaught)):
        yield from found_in(text, wanted)
        yield from sorted(set(wanted) & set(_DIGITS.findall(text)))  # Such as the 1200 of `1200m`.


def _names(text: str) -> Iterator[str]:
    """The words that have a capital letter, although they start no sentence."""
    for word in _WORD.finditer(text):
        before = text[max(0, word.start() - 4) : word.start()].rstrip(" \"'(")
        if word[0][0].isupper() and before and before[-1] not in ".!?:\n":
            yield word[0]


def found_in(text: str, parts: Iterable[str]) -> list[str]:
    """Those of the parts whose words stand in a row in the text."""
    flat = _flat(text)
    return [part for part in parts if words(part) and _flat(part) in flat]


def _flat(text: str) -> str:
    """Lower-case words between spaces, so that `in` finds only whole words."""
    return f" {' '.join(words(text))} "
