"""Dates, compared by the year, month and day that they name."""

import re
from datetime import datetime
from typing import TypeAlias

from reflexion_graph.tasks.questions.matching.match import Match, Undecidable

# Year, month and day, with 0 for one that is not given. `03/05/2024` has two readings.
Readings: TypeAlias = tuple[tuple[int, ...], ...]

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
    text = re.sub("[年月]", "-", text).replace("日", "").replace(" the ", " ")
    orders = (False,) if text[:4].isdigit() else (False, True)
    try:
        return tuple(dict.fromkeys(_parts(text, day_first) for day_first in orders))
    except (ValueError, OverflowError):
        return None


def _parts(text: str, day_first: bool) -> tuple[int, ...]:
    """The year, month and day. A part that the text leaves out is one that changes with the default."""
    from dateutil.parser import parse

    one = parse(text, dayfirst=day_first, default=datetime(2000, 1, 1)).timetuple()[:3]
    other = parse(text, dayfirst=day_first, default=datetime(2004, 3, 2)).timetuple()[:3]
    return tuple(part if part == again else 0 for part, again in zip(one, other, strict=True))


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
