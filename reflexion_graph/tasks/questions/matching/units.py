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
# "5 km" is not "5 km per hour", while "5 dollars" may well be "5 dollars per day".
MEASURES = _SPELLINGS.keys() - {"dollar", "euro", "pound", "percent"}
_NAMES = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings.split()}


def unit_names(unit: str) -> frozenset[str]:
    """The same words for `cm^2` as for `square centimetres`."""
    spelt = unit.lower().replace("metre", "meter").replace("/", " per ")
    words = re.findall(r"_\d+|[a-zμ]+|[^\s^/]", re.sub("[{}]", "", spelt))
    singular = [word.removesuffix("s") if len(word) > 2 else word for word in words]
    return frozenset(_NAMES.get(word, word) for word in singular)
