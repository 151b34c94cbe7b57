"""Texts, compared as in HotpotQA: without case, articles and punctuation.

Unlike there, punctuation that changes the meaning stays: `C++`, `A-`, `-7`, `12.5`, `12:30`, `x > 3`.
"""

import re
import unicodedata
from collections import Counter

from reflexion_graph.tasks.questions.matching import Match

_PUNCTUATION = re.compile(
    r"(?P<kept>(?<=\d)[.:/-](?=\d)|(?<=\d),(?!\d{3}\b)(?=\d)|(?<![\w.])[.-](?=\d)|(?<=\b[a-z])#|(?<=\bab)-(?!\w)"
    r"|(?<=\b[a-z])-(?![\w-]))|(?P<symbol>[+<>=≤≥≠]|!=|&&|\|\|)|[^\w\s]|_"
)
_BOLD_CLAIM = re.compile(
    r"[^*]* (?:is|are|was|were):? \*\*([^*]++)\*\*\.?|\*\*([^*]++)\*\* (?:is|was) [^*]*+"
)
_IDEOGRAPH = re.compile("[\u3040-\u9fff]")
_DASHES = dict.fromkeys(map(ord, "\u2010\u2011\u2012\u2013\u2014\u2212"), "-")


def plain(text: str) -> str:
    """Text without Markdown, LaTeX's delimiters and spacing, or typographic forms of ASCII."""
    text = re.sub("[⁻⁰¹²³⁴-⁹]+", r"^{\g<0>}", text)
    text = re.sub("(?<=\\d)(?=[¼-¾⅐-⅞])", " ", text)
    text = unicodedata.normalize("NFKC", text).translate(_DASHES).replace("\u2044", "/")
    text = re.sub(r"[^\D0-9]", lambda digit: str(int(digit[0])), text)  # Other scripts' digits
    text = re.sub(r"(?<=[\w)])\*\*(?=\w|-\d)", "^", text) if text.isascii() else text  # Python's power
    text = re.sub(r"\\(?:text|textbf|mathrm|mathbf|mbox) ?\{([^{}]*+)\}", r"\1", text)
    text = re.sub(r"(?<!\\)\\(?:[()\[\]!]|left\b|right\b|displaystyle)|\*\*|`", "", text)
    text = re.sub(r"(?<!\\)\$\$?((?:\\\$|[^$])*+)\$\$?(?!\d)", r"\1", text)  # But "$5 and $6" are prices.
    text = re.sub(r"(?<!\\)\\(?:[,;: ]|q?quad)|~(?!\d)", " ", text)
    text = re.sub(r"\^\{?\\circ\}?", "°", text).replace("{,}", ",").replace(r"\%", "%").replace(r"\$", "$")
    return "\n".join(" ".join(line.split()) for line in text.strip().split("\n"))


def normalised(text: str) -> list[str]:
    """The words that count. Each Chinese or Japanese character is one."""
    kept = _PUNCTUATION.sub(_if_meaningful, plain(text).casefold())
    words = [word for word in _IDEOGRAPH.sub(r" \g<0> ", kept).split() if word not in ("a", "an", "the")]
    if any(map(str.isalnum, "".join(words))):
        return words
    return list("".join(text.casefold().split()).strip(".`$"))  # "A" or "] >" has nothing else to go by.


def _if_meaningful(match: re.Match[str]) -> str:
    mark = match[0]
    if match["symbol"]:
        return f" {mark} "
    return mark if match["kept"] or unicodedata.category(mark).startswith("M") else ""  # M: vowel signs


def word_overlap(answer: str, reference: str) -> float:
    """HotpotQA's F1, in which a yes or a no gets no partial credit."""
    ours, theirs = normalised(answer), normalised(reference)
    if ours != theirs and any(side in (["yes"], ["no"], ["noanswer"]) for side in (ours, theirs)):
        return 0
    return 2 * (Counter(ours) & Counter(theirs)).total() / (len(ours) + len(theirs) or 1)


def compare_text(answer: str, reference: str) -> Match:
    ours, theirs = normalised(answer), normalised(reference)
    if ours == theirs:
        return Match.RIGHT
    if "_" in reference and plain(answer).casefold().strip("\"'. ") == reference.casefold().replace("_", " "):
        return Match.RIGHT  # A class's label, written as words.
    if "or" in ours and "or" not in theirs:
        return Match.SEVERAL
    bold = _BOLD_CLAIM.fullmatch(answer)
    if bold and normalised(bold[1] or bold[2]) == theirs and not {"not", "but"} & set(ours) - set(theirs):
        return Match.RIGHT
    return Match.WORDY if f" {' '.join(theirs)} " in f" {' '.join(ours)} " else Match.WRONG
