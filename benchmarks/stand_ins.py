"""The tests' loopback servers, a model and some text, for the benchmarks."""

import random
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
REFLEXION = [sys.executable, "-m", "reflexion_graph.cli"]

sys.path.insert(0, str(ROOT / "tests"))
servers: Any = import_module("servers")


def second_try(request: str) -> str:
    """A model that answers 42 only after a reflection."""
    if request.startswith("You study"):
        return "Think harder next time."
    return "42" if "Think harder" in request else "41"


def words(count: int, seed: int) -> str:
    chance = random.Random(seed)
    return " ".join(f"w{int(chance.paretovariate(0.3)) % 50_000}" for _ in range(count))
