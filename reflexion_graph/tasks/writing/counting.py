"""Count the words, sentences and other units of a text, and read a limit on them from a rubric's line."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

import regex

# Chinese and Japanese have no spaces, and word processors count each character as a word.
_CHARACTER_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]")
# Nor have these, whose words only a dictionary can find.
_UNSPACED_LETTER = regex.compile(r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]")
LETTERS_IN_A_WORD = 4

_ABBREVIATION = r"\b(?:(?!I)\p{Lu}|Mrs?|Ms|Dr|Prof|St|Mt|Fig|vs|cf|approx|e\.g|i\.e)|\bNo(?=\. \d)"
_SENTENCE_END = regex.compile(
    rf"(?:(?<!{_ABBREVIATION})\.|[!?…؟।])[\"'”\u2019)*_]{{0,4}}\s++(?!\p{{Ll}})|[。\uff01\uff1f]|\n[ \t]*+\n"
    r"|^[ \t]*+(?:[-*+•]|\d++[.)]) |^#++ [^\n]*",
    regex.MULTILINE,
)


def _with_letters(pieces: list[str]) -> int:
    """How many of the pieces hold a letter or a digit."""
    return len([piece for piece in pieces if re.search(r"[^\W_]", piece)])


def count_words(text: str) -> int:
    """The words between spaces, plus an estimate for scripts that have no spaces."""
    text, characters = _CHARACTER_WORD.subn(" ", text)
    text, letters = _UNSPACED_LETTER.subn(" ", text)
    return _with_letters(text.split()) + characters + math.ceil(letters / LETTERS_IN_A_WORD)


def count_sentences(text: str) -> int:
    """A sentence ends at its closing mark, a list item or a blank line. A heading is none."""
    has_capitals = text != text.lower()  # Without any, a small letter after a full stop says nothing.
    return _with_letters(_SENTENCE_END.split(text if has_capitals else text.title()))


COUNTS: dict[str, Callable[[str], int]] = {
    "word": count_words,
    "character": lambda text: len(text.strip()),
    "line": lambda text: len([line for line in text.split("\n") if line.strip()]),
    "sentence": count_sentences,
    "paragraph": lambda text: _with_letters(re.split(r"(?m)\n[ \t]*+\n|^#++ .*", text)),
}


class Limit(NamedTuple):
    """How many of a unit a text may have."""

    unit: str
    least: int = 0
    most: int | None = None

    def problem(self, text: str) -> str:
        """What is wrong with a text's length and what to do, or nothing."""
        count = COUNTS[self.unit](text)
        if self.most is not None and count > self.most:
            remedy = f"Shorten it to {self._allowed()}"
        elif count < self.least:
            remedy = f"Lengthen it to {self._allowed()}"
        else:
            return ""
        found = self._amount(count)
        if self.unit == "word" and _CHARACTER_WORD.search(text):
            found += ", with each Chinese or Japanese character as one"
        elif self.unit == "word" and _UNSPACED_LETTER.search(text):
            found += f", estimated at one for {LETTERS_IN_A_WORD} letters"
        return f"The text has {found}. {remedy}."

    def _allowed(self) -> str:
        if self.most is None:
            return f"at least {self._amount(self.least)}"
        if self.least == self.most:
            return f"exactly {self._amount(self.most)}"
        if self.least == 0:
            return f"at most {self._amount(self.most)}"
        return f"between {self.least} and {self._amount(self.most)}"

    def _amount(self, count: int) -> str:
        return f"1 {self.unit}" if count == 1 else f"{count} {self.unit}s"


_NUMBER_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_NUMBER = rf"\d{{1,3}}(?:,\d{{3}}){{1,2}}|\d{{1,9}}|{'|'.join(_NUMBER_WORDS)}"
_NOT = r"(?:no|not|never|(?:do|does) ?n[o']t) (?:be |use |have |go )?"
# Each way to state a bound, with N for the number and its unit, and what it allows of a number n.
_BOUNDS: dict[str, Callable[[int], tuple[int, int | None]]] = {
    rf"(?:at most|{_NOT}(?:more than|longer than|over|exceed(?:ing)?)|(?:a )?max(?:imum|\.)?(?: length)?"
    r"(?: of|:)?|up to|to|within|limit(?: of|:)?|limited to|<=|≤) ?N"
    r"|N,? \(?(?:or (?:less|fewer|under|shorter)|max(?:imum)?|at (?:the )?most|limit)\)?": lambda n: (0, n),
    r"(?:under|below|(?:fewer|less|shorter) than|<) ?N": lambda n: (0, n - 1),
    rf"(?:at least|{_NOT}(?:fewer|less|shorter) than|(?:a )?min(?:imum|\.)?(?: length)?(?: of|:)?|>=|≥) ?N"
    r"|N,? \(?(?:or (?:more|longer)|min(?:imum)?|at least)\)?": lambda n: (n, None),
    r"(?:over|above|(?:more|longer) than|>) ?N": lambda n: (n + 1, None),
    r"exactly N|N exactly": lambda n: (n, n),
}
_QUANTITY = re.compile(
    rf"(?<![\w.,])(?:(?:between |from )?(?P<low>{_NUMBER}) ?(?:and|to|-|\u2013) ?)?"
    rf"(?P<number>{_NUMBER})[ -](?P<unit>{'|'.join(COUNTS)})s?(?: long| in (?:total|length)| total)?"
)
_VERB = r"(?:(?:is|be|has|have|uses?|contains?|write|stays?|keep|limit)(?: it)? )?"


def read_limit(line: str) -> Limit | None:
    """The limit that a line such as `100 words or less` states, if it says nothing else."""
    line = " ".join(line.lower().split()).strip("`!")
    line = re.sub(r"^(word|character) limit: ([\d,]+)(?: \1s)?$", r"at most \2 \1s", line)
    line = re.sub(r"^(word|character|sentence) count: (.*\d)$", r"\2 \1s", line)
    quantity = _QUANTITY.search(line)
    if not quantity:
        return None
    unit, number = quantity["unit"], _as_number(quantity["number"])
    shape = f"{line[: quantity.start()]}N{line[quantity.end() :]}"
    if quantity["low"]:
        return Limit(unit, _as_number(quantity["low"]), number) if re.fullmatch(f"{_VERB}N", shape) else None
    for wording, bounds in _BOUNDS.items():
        if re.fullmatch(f"{_VERB}(?:{wording})", shape):
            return Limit(unit, *bounds(number))
    return None


def _as_number(text: str) -> int:
    return _NUMBER_WORDS.index(text) if text in _NUMBER_WORDS else int(text.replace(",", ""))
