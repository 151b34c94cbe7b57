"""The times of recorded runs, and `--since`."""

import re
from datetime import UTC, date, datetime, timedelta
from typing import Any, TypeAlias

from pydantic import TypeAdapter, ValidationError

Since: TypeAlias = str | date | timedelta

_AGE = re.compile(r"(\d{1,5})\s*([hdw])")
_UNITS = {"h": "hours", "d": "days", "w": "weeks"}
_MOMENT = TypeAdapter(datetime)


def as_time(value: Any) -> str:
    """An ISO 8601 or Unix time in the form that our log has. One without a zone is taken to be in UTC."""
    try:
        moment = _MOMENT.validate_python(value.strip() if isinstance(value, str) else value)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).isoformat(timespec="milliseconds")
    except (ValidationError, OverflowError):
        raise ValueError(f"{value!r:.60} is not a time such as 2026-03-01 or 2026-03-01T14:30:00Z.") from None


def start_of(since: Since) -> str:
    """The earliest time that `--since` lets in."""
    if isinstance(since, str) and (age := _AGE.fullmatch(since.strip().lower())):
        since = timedelta(**{_UNITS[age[2]]: int(age[1])})
    if isinstance(since, timedelta):
        return as_time(datetime.now(UTC) - since)
    try:
        # Not `as_time` alone, which would take "30" for a Unix time.
        return as_time(datetime.fromisoformat(str(since).strip()))
    except ValueError:
        raise ValueError(
            f"--since takes a date such as 2026-03-01, or an age such as 12h, 7d or 4w, not {since!r:.60}."
        ) from None
