"""Loaded by each Python that a check starts: imports of the project's own modules go to the copy.

An editable install points at the original folder, through a path or an import hook. This runs in
the user's interpreter, whatever its version, so it uses the standard library alone.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any


def in_copy(path: str) -> str:
    root, copy = Path(os.environ["REFLEXION_ROOT"]), Path(os.environ["REFLEXION_COPY"])
    real = Path(path).resolve()
    if real != root and root not in real.parents:
        return path
    twin = copy / real.relative_to(root)
    # Installed packages and large ignored folders are only linked into the copy.
    return str(twin) if twin.exists() and twin.resolve() != real else path


class Redirect:
    """An import hook that asks the others, and swaps a module of the original for its copy."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        later = sys.meta_path[sys.meta_path.index(cls) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec = next((each for each in specs if each is not None), None)
        if spec is None or not spec.has_location or not spec.origin or in_copy(spec.origin) == spec.origin:
            return spec
        folders = spec.submodule_search_locations
        # The original stays as a fallback, for generated modules that were too large to copy.
        both = None if folders is None else [*map(in_copy, folders), *folders]
        return spec_from_file_location(name, in_copy(spec.origin), submodule_search_locations=both)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, Redirect)
    # This file hides any sitecustomize of the user's own, which must still run.
    hidden = PathFinder.find_spec(
        __name__, [each for each in sys.path if Path(each) != Path(__file__).parent]
    )
    if hidden and hidden.loader:
        hidden.loader.exec_module(module_from_spec(hidden))
