"""Dates, compared by the year, month and day that they name."""

import re
from calendar import monthrange
from typing import TypeAlias

from reflexion_graph.tasks.questions.matching import Match, Undecidable

# Year, month and day, with 0 for one that is not given. `03/05/2024` has two readings.
Readings: TypeAlias = tuple[tuple[int, ...], ...]

_LEAP_YEAR = 2000
_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name: at for at, whole in enumerate(_NAMES.split(), 1) for name in (whole, whole[:3])} | {
    "sept": 9
}

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = re.compile(
    r"(?<![a-z\d])(?:\d{4}[-/.年]\d\d?[-/.月]\d\d?日?|\d\d?[-/.]\d\d?[-/.]\d{4}"
    rf"|(?:{_DAY}(?: of |[ -]){_MONTH}|{_MONTH} (?:the )?{_DAY})(?:,?[ -]\d{{4}})?"
    rf"|{_MONTH},? (?:of )?\d{{4}})(?![a-z\d])",
    re.I,
)


def read_date(text: str) -> Readings | None:
    """The date that is all of `text`."""
    text = text.removesuffix(".")
    if not _DATE.fullmatch(text):
        return None
    return tuple(dict.fromkeys(filter(_exists, _readings(text.casefold())))) or None


def _readings(text: str) -> list[tuple[int, int, int]]:
    """Each year, month and day that a text in the form of `_DATE` may stand for."""
    numbers = re.findall(r"\d+", text)
    year = next((int(each) for each in numbers if len(each) == 4), None)
    rest = [int(each) for each in numbers if len(each) < 4]
    if year == 0 or 0 in rest:
        return []
    if name := re.search(_MONTH, text):
        month = _MONTHS.get(name[0].removesuffix("."))
        return [(year or 0, month, rest[0] if rest else 0)] if month else []
    orders = [rest] if len(numbers[0]) == 4 else [rest, rest[::-1]]
    return [(year or 0, month, day) for month, day in orders]


def _exists(date: tuple[int, int, int]) -> bool:
    year, month, day = date
    return month <= 12 and day <= monthrange(year or _LEAP_YEAR, month)[1]


def compare_date(answer: str, reference: Readings) -> Match:
    dates = {date for text in _DATE.findall(answer) if (date := read_date(text))}
    rest = _DATE.sub("", answer)
    if len(dates) > 1 or re.search(r"\bor\b|\d(?:-| to | and )$", rest.rstrip(".")):
        return Match.SEVERAL
    if not dates or re.search(r"\b(?:not|before|after|until)\b|n't", rest):
        return Match.WRONG
    date = dates.pop()
    if date == reference:
        return Match.WORDY if re.search(r"\d", rest) else Match.RIGHT
    if len(reference) > 1 and len(date) == 1 and date[0] in reference:
        raise Undecidable("the reference's day and month could be either way round: write it as YYYY-MM-DD")
    if len(date) > 1 and set(date) & set(reference):
        return Match.UNCLEAR_DATE
    return Match.WRONG
