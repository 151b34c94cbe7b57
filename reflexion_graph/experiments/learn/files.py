"""The playbook's files in the results folder, which never replace a text of the user's."""

from itertools import chain, count
from pathlib import Path

from reflexion_graph.engine.storage.outputs import is_unedited, write_outputs
from reflexion_graph.engine.text import storable
from reflexion_graph.experiments.runner.reuse import SETTINGS

PLAYBOOK, CANDIDATE = "playbook.md", "candidate.md"


def examples_name(*, adopted: bool) -> str:
    """The name of the file of examples, which is always in its playbook's folder."""
    return "examples.jsonl" if adopted else "candidate.jsonl"


def check_folder(out: Path) -> None:
    """Raise if a new experiment would write over a playbook that is not its own."""
    for path in (*_paths(out, adopted=True), *_paths(out, adopted=False)):
        if path.exists() and not (out / SETTINGS).exists():
            raise ValueError(f"{path} would be replaced. Name another folder with --out.")


def write_playbook(out: Path, text: str, *, adopted: bool, examples: str | None = None) -> Path:
    """Write `playbook.md` or `candidate.md`, with any `examples` beside it, and return the playbook's path.

    That path always holds what was measured. If the user has edited either file, both stay as they are,
    and the new ones go to the folder `measured`.
    """
    later = (out / f"measured-{number}" for number in count(2))
    for folder in chain([out, out / "measured"], later):
        playbook, beside = _paths(folder, adopted=adopted)
        contents = {playbook: f"{storable(text)}\n".encode()}
        if examples is not None:
            contents[beside] = storable(examples).encode()
        if all(_can_hold(out, path, content) for path, content in contents.items()):
            break
    folder.mkdir(parents=True, exist_ok=True)
    write_outputs(out, contents)
    if not _edited(out, adopted=not adopted):  # An earlier start has come to the other decision.
        for path in _paths(out, adopted=not adopted):
            path.unlink(missing_ok=True)
    return playbook


def notes_on_edits(out: Path, measured: str | Path | None) -> list[str]:
    """What to tell the user about their edits, once `write_playbook` has returned `measured`."""
    edited = [*_edited(out, adopted=True), *_edited(out, adopted=False)] if measured else []
    return [
        f"{path} has your edits, and stays as it is. The figures are for {measured}, which is without them."
        for path in edited
    ]


def _paths(folder: Path, *, adopted: bool) -> tuple[Path, Path]:
    return folder / (PLAYBOOK if adopted else CANDIDATE), folder / examples_name(adopted=adopted)


def _edited(out: Path, *, adopted: bool) -> list[Path]:
    return [path for path in _paths(out, adopted=adopted) if path.exists() and not is_unedited(out, path)]


def _can_hold(out: Path, path: Path, content: bytes) -> bool:
    return not path.exists() or is_unedited(out, path) or path.read_bytes() == content
