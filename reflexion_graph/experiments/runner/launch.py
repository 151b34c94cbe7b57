"""What the user's code may have been built with besides its files: the command line and the environment."""

import os
import re
import sys
import sysconfig
from collections.abc import Collection
from pathlib import Path

from reflexion_graph.engine.text.secrets import is_secret
from reflexion_graph.experiments.runner.sources import file_of_module

_CAPITALS_OR_QUOTED = re.compile(rb"""\b([A-Z][A-Z\d_]+)\b|["'](\w+)["']""")


def launch_values(files: Collection[Path]) -> dict[str, object]:
    """The arguments of a script among these files, and the environment variables that they name.

    Keys are left out, so that a run can resume once an expired one has been replaced.
    """
    found = (match for file in files for match in _CAPITALS_OR_QUOTED.findall(file.read_bytes()))
    named = {(capitals or quoted).decode() for capitals, quoted in found}
    values: dict[str, object] = {
        f"environment variable {name}": os.environ[name]
        for name in sorted(named & os.environ.keys())
        if not is_secret(name)
    }
    script = file_of_module("__main__")
    is_users = script and script.resolve() in files and script.parent != Path(sysconfig.get_path("scripts"))
    if is_users and sys.argv[1:]:
        values["script's arguments"] = sys.argv[1:]
    return values
