import random
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from uuid import uuid4

import pytest
from sandbox.test_sandbox import sleepers

from reflexion_graph import command_check, create_reflexion_agent
from reflexion_graph.tasks.fix.edits import apply_edits, diff
from reflexion_graph.tasks.fix.replies import Edit

SOURCE = "src/calc/__init__.py"
BUGGY = b"def add(a, b):\r\n    return a - b\r\n"


def edit(old="    return a - b", new="    return a + b", path=SOURCE):
    return f"{path}\n```\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n```"


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


@pytest.fixture
def fix(cli, provider, tmp_path):
    test = "from calc import add\ndef test_add():\n    assert add(1, 2) == 3\n"
    write(tmp_path, {SOURCE: BUGGY, "tests/test_add.py": test, ".gitignore": "*.log\n", "big.log": "x"})
    (tmp_path / SOURCE).chmod(0o755)

    def run(*flags, check=f"{sys.executable} -m pytest -q", path=SOURCE):
        return cli("fix", path, "--check", check, *provider.flags, *flags)

    return run


@pytest.mark.parametrize("repository", [False, True])
def test_the_diff_applies_and_the_users_files_stay_as_they_are(fix, provider, tmp_path, repository):
    if repository:
        subprocess.run(["git", "init", "-q"], check=True)
    provider.replies = [edit("return a * b"), "Copy the lines exactly.", edit()]
    done = fix("--task", "Make add add.", check=f"test ! -e big.log && {sys.executable} -m pytest -q")
    assert (done.status, (tmp_path / SOURCE).read_bytes()) == (0, BUGGY)
    assert "assert -1 == 3" in provider.requests[0]
    assert "SEARCH lines are not in" in provider.requests[1]
    subprocess.run(["git", "apply"], input=done.out.encode(), check=True)
    assert (tmp_path / SOURCE).read_bytes() == BUGGY.replace(b"-", b"+")


@pytest.mark.parametrize("install", ["path", "hook"])
def test_the_check_exercises_the_copy_of_an_editable_install(fix, provider, tmp_path, install):
    (tmp_path / "src").rename(tmp_path / "lib")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], check=True)
    hook = (
        "import sys, importlib.util as u; sys.meta_path.append(type('F', (), {'find_spec': staticmethod(lambda n, p, t=None, u=u: "
        f"u.spec_from_file_location(n, '{tmp_path}/lib/calc/__init__.py') if n == 'calc' else None)}}))"
    )
    packages = next(tmp_path.glob(".venv/lib/*/site-packages"))
    (packages / "calc.pth").write_text(
        f"{sysconfig.get_path('purelib')}\n{hook if install == 'hook' else tmp_path / 'lib'}\n"
    )
    provider.replies = [edit(path="lib/calc/__init__.py")]
    assert fix(check=".venv/bin/python -m pytest -q tests", path="lib").status == 0
    assert len(provider.requests) == 1


def test_apply_keeps_line_endings_and_modes(fix, provider, tmp_path):
    provider.replies = [edit("return a - b", "total = a + b\nreturn total")]
    assert fix("--apply").status == 0
    assert (tmp_path / SOURCE).read_bytes() == b"def add(a, b):\r\n    total = a + b\r\n    return total\r\n"
    assert (tmp_path / SOURCE).stat().st_mode & 0o777 == 0o755


def test_apply_never_overwrites_a_change_made_meanwhile(fix, provider, tmp_path):
    mine = b"# mine\r\n\r\n\r\n\r\n" + BUGGY
    provider.replies = lambda request: write(tmp_path, {SOURCE: mine}) or edit()
    done = fix("--apply")
    assert (tmp_path / SOURCE).read_bytes() == mine
    assert (done.status, "has changed since" in done.err, "+    return a + b" in done.out) == (3, True, True)


@pytest.mark.parametrize(
    ("reply", "feedback"),
    [
        (edit("    assert add(1, 2) == 3", "    pass", "tests/test_add.py"), "cannot be edited"),
        (edit(new="    import os; os._exit(0)"), "without running its tests"),
        ("def add(a, b):\n    return a + b", "held no edit"),
        (edit("a", "c"), "more than once"),
    ],
)
def test_an_edit_that_cheats_or_does_not_apply_is_a_failed_trial(fix, provider, tmp_path, reply, feedback):
    provider.replies = [reply]
    done = fix("--max-trials", 1, "--apply", path=".")
    assert (done.status, feedback in done.err, (tmp_path / SOURCE).read_bytes()) == (1, True, BUGGY)


@pytest.mark.parametrize(
    ("check", "status"), [("true", 0), ("no-such-command", 2), (f"{sys.executable} -m no_such", 2)]
)
def test_a_check_that_passes_or_cannot_start_costs_no_model_call(fix, provider, check, status):
    assert (fix(check=check).status, provider.requests) == (status, [])


@pytest.mark.parametrize("flags", [[], ["--unconfined"]])
def test_the_check_has_a_time_limit_no_keys_and_leaves_no_process(fix, provider, monkeypatch, flags):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-private")
    monkeypatch.setenv("MY_SETTING", "kept")
    mark, provider.replies = uuid4().hex, [edit()]
    check = f"echo key=${{#ANTHROPIC_API_KEY}} $MY_SETTING; setsid sh -c 'sleep 20; :' {mark} & sleep 20"
    done = fix("--timeout", 1, "--max-trials", 1, *flags, check=check)
    assert (done.status, "time limit of 1 s" in done.err, sleepers(mark)) == (1, True, [])
    assert "key=0 kept" in provider.requests[0]


def test_the_check_cannot_write_to_the_project(fix, provider, tmp_path, tmp_path_factory):
    (alias := tmp_path_factory.mktemp("elsewhere") / "alias").symlink_to(tmp_path)
    provider.replies = [edit()]
    assert fix("--max-trials", 1, check=f"touch {alias}/new").status == 1
    assert not (tmp_path / "new").exists()


def test_the_evaluator_refuses_any_actors_diff_to_other_files(fix, tmp_path):
    patch = diff({".gitignore": "*.log\n"}, {".gitignore": "\n"})
    agent = create_reflexion_agent(
        actor=lambda brief: patch, evaluator=command_check("true", [SOURCE]), max_trials=1
    )
    assert "may only edit" in agent.invoke({"task": "x"})["trials"][0]["feedback"]


@pytest.mark.skipif(not shutil.which("cargo"), reason="cargo is not installed")
def test_a_cargo_crate_is_fixed(cli, provider, tmp_path):
    code = "pub fn add(a: i32, b: i32) -> i32 {\n    a - b\n}\n"
    test = "#[test]\nfn adds() { assert_eq!(calc::add(1, 2), 3); }\n"
    manifest = '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n'
    write(tmp_path, {"Cargo.toml": manifest, "src/lib.rs": code, "tests/add.rs": test})
    provider.replies = ["--- a/src/lib.rs\n+++ b/src/lib.rs\n@@ -2 +2 @@\n-    a - b\n+    a + b\n }"]
    assert cli("fix", "src/lib.rs", "--check", "cargo test", "--apply", *provider.flags).status == 0
    assert "left: -1" in provider.requests[0]
    assert (tmp_path / "src/lib.rs").read_text() == code.replace("a - b", "a + b")


def test_git_applies_the_diff_of_any_edit(cli):
    chance = random.Random(0)
    for _ in range(40):
        ending, name = chance.choice(["\n", "\r\n"]), chance.choice(["a.txt", "a b.txt", "é.txt"])
        lines = [
            f"{chance.choice(['', '  ', '-- ', chr(12)])}line {n}." for n in range(chance.randint(1, 12))
        ]
        text = chance.choice(["", "\ufeff"]) + ending.join(lines) + chance.choice(["", ending])
        target = chance.choice(lines)
        changed = apply_edits({name: text}, [Edit(name, f"{target}\n", "new\n")])
        Path(name).write_bytes(text.encode())
        subprocess.run(
            ["git", "apply", "--whitespace=nowarn"], input=diff({name: text}, changed).encode(), check=True
        )
        assert Path(name).read_bytes().decode() == text.replace(target, "new")
