"""Search by what a task asks, and not by the values that it asks about.

"What is the area of Texas?" is better served by "What is the area of Ohio?" than by "Which rivers cross
Texas?", yet a rare word such as a name outweighs all others in a search. The examples show which words are
mere values: their answers copy them from their prompts, and are otherwise the same.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Protocol

from reflexion_graph.engine.records import Example
from reflexion_graph.engine.text.index import WordIndex

LONGEST_VALUE = 5  # Words.
PLACE_BY_WORDS = 3  # How many examples come before the one that is found with its values.

Value = tuple[str, ...]

_WORD = re.compile(r"\w+")
_LITERAL = re.compile(r"""(?<!\w)'[^'\n]*'|"[^"\n]*"(?P<is_key>:)?|(?<!\w)\d+(?:[.,]\d+)*""")


class Index(Protocol):
    def search(self, query: str, count: int) -> list[int]: ...


def copied_values(rows: Sequence[Example], prompts: Sequence[str]) -> set[Value]:
    """The quoted texts and numbers, taken from the prompt, in which alone two answers differ."""
    by_form: defaultdict[str, set[tuple[Value, ...]]] = defaultdict(set)
    for row, prompt in zip(rows, prompts, strict=True):
        solution = "\n".join([*(step["action"] for step in row.get("steps", [])), row["answer"]])
        form, values = _form_and_values(solution, prompt)
        if values:
            by_form[form].add(values)
    return {
        value
        for variants in by_form.values()
        for place in zip(*variants, strict=False)
        if len(set(place)) > 1  # What never varies is part of the form.
        for value in place
    }


def _form_and_values(solution: str, prompt: str) -> tuple[str, tuple[Value, ...]]:
    asked, values = f" {' '.join(_words(prompt))} ", []

    def blank_if_copied(literal: re.Match[str]) -> str:
        value = _words(literal[0])
        is_copied = 0 < len(value) <= LONGEST_VALUE and f" {' '.join(value)} " in asked
        if literal["is_key"] or not is_copied:
            return literal[0]
        values.append(value)
        return "?"

    return _LITERAL.sub(blank_if_copied, solution), tuple(values)


def _words(text: str) -> Value:
    return tuple(_WORD.findall(text.casefold()))


class IndexWithoutValues:
    """Searches the prompts with the values left out of them, and out of the query.

    A value can matter after all, so the prompt that shares the most words with the whole query is found too.
    """

    def __init__(
        self, prompts: Sequence[str], values: set[Value], index_of: Callable[[Sequence[str]], Index]
    ) -> None:
        self._values = values
        self._wordings = [self._without_values(prompt) for prompt in prompts]
        self._by_wording = index_of(self._wordings)
        self._by_all_words = WordIndex(dict(enumerate(prompts)))

    def search(self, query: str, count: int) -> list[int]:
        found = self._by_wording.search(self._without_values(query), count)
        by_all_words = self._by_all_words.search(query, count)
        for with_values in by_all_words[:1]:
            if found and self._wordings[with_values] == self._wordings[found[0]]:
                found.insert(0, with_values)
            else:
                found.insert(max(1, min(count - 1, PLACE_BY_WORDS)), with_values)
        return list(dict.fromkeys([*found, *by_all_words]))[:count]

    def _without_values(self, text: str) -> str:
        matches = list(_WORD.finditer(text))
        words = tuple(match[0].casefold() for match in matches)
        is_value = {
            at
            for start in range(len(words))
            for end in range(start + 1, min(start + LONGEST_VALUE, len(words)) + 1)
            if words[start:end] in self._values
            for at in range(start, end)
        }
        return " ".join(match[0] for at, match in enumerate(matches) if at not in is_value) or text
