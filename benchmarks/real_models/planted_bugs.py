"""Download well-known packages with their tests, and plant seeded one-line bugs that those tests catch."""

import ast
import json
import os
import random
import re
import subprocess
import sys
import tarfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

SEED = 0
TOOLS = ["pytest", "freezegun", "wcwidth"]

# A package: its version, its source, and pytest's arguments, which leave out slow tests and benchmarks.
PACKAGES = {
    "humanize": ("4.17.0", "src/humanize", "--ignore tests/test_benchmarks.py"),
    "more-itertools": ("11.2.1", "more_itertools", "-k 'not (Prime or Fourier or Concurrent)'"),
    "toolz": ("1.2.0", "toolz", ""),
    "cachetools": ("8.0.5", "src/cachetools", "-k 'not (use_counts or Threading)'"),
    "sqlparse": ("0.6.1", "sqlparse", "--ignore tests/test_dos_prevention.py --ignore tests/test_cli.py"),
    "tabulate": ("0.10.0", "tabulate", "--ignore test/test_cli.py"),
    "itsdangerous": ("2.2.0", "src/itsdangerous", ""),
    "semver": ("3.2.2", "src/semver", "-o addopts= tests"),
    "mistune": (
        "3.4.0",
        "src/mistune",
        "-k 'test_commonmark or test_plugins or test_renderers or test_directives'",
    ),
}

# For each kind of bug: the nodes that it applies to, and replacements in their text.
KINDS: dict[str, tuple[type[ast.expr], dict[str, str]]] = {
    "comparison": (
        ast.Compare,
        {
            " == ": " != ",
            " != ": " == ",
            " < ": " <= ",
            " <= ": " < ",
            " > ": " >= ",
            " >= ": " > ",
            " is not ": " is ",
            " not in ": " in ",
        },
    ),
    "arithmetic": (ast.BinOp, {r" \+ ": " - ", " - ": " + ", r" \* ": " + ", " // ": " % ", " / ": " * "}),
    "logic": (ast.BoolOp, {" and ": " or ", " or ": " and "}),
    "negation": (ast.UnaryOp, {"^not ": "", "^-": ""}),
    "boolean": (ast.Constant, {"^True$": "False", "^False$": "True"}),
    "number": (ast.Constant, {"^0$": "1", "^1$": "2", r"^([2-9]|\d\d+)$": r"1\1"}),
    "string": (ast.Constant, {r"""^(r?["'][^"'\\]*)[A-Za-z]([^"'\\]*["'])$""": r"\1\2"}),
}


@dataclass(frozen=True)
class Bug:
    package: str
    number: int
    kind: str
    file: str
    line: int
    right: str
    wrong: str

    @property
    def name(self) -> str:
        return f"{self.package}-{self.number}"


def check_command(cache: Path, package: str) -> str:
    return f"{cache}/env/bin/python -m pytest -q {PACKAGES[package][2]}".strip()


def checkout(cache: Path, package: str) -> Path:
    """The package's source distribution as a git repository. Its own .gitignore applies."""
    if not (cache / "env").exists():
        subprocess.run([sys.executable, "-m", "venv", cache / "env"], check=True)
        subprocess.run([cache / "env/bin/pip", "install", "-q", *TOOLS], check=True)
    version = PACKAGES[package][0]
    root = cache / f"{package.replace('-', '_')}-{version}"
    archive = cache / f"{root.name}.tar.gz"
    if not archive.exists():
        download = ["download", "-q", "--no-deps", "--no-binary", package, "-d", str(cache)]
        subprocess.run([sys.executable, "-m", "pip", *download, f"{package}=={version}"], check=True)
    if not root.exists():
        with tarfile.open(archive) as files:
            files.extractall(cache, filter="data")
        subprocess.run("git init -q && git add -A", shell=True, cwd=root, check=True)
    subprocess.run(["git", "checkout", "-q", "."], cwd=root, check=True)  # After an interrupted run.
    return root


@contextmanager
def planted(root: Path, bug: Bug) -> Iterator[None]:
    path = root / bug.file
    original = path.read_bytes()
    lines = original.split(b"\n")
    lines[bug.line - 1] = bug.wrong.encode()
    path.write_bytes(b"\n".join(lines))
    try:
        yield
    finally:
        path.write_bytes(original)


def bugs_of(cache: Path, package: str, count: int) -> list[Bug]:
    """The first `count` bugs that the tests catch. Each try takes a random kind, then a random place."""
    root, kept = checkout(cache, package), cache / f"{package}.json"
    earlier = [Bug(**each) for each in json.loads(kept.read_text())] if kept.exists() else []
    if len(earlier) >= count:
        return earlier[:count]
    if _exit_status(cache, package, root) != 0:
        raise SystemExit(f"The tests of {package} fail without any bug.")
    chance = random.Random(f"{SEED} {package}")
    places = _places(root, package)
    bugs: list[Bug] = []
    while len(bugs) < count:
        kind = chance.choice([kind for kind in KINDS if places[kind]])
        bug = Bug(package, len(bugs) + 1, kind, *places[kind].pop(chance.randrange(len(places[kind]))))
        with planted(root, bug):
            if _exit_status(cache, package, root):
                bugs.append(bug)
    kept.write_text(json.dumps([asdict(bug) for bug in bugs]))
    return bugs


def _exit_status(cache: Path, package: str, root: Path) -> int | None:
    """`None` for a bug that hangs or floods, which would only measure the time limit."""
    command = f"ulimit -d 2000000; exec {check_command(cache, package)} -x --tb=no -p no:cacheprovider"
    environment = os.environ | {"PYTHONPATH": "src", "PYTHONDONTWRITEBYTECODE": "1"}
    with suppress(subprocess.TimeoutExpired):
        done = subprocess.run(command, shell=True, cwd=root, env=environment, capture_output=True, timeout=90)
        return None if b"MemoryError" in done.stdout else done.returncode
    return None


def _places(root: Path, package: str) -> dict[str, list[tuple[str, int, str, str]]]:
    """Every possible bug, anywhere in the source: in functions, in constants and in default values."""
    places = defaultdict(list)
    for path in sorted((root / PACKAGES[package][1]).rglob("*.py")):
        if "tests" in path.relative_to(root).parts or path.name == "_version.py":
            continue
        lines = path.read_bytes().split(b"\n")
        for node in ast.walk(ast.parse(path.read_bytes())):
            if not isinstance(node, ast.expr) or node.lineno != node.end_lineno:
                continue
            line, start, end = lines[node.lineno - 1], node.col_offset, node.end_col_offset
            text = line[start:end].decode()
            for kind, (type_, swaps) in KINDS.items():
                swapped = (re.sub(old, new, text, count=1) for old, new in swaps.items())
                new = next((each for each in swapped if each != text), None)
                if new and isinstance(node, type_):
                    wrong = line[:start].decode() + new + line[end:].decode()
                    places[kind].append(
                        (path.relative_to(root).as_posix(), node.lineno, line.decode(), wrong)
                    )
    return places
