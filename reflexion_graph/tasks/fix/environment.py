"""The command and the environment variables of a check: the user's own, pointed at the copy."""

import os
import re
import shlex
import shutil
from itertools import pairwise
from pathlib import Path

from reflexion_graph.engine.text import is_secret, without_secrets
from reflexion_graph.tasks.fix.workspace import Workspace, relocated

# Programs that only cut or rearrange what they are given, so that their exit status says nothing.
_DISPLAY_FILTERS = re.compile("tail|head|tee|cat|sed|cut|sort|uniq|tr|less|more|column")
# `head` reads on after its last line, so that it does not kill the program before it.
_KEEP_EXIT_STATUS = (
    'set -o pipefail; head() { command head "$@" && { [ ! -p /dev/stdin ] || cat >/dev/null; }; }; '
)
_INSTALLS = re.compile(r"(\S*)\b(?:(uv) pip|python[\d.]* -m pip|pip[\d.]*) install\b")


def install_hooks(scratch: Path) -> None:
    """Lay out the folders beside the copy, and make our pytest plug-in look installed."""
    for name in ("tmp", "reports", "traces", "hooks/reflexion-0.dist-info"):
        (scratch / name).mkdir(parents=True)
    for name in ("sitecustomize.py", "reflexion_pytest.py"):
        shutil.copy(Path(__file__).with_name("hooks") / name, scratch / "hooks")
    metadata = scratch / "hooks/reflexion-0.dist-info"
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: reflexion\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text("[pytest11]\nreflexion = reflexion_pytest\n")


def shell_command(command: str, workspace: Workspace, scratch: Path) -> list[str]:
    command = relocated(command, workspace.root, workspace.copy)
    hooks = f"PYTHONPATH={shlex.quote(str(scratch / 'hooks'))}{os.pathsep}"
    command = re.sub(r"\bPYTHONPATH=(?=\S)", lambda _: hooks, command)
    bash = shutil.which("bash")  # Where there is one, since people write `source .venv/bin/activate`.
    preamble = _KEEP_EXIT_STATUS if bash and _pipes_only_to_display(command) else ""
    return [bash or "/bin/sh", "-c", f"{preamble}exec 2>&1\n{command}"]


def _pipes_only_to_display(command: str) -> bool:
    """True of `pytest | tail`. In `app | grep -q refused` the last program is meant to decide."""
    try:
        words = list(shlex.shlex(command, posix=True, punctuation_chars=True))
    except ValueError:  # An odd quotation mark, as in a here-document.
        return False
    readers = [after for word, after in pairwise(words) if word in ("|", "|&")]
    return bool(readers) and all(_DISPLAY_FILTERS.fullmatch(Path(reader).name) for reader in readers)


def variables(command: str, workspace: Workspace, scratch: Path, seconds: float) -> dict[str, str]:
    root, copy = workspace.root, workspace.copy
    inherited = {
        name: relocated(value, root, copy)
        for name, value in os.environ.items()
        if not is_secret(name)
        and without_secrets(value) == value
        and name not in ("CARGO_TARGET_DIR", "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    }
    paths = [str(scratch / "hooks"), inherited.get("PYTHONPATH", "")]
    if any(copy.glob("src/*/__init__.py")) and not (copy / "src/__init__.py").exists():
        paths.append(str(copy / "src"))  # Ahead of a release of the project that is installed.
    options = ["--continue-on-collection-errors"]
    if "no:junitxml" not in command:
        # Only the xunit1 form says where each test is.
        options += [f"--junitxml={scratch / 'last.xml'}", "-o", "junit_family=xunit1"]
    if "no:faulthandler" not in command:
        options += ["-o", f"faulthandler_timeout={seconds / 2:g}"]  # Shows where a test hangs.
    if inherited.get("PYTEST_DISABLE_PLUGIN_AUTOLOAD"):
        options += ["-p", "reflexion_pytest"]
    ours = {
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTEST_ADDOPTS": f"{inherited.get('PYTEST_ADDOPTS', '')} {shlex.join(options)}",
        "REFLEXION_USERS_ADDOPTS": inherited.get("PYTEST_ADDOPTS", ""),
        "REFLEXION_REPORTS": str(scratch / "reports"),
        "REFLEXION_ROOT": str(root),
        "REFLEXION_COPY": str(copy),
        "TMPDIR": str(scratch / "tmp"),
        "npm_config_update_notifier": "false",
    }
    if workspace.environments or "UV_PROJECT_ENVIRONMENT" in inherited or "--active" in command:
        ours["UV_NO_SYNC"] = "1"  # The project has moved, so uv would build and install it again.
    if workspace.may_link:  # The sandbox denies writes to the user's caches.
        ours |= {
            name: str(scratch / "tmp" / name)
            for name in ("XDG_CACHE_HOME", "UV_CACHE_DIR", "npm_config_cache")
        }
    return inherited | ours


def installs_outside(command: str, root: Path) -> bool:
    """Whether the command runs `pip install` on an environment that is no part of the copy."""
    for install in _INSTALLS.finditer(command):
        if "activate" in command[: install.start()]:
            continue
        folder, is_uv = install.groups()
        default = root if is_uv else shutil.which("python3") or "/"
        environment = folder or os.environ.get("VIRTUAL_ENV") or default
        if not Path(os.path.normpath(root / environment)).is_relative_to(root):
            return True
    return False
