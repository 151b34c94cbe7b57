"""The unit after a number. Units are recognised, never converted."""

import re

UNIT = re.compile(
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
_NAMES = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings.split()}


def unit_names(unit: str) -> frozenset[str]:
    """The same words for `cm^2` as for `square centimetres`."""
    words = re.findall(r"_\d+|[a-zμ]+|[^\s^/]", re.sub("[{}]", "", unit.lower().replace("metre", "meter")))
    singular = [word.removesuffix("s") if len(word) > 2 else word for word in words if word != "per"]
    return frozenset(_NAMES.get(word, word) for word in singular)
