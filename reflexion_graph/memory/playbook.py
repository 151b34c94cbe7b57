"""A playbook: standing advice that an agent ships with."""

import os
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import TypeAlias

from reflexion_graph.engine.text import read_utf8

PLAYBOOK_LIMIT = 50_000  # Characters. The text is paid for in every request.


@dataclass(frozen=True)
class Playbook:
    """Standing advice for an actor or a judge. It is sent as it is, so braces in it are text."""

    text: str

    @property
    def hash(self) -> str:
        """Tells one version from another in a log, whatever the file's line endings."""
        return sha256(self.text.encode()).hexdigest()[:16]


PlaybookSource: TypeAlias = str | os.PathLike[str] | Playbook


def read_playbook(source: PlaybookSource | None) -> Playbook | None:
    """The playbook at a path. Raises `ValueError` if it is missing, too long or not UTF-8."""
    if source is None or isinstance(source, Playbook):
        return source
    if not isinstance(source, str | os.PathLike) or "\n" in str(source):
        raise ValueError(f"playbook must be the path of a Markdown file, not {source!r:.100}.")
    try:
        text = read_utf8(Path(source)).strip()
    except ValueError as error:
        raise ValueError(f"The playbook cannot be read. {error}") from None
    if len(text) > PLAYBOOK_LIMIT:
        raise ValueError(
            f"{source}: the playbook has {len(text):,} characters, and the limit is {PLAYBOOK_LIMIT:,}. "
            "Shorten it, since it is sent with every request."
        )
    return Playbook(text)
