"""Hashes that tell whether an experiment's tasks, prompts or roles have changed."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from reflexion_graph.experiments.runner.inspection import VALUES, Opaque, walk

UNKNOWN = "unknown: "  # Then comes the kind of object that cannot be compared.


def digest(values: Iterable[Any]) -> str:
    """A hash of JSON values, whatever the order of their keys."""
    hashed = hashlib.sha256()
    for value in values:
        hashed.update(json.dumps(value, sort_keys=True).encode())
    return hashed.hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(root: Any) -> str:
    """A hash of a role or any other object, or `UNKNOWN` and the reason why it has none.

    It is the same in another process, and after an edit of comments or of unrelated code.
    """
    described = []
    for value, parts in walk(root):
        if isinstance(value, Opaque):
            return UNKNOWN + value.kind
        if isinstance(value, bytes):  # An array's may be large.
            described.append(hashlib.sha256(value).hexdigest())
        elif isinstance(value, VALUES):
            described.append(repr(value))
        elif isinstance(parts, int):
            described.append(f"the same as {parts}")
        else:
            described.append(f"{type(value).__name__} of {len(parts)}")
    return digest(described)[:16]
