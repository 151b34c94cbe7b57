"""MiniWoB++ tasks in a real browser, as text."""

import os
import re
import shlex
import shutil
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from reflexion_graph.engine.extras import require
from reflexion_graph.prompts import DEFAULTS

# The pages are local files, so the browser has no reason to look up any host.
_QUIET = (
    "--disable-background-networking --disable-component-update --disable-sync --disable-quic --no-first-run"
)
_NO_HOSTS = "--host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1'"
# A page ends its episode after some seconds, which is too soon for a model.
_STOP_THE_CLOCK = "clearTimeout(core.EP_TIMER); core.EP_TIMER = -1; core.clearTimer();"
_COMMAND = re.compile(r"(click|type)\W+(?:\w+ )?\[?(\d+)\]?[ ,:]*(.*)", re.I)
_IS_LEAF = 3  # Among an element's flags.

_starting = threading.Lock()  # miniwob takes the browser's path from the environment.


class MiniWoB:
    """A MiniWoB++ web task. It needs Chromium or Chrome, and chromedriver, on the PATH.

    Args:
        task: The task's name, such as `click-button`.
        seed: Which instance of the task to play. Every reset gives the same one.
    """

    def __init__(self, task: str, seed: int = 0) -> None:
        if sys.platform == "win32":  # The browser is started through a shell script.
            raise ValueError("MiniWoB++ tasks need Linux or macOS. On Windows, use WSL 2.")
        require("browser", "MiniWoB++", "miniwob")
        import gymnasium
        import miniwob  # noqa: F401  It registers its tasks.

        if f"miniwob/{task}-v1" not in gymnasium.registry:
            raise ValueError(f"MiniWoB++ has no task {task!r}. Try click-button or enter-text.")
        names = (os.environ.get("MINIWOB_CHROME_BINARY", "chromium"), "chromium-browser", "google-chrome")
        browser = next(filter(None, map(shutil.which, names)), None)
        driver = shutil.which(os.environ.get("MINIWOB_CHROMEDRIVER", "chromedriver"))
        if not browser or not driver:
            raise RuntimeError(
                "MiniWoB++ needs a browser and its driver. On Debian: apt install chromium chromium-driver"
            )
        self._page = _open_page(task, browser, driver)
        self._elements: list[Any] = []
        self.seed, self.won, self.reward = seed, False, 0.0
        self._render: Callable[[str], str] = DEFAULTS.__getitem__

    def use_prompts(self, render: Callable[[str], str]) -> None:
        """Word the observations with a run's prompts, which `render` gives by name."""
        self._render = render

    def reset(self) -> str:
        observation, _ = self._page.reset(seed=self.seed, options={"record_screenshots": False})
        self._page.instance.driver.execute_script(_STOP_THE_CLOCK)
        self.won, self.reward = False, 0.0
        return (
            f"{observation['utterance']}\n{self._render('browser_actions')}\n{self._described(observation)}"
        )

    def step(self, action: str) -> tuple[str, bool]:
        command = _COMMAND.match(action)
        if not command or int(command[2]) not in [element["ref"] for element in self._elements]:
            return self._render("browser_actions"), False
        if command[1].lower() == "click":
            made = self._page.create_action("CLICK_ELEMENT", ref=int(command[2]))
        else:
            text = re.sub(r"\A([\"'])(.*)\1\Z", r"\2", command[3])
            made = self._page.create_action("FOCUS_ELEMENT_AND_TYPE_TEXT", ref=int(command[2]), text=text)
        observation, reward, terminated, truncated, _ = self._page.step(made)
        self.reward, self.won = float(reward), bool(terminated and reward >= 1)
        if terminated or truncated:
            return self._render("browser_done"), True
        return self._described(observation), False

    def _described(self, observation: Any) -> str:
        self._elements = [
            each for each in observation["dom_elements"] if each["flags"][_IS_LEAF] or each["text"]
        ]
        return "\n".join(
            " ".join(
                [f"[{each['ref']}] {each['tag']}" if each["ref"] > 0 else "text"]
                + [f'{key}="{each[key]}"' for key in ("id", "text", "value") if each[key]]
            )
            for each in self._elements
        )

    def close(self) -> None:
        self._page.close()


def _open_page(task: str, browser: str, driver: str) -> Any:
    """miniwob takes no flags for the browser, so it is given a script that adds ours."""
    import gymnasium
    from miniwob.reward import get_raw_reward

    with TemporaryDirectory() as folder, _starting:
        launcher = Path(folder, "browser")
        launcher.write_text(f'#!/bin/sh\nexec {shlex.quote(browser)} {_QUIET} {_NO_HOSTS} "$@"\n')
        launcher.chmod(0o700)
        paths = {"MINIWOB_CHROME_BINARY": str(launcher), "MINIWOB_CHROMEDRIVER": driver}
        before = {name: os.environ[name] for name in paths if name in os.environ}
        os.environ.update(paths)
        try:
            made = gymnasium.make(f"miniwob/{task}-v1", refresh_freq=1, reward_processor=get_raw_reward)
        finally:
            for name in paths:
                del os.environ[name]
            os.environ.update(before)
    return made.unwrapped
