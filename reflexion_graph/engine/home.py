"""The folder for the user's stored data."""

import os
from pathlib import Path

from platformdirs import user_data_path


def home() -> Path:
    return Path(os.environ.get("REFLEXION_HOME") or user_data_path("reflexion-graph")).expanduser()
