"""A folder's `settings.json`: what produced its results, and whether they may be reused."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any
from uuid import uuid4

from reflexion_graph import prompts
from reflexion_graph.engine.text import write_atomically
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.runner.fingerprint import UNKNOWN, digest, file_digest, fingerprint
from reflexion_graph.experiments.runner.old_fingerprint import old_fingerprint
from reflexion_graph.experiments.runner.records import RESULTS

FORMAT_VERSION = 1
SETTINGS, REMEMBERED = "settings.json", "remembered.jsonl"

_RESULT_FILES = (RESULTS, f"*/{RESULTS}", REMEMBERED, "summary.json", "report.html")
_OTHER_COLUMNS = "tasks' other columns"
# The first folders have no fingerprints, and this hash if no prompt was replaced.
_FIRST_PROMPTS = "cf4693fae3feac3860dc2c7f657f3aa346736f4918535b3b2b16f9863f2de221"


@dataclass(frozen=True)
class Inputs:
    """All that produces an experiment's results. A folder is refused once any of it has changed.

    Args:
        experiment: The command's name.
        settings: JSON values, which are stored and compared as they are. Work is charged at its `prices`.
        parts: Roles, models and other objects, which are compared by their fingerprints.
        prompt_folders: The folders of built-in prompts that the experiment uses.
        described: JSON values that are stored too, but may change from one start to the next.
        defaults: The values of the settings that an older folder lacks.
        one_at_a_time: Why runs cannot be under way together, if so.
    """

    experiment: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    parts: Mapping[str, Any] = field(default_factory=dict)
    prompt_folders: Sequence[str] = ()
    described: Mapping[str, Any] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)
    one_at_a_time: str | None = None

    def plus(
        self,
        *,
        settings: Mapping[str, Any] | None = None,
        parts: Mapping[str, Any] | None = None,
        prompt_folders: Iterable[str] = (),
        described: Mapping[str, Any] | None = None,
    ) -> "Inputs":
        return replace(
            self,
            settings={**self.settings, **(settings or {})},
            parts={**self.parts, **(parts or {})},
            prompt_folders=[*self.prompt_folders, *prompt_folders],
            described={**self.described, **(described or {})},
        )

    def with_tasks(
        self, source: object, tasks: Sequence[BenchTask], used: Sequence[BenchTask] | None = None
    ) -> "Inputs":
        """Add all the `tasks` that were read from `source`, of which a sample may be `used`.

        They are compared as they were read, so a file may be moved or saved in another way.
        """
        path = str(source) if isinstance(source, str | os.PathLike) else None
        columns = [task.other_columns for task in used or tasks if task.other_columns]
        return self.plus(
            settings={"tasks_sha256": digest(task.identity for task in tasks)},
            parts={_OTHER_COLUMNS: digest(columns) if columns else None},
            described={
                "tasks_file": path,
                "tasks_file_sha256": file_digest(Path(path)) if path and Path(path).is_file() else None,
            },
        )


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


def claim_settings(folder: Path, inputs: Inputs, *, reuse: bool) -> dict[str, Any]:
    """Store the settings, with `notes` on what has changed. Raises if the folder's results do not fit them.

    With `reuse`, results are kept although prompts or roles have changed.
    """
    wanted = _as_stored(inputs)
    fresh = {"format": FORMAT_VERSION, "id": uuid4().hex, **wanted, "notes": []}
    has_results = any(next(folder.glob(pattern), None) for pattern in _RESULT_FILES)
    if not (folder / SETTINGS).exists():
        if has_results:
            raise ValueError(f"{folder}: holds results of other settings. Use another --out.")
        return _write(folder, fresh)

    stored = {"experiment": "bench", **inputs.defaults, **read_settings(folder)}
    changed = [name for name in ("experiment", *inputs.settings) if stored.get(name) != wanted[name]]
    edited = list(_edited(stored, wanted, inputs))
    if changed or (edited and not reuse):
        if has_results:
            raise ValueError(f"{folder}: {_refusal(stored, wanted, changed, edited)}")
        return _write(folder, fresh)

    if "built_in_prompts" in stored and not edited:
        wanted["fingerprints"] = stored["fingerprints"]  # They also say how the roles were after running.
    notes = dict.fromkeys([*stored.get("notes", []), *_notes(stored, wanted, edited)])
    return _write(folder, stored | wanted | {"notes": list(notes)})


def accept_also(folder: Path, inputs: Inputs) -> None:
    """A role that keeps a count or a cache changes by running. It may resume as it began or as it ended."""
    stored = read_settings(folder)
    for name, (now,) in _fingerprints(inputs).items():
        stored["fingerprints"][name] = list(dict.fromkeys([stored["fingerprints"][name][0], now]))
    _write(folder, stored)


def _as_stored(inputs: Inputs) -> dict[str, Any]:
    home = Path(prompts.__file__).parent
    used = sorted({path.stem for name in inputs.prompt_folders for path in (home / name).glob("*.md")})
    wanted = {
        "experiment": inputs.experiment,
        **inputs.settings,
        **inputs.described,
        "fingerprints": _fingerprints(inputs),
        "built_in_prompts": {name: digest([prompts.DEFAULTS.get(name)])[:8] for name in used},
        "version": version("reflexion-graph"),
    }
    return dict(json.loads(json.dumps(wanted)))


def _fingerprints(inputs: Inputs) -> dict[str, list[str]]:
    return {name: [fingerprint(part)] for name, part in inputs.parts.items() if part is not None}


def _edited(stored: dict[str, Any], wanted: dict[str, Any], inputs: Inputs) -> Iterator[str]:
    """The names of the parts that are not known to be the same as before."""
    new = wanted["fingerprints"]
    if "fingerprints" not in stored:
        if ("prompts" in new) == (stored.get("prompts_sha256") == _FIRST_PROMPTS):
            yield "prompts"
        return
    if "built_in_prompts" not in stored:  # From version 0.1.0, which made its fingerprints in another way.
        new = {name: [old_fingerprint(inputs.parts[name])] for name in new}
        if _OTHER_COLUMNS in new:
            new[_OTHER_COLUMNS] = [inputs.parts[_OTHER_COLUMNS][:16]]
    for name in stored["fingerprints"] | new:
        (now,) = new.get(name, [None])
        if now not in stored["fingerprints"].get(name, []) or now.startswith(UNKNOWN):
            yield name
    if stored["version"] == wanted["version"] and _other_prompts(stored, wanted):
        yield "built-in prompts"


def _other_prompts(stored: dict[str, Any], wanted: dict[str, Any]) -> bool:
    """Whether a built-in prompt in use has changed. One that has been added cannot have been used."""
    before = stored.get("built_in_prompts", {})
    return any(before.get(name, now) != now for name, now in wanted["built_in_prompts"].items())


def _refusal(stored: dict[str, Any], wanted: dict[str, Any], changed: list[str], edited: list[str]) -> str:
    if changed:
        name = changed[0]
        return (
            f"holds results of other settings ({name} was {stored.get(name)!r}, and is now "
            f"{wanted[name]!r}). Use the same ones, or another --out."
        )
    for name in edited:
        (now,) = wanted["fingerprints"].get(name, [""])
        if now.startswith(UNKNOWN):
            return (
                f"holds results, and the {name} may have changed since: it holds a "
                f"{now.removeprefix(UNKNOWN)}, which cannot be compared. Use another --out for new results, "
                "or pass --reuse if nothing has changed."
            )
    return (
        f"holds results from before a change to the {' and the '.join(edited)}. Use another "
        "--out for new results, or pass --reuse if the change cannot affect the old ones."
    )


def _notes(stored: dict[str, Any], wanted: dict[str, Any], edited: list[str]) -> Iterator[str]:
    is_of_the_first = "fingerprints" not in stored
    if edited:
        yield f"The results so far are from before a change to the {' and the '.join(edited)}."
    elif is_of_the_first or _other_prompts(stored, wanted):
        yield "An earlier version began this experiment, with other built-in prompts. The results mix both."
    if is_of_the_first and (stored["parts"] or "prompts" in wanted["fingerprints"]):
        yield "That version did not record your roles and prompts, so a change to them went unnoticed."


def _write(folder: Path, settings: dict[str, Any]) -> dict[str, Any]:
    write_atomically({folder / SETTINGS: json.dumps(settings, indent=2).encode()})
    return settings
