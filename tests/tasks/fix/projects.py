"""A small project with one bug, and replies that edit it."""

import sys

SOURCE = "src/calc/__init__.py"
BUGGY = b"def add(a, b):\r\n    return a - b\r\n"
PYTEST = f"{sys.executable} -m pytest -q"


def edit(old="    return a - b", new="    return a + b", path=SOURCE):
    return f"{path}\n```\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n```\n"


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def snapshot(folder):
    return {
        path: path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


def fixing(cli, provider, tmp_path, monkeypatch):
    """A fixture that runs `reflexion fix` in the project."""
    # The plug-ins that are installed here take longer to import than a check takes to run.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    test = "from calc import add\ndef test_add():\n    assert add(1, 2) == 3\n"
    write(tmp_path, {SOURCE: BUGGY, "tests/test_add.py": test, ".gitignore": "*.log\n", "big.log": "x"})
    (tmp_path / SOURCE).chmod(0o755)
    return lambda *flags, check=PYTEST: cli("fix", *flags, "--check", check, *provider.flags)
