"""Optional dependencies, and where to install them from."""

import json
import shlex
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit


def require(extra: str, purpose: str, *modules: str) -> None:
    """Raise an error that names the extra, if one of its modules is missing."""
    if missing := [module for module in modules if not find_spec(module)]:
        raise ModuleNotFoundError(
            f"{purpose} needs the extra '{extra}' ({missing[0]} is missing). {_how_to_install(extra)}"
        )


def installed_from() -> str | None:
    """The URL of the folder, wheel or git commit that this package was installed from, if it is known.

    A requirement must have it, because the bare name on an index is someone else's package.
    """
    origin = _origin()
    if not origin:
        return None
    url: str = origin["url"]
    if vcs := origin.get("vcs_info"):
        url = url.replace("file:///", "file://localhost/", 1)  # Older pips want a host in a git URL.
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return f"{url}#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else url


def _how_to_install(extra: str) -> str:
    from urllib.request import url2pathname

    url = installed_from()
    if url is None:
        return f"Run pip install '.[{extra}]' in a clone of reflexion-graph."
    if _origin().get("dir_info", {}).get("editable"):
        arguments = ["--editable", f"{url2pathname(urlsplit(url).path)}[{extra}]"]
    else:
        arguments = [f"reflexion-graph[{extra}] @ {url}"]
    return (
        f"Run pip install {shlex.join(arguments)}, "
        "or add the extra where your project's dependencies name reflexion-graph."
    )


def _origin() -> dict[str, Any]:
    """What the installer recorded about the source (PEP 610)."""
    from importlib.metadata import distributions

    installed = next(iter(distributions(name="reflexion-graph")), None)
    recorded = installed.read_text("direct_url.json") if installed else None
    return dict(json.loads(recorded or "{}"))
