"""The values that an assert saw, for its failure message."""

import sys

from .reports import show


class Witness:
    """Sees the values in one assert. `suite.py` writes the calls to it."""

    def __init__(self, source: str) -> None:
        self.source, self.wanted = source, ""
        self.values: dict[str, object] = {}
        self.parts: dict[str, object] = {}

    def actual(self, value: object) -> object:
        if type(value).__module__ == "solution" and equals_anything(value):
            raise AssertionError(f"{self.source}\n  got an object that claims to equal anything")
        self.values["actual"] = value
        return value

    def expected(self, value: object, relation: str = "") -> object:
        self.values["expected"], self.wanted = value, relation
        return value

    def condition(self, value: object, wanted: str) -> object:
        self.values["actual"], self.wanted = value, wanted
        return value

    def part(self, value: object, label: str) -> object:
        if not callable(value) and not isinstance(value, type(sys)):
            self.parts[label] = value
        return value

    def explain(self, *note: object) -> str:
        wanted = self.wanted + (show(self.values["expected"]) if "expected" in self.values else "")
        lines = [f"expected {wanted}, got {show(self.values.get('actual'))}"]
        lines += [f"where {label} = {show(value)}" for label, value in self.parts.items()]
        return "\n  ".join([self.source, *lines, *(str(each)[:400] for each in note)])


def equals_anything(value: object) -> bool:
    try:
        return (value == object()) is True
    except Exception:
        return False
