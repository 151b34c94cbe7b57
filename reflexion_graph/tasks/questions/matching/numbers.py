"""Numbers, compared exactly by value: `$46.00` is 46, and `1/2` is 0.5."""

import re
from dataclasses import dataclass
from fractions import Fraction

from reflexion_graph.tasks.questions.matching.outcome import Outcome
from reflexion_graph.tasks.questions.matching.units import UNIT, unit_names

_NUMBER = re.compile(
    r"(?<![\w.^])(?<![\^_]\{)"  # Not part of a word, an exponent or an index.
    r"(?P<sign>[-+] ?|minus |negative )?(?P<currency>[$€£¥₹] ?)?(?P<late_sign>-)?"
    r"(?:(?:(?P<whole>\d++) )?(?P<above>\d++) ?/ ?(?P<below>0*+[1-9]\d*+)(?![.,]\d)"  # 1 4/5
    r"|(?P<decimal>(?:[1-9]\d{0,2}(?P<group>[, ])\d{3}(?:(?P=group)\d{3})*+(?!\d)|\d++)(?:\.\d++)?|\.\d++)"
    r"(?:(?:[eE]| ?(?:[x*\xd7]|\\times|\\cdot) ?10\^\{?)(?P<exponent>[-+]?\d{1,3})(?!\d)\}?)?)"  # 1,234.5e6
    r"(?: (?P<scale>hundred|thousand|million|billion|dozen)\b)?",
    re.ASCII,
)
_LATEX_FRACTION = re.compile(r"(\d?) ?\\[dt]?frac ?(?:\{(-?\d++)\}|(\d)) ?(?:\{(\d++)\}|(\d))")
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_NAMES = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven"),
    *("twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen", "twenty"),
)

# What makes the number next to it mean something else.
_BEFORE = re.compile(
    r"(?:(?:\bnot|n't|\bnever) (?:be |equal )?"  # not 5
    r"|\b(?:than|least|most|over|under|up to|before|after|half of|root of|twice) "  # more than 5
    r"|[<>≤≥≠±] ?|[a-z][-(])\Z",  # >5, COVID-19, f(5)
    re.I,
)
_AFTER = re.compile(
    r"[A-Za-z+万亿千百]| [MBb-fijknp-rt-z]\b"  # 5k, 5+, 5 x
    r"| (?:and a )?(?:half|halves|third|quarter|squared|cubed|factorial|thousand|[a-z]+illion)"
    r"| or (?:more|less)"
    r"|(?: \w+)? is (?:not|wrong|incorrect)"
)
_FORMULA = re.compile(
    r"\\[a-zA-Z]|[√π]|\b(?:sqrt|pi|log|ln|sin|cos|tan)\b"
    r"|[\d)}] ?[\^*+\xd7÷] ?[-\d({]|\d - \d"  # 2^6
    r"|\b[a-z] ?[-+*/^] ?\d|\d ?[-+*/] ?[a-z]\b(?! [a-z])"  # x + 1
)
_HEDGE = re.compile(r"\b(?:or|either|maybe|perhaps|possibly|also|alternatively|but|if)\b|\n", re.I)


@dataclass(frozen=True)
class Quantity:
    value: Fraction
    unit: frozenset[str]


def read_quantity(text: str) -> Quantity | None:
    """The number that is all of `text` but for a unit. `02134` is a code, and `3 Idiots` a title."""
    text = _with_digits(text).removesuffix(".")
    match = _NUMBER.match(text)
    if match and UNIT.fullmatch(text, match.end()) and _is_unqualified(match) and not re.match(r"0\d", text):
        return _quantity(match)
    return None


def compare_number(answer: str, reference: Quantity) -> Outcome | None:
    """`None` if the answer is a formula, such as `2^{10}`, which only math-verify can work out."""
    text = _with_digits(answer)
    doubtful = _HEDGE.search(text)
    claim = text if doubtful else _claim(text)
    found = list(_NUMBER.finditer(claim))
    if not doubtful and _FORMULA.search(
        _NUMBER.sub("1", re.sub(r"(?<=\d) ?(?:[a-z]{2,9}|m)[/^]\S+", "", claim))
    ):
        return None
    right = [_is_unqualified(match) and _same(_quantity(match), reference) for match in found]
    if right and all(right):
        return Outcome.RIGHT
    if len(found) > 1 and (doubtful or not re.search(r"[^\W\d]", claim.replace("and", ""))):
        return Outcome.SEVERAL
    spelt = [_NAMES.index(word) for word in re.findall(r"\w+", claim.lower()) if word in _NAMES]
    return Outcome.WORDY if any(right) or reference.value in spelt else Outcome.WRONG


def _claim(sentence: str) -> str:
    """The part that states the result: what follows the last "=", or in "3 shirts cost $45" the verb."""
    sentence = re.sub(r"(?<=\S) \((?![-$\d., ]*+\))[^()]*+\)\.?$", "", sentence)  # "64 (8 times 8)"
    if not re.search(r"= ?[-$\d., ]++(?:and )?\w ?=", sentence):  # "x = 1, x = 2" are two answers.
        sentence = re.split(r"(?<![<>!])=|≈|\\approx", sentence)[-1].strip()
    *_, tail = re.split(r"\b(?:is|are|was|were|be|equals|costs?|total of)\b|: ", sentence)
    is_result = re.match(r":? ?(?:about |approximately |exactly )?-?[$€£]?[.\d\\]", tail)
    return (
        tail.strip(": ")
        if is_result and not re.search(r"(?:not|n't) be\b| and \w+ is", sentence)
        else sentence
    )


def _with_digits(text: str) -> str:
    if (name := text.lower().removesuffix(".")) in _NAMES:
        return str(_NAMES.index(name))
    text = _LATEX_FRACTION.sub(lambda m: f"{m[1]} {m[2] or m[3]}/{m[4] or m[5]}", text)
    return text.replace("  ", " ").strip()


def _quantity(match: re.Match[str]) -> Quantity:
    if match["decimal"]:
        value = Fraction(re.sub("[, ]", "", match["decimal"])) * Fraction(10) ** int(match["exponent"] or 0)
    else:
        value = int(match["whole"] or 0) + Fraction(int(match["above"]), int(match["below"]))
    negative = bool(match["late_sign"]) != ((match["sign"] or "+").strip() != "+")
    unit = UNIT.match(match.string, match.end())
    written = match["currency"] or (unit[0] if unit else "")
    return Quantity((-value if negative else value) * _SCALES.get(match["scale"], 1), unit_names(written))


def _is_unqualified(match: re.Match[str]) -> bool:
    text, unit = match.string, UNIT.match(match.string, match.end())
    end = unit.end() if unit and not unit[0].startswith(" ") else match.end()
    return not (_BEFORE.search(text[max(match.start() - 16, 0) : match.start()]) or _AFTER.match(text, end))


def _same(ours: Quantity, theirs: Quantity) -> bool:
    """A unit may be left out, but not changed. `50%` is both 50 and 0.5."""
    if ours.unit and theirs.unit:
        return ours.value == theirs.value and theirs.unit <= ours.unit
    shares = [each.value / 100 if "percent" in each.unit else each.value for each in (ours, theirs)]
    return ours.value == theirs.value or shares[0] == shares[1]
