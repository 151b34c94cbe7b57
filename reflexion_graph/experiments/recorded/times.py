"""The times of recorded runs, and `--since`."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any, TypeAlias

from pydantic import TypeAdapter, ValidationError

Since: TypeAlias = str | date | timedelta

_AGE = re.compile(r"(\d{1,4})\s*([hdw])")
_UNITS = {"h": "hours", "d": "days", "w": "weeks"}
_MOMENT = TypeAdapter(datetime)


def as_time(value: Any) -> str:
    """An ISO 8601 or Unix time in the form that our log has. One without a zone is taken to be in UTC."""
    with suppress(ValidationError, OverflowError):
        moment = _MOMENT.validate_python(value.strip() if isinstance(value, str) else value)
        if moment.year != 1970:  # That would be a spreadsheet's number of a day, read as seconds.
            return _in_utc(moment)
    raise ValueError(f"{value!r:.60} is not a time such as 2026-03-01 or 2026-03-01T14:30:00Z.")


def start_of(since: Since) -> str:
    """The earliest time that `--since` lets in."""
    if isinstance(since, str) and (age := _AGE.fullmatch(since.strip().lower())):
        since = timedelta(**{_UNITS[age[2]]: int(age[1])})
    if isinstance(since, timedelta):
        return _in_utc(datetime.now(UTC) - since)
    try:
        return _in_utc(datetime.fromisoformat(str(since).strip()))
    except (ValueError, OverflowError):
        raise ValueError(
            f"--since takes a date such as 2026-03-01, or an age such as 12h, 7d or 4w, not {since!r:.60}."
        ) from None


def _in_utc(moment: datetime) -> str:
    return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).isoformat(timespec="milliseconds")
