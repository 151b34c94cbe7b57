"""A folder's `settings.json`: what produced its results, and whether they may be reused."""

import json
from collections.abc import Iterator
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any
from uuid import uuid4

from reflexion_graph.experiments.bench.plan import Plan
from reflexion_graph.text import write_atomically

FORMAT_VERSION = 1
SETTINGS = "settings.json"

# The tasks are compared as they were read, so a file may be moved or saved in another way.
_MAY_CHANGE = ("tasks_file", "tasks_file_sha256", "version", "base_url", "model_names")
_ABOUT_CODE = ("prompts_sha256", "fingerprints")
_RESULT_FILES = ("results.jsonl", "*/results.jsonl", "summary.json", "report.html")
# Version 0.1.0 stored no fingerprints, and this hash if no prompt was replaced.
_FIRST_PROMPTS = "cf4693fae3feac3860dc2c7f657f3aa346736f4918535b3b2b16f9863f2de221"


def read_settings(folder: Path) -> dict[str, Any]:
    path = folder / SETTINGS
    try:
        stored: dict[str, Any] = json.loads(path.read_bytes())
        newer = stored["format"] > FORMAT_VERSION
    except (OSError, ValueError, KeyError, TypeError):
        raise ValueError(f"{folder}: not a benchmark's folder; it has no readable {SETTINGS}.") from None
    if newer:
        raise ValueError(
            f"{path}: has format {stored['format']}, from a newer reflexion-graph. Upgrade to open it."
        )
    return stored


def claim_settings(folder: Path, wanted: dict[str, Any], *, reuse: bool) -> dict[str, Any]:
    """Store the settings, with `notes` on what has changed. Raises if the folder's results do not fit them.

    With `reuse`, results are kept although prompts or roles have changed.
    """
    wanted = json.loads(json.dumps(wanted))
    stored = read_settings(folder) if (folder / SETTINGS).exists() else {}
    defaults = {each.name: each.default for each in fields(Plan) if each.default is not MISSING}
    known = defaults | stored  # An older folder lacks the newer settings.
    changed = [
        name for name in wanted if name not in _MAY_CHANGE + _ABOUT_CODE and known.get(name) != wanted[name]
    ]
    edited = list(_edited(stored, wanted)) if stored else []
    if not changed and (reuse or not edited):
        notes = list(dict.fromkeys([*stored.get("notes", []), *_notes(stored, wanted, edited)]))
        kept = {} if edited or "fingerprints" not in stored else {"fingerprints": stored["fingerprints"]}
        return _write(folder, known | wanted | kept | {"notes": notes})
    if not any(next(folder.glob(each), None) for each in _RESULT_FILES):
        return _write(folder, {"format": FORMAT_VERSION, "id": uuid4().hex, **wanted, "notes": []})
    if not changed:
        raise ValueError(
            f"{folder}: holds results from before a change to the {' and the '.join(edited)}. Use another "
            "--out for new results, or pass --reuse if the change cannot affect the old ones."
        )
    name = changed[0]
    difference = f" ({name} was {known.get(name)!r}, and is now {wanted[name]!r})" if stored else ""
    raise ValueError(
        f"{folder}: holds results of other settings{difference}. Use the same ones, or another --out."
    )


def accept_also(folder: Path, fingerprints: dict[str, list[str]]) -> None:
    """A role that keeps a count or a cache changes by running. It may resume as it began or as it ended."""
    stored = read_settings(folder)
    for name, (now,) in fingerprints.items():
        stored["fingerprints"][name] = list(dict.fromkeys([stored["fingerprints"][name][0], now]))
    _write(folder, stored)


def _edited(stored: dict[str, Any], wanted: dict[str, Any]) -> Iterator[str]:
    new = wanted["fingerprints"]
    if (old := stored.get("fingerprints")) is None:
        if ("prompts" in new) == (stored.get("prompts_sha256") == _FIRST_PROMPTS):
            yield "prompts"
        return
    names = [name for name in old | new if not set(old.get(name, [])) & set(new.get(name, []))]
    yield from names
    same_version = stored["version"] == wanted["version"]
    if same_version and "prompts" not in names and stored["prompts_sha256"] != wanted["prompts_sha256"]:
        yield "built-in prompts"


def _notes(stored: dict[str, Any], wanted: dict[str, Any], edited: list[str]) -> Iterator[str]:
    if edited:
        yield f"The results so far are from before a change to the {' and the '.join(edited)}."
    elif stored["prompts_sha256"] != wanted["prompts_sha256"]:
        yield "An earlier version began this benchmark, with other built-in prompts. The results mix both."
    if "fingerprints" not in stored and (stored["parts"] or "prompts" in wanted["fingerprints"]):
        yield "That version did not record your roles and prompts, so a change to them went unnoticed."


def _write(folder: Path, settings: dict[str, Any]) -> dict[str, Any]:
    write_atomically({folder / SETTINGS: json.dumps(settings, indent=2).encode()})
    return settings
