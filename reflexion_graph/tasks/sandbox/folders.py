"""Temporary folders for sandboxed programs."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp


@contextmanager
def scratch_folder(files: Mapping[str, bytes] | None = None) -> Iterator[Path]:
    """A new folder that is removed afterwards, whatever a program has done to it.

    Args:
        files: What it holds at first, by relative path.
    """
    folder = Path(mkdtemp(prefix="reflexion-")).resolve()
    try:
        for name, content in (files or {}).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        yield folder
    finally:
        with suppress(OSError, RecursionError):
            _remove(folder)


def _remove(folder: Path) -> None:
    # Not `TemporaryDirectory`: before Python 3.11.8 it changes the modes of files that links point to.
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        folder.chmod(0o700)
        for parent, names, _ in os.walk(folder):
            for path in (Path(parent, name) for name in names):
                if not path.is_symlink():
                    path.chmod(0o700)
        shutil.rmtree(folder)
