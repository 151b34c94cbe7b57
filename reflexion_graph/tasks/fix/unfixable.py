"""Recognise a check that fails for a reason that no edit can fix."""

import re
from collections.abc import Sequence
from pathlib import Path

from reflexion_graph.engine.text import clip
from reflexion_graph.tasks.fix.check import Check, Checked
from reflexion_graph.tasks.fix.files import read_source
from reflexion_graph.tasks.fix.results import counts
from reflexion_graph.tasks.fix.scope import is_test

_CANNOT_START = re.compile(
    r"\A\S*python[\d.]*: (?:No module named|can't open file)|\Aerror: no such command"
    r"|^error: Failed to spawn|^npm (?:error|ERR!) (?:Missing script|enoent)"
    r"|No rule to make target '[\w-]+'\.  Stop"
    r"|^ERROR: (?:file or directory not found|not found: |usage: |Missing required plugins)"
    r"|^make.*: \*\*\* .*Error 127$",
    re.M,
)
_NETWORK = re.compile(
    r"failure in name resolution|Name or service not known|nodename nor servname|No address associated with"
    r"|Could(?: not|n't) resolve (?:host|proxy)|unable to resolve host|failed to lookup address|dns error"
    r"|\bgaierror: |\bE(?:AI_AGAIN|NOTFOUND|NETUNREACH)\b|Network is unreachable|connect (?:EACCES|EPERM)"
    r"|(?:urlopen error|new connection:|ConnectError:) \[Errno (?:1|13)\]"
    r"|dial (?:tcp|udp)\b.*(?:lookup|permi)"
    r"|^npm (?:error|ERR!) (?:code ECONN|network)"
    r"|No matching distribution found|^\W*(?:error: )?Failed to (?:download|fetch)\b|^curl: \([567]\)",
    re.I,
)
_DENIED_CONNECTION = re.compile(r"\.(?:connect|sendto)\(.*\n(?:[\s^~]*\n)?(?:E +)?PermissionError")
_ASSERTION = re.compile(r"\s*(?:assert\b|AssertionError|Failed: |raise |[-+>] |[Ee]xpected|actual)")
_EXCEPTION = re.compile(r"^[ \t]*(?:\[cause\]: )?[\w.]*(?:[Ee]rror|Exception): .*", re.M)
_MISSING_PLUGIN = re.compile(r"async def functions are not natively supported|fixture '(\w+)' not found")
_MISSING_MODULE = re.compile(r"No module named '(\w+)'|Cannot find (?:module|package) '(\w[\w-]*|@[\w/-]+)'")
_MANIFESTS = ("pyproject.toml", "setup.cfg", "setup.py", "package.json", "*requirements*.txt")


class CheckError(RuntimeError):
    """The machine keeps the check from passing. It is an error, never a failed trial."""


def require_fixable(check: Check, before: Checked, files: Sequence[str]) -> None:
    """Raise `ValueError` for a command that cannot start, and `CheckError` for what the machine lacks."""
    if not before.problem:
        return
    if before.exit_code in (126, 127) or (not before.failures and _CANNOT_START.search(before.output)):
        said = clip(before.output, 400) or before.problem
        raise ValueError(f"The check cannot start or runs no test: {said}")
    errors = [(case.title, _errors(case.text) or case.message, case.text) for case in before.failures]
    # Tests that ran may have logged anything, so then only exceptions count.
    raised = "\n".join(_EXCEPTION.findall(before.output)) if any(counts((), before.output)) else before.output
    errors = errors or [("The check", raised, before.output)]
    _require_no_network(check, errors)
    if not any(map(is_test, check.scope.named)):  # Else an edit can change what the tests need.
        _require_installed(check, "\n".join(error for _, error, _ in errors), files)


def _require_no_network(check: Check, errors: Sequence[tuple[str, str, str]]) -> None:
    """Each of `errors` is a failure's title, its exceptions, and its whole text."""
    for title, error, text in errors:
        lines = [line for line in error.splitlines() if not _ASSERTION.match(line)]
        cause = next((line for line in lines if _NETWORK.search(line)), None)
        if cause or (not check.unconfined and _DENIED_CONNECTION.search(text)):
            step = "Connect this machine" if check.unconfined else "The sandbox has none: pass --unconfined"
            raise CheckError(
                f"{title} needs the network, which no edit can fix ({(cause or 'denied').strip()[:300]}). "
                f"{step}, download what it needs first, or leave that part out of the check."
            )


def _require_installed(check: Check, said: str, files: Sequence[str]) -> None:
    """Raise if the errors show that a pytest plug-in or a declared dependency is missing."""
    if (plugin := _MISSING_PLUGIN.search(said)) and not (plugin[1] and _has_fixtures(check, files)):
        raise CheckError(
            f"The tests need a pytest plug-in that is not installed ({plugin[0]}). "
            "Install it, or leave those tests out of the check."
        )
    for name in sorted({"".join(each) for each in _MISSING_MODULE.findall(said)}):
        if manifest := _required_by(name, check, files):
            raise CheckError(
                f"The check cannot import {name}, which {manifest} requires. Install the project's "
                "dependencies, or name its own environment in the check, as in .venv/bin/pytest."
            )


def _has_fixtures(check: Check, files: Sequence[str]) -> bool:
    """Whether the code that may change is itself a source of fixtures."""
    sources = (name for name in files if name.endswith(".py") and check.scope.covers(name))
    return any("pytest.fixture" in (read_source(check.scope.root, name) or "") for name in sources)


def _errors(traceback: str) -> str:
    """The exceptions of a pytest traceback, unless it ends in a failed assertion."""
    blocks = re.findall(r"(?:^E .*\n?)+", traceback, re.M)
    last = re.sub(r"(?m)^E +", "", blocks[-1]) if blocks else ""
    return last.partition("\n")[0] if _ASSERTION.match(last) else last


def _required_by(module: str, check: Check, files: Sequence[str]) -> Path | None:
    """The manifest that lists `module` as a dependency, unless it is the project's own."""
    if any(f"/{module}/" in f"/{name}" or f"/{name}".endswith(f"/{module}.py") for name in files):
        return None
    spelling = re.sub(r"[_-]", "[_-]", module)
    requirement = re.compile(
        rf"""(?:^|["'\s])(?:py|python-)?{spelling}(?:["']\s*[,:\]]|\s*[<>=~!\[;]|$)""", re.I | re.M
    )
    for folder in dict.fromkeys([check.scope.folder, check.scope.root]):
        for manifest in (path for pattern in _MANIFESTS for path in sorted(folder.glob(pattern))):
            text = re.sub(
                r"(?m)^\s*(?:name|py[_-]modules|packages|include)\s*=.*",
                "",
                read_source(folder, manifest.name) or "",
            )
            if requirement.search(text):
                return manifest.relative_to(check.scope.root)
    return None
