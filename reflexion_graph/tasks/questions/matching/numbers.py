"""Numbers, compared exactly by value: `$46.00` is 46, and `1/2` is 0.5.

The unit after a number is recognised, never converted.
"""

import re
from dataclasses import dataclass
from fractions import Fraction

from reflexion_graph.tasks.questions.matching import Match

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
_NUMBER_NAMES = (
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
_VERB = re.compile(
    r"(?:\b(?:is|are|was|were|(?<!not )(?<!n't )be|equals|costs?|total of):?|:) "
    r"(?=(?:about |approximately |exactly )?-?[$€£]?[.\d\\])"
)
_HEDGE = re.compile(r"\b(?:or|either|maybe|perhaps|possibly|also|alternatively|but|if)\b|\n", re.I)

_UNIT = re.compile(
    r" ?[%°][CF]?|(?:st|nd|rd|th|[kcm]m|[km]g|ml|mph|lbs?|ft)\b"
    r"|_\{?\d+\}?"  # The base, in 40_9.
    r"|(?: [a-zμ/]++(?:\^\{?[23]\}?)?){0,3}+"  # Up to three words, in lower case.
)

_SPELLINGS = {
    "dollar": "$",
    "euro": "€",
    "pound": "£ lb",
    "percent": "%",
    "degree": "°",
    "square": "2 sq",
    "cubic": "3",
    "kilometer": "km",
    "meter": "m",
    "centimeter": "cm",
    "millimeter": "mm",
    "inch": "in inche",
    "foot": "ft feet",
    "kilogram": "kg",
    "gram": "g",
    "hour": "h hr",
    "minute": "min",
    "second": "s sec",
}
# "5 km" is not "5 km per hour", while "5 dollars" may well be "5 dollars per day".
_MEASURES = _SPELLINGS.keys() - {"dollar", "euro", "pound", "percent"}
_UNIT_NAMES = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings.split()}


@dataclass(frozen=True)
class Quantity:
    """A number, and the words of its unit as `_unit_names` gives them."""

    value: Fraction
    unit: frozenset[str]


def read_quantity(text: str) -> Quantity | None:
    """The number that is all of `text` but for a unit. `02134` is a code, and `3 Idiots` a title."""
    text = _with_digits(text).removesuffix(".")
    match = _NUMBER.match(text)
    if match and _UNIT.fullmatch(text, match.end()) and _is_unqualified(match) and not re.match(r"0\d", text):
        return _quantity(match)
    return None


def compare_number(answer: str, reference: Quantity) -> Match | None:
    """The outcome, or `None` for a formula such as `2^{10}`, which only math-verify can work out."""
    text = _with_digits(answer)
    if re.search(r"\bwhether\b|\?$", text):
        return Match.WRONG
    if _HEDGE.search(text):
        return _compare_all(text, reference, hedged=True)
    # In "1/3 ≈ 0.33", both sides are the answer.
    claims = [_claim(side.strip()) for side in re.split(r"≈|\\approx", text)[-2:]]
    outcomes = [None if _is_formula(each) else _compare_all(each, reference, hedged=False) for each in claims]
    return Match.RIGHT if Match.RIGHT in outcomes else outcomes[-1]


def _compare_all(text: str, reference: Quantity, *, hedged: bool) -> Match:
    """Right only if every number in the text is."""
    right = [_is_unqualified(each) and _same(_quantity(each), reference) for each in _NUMBER.finditer(text)]
    if right and all(right):
        return Match.RIGHT
    if len(right) > 1 and (hedged or not re.search(r"[^\W\d]", text.replace("and", ""))):
        return Match.SEVERAL
    spelt = [_NUMBER_NAMES.index(word) for word in re.findall(r"\w+", text.lower()) if word in _NUMBER_NAMES]
    return Match.WORDY if any(right) or reference.value in spelt else Match.WRONG


def _is_formula(text: str) -> bool:
    without_units = re.sub(r"(?<=\d) ?(?:[a-z]{2,9}|m)[/^]\S+", "", text)
    return bool(_FORMULA.search(_NUMBER.sub("1", without_units)))


def _claim(sentence: str) -> str:
    """The part that states the result: what follows the last "=", or in "3 shirts cost $45" the verb."""
    sentence = re.sub(r"(?<=\S) \((?![-$\d., ]*+\))[^()]*+\)\.?$", "", sentence)  # "64 (8 times 8)"
    # "x = 1, x = 2" are two answers, and so is "17 = 18".
    if not re.search(r"= ?[-$\d., ]++(?:and )?\w ?=|\A-?[\d.]++ ?= ?-?[\d.]++\Z", sentence):
        sentence = re.split(r"(?<![<>!])=", sentence)[-1].strip()
    verbs = list(_VERB.finditer(sentence))
    return sentence[verbs[0].end() :] if len(verbs) == 1 else sentence


def _with_digits(text: str) -> str:
    name = text.lower().removesuffix(".")
    if name in _NUMBER_NAMES:
        return str(_NUMBER_NAMES.index(name))
    text = _LATEX_FRACTION.sub(lambda m: f"{m[1]} {m[2] or m[3]}/{m[4] or m[5]}", text)
    return text.replace("  ", " ").strip()


def _quantity(match: re.Match[str]) -> Quantity:
    if match["decimal"]:
        value = Fraction(re.sub("[, ]", "", match["decimal"])) * Fraction(10) ** int(match["exponent"] or 0)
    else:
        value = int(match["whole"] or 0) + Fraction(int(match["above"]), int(match["below"]))
    if match["sign"] and match["sign"].strip() != "+":
        value = -value
    if match["late_sign"]:  # As in $-5.
        value = -value
    unit = _UNIT.match(match.string, match.end())
    written = match["currency"] or (unit[0] if unit else "")
    return Quantity(value * _SCALES.get(match["scale"], 1), _unit_names(written))


def _is_unqualified(match: re.Match[str]) -> bool:
    text, unit = match.string, _UNIT.match(match.string, match.end())
    end = unit.end() if unit and not unit[0].startswith(" ") else match.end()
    return not (_BEFORE.search(text[max(match.start() - 16, 0) : match.start()]) or _AFTER.match(text, end))


def _same(ours: Quantity, theirs: Quantity) -> bool:
    """A unit may be left out, but not changed. `50%` is both 50 and 0.5."""
    if ours.unit and theirs.unit:
        changing = {"square", "cubic", "per"} if theirs.unit <= _MEASURES else {"square", "cubic"}
        same_unit = theirs.unit <= ours.unit and not (ours.unit - theirs.unit) & changing
        return same_unit and ours.value == theirs.value
    shares = [each.value / 100 if "percent" in each.unit else each.value for each in (ours, theirs)]
    return ours.value == theirs.value or shares[0] == shares[1]


def _unit_names(unit: str) -> frozenset[str]:
    """The same words for `cm^2` as for `square centimetres`."""
    spelt = unit.lower().replace("metre", "meter").replace("/", " per ")
    words = re.findall(r"_\d+|[a-zμ]+|[^\s^/]", re.sub("[{}]", "", spelt))
    singular = [word.removesuffix("s") if len(word) > 2 else word for word in words]
    return frozenset(_UNIT_NAMES.get(word, word) for word in singular)
