"""Numbers, compared exactly by value: `$46.00` is 46, and `1/2` is 0.5."""

import re
from dataclasses import dataclass
from fractions import Fraction

from reflexion_graph.tasks.questions.matching.outcome import Outcome

_NUMBER = re.compile(
    r"(?<![\w.^])(?<![\^_]\{)(?P<sign>[-+] ?|minus |negative )?(?P<currency>[$€£¥₹] ?)?(?P<late_sign>-)?"
    r"(?:(?:(?P<whole>\d++) )?(?P<above>\d++) ?/ ?(?P<below>0*+[1-9]\d*+)(?![.,]\d)"
    r"|(?P<decimal>(?:[1-9]\d{0,2}(?P<group>[, ])\d{3}(?:(?P=group)\d{3})*+(?!\d)|\d++)(?:\.\d++)?|\.\d++)"
    r"(?:(?:[eE]| ?(?:[x*\xd7]|\\times|\\cdot) ?10\^\{?)(?P<exponent>[-+]?\d{1,3})(?!\d)\}?)?)"
    r"(?: (?P<scale>hundred|thousand|million|billion|trillion|dozen)\b)?",
    re.ASCII,
)
_SIMPLE_FRACTION = re.compile(r"(\d?) ?\\[dt]?frac ?(?:\{(-?\d++)\}|(\d)) ?(?:\{(\d++)\}|(\d))")
_SCALES = {
    "dozen": 12,
    "hundred": 100,
    "thousand": 10**3,
    "million": 10**6,
    "billion": 10**9,
    "trillion": 10**12,
}
_NAMES = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_UNIT = re.compile(
    r" ?[%°][CF]?|_\{?\d+\}?|(?:st|nd|rd|th|[kcm]m|[km]g|ml|mph|lbs?|ft)\b|(?: [a-zµ/]++(?:\^\{?[23]\}?)?){0,3}+"
)
_SYNONYMS = {
    **{"$": "dollar", "€": "euro", "£": "pound", "lb": "pound", "%": "percent", "°": "degree", "2": "square"},
    **{
        "km": "kilometer",
        "m": "meter",
        "cm": "centimeter",
        "mm": "millimeter",
        "in": "inche",
        "inch": "inche",
    },
    **{
        "kg": "kilogram",
        "g": "gram",
        "h": "hour",
        "hr": "hour",
        "min": "minute",
        "sec": "second",
        "s": "second",
    },
    **{"ft": "foot", "feet": "foot", "3": "cubic", "sq": "square"},
}
# What makes the number next to it mean something else: "not 5", "5 and a half", "5k", "COVID-19", "5-ish".
_BEFORE = re.compile(
    r"(?:\b(?:not|n't|never|than|least|most|over|under|up to|before|after|half of|root of|twice) |[<>≤≥≠] ?|[a-z]-)$|(?:not|n't) (?:be |equal )?$",
    re.I,
)
_AFTER = re.compile(
    r"[A-Za-z+]|[万亿千百]| (?:and a |or )?(?:half|halves|thirds?|quarters?|squared|cubed|factorial|more$|less$|[kMB]\b|hundred|thousand|[mb]illion)|(?: \w+)? is (?:not|wrong|incorrect)"
)
_FORMULA = re.compile(
    r"\\[a-zA-Z]|[√π]|[\d)}] ?[\^*+\xd7÷] ?[-\d({]|\d - \d|\b(?:sqrt|pi|log|ln)\b|\b[a-z] ?[-+*/^] ?\d|\d ?[-+*/] ?[a-z]\b(?! [a-z])"
)


@dataclass(frozen=True)
class Quantity:
    value: Fraction
    unit: frozenset[str]


def read_quantity(text: str) -> Quantity | None:
    """The number that is all of `text` but for a unit. `02134` is a code, and `3 Idiots` a title."""
    text = _with_digits(text).removesuffix(".")
    match = _NUMBER.match(text)
    if not match or re.match(r"0\d", text) or not _UNIT.fullmatch(text, match.end()):
        return None
    return None if _AFTER.match(text, match.end()) and text[match.end()] == " " else _quantity(match)


def compare_number(answer: str, reference: Quantity) -> Outcome | None:
    """`None` if the answer is a formula, such as `2^{10}`, which only math-verify can work out."""
    text = _with_digits(answer)
    doubtful = re.search(r"\b(?:or|either|maybe|perhaps|possibly|also|alternatively|but|if)\b|\n", text, re.I)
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
    return Outcome.WORDY if any(right) else Outcome.WRONG


def _claim(sentence: str) -> str:
    """The part that states the result: what follows the last "=", or in "3 shirts cost $45" the verb."""
    sentence = re.sub(r"(?<=\S) \((?![-$\d., ]*+\))[^()]*+\)\.?$", "", sentence)  # "64 (8 times 8)"
    if not re.search(r"= ?[-$\d., ]++(?:and )?\w ?=", sentence):  # "x = 1, x = 2" are two answers.
        sentence = re.split(r"(?<![<>!])=|≈|\\approx", sentence)[-1].strip()
    *_, tail = re.split(r"\b(?:is|are|was|were|be|equals|costs?|total of)\b", sentence)
    is_result = re.match(r":? (?:about |approximately |exactly )?-?[$€£]?[.\d\\]", tail)
    return (
        tail.strip(": ")
        if is_result and not re.search(r"(?:not|n't) be\b| and \w+ is", sentence)
        else sentence
    )


def _with_digits(text: str) -> str:
    if (name := text.lower().removesuffix(".")) in _NAMES:
        return str(_NAMES.index(name))
    text = _SIMPLE_FRACTION.sub(lambda m: f"{m[1]} {m[2] or m[3]}/{m[4] or m[5]}", text)
    return text.replace("  ", " ").strip()


def _quantity(match: re.Match[str]) -> Quantity:
    if match["decimal"]:
        value = Fraction(re.sub("[, ]", "", match["decimal"])) * Fraction(10) ** int(match["exponent"] or 0)
    else:
        value = int(match["whole"] or 0) + Fraction(int(match["above"]), int(match["below"]))
    negative = bool(match["late_sign"]) != ((match["sign"] or "+").strip() != "+")
    unit = _UNIT.match(match.string, match.end())
    words = re.findall(
        r"_\d+|[a-zA-Zµ]+|[^\s^/]", re.sub("[{}]", "", match["currency"] or unit[0] if unit else "")
    )
    names = [word.lower().replace("metre", "meter") for word in words if word != "per"]
    singular = [name.removesuffix("s") if len(name) > 2 else name for name in names]
    return Quantity(
        (-value if negative else value) * _SCALES.get(match["scale"], 1),
        frozenset(_SYNONYMS.get(name, name) for name in singular),
    )


def _is_unqualified(match: re.Match[str]) -> bool:
    text, unit = match.string, _UNIT.match(match.string, match.end())
    end = unit.end() if unit and not unit[0].startswith(" ") else match.end()
    return not (_BEFORE.search(text[max(match.start() - 16, 0) : match.start()]) or _AFTER.match(text, end))


def _same(ours: Quantity, theirs: Quantity) -> bool:
    """A unit may be left out, but not changed. `50%` is both 50 and 0.5."""
    if ours.unit and theirs.unit:
        return ours.value == theirs.value and theirs.unit <= ours.unit
    shares = [each.value / 100 if "percent" in each.unit else each.value for each in (ours, theirs)]
    return ours.value == theirs.value or shares[0] == shares[1]
