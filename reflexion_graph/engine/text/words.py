"""Split text into words, in any script, to compare texts or to search them."""

import re
import unicodedata

import regex

# Only a dictionary could find the words of these scripts, so each character stands for one. Korean has
# spaces, but joins its particles to the word before.
_BY_CHARACTER = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# `\p{M}` is for vowel signs, which tell one Hindi or Tamil word from another.
_WORD = regex.compile(rf"[{_BY_CHARACTER}]|[[\p{{L}}\p{{M}}\p{{N}}]--[{_BY_CHARACTER}]]+", regex.VERSION1)
_ASCII_WORD = re.compile("[a-z0-9]+")  # The same for ASCII, and twice as fast.
_PAIR = regex.compile(rf"[{_BY_CHARACTER}]{{2}}")

_STOPWORDS = frozenset(
    """a an and are as at be but by did do does for how i if in into is it no not of on or such that the
    their then there these they this to was what when which who will with you""".split()  # noqa: SIM905
)


def words(text: str) -> list[str]:
    """The words of a text in lower case, without punctuation.

    Each character of Chinese, Japanese, Korean, Thai and the like counts as a word.
    """
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def search_words(text: str) -> list[str]:
    """The words that count in a search: all but English stopwords, and each pair of such characters.

    The pairs rank a text that holds 부산항 above one that only holds its three characters.
    """
    pairs = [] if text.isascii() else _PAIR.findall(unicodedata.normalize("NFKC", text), overlapped=True)
    return [word for word in words(text) if word not in _STOPWORDS] + pairs


def terms(text: str) -> list[str]:
    """The words that count when two texts are compared, without a plural's "s"."""
    return [word.removesuffix("s") if len(word) > 3 else word for word in search_words(text)]


def overlap(one: set[str], other: set[str]) -> float:
    """The part of all their words that both have."""
    return len(one & other) / (len(one | other) or 1)
