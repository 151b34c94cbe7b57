"""The built-in prompts, which are the Markdown files in this folder, and the loaders of a user's own."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from reflexion_graph.engine.event_loop import in_worker_thread
from reflexion_graph.engine.text import read_utf8

Replacements: TypeAlias = Mapping[str, str | os.PathLike[str]] | str | os.PathLike[str]

# Read at import, not in a node. The import itself may happen in a server's graph factory.
_FILES = in_worker_thread(lambda: sorted(Path(__file__).parent.glob("*/*.md")))
DEFAULTS = {path.stem: path.read_text("utf-8").strip() for path in _FILES}

_FIELD = re.compile(r"\{([a-z_]+)\}")


def load_prompts(replacements: Replacements | None) -> dict[str, str]:
    """Read and check replacements: a folder of `NAME.md` files, or names mapped to texts or `Path`s."""
    if replacements is None:
        return {}
    if not isinstance(replacements, Mapping):
        folder = Path(replacements)
        files = in_worker_thread(lambda: list(folder.glob("*.[mM][dD]")))
        if not files:
            raise ValueError(f"{folder}: not a folder with prompt files, such as actor.md.")
        replacements = {path.stem.lower(): path for path in files}
    prompts = {}
    for name, source in replacements.items():
        if name not in DEFAULTS:
            raise ValueError(f"There is no prompt named {name!r}. The names are: {', '.join(DEFAULTS)}.")
        prompts[name] = (source if isinstance(source, str) else read_utf8(Path(source))).strip()
        if missing := sorted(set(_FIELD.findall(DEFAULTS[name])) - set(_FIELD.findall(prompts[name]))):
            raise ValueError(f"The prompt {name!r} must hold {', '.join('{' + f + '}' for f in missing)}.")
    return prompts


class HasPrompts(Protocol):
    """Any role's input: a `Brief`, a `Submission` or a `Review`."""

    @property
    def task(self) -> Mapping[str, Any]: ...

    @property
    def prompts(self) -> Mapping[str, str]: ...


def render(request: HasPrompts, name: str, /, **fields: object) -> str:
    return fill(request.prompts.get(name, DEFAULTS[name]), **{"task": request.task["prompt"], **fields})


def fill(template: str, /, **fields: object) -> str:
    """Fill in `{fields}` in one pass, so that braces in a value or an example stay text."""
    return _FIELD.sub(lambda match: str(fields.get(match[1], match[0])), template)
