"""TextWorld and ALFWorld game files."""

import os
import re
import threading
import warnings
from pathlib import Path
from typing import Any

from reflexion_graph.engine.extras import require

SUFFIXES = (".tw-pddl", ".z8", ".ulx")

_lock = threading.Lock()  # TextWorld's parsers are shared by all its games.
warnings.filterwarnings("ignore", "Game .* is not fully supported")  # True of every game from tw-make.


class TextGame:
    """A TextWorld or ALFWorld game.

    Args:
        path: A `.z8` or `.ulx` file from `tw-make`, or ALFWorld's `game.tw-pddl`.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        require("games", "A text game", "textworld", "alfworld")
        self.path = Path(path)
        if self.path.suffix.lower() not in SUFFIXES or not self.path.is_file():
            raise ValueError(f"{path}: not a game file ({', '.join(SUFFIXES)}), gym:ID or miniwob:TASK.")
        self._game: Any = None
        self._state: Any = {}
        self.stated_goal = ""

    def reset(self) -> str:
        with _lock:
            try:
                self._game = self._game or self._start()
                self._state = self._game.reset()
            except Exception as error:
                raise ValueError(
                    f"{self.path}: cannot be played ({type(error).__name__}: {error})."
                ) from error
        self.stated_goal = self._state.get("objective") or goal_in(self.path) or ""
        return _plain(self._state.feedback)

    def _start(self) -> Any:
        import textworld

        wrappers = []
        if self.path.suffix.lower() == ".tw-pddl":
            from alfworld.agents.environment.alfred_tw_env import AlfredDemangler

            wrappers.append(AlfredDemangler())
        elif self.path.suffix.lower() == ".z8" and self.path.read_bytes()[:1] != b"\x08":
            raise ValueError("it is not a Z-machine file")  # The interpreter would end the whole process.
        return textworld.start(
            str(self.path),
            textworld.EnvInfos(won=True, admissible_commands=True, objective=True),
            wrappers=wrappers,
        )

    def step(self, action: str) -> tuple[str, bool]:
        command = " ".join(re.sub(r"[^\w ,/'-]", " ", action, flags=re.ASCII).split())[:150]
        # ALFWorld's game files differ in how an object is put down, and models know both ways.
        if placing := re.fullmatch(r"(?:put|move) (.+?) (?:in/on|in|on|to) (.+)", command):
            forms = [form.format(*placing.groups()) for form in ("put {} in/on {}", "move {} to {}")]
            command = next((form for form in forms if form in self.actions), command)
        # These make the interpreter read or write files.
        if re.search(r"\b(?:save|restore|script|transcrip)", command, re.I):
            command = ""
        with _lock:
            self._state, _, over = self._game.step(command)
        return _plain(self._state.feedback), bool(over)

    @property
    def won(self) -> bool:
        return bool(self._state.get("won"))

    @property
    def actions(self) -> list[str]:
        return list(self._state.get("admissible_commands") or [])

    def close(self) -> None:
        if self._game:
            self._game.close()


def goal_in(path: Path) -> str | None:
    """An ALFWorld game's goal, without starting it."""
    goal = re.search(rb'Your task is to: [^"\\]+', path.read_bytes()) if path.suffix == ".tw-pddl" else None
    return goal[0].decode(errors="replace") if goal else None


def _plain(text: str) -> str:
    """Without the banner, and the status line, whose count of moves would hide a repeat."""
    lines = [
        line
        for line in text.split("\n")
        if re.search(r"[A-Za-z]", line) and not line.startswith((">", "-= Welcome"))
    ]
    return "\n".join(lines).strip()
