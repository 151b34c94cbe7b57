"""The playbook's file in the results folder, which never replaces a text of the user's."""

from itertools import count
from pathlib import Path

from reflexion_graph.engine.text import storable, write_atomically
from reflexion_graph.experiments.runner.reuse import SETTINGS

PLAYBOOK, CANDIDATE = "playbook.md", "candidate.md"


def check_folder(out: Path) -> None:
    """Raise if a new experiment would write over a playbook that is not its own."""
    for name in (PLAYBOOK, CANDIDATE):
        if (out / name).exists() and not (out / SETTINGS).exists():
            raise ValueError(f"{out / name} would be replaced. Name another folder with --out.")


def write_playbook(out: Path, text: str, *, adopted: bool) -> Path:
    """Write `playbook.md` or `candidate.md`, and return its path.

    An earlier file of either name that has another text, as after an edit, is kept as `NAME.N.bak`.
    """
    path, content = out / (PLAYBOOK if adopted else CANDIDATE), f"{storable(text)}\n".encode()
    for earlier in (out / PLAYBOOK, out / CANDIDATE):
        if earlier.exists() and (earlier != path or earlier.read_bytes() != content):
            backups = (earlier.with_name(f"{earlier.name}.{number}.bak") for number in count(1))
            earlier.rename(next(backup for backup in backups if not backup.exists()))
    write_atomically({path: content})
    return path
