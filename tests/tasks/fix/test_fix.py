"""The command and the two roles, from the first request to `--apply`."""

import os
import re
import shutil
import subprocess

import pytest
from tasks.fix.projects import BUGGY, PYTEST, SOURCE, edit, fixing, snapshot, write

from reflexion_graph import all_of, command_check, create_reflexion_agent, edit_files
from reflexion_graph.testing import ScriptedModel

fix = pytest.fixture(fixing)

GREP = f"grep -q 'a + b' {SOURCE}"  # A check that starts no Python.


@pytest.mark.parametrize("repository", [False, True])
def test_the_diff_applies_and_the_users_files_stay_as_they_are(fix, provider, tmp_path, repository):
    if repository:
        subprocess.run(["git", "init", "-q"], check=True)
    before = snapshot(tmp_path)
    provider.replies = [edit("return a * b"), "Copy the lines exactly.", edit()]
    done = fix(SOURCE, "--task", "Make add add.", check=GREP)
    assert done.status == 0
    assert snapshot(tmp_path) == before
    assert "SEARCH lines are not in" in provider.requests[1]
    subprocess.run(["git", "apply"], input=done.out.encode(), check=True)
    assert (tmp_path / SOURCE).read_bytes() == BUGGY.replace(b"-", b"+")


def test_without_paths_the_model_sees_the_failing_test_and_the_code_that_it_runs(fix, provider, tmp_path):
    filler = "".join(f"def other_{n}(x):\n    return x * {n}\n\n\n" for n in range(1_500))
    files = {
        "src/calc/__init__.py": "import importlib\ndef add(a, b):\n    return getattr(importlib.import_module('calc.' + 'de' + 'ep'), 'su' + 'm2')(a, b)\n",
        "src/calc/deep.py": f"{filler}SIGN = -1\n\n\n{filler.replace('other', 'more')}def sum2(a, b):\n    return a + SIGN * b\n",
        "src/calc/locale/de.po": 'msgid "add"\nmsgstr "addieren"\n' * 5_000,
        # Ids that differ only in their punctuation.
        "tests/test_add.py": "import pytest, calc\n@pytest.mark.parametrize('b', [2, 0, 0], ids=['<', '>', '='])\ndef test_add(b):\n    assert calc.add(1, b) == 1 + b\n",
        ".env": "add=1\ntest_add=private",
    }
    write(tmp_path, files)
    provider.replies = [edit("SIGN = -1", "SIGN = 1", "src/calc/deep.py")]
    assert fix().status == 0
    request = provider.requests[0]
    assert "Read-only, tests/test_add.py" in request
    assert "assert -1 == (1 + 2)" in request
    assert "return a + SIGN * b" in request
    assert "SIGN = -1" in request
    assert len(request) < 5_000


def test_the_model_can_ask_for_files_and_definitions_but_not_for_private_ones(fix, provider, tmp_path):
    write(
        tmp_path,
        {
            "lib/far.py": "def helper():\n    return 'far away'\n",
            "notes.md": "Use plus.",
            ".env": "A=private",
        },
    )
    (tmp_path / "link.txt").symlink_to(".env")
    provider.replies = [
        "READ helper\nREAD `notes.md`",
        "READ .env\nREAD link.txt\nREAD ../x\nREAD big.log",
        edit(),
    ]
    done = fix(SOURCE, "--json", check=GREP)
    assert len(done.json()["trials"]) == 1
    assert "far away" not in provider.requests[0]
    assert "far away" in provider.requests[1]
    assert "Use plus." in provider.requests[1]
    assert provider.requests[2].count("There is no file or definition") == 4


def test_a_model_that_only_reads_ends_its_trial(fix, provider):
    provider.replies = lambda request: "READ add"
    assert fix("--max-trials", 1, check=GREP).status == 1
    assert len(provider.requests) == 4


def test_a_later_trial_follows_the_new_failure(fix, provider, tmp_path):
    write(tmp_path, {"more/second.bash": "false # second slip\n"})
    second = edit("false # second slip", "true", "more/second.bash")
    provider.replies = [edit(), "There is another bug in a script.", edit() + second]
    check = f"{GREP} || exit; sh m*/s*h || {{ echo $(ls m*/s*h):1: failed; exit 1; }}"
    assert fix(check=check).status == 0
    assert "second slip" not in provider.requests[0]
    assert "second slip" in provider.requests[2]


def test_a_new_file_can_fix_a_test_that_cannot_be_imported(fix, provider, tmp_path):
    write(
        tmp_path,
        {"tests/test_add.py": "from calc.more.sums import add\ndef test_add():\n    assert add(1, 2) == 3\n"},
    )
    provider.replies = [edit("", "def add(a, b):\n    return a + b", "src/calc/more/sums.py")]
    assert fix("--apply").status == 0
    assert (tmp_path / "src/calc/more/sums.py").read_text() == "def add(a, b):\n    return a + b\n"


@pytest.mark.parametrize(
    "path",
    [
        "tests/test_add.py",
        "conftest.py",
        "pytest.ini",
        "pyproject.toml",
        "run.sh",
        "../out.py",
        "{root}/../out.py",
        ".git/hooks/x",
        "away/x.py",
        "big.log",
        "node_modules/x.js",
    ],
)
def test_tests_configuration_and_places_outside_cannot_be_written(
    fix, provider, tmp_path, tmp_path_factory, path
):
    write(tmp_path, {"run.sh": "exit 1\n", "pyproject.toml": ""})
    (tmp_path / "away").symlink_to(tmp_path_factory.mktemp("away"))
    provider.replies = [edit("", "x = 1", path.format(root=tmp_path))]
    assert "cannot be edited" in fix("--max-trials", 1, check="sh run.sh").err


def test_paths_bound_what_may_change_and_a_named_test_may(fix, provider):
    provider.replies = [edit(), "Only the test may change.", edit("== 3", "== -1", "tests/test_add.py")]
    done = fix("tests/test_add.py", "--json", check="grep -q -- -1 tests/test_add.py")
    assert "cannot be edited" in done.json()["trials"][0]["feedback"]
    assert done.status == 0


def test_apply_keeps_line_endings_and_modes(fix, provider, tmp_path):
    provider.replies = [edit("return a - b", "total = a + b\nreturn total")]
    assert fix("--apply", check=GREP).status == 0
    assert (tmp_path / SOURCE).read_bytes() == b"def add(a, b):\r\n    total = a + b\r\n    return total\r\n"
    assert (tmp_path / SOURCE).stat().st_mode & 0o777 == 0o755


def test_apply_keeps_the_owner_and_a_hard_link(fix, provider, tmp_path, tmp_path_factory):
    (link := tmp_path_factory.mktemp("elsewhere") / "link.py").hardlink_to(tmp_path / SOURCE)
    if os.geteuid() == 0:
        os.chown(link, 1234, 1234)
    owner = link.stat().st_uid
    provider.replies = [edit()]
    assert fix("--apply", check=GREP).status == 0
    assert link.read_bytes() == BUGGY.replace(b"-", b"+")
    assert (tmp_path / SOURCE).stat().st_uid == owner


@pytest.mark.parametrize("paths", [[], [SOURCE]])
def test_apply_never_overwrites_a_change_made_meanwhile(fix, provider, tmp_path, paths):
    mine = b"# mine\r\n\r\n\r\n\r\n" + BUGGY
    provider.replies = lambda request: write(tmp_path, {SOURCE: mine}) or edit()
    done = fix(*paths, "--apply", check=GREP)
    assert (tmp_path / SOURCE).read_bytes() == mine
    assert done.status == 3
    assert "has changed since" in done.err
    assert "+    return a + b" in done.out


def test_a_paused_run_resumes_and_applies(fix, cli, provider, tmp_path):
    provider.replies = ["def add(a, b):\n    return a + b", "Write an edit block.", edit()]
    paused = fix("--apply", "--pause", "--json", check=GREP).json()
    assert "held no edit" in paused["trials"][0]["feedback"]
    assert cli("runs", "resume", paused["run_id"]).status == 0
    assert b"a + b" in (tmp_path / SOURCE).read_bytes()


def test_the_roles_show_the_model_what_the_command_does(fix, provider, tmp_path):
    hidden = "import importlib\ndef add(a, b):\n    return importlib.import_module('calc.de' + 'ep').__dict__['s' + 'um'](a, b)\n"
    write(tmp_path, {SOURCE: hidden, "src/calc/deep.py": "def sum(x, y):\n    return x - y\n"})
    provider.replies = ["No idea."]
    fix("--task", "Fix it.", "--max-trials", 1)

    model, task = ScriptedModel(["No idea."]), {"prompt": "Fix it.", "data": {}}
    evaluator = all_of(command_check(PYTEST))
    create_reflexion_agent(model, actor=edit_files(), evaluator=evaluator, max_trials=1).invoke(
        {"task": task}
    )

    in_python, by_command = (re.sub(r" in [\d.]+s", "", each.requests[0]) for each in (model, provider))
    assert "assert -1 == 3" in in_python
    assert "return x - y" in in_python
    assert in_python.partition("Fix it.")[2] == by_command.partition("Fix it.")[2]
    assert task == {"prompt": "Fix it.", "data": {}}


def test_the_roles_work_without_paths_and_with_a_replaced_prompt(fix, invoke):
    model = ScriptedModel(["READ add", edit()])
    prompts = {"edit_file": "FILE {path}\n{text}"}
    agent = create_reflexion_agent(model, actor=edit_files(), evaluator=command_check(GREP), prompts=prompts)
    assert list(invoke(agent, {"task": "add subtracts."})["details"]["changes"]) == [SOURCE]
    assert f"FILE {SOURCE}\ndef add" in model.requests[0]


@pytest.mark.parametrize(
    "patch",
    [
        "diff --git a/.gitignore b/.gitignore\n--- a/.gitignore\n+++ b/.gitignore\n@@ -1 +1 @@\n-*.log\n+\n",
        "diff --git a/src/conftest.py b/src/conftest.py\nnew file mode 100644\n"
        "--- /dev/null\n+++ b/src/conftest.py\n@@ -0,0 +1 @@\n+\n",
        "diff --git a/tests/test_add.py b/src/a.py\nrename from tests/test_add.py\nrename to src/a.py\n",
    ],
)
def test_the_evaluator_refuses_any_actors_diff_to_other_files(fix, patch):
    agent = create_reflexion_agent(
        actor=lambda brief: patch, evaluator=command_check("true", "src"), max_trials=1
    )
    assert "may only edit" in agent.invoke({"task": "x"})["trials"][0]["feedback"]


def test_an_empty_list_of_paths_does_not_open_the_whole_project(fix):
    with pytest.raises(ValueError, match="no file to edit"):
        edit_files([])


@pytest.mark.skipif(not shutil.which("cargo"), reason="cargo is not installed")
def test_a_cargo_crate_is_fixed(cli, provider, tmp_path):
    code = "pub fn add(a: i32, b: i32) -> i32 {\n    a - b\n}\n"
    test = "#[test]\nfn adds() { assert_eq!(calc::add(1, 2), 3); }\n"
    manifest = '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n'
    write(tmp_path, {"Cargo.toml": manifest, "src/lib.rs": code, "tests/add.rs": test})
    provider.replies = ["--- a/src/lib.rs\n+++ b/src/lib.rs\n@@ -2 +2 @@\n-    a - b\n+    a + b\n }"]
    assert cli("fix", "--check", "cargo test --test add", "--apply", *provider.flags).status == 0
    assert "left: -1" in provider.requests[0]
    assert code.strip() in provider.requests[0]
    assert (tmp_path / "src/lib.rs").read_text() == code.replace("a - b", "a + b")
