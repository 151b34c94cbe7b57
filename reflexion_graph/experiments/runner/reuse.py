"""A folder's `settings.json`: what produced its results, and whether they may be reused."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any
from uuid import uuid4

from reflexion_graph import prompts
from reflexion_graph.engine.text import write_atomically
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.runner.fingerprint import Identity, digest, file_digest
from reflexion_graph.experiments.runner.launch import launch_values
from reflexion_graph.experiments.runner.records import RESULTS
from reflexion_graph.experiments.runner.upgrades import OTHER_PROMPTS, is_same_setting, upgraded_settings

FORMAT_VERSION = 1
SETTINGS, REMEMBERED = "settings.json", "remembered.jsonl"

_RESULT_FILES = (RESULTS, f"*/{RESULTS}", REMEMBERED, "summary.json", "report.html")
_OTHER_COLUMNS = "tasks' other columns"
# By a folder's id: the parts that this process has run there. A closure or a graph is proven to be alike
# only by being the same object.
_parts_in: dict[str, Mapping[str, Identity]] = {}


@dataclass(frozen=True)
class Inputs:
    """All that produces an experiment's results. A folder is refused once any of it has changed.

    Args:
        experiment: The command's name.
        settings: JSON values, which are stored and compared as they are. Work is charged at its `prices`.
        parts: Roles, models and other objects, which are compared by their `Identity`.
        prompt_folders: The folders of built-in prompts that the experiment uses.
        described: JSON values that are stored too, but may change from one start to the next.
        one_at_a_time: Why runs cannot be under way together, if so.
    """

    experiment: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    parts: Mapping[str, Any] = field(default_factory=dict)
    prompt_folders: Sequence[str] = ()
    described: Mapping[str, Any] = field(default_factory=dict)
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
    return upgraded_settings(stored)


def claim_settings(
    folder: Path, inputs: Inputs, *, reuse: bool, say: Callable[[str], object]
) -> dict[str, Any]:
    """Store the settings, with `notes` on what has changed. Raises if the folder's results do not fit them.

    Other settings are always refused. `reuse` accepts all other doubts about the results.
    """
    parts = _identities(inputs)
    wanted = _as_stored(inputs, parts)
    stored = read_settings(folder) if (folder / SETTINGS).exists() else None
    if not any(next(folder.glob(pattern), None) for pattern in _RESULT_FILES):
        # The id finds the checkpoints of runs under way, so it too is kept only if nothing is in doubt.
        is_other = stored is None or _other_setting(stored, wanted, inputs)
        if is_other or (stored and not reuse and _doubt(stored, wanted, parts)):
            fresh = {"format": FORMAT_VERSION, "id": uuid4().hex, **wanted, "finished": False, "notes": []}
            return _claim(folder, fresh, parts)
    if stored is None:
        raise ValueError(f"{folder}: holds results of other settings. Use another --out.")

    if name := _other_setting(stored, wanted, inputs):
        raise ValueError(
            f"{folder}: holds results of other settings ({name} was {stored.get(name)!r}, and is now "
            f"{wanted[name]!r}). Use the same ones, or another --out."
        )
    if not reuse:
        if doubt := _doubt(stored, wanted, parts):
            raise ValueError(
                f"{folder}: {doubt}. Use another --out for new results, or pass --reuse (reuse=True) if "
                "nothing that affects the old ones has changed."
            )
        if own := [name for name, part in parts.items() if part.reads_unknown]:
            say(
                f"Resuming, since the settings, your source files and the variables they name are as before."
                " If anything else that "
                f"{_listed(own)} reads or was built with has changed, stop and use another --out."
            )
        wanted["fingerprints"] = stored["fingerprints"]  # They also say how the roles began.
    notes = dict.fromkeys([*stored["notes"], *_notes(stored, wanted)])
    return _claim(folder, stored | wanted | {"notes": list(notes)}, parts)


def release_settings(folder: Path, inputs: Inputs, *, finished: bool) -> None:
    """Store how a start has ended. A folder stays finished once it has been, even if more work is added."""
    stored = read_settings(folder)
    stored["finished"] |= finished
    # A role that keeps a count or a cache changes by running. It may resume as it began or as it ended.
    for name, part in _identities(inputs).items():
        if part.sources.keys() <= stored["sources"].keys():
            stored["fingerprints"][name] = list(dict.fromkeys([stored["fingerprints"][name][0], part.hash]))
    _write(folder, stored)


def _identities(inputs: Inputs) -> dict[str, Identity]:
    return {name: Identity(part) for name, part in inputs.parts.items() if part is not None}


def _as_stored(inputs: Inputs, parts: Mapping[str, Identity]) -> dict[str, Any]:
    home = Path(prompts.__file__).parent
    used = sorted({path.stem for name in inputs.prompt_folders for path in (home / name).glob("*.md")})
    launch = launch_values({file for part in parts.values() for file in part.files})
    wanted = {
        "experiment": inputs.experiment,
        **inputs.settings,
        **inputs.described,
        "fingerprints": {name: [part.hash] for name, part in parts.items()}
        | {name: [digest([value])] for name, value in launch.items()},
        "sources": {hashed: name for part in parts.values() for hashed, name in part.sources.items()},
        "built_in_prompts": {name: digest([prompts.DEFAULTS.get(name)])[:8] for name in used},
        "version": version("reflexion-graph"),
    }
    return dict(json.loads(json.dumps(wanted)))


def _other_setting(stored: dict[str, Any], wanted: dict[str, Any], inputs: Inputs) -> str | None:
    names = ("experiment", *inputs.settings)
    return next((name for name in names if not is_same_setting(stored, name, wanted[name])), None)


def _doubt(stored: dict[str, Any], wanted: dict[str, Any], parts: Mapping[str, Identity]) -> str | None:
    """Why the results may not be those that these parts would give."""
    if stored["sources"] is None:
        return "holds results of an earlier release, whose record of the roles and models cannot be compared"
    if edited := _edited(stored, wanted):
        return f"holds results from before a change to {edited}"
    if stored["finished"] and (own := [name for name, part in parts.items() if part.reads_unknown]):
        return (
            f"holds finished results, and {_listed(own)} may read files or services that have changed since"
        )
    if unsaved := [name for name, part in parts.items() if part.lacks_source]:
        return f"holds results, and the code of {_listed(unsaved)} is in no file, so it cannot be compared"
    return _other_objects(_parts_in.get(stored["id"], {}), parts)


def _other_objects(before: Mapping[str, Identity], parts: Mapping[str, Identity]) -> str | None:
    """Whether this process has built a part anew. One that is named by its file is built by that file."""
    closures = [each for part in before.values() for each in part.closures]
    graphs = [each for part in before.values() for each in part.graphs]
    named = [name.removeprefix("agent's file") for name in parts if name.startswith("agent's file")]
    for name, part in parts.items():
        if any(
            each not in closures and each.__code__ is old.__code__
            for each in part.closures
            for old in closures
        ):
            return (
                f"holds results, and the {name} is another closure than before, which may hold other values"
            )
        is_named = any(map(name.endswith, named))
        if graphs and not is_named and any(each not in graphs for each in part.graphs):
            return f"holds results, and the {name} is another graph than before, which may hold other values"
    return None


def _edited(stored: dict[str, Any], wanted: dict[str, Any]) -> str | None:
    """What is known to have changed, in words."""
    sources = stored["sources"] | wanted["sources"]
    if files := {sources[each] for each in stored["sources"].keys() ^ wanted["sources"].keys()}:
        return " and ".join(sorted(files))
    before, now = stored["fingerprints"], wanted["fingerprints"]
    names = [name for name in before | now if name not in now or now[name][0] not in before.get(name, [])]
    if stored["version"] == wanted["version"] and _other_prompts(stored, wanted):
        names.append("built-in prompts")
    return _listed(names) if names else None


def _other_prompts(stored: dict[str, Any], wanted: dict[str, Any]) -> bool:
    """Whether a built-in prompt in use has changed. One that has been added cannot have been used."""
    before = stored["built_in_prompts"]
    return any(before.get(name, now) != now for name, now in wanted["built_in_prompts"].items())


def _notes(stored: dict[str, Any], wanted: dict[str, Any]) -> Iterator[str]:
    if stored["sources"] is not None and (edited := _edited(stored, wanted)):
        yield f"The results so far are from before a change to {edited}."
    elif _other_prompts(stored, wanted):
        yield OTHER_PROMPTS


def _listed(parts: Iterable[str]) -> str:
    return " and ".join(f"the {name}" for name in parts)


def _claim(folder: Path, settings: dict[str, Any], parts: Mapping[str, Identity]) -> dict[str, Any]:
    _parts_in[settings["id"]] = parts
    _write(folder, settings)
    # The summary and the report are the same whether or not an earlier start has finished.
    return {name: value for name, value in settings.items() if name != "finished"}


def _write(folder: Path, settings: dict[str, Any]) -> None:
    write_atomically({folder / SETTINGS: json.dumps(settings, indent=2).encode()})
