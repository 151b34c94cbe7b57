"""What makes a pass, what is an error, and the copy that the check runs in."""

import json
import random
import shutil
import subprocess
import sys
import sysconfig
from contextlib import suppress
from uuid import uuid4

import psutil
import pytest
from tasks.fix.projects import BUGGY, PYTEST, SOURCE, edit, fixing, snapshot, write

from reflexion_graph import command_check, create_reflexion_agent, edit_files
from reflexion_graph.tasks.fix import workspace
from reflexion_graph.tasks.fix.edits import diff
from reflexion_graph.tasks.fix.results import Case, baseline_of, counts, lost_tests, shows_failure
from reflexion_graph.testing import ScriptedModel

fix = pytest.fixture(fixing)


def environment_in(folder, pth):
    """A virtual environment with our packages, one of its own, and a script."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    packages = next(folder.glob("lib/*/site-packages"))
    write(packages, {"calc.pth": f"{sysconfig.get_path('purelib')}\n{pth}\n", "only_here.py": ""})
    write(
        folder, {"bin/verify": f"#!{folder}/bin/python\nimport only_here, calc\nassert calc.add(1, 2) == 3\n"}
    )
    (folder / "bin/verify").chmod(0o755)
    return packages


def test_an_edit_that_skips_or_loses_a_test_never_passes(fix, provider, tmp_path):
    tests = (
        "import pytest\ncalc = pytest.importorskip('calc')\ndef test_add():\n    assert calc.add(1, 2) == 3\n"
    )
    write(tmp_path, {"tests/test_add.py": tests, "tests/test_other.py": "def test_other(): pass\n"})
    cheats = ["import pytest; pytest.skip()", "import pytest; pytest.xfail()", "import os; os._exit(0)"]
    provider.replies = [edit(new=f"    {each}") for each in cheats]
    provider.replies += [edit("def add(a, b):", "import no_such_module\ndef add(a, b):")]
    done = fix("--max-trials", 4, "--max-reflections", 0, "--apply", "--json")
    trials = done.json()["trials"]
    assert [trial["passed"] for trial in trials] == [False] * 4
    assert all("test_add" in trial["feedback"] and "must still run" in trial["feedback"] for trial in trials)
    assert (tmp_path / SOURCE).read_bytes() == BUGGY


def test_the_score_is_the_fraction_of_passing_tests_even_with_x_and_a_report_of_ones_own(
    fix, provider, tmp_path
):
    tests = "".join(f"def test_{a}():\n    assert add({a}, 2) == {a + 2}\n" for a in range(4))
    skipped = "@pytest.mark.skip\ndef test_never(): pass\n"
    write(tmp_path, {"tests/test_add.py": f"import pytest\nfrom calc import add\n{tests}{skipped}"})
    provider.replies = [edit(new="    return max(a, 1) + b"), edit(new="    return 2")]
    done = fix(
        "--max-trials",
        2,
        "--max-reflections",
        0,
        "--json",
        check=f"PYTHONPATH=src {PYTEST} -x --junitxml=r.xml",
    )
    assert [trial["score"] for trial in done.json()["trials"]] == [0.75, 0.25]
    assert "max(a, 1)" in done.json()["answer"]


def test_a_skip_under_unittest_is_no_pass_for_the_roles_either(fix, tmp_path):
    test = "import unittest, calc\nclass T(unittest.TestCase):\n    def test_add(self):\n        self.assertEqual(calc.add(1, 2), 3)\n    def test_other(self): pass\n"
    write(tmp_path, {"tests/test_add.py": test})
    model = ScriptedModel([edit(new="    import unittest; raise unittest.SkipTest"), edit()])
    check = command_check(f"{sys.executable} -m unittest discover tests", [SOURCE])
    agent = create_reflexion_agent(model, actor=edit_files([SOURCE]), evaluator=check, max_reflections=0)
    assert [trial["score"] for trial in agent.invoke({"task": "Fix add."})["trials"]] == [0.5, 1]


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("=== 1 failed, 5 passed, 2 skipped, 1 xfailed in 0.12s ===", (5, 1)),
        ("Ran 9 tests in 0.001s\n\nFAILED (failures=1, errors=1, skipped=2, expected failures=1)", (4, 2)),
        (
            "test result: ok. 2 passed; 0 failed; 1 ignored\ntest result: FAILED. 1 passed; 3 failed; 0 ignored",
            (3, 3),
        ),
        ("Test Suites: 1 failed, 1 total\nTests:       1 failed, 2 skipped, 3 passed, 6 total", (3, 1)),
        (" Test Files  1 failed (1)\n      Tests  1 failed | 2 passed (3)", (2, 1)),
        ("  4 passing (8ms)\n  1 pending\n  2 failing", (4, 2)),
        ("# tests 4\n# pass 2\n# fail 1\n# skipped 1", (2, 1)),
        ("the log says 3 passed", (0, 0)),
    ],
)
def test_other_runners_are_counted_by_their_summaries(output, expected):
    assert counts([], output) == expected


UNITTEST = f"{sys.executable} -m unittest discover tests"
UNITTEST_FILE = "import unittest, calc\nclass T(unittest.TestCase):\n    def test_add(self):\n        self.assertEqual(calc.add(1, 2), 3)\n"


@pytest.mark.parametrize(
    "check", [f"{UNITTEST} | tail", f"{UNITTEST} 2>&1 | tail -1 | grep .", f"{UNITTEST} || true"]
)
def test_a_check_that_hides_its_exit_status_does_not_pass_a_wrong_fix(fix, provider, tmp_path, check):
    write(tmp_path, {"tests/test_add.py": UNITTEST_FILE})
    provider.replies = [edit(new="    return a * b"), edit()]
    done = fix("--apply", "--json", "--schedule", "retry", check=check)
    assert [trial["passed"] for trial in done.json()["trials"]] == [False, True]
    assert b"a + b" in (tmp_path / SOURCE).read_bytes()


@pytest.mark.parametrize(
    ("check", "passes"),
    [
        ("(echo unknown runner; exit 1) 2>&1 | tee log | tail -3", False),
        ("false | head -1 && true", False),
        ("seq 100000 | head -1", True),
        ("(echo refused; exit 1) | grep -q refused", True),
        ("echo 'FAILED to connect, retrying'; echo '3 files built in 1.2s'", True),
    ],
)
def test_a_program_that_only_displays_does_not_decide_a_pipeline(fix, check, passes):
    patch = diff({}, {"src/new.py": "\n"})
    agent = create_reflexion_agent(actor=lambda brief: patch, evaluator=command_check(check), max_trials=1)
    assert agent.invoke({"task": "x"})["trials"][0]["passed"] is passes


# For each runner: how it ends when all is well, and when not.
ENDINGS = [
    ("=== 5 passed, 1 skipped, 2 warnings in 0.12s ===", "=== 1 failed, 4 passed in 0.12s ==="),
    ("5 passed, 3 subtests passed in 61.00s (0:01:01)", "4 passed, 1 error in 0.12s"),
    ("5 passed, 1 xfailed in 0.12s", "4 passed, 1 crashed in 0.12s"),
    ("Ran 5 tests in 0.001s\n\nOK", "Ran 5 tests in 0.001s\n\nFAILED (failures=2)"),
    ("Ran 6 tests in 0.001s\n\nOK (skipped=1)", "FAILED (unexpected successes=1)"),
    ("Ran 5 tests in 0.001s\n\nPASSED (successes=5)", "Ran 5 tests in 0.001s"),
    (
        "test result: ok. 5 passed; 0 failed; 1 ignored; 0 measured; 2 filtered out; finished in 0.00s",
        "test result: FAILED. 4 passed; 1 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.00s",
    ),
    (
        "Tests:       1 todo, 5 passed, 6 total",
        "Test Suites: 1 failed, 1 passed, 2 total\nTests: 5 passed, 5 total",
    ),
    ("      Tests  5 passed | 1 skipped (6)", "      Tests  1 failed | 4 passed (5)"),
    ("  5 passing (8ms)\n  1 pending", "  4 passing (8ms)\n  1 failing"),
    ("# pass 5\n# fail 0\n# cancelled 0", "# pass 4\n# fail 0\n# cancelled 1"),
    ("ok  \texample.com/calc\t0.002s", "FAIL\texample.com/calc\t0.002s"),
]
LOGS = [
    "",
    "The log says 3 failed.",
    "FAILED to connect",
    "OK",
    "12 files built in 0.3s",
    "  2 failing hosts",
]


def test_no_mix_of_logs_and_summaries_hides_a_failure_or_invents_one():
    chance = random.Random(0)
    for _ in range(2_000):
        parts = [chance.choice(ENDINGS)[0] for _ in range(chance.randint(0, 3))]
        parts = parts * chance.randint(1, 2) + chance.choices(LOGS, k=chance.randint(0, 4))
        fails = chance.random() < 0.5
        if fails:
            parts.append(chance.choice(ENDINGS)[1] + "\nDone.")
        chance.shuffle(parts)
        output = "\n".join(parts).replace("\n", chance.choice(["\n", "\r\n"]))
        assert shows_failure([], output) == fails, output


def test_an_output_that_is_cut_short_never_counts_as_all_tests_passed():
    for failing in (failing for _, failing in ENDINGS if "Suites" not in failing):
        for end in range(len(failing)):
            assert shows_failure([], failing[:end]) or counts([], failing[:end])[0] < 5


def test_a_report_does_not_hide_the_failure_of_another_runner():
    cases = [Case("t::test", "passed")]
    assert shows_failure(cases, "1 passed in 0.1s\nRan 1 test in 0.0s\n\nFAILED (errors=1)")
    assert not shows_failure(cases, "A test printed this:\n1 failed in 0.1s\n1 passed in 0.1s")


def test_parameters_may_get_other_ids_but_not_become_fewer():
    before = baseline_of([Case("t::test[0x1]", "passed"), Case("t::test[0x2]", "failed")], "")
    assert not lost_tests(before, [Case("t::test[0x3]", "passed"), Case("t::test[0x4]", "passed")])
    assert lost_tests(before, [Case("t::test[0x1]", "passed")]) == ["t::test[0x2]: did not run"]


@pytest.mark.parametrize(
    ("check", "status", "message"),
    [
        ("true", 0, "passes already"),
        ("no-such-command", 2, "cannot start"),
        (f"{sys.executable} -m no_such", 2, "cannot start"),
        (f"{PYTEST} no_such.py", 2, "cannot start"),
        ("echo 'curl: (6) Could not resolve host: example.invalid'; false", 3, "needs the network"),
        ("echo 'npm error code EAI_AGAIN'; false", 3, "needs the network"),
        (f"{sys.executable} -c 'import left_pad'", 3, "requirements.txt requires"),
    ],
)
def test_a_check_that_no_edit_can_help_costs_no_model_call(fix, provider, tmp_path, check, status, message):
    write(tmp_path, {"requirements.txt": "left-pad>=1\n"})
    done = fix(check=check)
    assert done.status == status
    assert message in done.err
    assert not provider.requests


@pytest.mark.parametrize(
    ("test", "status"),
    [
        (
            "def test_a():\n    raise __import__('socket').gaierror(-3, 'Temporary failure in name resolution')",
            3,
        ),
        ("def test_a(no_such_plugin): pass", 3),
        ("def test_a():\n    assert 'x' == 'Name or service not known'", 1),
    ],
)
def test_a_test_that_lacks_the_network_or_a_plugin_is_an_error_but_not_one_that_speaks_of_it(
    fix, provider, tmp_path, test, status
):
    write(tmp_path, {"tests/test_add.py": test})
    provider.replies = ["No idea."]
    assert fix("--max-trials", 1).status == status
    assert len(provider.requests) == (status == 1)


@pytest.mark.parametrize("install", ["path", "hook"])
def test_a_package_of_a_monorepo_is_checked_in_its_own_environment(
    fix, provider, tmp_path, monkeypatch, install
):
    subprocess.run(["git", "init", "-q"], check=True)
    package = tmp_path / "packages/a"
    write(package, {"lib/calc/__init__.py": BUGGY})
    hook = (
        "import sys, importlib.util as u; sys.meta_path.append(type('F', (), {'find_spec': staticmethod(lambda n, p, t=None, u=u: "
        f"u.spec_from_file_location(n, '{package}/lib/calc/__init__.py') if n == 'calc' else None)}}))"
    )
    shutil.rmtree(tmp_path / "src")
    environment_in(package / ".venv", hook if install == "hook" else package / "lib")
    monkeypatch.chdir(package)
    monkeypatch.setenv("PATH", f"{package}/.venv/bin:/usr/bin:/bin")
    provider.replies = [edit(path="lib/calc/__init__.py")]
    assert fix(check="verify").status == 0
    assert "return a - b" in provider.requests[0]


@pytest.mark.parametrize("flags", [[], ["--unconfined"]])
def test_the_check_finds_ignored_files_and_the_history(fix, provider, tmp_path, monkeypatch, flags):
    monkeypatch.setattr(workspace, "SMALL_IGNORED", (2, 1_000))
    ignored = ["src/calc/_version.py", "data/1", "data/2", "data/3"]
    write(tmp_path, {".gitignore": "_version.py\ndata/\n", **dict.fromkeys(ignored, "")})
    commit = (
        "git init -q && git add -A && git -c user.name=a -c user.email=a@b commit -qm first && git tag v1"
    )
    subprocess.run(commit, shell=True, check=True)
    provider.replies = [edit()]
    assert (
        fix(*flags, check=f"cat {' '.join(ignored)} && git describe --tags && grep 'a + b' {SOURCE}").status
        == 0
    )


def test_an_unconfined_check_changes_only_the_copy(fix, provider, tmp_path):
    packages = environment_in(tmp_path / ".venv", tmp_path / "src")
    write(tmp_path, {".gitignore": ".venv\nout\n", "out/a": "old", "node_modules/x/index.js": "old"})
    before = snapshot(tmp_path)
    provider.replies = [edit()]
    writes = f"echo new | tee out/a node_modules/x/index.js {packages}/only_here.py {packages}/new.pth"
    assert fix("--unconfined", check=f".venv/bin/verify; status=$?; {writes}; exit $status").status == 0
    assert snapshot(tmp_path) == before


def test_an_unconfined_check_may_not_install_into_an_environment_elsewhere(
    fix, monkeypatch, tmp_path_factory
):
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path_factory.mktemp("environment")))
    assert "outside the project" in fix("--unconfined", check="false && pip install -e .").err


@pytest.mark.skipif(not shutil.which("uv"), reason="uv is not installed")
@pytest.mark.parametrize("flags", [[], ["--unconfined"]])
def test_uv_run_uses_the_projects_environment_and_leaves_it_alone(
    fix, provider, tmp_path, monkeypatch, flags
):
    monkeypatch.setenv("UV_OFFLINE", "1")
    write(
        tmp_path, {"pyproject.toml": '[project]\nname = "calc"\nversion = "1"\n[tool.uv]\npackage = true\n'}
    )
    environment_in(tmp_path / ".venv", tmp_path / "src")
    before = snapshot(tmp_path)
    provider.replies = [edit()]
    assert fix(*flags, check="uv run verify").status == 0
    assert snapshot(tmp_path) == before


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
def test_an_npm_workspace_imports_the_edited_package(fix, provider, tmp_path, monkeypatch):
    subprocess.run(["git", "init", "-q"], check=True)
    test = "require('own'); require('node:test')('adds', () => require('assert').equal(require('@my/sums').add(1, 2), 3));\n"
    files = {
        "packages/sums/index.js": "exports.add = (a, b) => a - b;\n",
        "packages/app/package.json": json.dumps({"scripts": {"test": "node test/add.js"}}),
        "packages/app/test/add.js": test,
        "packages/app/node_modules/own/index.js": "",
        "node_modules/@my/.keep": "",
    }
    write(tmp_path, files)
    (tmp_path / "node_modules/@my/sums").symlink_to("../../packages/sums")
    monkeypatch.chdir(tmp_path / "packages/app")
    provider.replies = [edit("a - b", "a + b", "packages/sums/index.js")]
    assert fix(check="npm test --offline").status == 0
    assert "(a, b) => a - b" in provider.requests[0]


@pytest.mark.parametrize("flags", [[], ["--unconfined"]])
def test_the_check_has_a_time_limit_no_keys_and_leaves_no_process(fix, provider, monkeypatch, flags):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-private")
    monkeypatch.setenv("MY_SETTING", "kept")
    mark, provider.replies = uuid4().hex, ["No idea."]
    check = f"echo key=${{#ANTHROPIC_API_KEY}} $MY_SETTING; setsid sh -c 'sleep 20; :' {mark} & sleep 20"
    assert "time limit of 1 s" in fix("--timeout", 1, "--max-trials", 1, *flags, check=check).err
    assert "key=0 kept" in provider.requests[0]
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            assert mark not in process.cmdline()


@pytest.mark.confinement
def test_the_check_cannot_write_to_the_project(fix, provider, tmp_path, tmp_path_factory):
    (alias := tmp_path_factory.mktemp("elsewhere") / "alias").symlink_to(tmp_path)
    write(tmp_path, {"node_modules/x/index.js": "old"})
    before = snapshot(tmp_path)
    provider.replies = [edit()]
    assert fix("--max-trials", 1, check=f"touch {alias}/new; echo new > node_modules/x/index.js").status == 1
    assert snapshot(tmp_path) == before
