"""Tell our own unedited output from a file that a person wrote or changed, which is never replaced.

A results folder keeps the hashes of what we wrote there. A page can be anywhere, so it ends with its own.
"""

import hashlib
import json
from collections.abc import Callable, Mapping
from itertools import count
from pathlib import Path

from reflexion_graph.engine.storage.json_lines import append_line
from reflexion_graph.engine.text import without_secrets, write_atomically

_HASHES = Path("checkpoints", "written.txt")
_MADE_AGAIN = ("summary.json", "report.html", "lessons.yaml")  # By every start of an experiment.


def write_outputs(folder: Path, contents: Mapping[Path, bytes]) -> None:
    """Write files of a results folder. Their hashes go first, so that a kill leaves none of them unknown."""
    for content in contents.values():
        append_line(folder / _HASHES, hashlib.sha256(content).hexdigest(), durable=True)
    write_atomically(contents)


def write_summary(folder: Path, summary: Mapping[str, object]) -> None:
    write_outputs(folder, {folder / "summary.json": json.dumps(without_secrets(summary), indent=2).encode()})


def is_unedited(folder: Path, path: Path) -> bool:
    """Whether a file is as `write_outputs` or `seal_page` left it."""
    if not path.is_file():
        return False
    hashes = (folder / _HASHES).read_text().split() if (folder / _HASHES).exists() else []
    return hashlib.sha256(path.read_bytes()).hexdigest() in hashes or is_unedited_page(path)


def claim_outputs(folder: Path, *, is_new: bool, say: Callable[[str], object]) -> None:
    """Raise if an experiment would replace a person's file in its folder.

    An earlier release kept no hashes, so the files in one of its folders are copied to NAME.N.bak.
    """
    paths = [folder / name for name in _MADE_AGAIN]
    unknown = [path for path in paths if path.exists() and not is_unedited(folder, path)]
    if is_new:
        (folder / _HASHES).touch(0o600)
    if unknown and (folder / _HASHES).exists():
        raise ValueError(
            f"{unknown[0]} would be replaced, and it is yours or has been edited. "
            "Move it, or name another folder with --out."
        )
    for path in unknown:
        backups = (path.with_name(f"{path.name}.{number}.bak") for number in count(1))
        backup = next(each for each in backups if not each.exists())
        write_outputs(folder, {backup: path.read_bytes()})
        say(f"{path} may have been edited, so a copy is kept as {backup.name}.")
    (folder / _HASHES).touch(0o600)


def seal_page(path: Path) -> None:
    """End a page with the hash of its content."""
    with path.open("r+b") as page:
        page.write(_seal(hashlib.file_digest(page, "sha256").hexdigest()))


def is_unedited_page(path: Path) -> bool:
    content, length = path.read_bytes(), len(_seal(hashlib.sha256().hexdigest()))
    return content[-length:] == _seal(hashlib.sha256(content[:-length]).hexdigest())


def _seal(digest: str) -> bytes:
    return f"\n<!-- reflexion-graph sha256:{digest} -->\n".encode()
