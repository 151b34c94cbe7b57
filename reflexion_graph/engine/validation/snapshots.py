"""Keep a validated object as plain JSON, and rebuild it without running its validators again.

A second validation could fail, if it depends on the time, or give another object, if a default is random.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any
from uuid import UUID

from pydantic import AnyHttpUrl, AnyUrl, BaseModel, HttpUrl, TypeAdapter

_COLLECTIONS = (list, tuple, set, frozenset, deque)
_TIMES = (date, datetime, time, timedelta)
_SIMPLE = (int, bytes, Decimal, UUID, type(Path()), AnyUrl, AnyHttpUrl, HttpUrl, *_TIMES)


class Snapshots:
    """Takes and restores snapshots of one type's values. No class that the type does not name is built."""

    def __init__(self, adapter: TypeAdapter[Any]) -> None:
        classes = [dict, *_COLLECTIONS, *_SIMPLE, *_classes_in(adapter.core_schema)]
        self._classes: dict[str, Any] = {kind.__qualname__: kind for kind in classes}

    def take(self, value: Any) -> Any:
        """A snapshot that is known to restore an equal value, or `None` if there is none."""
        try:
            snapshot = _snapshot(value)
            return snapshot if self.restore(snapshot) == value else None
        except (KeyError, TypeError, ValueError):  # A validator made an object of some other class.
            return None

    def restore(self, snapshot: Any) -> Any:
        """The value. Raises `KeyError` if one of its classes has been renamed since."""
        if not isinstance(snapshot, dict):
            return snapshot
        kind = self._classes[snapshot["type"]]
        if "value" in snapshot:
            return _adapter(kind).validate_python(snapshot["value"])
        if "items" in snapshot:
            return kind([self.restore(each) for each in snapshot["items"]])
        values = {name: self.restore(each) for name, each in snapshot["fields"].items()}
        if issubclass(kind, BaseModel):
            return kind.model_construct(set(snapshot["set"]), **values)
        instance = object.__new__(kind)  # A dataclass checks its values in `__post_init__`.
        for name, value in values.items():
            object.__setattr__(instance, name, value)
        return instance


def _snapshot(value: Any) -> Any:
    kind: type = type(value)
    if value is None or kind in (bool, float, str) or (kind is int and value.bit_length() < 64):
        return value
    content: dict[str, Any]
    if isinstance(value, BaseModel):
        content = {"fields": {name: _snapshot(each) for name, each in value}}
        content["set"] = sorted(value.model_fields_set)
    elif is_dataclass(value):
        content = {"fields": {each.name: _snapshot(getattr(value, each.name)) for each in fields(value)}}
    elif kind is dict or kind in _COLLECTIONS:
        content = {"items": [_snapshot(each) for each in (value.items() if kind is dict else value)]}
    elif kind is int:  # Too large for a checkpoint.
        content = {"value": str(value)}
    else:
        content = {"value": _adapter(kind).dump_python(value, mode="json")}
    return {"type": kind.__qualname__, **content}


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _classes_in(schema: object) -> Iterator[type]:
    """The models, dataclasses and enums in one of Pydantic's core schemas."""
    if isinstance(schema, dict):
        if isinstance(schema.get("cls"), type):
            yield schema["cls"]
        schema = list(schema.values())
    if isinstance(schema, list | tuple):
        for part in schema:
            yield from _classes_in(part)
