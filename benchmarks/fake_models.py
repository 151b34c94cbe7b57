"""What the scripts use in place of a model and of users' text."""

import random
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from reflexion_graph.prompts import DEFAULTS

ROOT = Path(__file__).parents[1]
REFLEXION = [sys.executable, "-m", "reflexion_graph.cli"]
REFLECTION = "Think harder next time."

# The tests' loopback servers. That folder is no package.
sys.path.insert(0, str(ROOT / "tests"))
servers: Any = import_module("servers")


def is_for(role: str, request: str) -> bool:
    """Whether the request holds the role's prompt, wherever the layout puts it and however it is worded."""
    return DEFAULTS[role] in request


def second_try(request: str) -> str:
    """A model that answers 42 only after a reflection."""
    if is_for("reflector", request):
        return REFLECTION
    return "42" if REFLECTION in request else "41"


def words(count: int, seed: int) -> str:
    """Made-up words, a few of them common and most of them rare, as in real text."""
    chance = random.Random(seed)
    return " ".join(f"w{int(chance.paretovariate(0.3)) % 50_000}" for _ in range(count))
